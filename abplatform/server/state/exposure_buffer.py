"""Exposures that wait to be written."""

import threading
from collections.abc import Mapping
from typing import Any, NamedTuple

from abplatform import clock
from abplatform.flags.exposures import ExposureMemory
from abplatform.flags.flag import Answer, Flag
from abplatform.store.db.database import Database
from abplatform.store.events.ingest import ingest

MAX_WAITING_EXPOSURES = 200_000
EXPOSURES_PER_WRITE = 5000


class Caller(NamedTuple):
    """Who asked for a flag."""

    user: str
    session: str | None
    attributes: Mapping[str, object]
    key_number: int


class _Waiting(NamedTuple):
    handle: int
    key_number: int
    event: dict[str, Any]


class ExposureBuffer:
    """Exposures from flag evaluations, written in the background so that an answer never waits."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: list[_Waiting] = []
        self._memory = ExposureMemory()
        self._flushing = threading.Lock()

    def add(self, flag: Flag, answer: Answer, caller: Caller, now: int, day: str | None) -> None:
        if len(self._waiting) >= MAX_WAITING_EXPOSURES:
            return  # it is recorded at the unit's next evaluation
        if handle := self._memory.remember(flag, answer, caller.user, caller.session, day):
            event = flag.exposure(answer, caller.user, caller.session, caller.attributes, day)
            stamp = {"id": "evaluation", "time": clock.to_datetime(now)}
            self._waiting.append(_Waiting(handle, caller.key_number, event | stamp))

    def flush(self) -> None:
        with self._flushing:
            for _ in range(0, len(self._waiting), EXPOSURES_PER_WRITE):
                chunk = self._waiting[:EXPOSURES_PER_WRITE]
                for key_number in {waiting.key_number for waiting in chunk}:
                    self._write(
                        key_number, [waiting for waiting in chunk if waiting.key_number == key_number]
                    )
                del self._waiting[: len(chunk)]

    def _write(self, key_number: int, of_one_key: list[_Waiting]) -> None:
        events = [waiting.event for waiting in of_one_key]
        for rejection in ingest(
            self._database, events, now=clock.now(), sender=key_number, assigned_here=True
        ):
            self._memory.forget(of_one_key[rejection.position].handle)
