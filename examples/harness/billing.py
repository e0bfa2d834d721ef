"""The scripted model's SIMULATED bill. A request reads the longest prefix that an earlier one had."""

import json
import threading
import time
from os.path import commonprefix

from model import Message

CHARACTERS_PER_TOKEN = 4
DOLLARS_PER_MILLION = {"cache_read": 0.3, "cache_write": 3.75, "output": 15}
CACHE_SECONDS = 300


def text_of(message: Message) -> str:
    calls = [
        f"{each['function']['name']} {each['function']['arguments']}"
        for each in message.get("tool_calls") or []
    ]
    return "\n".join([message["content"], *calls] if message.get("content") else calls)


def prompt_of(request: Message) -> str:
    """As a model sees it: the tools, and then each message."""
    turns = (f"\n<{message['role']}>\n{text_of(message)}" for message in request["messages"])
    return json.dumps(request.get("tools")) + "".join(turns)


class Biller:
    """Each session has a cache of its own. Scripts never vary, so a run would else read all of the last."""

    def __init__(self) -> None:
        self._sent_at: dict[tuple[str, str], float] = {}  # by session and prompt
        self._lock = threading.Lock()

    def usage(self, session: str, request: Message, reply: Message) -> Message:
        prompt, now = prompt_of(request), time.monotonic()
        with self._lock:
            self._sent_at = {key: at for key, at in self._sent_at.items() if now - at < CACHE_SECONDS}
            earlier = [text for owner, text in self._sent_at if owner == session]
            self._sent_at[session, prompt] = now
        cached = max((commonprefix([prompt, text]) for text in earlier), key=len, default="")  # noqa: RUF071
        sent, read, output = (len(text) // CHARACTERS_PER_TOKEN for text in (prompt, cached, text_of(reply)))
        billed = {"cache_read": read, "cache_write": sent - read, "output": output}
        return {
            "prompt_tokens": sent,
            "prompt_tokens_details": {"cached_tokens": read, "cache_write_tokens": sent - read},
            "completion_tokens": output,
            "total_tokens": sent + output,
            "cost": sum(count * DOLLARS_PER_MILLION[kind] for kind, count in billed.items()) / 1e6,
        }
