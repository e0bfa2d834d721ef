"""A model behind any endpoint that speaks OpenAI's chat completions."""

import json
import os
import time
from dataclasses import dataclass
from typing import Any, Self
from urllib.request import Request, urlopen

from threads import Thread

Message = dict[str, Any]
CREDITS_PER_DOLLAR = 100


@dataclass(frozen=True)
class Model:
    base_url: str
    name: str
    key: str = ""

    @classmethod
    def from_environment(cls) -> Self:
        return cls(os.environ["OPENAI_BASE_URL"], os.environ["OPENAI_MODEL"], os.getenv("OPENAI_API_KEY", ""))

    def reply(self, messages: list[Message], tools: list[Message], thread: Thread) -> Message:
        session = thread.session
        body = json.dumps({"model": self.name, "messages": messages, "tools": tools}).encode()
        request = Request(
            f"{self.base_url.rstrip('/')}/chat/completions", body, {"Content-Type": "application/json"}
        )
        request.add_header("X-Session-Id", session.id)  # a gateway can send a session to where its cache is
        request.add_unredirected_header("Authorization", f"Bearer {self.key}")
        started = time.monotonic()
        try:
            with urlopen(request, timeout=600) as answer:
                response = json.load(answer)
        except OSError:
            session.model_call(model=self.name, ok=False, thread=thread.id)
            raise
        usage = response.get("usage") or {}
        thread.input_tokens = usage.get("prompt_tokens") or 0
        thread.output_tokens = usage.get("completion_tokens") or 0
        # Some gateways say what a call cost. Otherwise the platform prices its tokens.
        dollars = usage.get("cost")
        credits = None if dollars is None else dollars * CREDITS_PER_DOLLAR
        session.model_call(
            response,
            ok=True,
            thread=thread.id,
            credits=credits,
            duration_ms=(time.monotonic() - started) * 1000,
        )
        message: Message = response["choices"][0]["message"]
        return message
