"""Refused requests that wait to be counted, so that a flood of them costs one write and little memory."""

import threading
from contextlib import suppress

from abplatform.errors import UnavailableError
from abplatform.store.db.database import Database
from abplatform.store.events.refusals import Refusal, store_refusals
from abplatform.store.events.rejections import Tally

MAX_WAITING = 1000  # past it, a further key's requests are counted with no key
WAIT_SECONDS = 0.25


class RefusalBuffer:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: dict[Refusal, Tally] = {}
        self._lock = threading.Lock()

    def add(self, refusal: Refusal, tally: Tally) -> None:
        with self._lock:
            if refusal not in self._waiting and len(self._waiting) >= MAX_WAITING:
                refusal = refusal._replace(key_digest="")
            self._waiting[refusal] = tally.plus(self._waiting.get(refusal))

    def flush(self) -> None:
        """While the database cannot be written, the counts go on waiting."""
        with self._lock:
            taken, self._waiting = self._waiting, {}
        if not taken:
            return
        with suppress(UnavailableError):
            with self._database.write(wait_seconds=WAIT_SECONDS) as connection:
                store_refusals(connection, taken)
            return
        for refusal, tally in taken.items():
            self.add(refusal, tally)
