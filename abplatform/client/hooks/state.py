"""The files through which hooks and the relay talk. Each is replaced whole, so none needs a lock."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any

from abplatform import clock
from abplatform.client.connection import Connection, batch_of
from abplatform.client.files import write_whole
from abplatform.client.laptop import state_folder

if TYPE_CHECKING:
    from abplatform.client.sdk.spool import Spool

MAX_OUTBOX_BYTES = 5_000_000


class State:
    """What this machine keeps for one server."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.folder = state_folder() / "hooks" / digest(connection.url.rstrip("/"))
        self.conversations, self.reports = self.folder / "conversations", self.folder / "reports"
        self._events: list[dict[str, Any]] = []
        self._marks: list[Path] = []

    def outbox(self) -> Spool:
        from abplatform.client.sdk.spool import Spool  # most calls send nothing

        return Spool(self.folder / "outbox", MAX_OUTBOX_BYTES)

    def record(self, event: Mapping[str, Any], *, once: object = None) -> None:
        """It has this machine's time, as the agent's telemetry has. `once` names an event not to repeat."""
        if once is not None:
            if (mark := self.conversations / digest(once)).exists() or mark in self._marks:
                return
            self._marks.append(mark)
        stamp = {"id": os.urandom(12).hex(), "time": clock.to_datetime(clock.now()).isoformat()}
        self._events.append({name: value for name, value in {**stamp, **event}.items() if value is not None})

    def hand_over(self) -> Spool | None:
        """Put what was recorded into the outbox, which the relay empties."""
        if not self._events:
            return None
        (outbox := self.outbox()).add(batch_of(self._events))
        with suppress(OSError):
            for mark in self._marks:
                write(mark, "")
        self._events, self._marks = [], []
        return outbox

    def first_seen(self, session: str) -> int:
        """When a conversation first asked for a variant, which decides its day."""
        if (began_at := read(self._beginning(session)).get("at")) is None:
            began_at = clock.now()
            with suppress(OSError):
                self.begin(session, began_at)
        return int(began_at)

    def begin(self, session: str, at: int) -> None:
        write(self._beginning(session), {"at": at})

    def _beginning(self, session: str) -> Path:
        return self.conversations / f"{digest(session)}.began"


def digest(name: object) -> str:
    return sha256(json.dumps(name).encode()).hexdigest()[:24]


def read(path: Path) -> dict[str, Any]:
    """Empty if the file is missing or damaged."""
    with suppress(OSError, ValueError):
        if isinstance(found := json.loads(path.read_bytes()), dict):
            return found
    return {}


def write(path: Path, content: object) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_whole(path, json.dumps(content))
