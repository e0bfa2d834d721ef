"""What every worker must know of a conversation, since its calls can reach any of them.

A note is a file, for the workers of one machine and for an outage. It is also a signal at our server, for
other machines and for a container that starts with an empty disk.
"""

from __future__ import annotations

import json
import threading
from functools import partial
from hashlib import blake2b
from pathlib import Path
from typing import Any

from abplatform.client.files import delete_older
from abplatform.client.gateway.callers import Caller
from abplatform.client.gateway.link import MAX_REMEMBERED, Link
from abplatform.client.server_clock import steady
from abplatform.events import GATEWAY_NOTE

KEPT_SECONDS = 14 * 24 * 3600
PRUNING_SECONDS = 6 * 3600
Note = dict[str, Any]


def digest(*parts: object) -> str:
    return blake2b(repr(parts).encode(errors="replace"), digest_size=16).hexdigest()


class Notes:
    def __init__(self, link: Link, folder: Path) -> None:
        self._link, self._folder = link, folder
        self._in_memory: dict[str, Note] = {}  # what the disk would not take
        self._prune_at = 0.0

    def read(self, name: str) -> Note | None:
        try:
            with open(f"{self._folder}/{name}", "rb", buffering=0) as file:  # noqa: PTH123  # pathlib is slower
                return dict(json.loads(file.read()))
        except (OSError, ValueError):
            return self._in_memory.get(name)

    def write(self, name: str, note: Note) -> None:
        """A reader that finds half of it asks the server."""
        try:
            self._tidy()
            with open(f"{self._folder}/{name}", "wb", buffering=0) as file:  # noqa: PTH123
                file.write(json.dumps(note).encode())
        except OSError:
            remember(self._in_memory, name, note)

    def share(self, caller: Caller, name: str, texts: dict[str, str]) -> None:
        signal = {"type": "signal", "name": GATEWAY_NOTE, "id": name, "attributes": texts}
        self._link.record(caller.fields() | signal)

    async def fetch(self, caller: Caller, name: str) -> dict[str, str] | None:
        """What another machine has shared, or None. Raises ConnectionError if that cannot be known."""
        answer = await self._link.ask("/v1/gateway/note", {"user": caller.user, "id": name})
        return dict(answer["note"]) if answer["note"] else None

    def _tidy(self) -> None:
        if steady() >= self._prune_at:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._prune_at = steady() + PRUNING_SECONDS
            prune = partial(delete_older, self._folder, KEPT_SECONDS)
            threading.Thread(target=prune, name="abplatform notes", daemon=True).start()


def remember(memory: dict[Any, Any], key: object, value: object) -> None:
    """The older half goes when it is full."""
    if len(memory) >= MAX_REMEMBERED:
        for old in list(memory)[: MAX_REMEMBERED // 2]:
            del memory[old]
    memory[key] = value
