"""The loop: ask the model, run its tools, repeat."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from pathlib import Path
from tempfile import TemporaryDirectory

import prompts
from model import Message, Model
from threads import Thread, tokens_in
from tools import Tools

from abplatform.client.sdk.session import Session

MAX_TURNS = 60
TOOL_KINDS = {"view": "read", "edit": "edit", "shell": "shell", "search": "search", "subagent": "subagent"}


def solve(prompt: str, folder: Path, model: Model, session: Session) -> str:
    """The outcome is left unknown: an agent's own word is no evidence. A check or a person supplies it."""
    with session.task(), TemporaryDirectory() as saved_output:
        return Agent(folder, Path(saved_output), model, Thread(session, session.id)).run(prompt)


class Agent:
    def __init__(self, folder: Path, saved_output: Path, model: Model, thread: Thread) -> None:
        self._place, self._model = (folder, saved_output), model
        self._thread, self._session = thread, thread.session
        self._tools = Tools(folder, saved_output, thread)
        self._offered = list(prompts.TOOLS)
        if thread.id == thread.session.id:  # the main thread
            self._offered.append(prompts.tool("subagent", self._subagent_description(), "prompt"))

    def run(self, prompt: str) -> str:
        messages: list[Message] = [
            {"role": "system", "content": prompts.SYSTEM},
            {"role": "user", "content": prompt},
        ]
        for _ in range(MAX_TURNS):
            messages.append(reply := self._model.reply(messages, self._offered, self._thread))
            if calls := reply.get("tool_calls"):
                results = zip(calls, self._use_all(calls), strict=True)
                messages += [
                    {"role": "tool", "tool_call_id": call["id"], "content": text} for call, text in results
                ]
            elif news := self._tools.jobs.wait():
                messages.append({"role": "user", "content": news})
                self._session.tool_call("job_news", thread=self._thread.id, result_chars=len(news))
            else:
                return str(reply.get("content") or "")
        raise RuntimeError(f"The agent did not finish in {MAX_TURNS} turns.")

    def _use_all(self, calls: list[Message]) -> list[str]:
        """Sub-agents of one reply run side by side. Other tools run in order, as edits must."""
        with ThreadPoolExecutor(len(calls)) as pool:
            started = {
                n: pool.submit(copy_context().run, self._use, call)  # the context holds the task's id
                for n, call in enumerate(calls)
                if call["function"]["name"] == "subagent"
            }
            return [started[n].result() if n in started else self._use(call) for n, call in enumerate(calls)]

    def _use(self, call: Message) -> str:
        name, started = call["function"]["name"], time.monotonic()
        try:
            if all(name != offered["function"]["name"] for offered in self._offered):
                raise ValueError(f"there is no tool {name}")
            use = self._subagent if name == "subagent" else getattr(self._tools, name)
            ok, result = True, str(use(**json.loads(call["function"]["arguments"])))
        except (OSError, ValueError, TypeError, LookupError) as error:  # the model can try again
            ok, result = False, f"Error: {error}"
        self._session.tool_call(
            name,
            kind=TOOL_KINDS.get(name),
            thread=self._thread.id,
            ok=ok,
            duration_ms=(time.monotonic() - started) * 1000,
            result_chars=len(result),
            attributes=None if name == "subagent" else self._tools.take_attributes(),
        )
        return result

    def _subagent(self, prompt: str) -> str:
        thread = Thread(self._session, f"{self._session.id}/{os.urandom(4).hex()}")
        return Agent(*self._place, self._model, thread).run(prompt)

    def _subagent_description(self) -> str:
        value = self._session.flag("short-subagent-prompt", "full")
        if value not in prompts.SUBAGENT:
            return str(value)
        shorter = prompts.SUBAGENT["half" if value == "full" else value]
        saved = tokens_in(prompts.SUBAGENT["full"]) - tokens_in(shorter)
        self._thread.saving("short-subagent-prompt", saved, "every_call", applied=value != "full")
        return prompts.SUBAGENT[value]
