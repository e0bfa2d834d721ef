"""Send the SDK's events in the background, through outages."""

from __future__ import annotations

import json
import logging
import random
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any, Union
from urllib.error import HTTPError

from abplatform.client.connection import FAILURES, NEVER_TAKEN, Connection, batch_of, explain
from abplatform.client.sdk.spool import BATCH_EVENTS, Journal, Spool, joined
from abplatform.client.sdk.stamps import Stamper

SEND_SECONDS = 1
MAX_RETRY_SECONDS = 10
EXIT_SECONDS = 2
MAX_EVENT_BYTES = 16_000  # so that a full batch is within the server's limit
MAX_QUEUED_EVENTS = 200_000
Recorded = Union[dict[str, Any], Callable[[], dict[str, Any]]]  # or how to build it, off the caller's thread
logger = logging.getLogger("abplatform")


class Sender:
    """One thread moves events to the spool and another empties it, so a hung server holds up neither."""

    def __init__(self, connection: Connection, spool: Spool, *, spool_at_once: bool = False) -> None:
        self._connection, self._spool, self._stamper = connection, spool, Stamper(connection.clock)
        self._closed = False
        self.start(spool_at_once=spool_at_once)

    def start(self, *, spool_at_once: bool) -> None:
        self._journal = Journal(self._spool)
        self._queue: deque[Recorded] = deque(maxlen=MAX_QUEUED_EVENTS)
        # The caller pays for nothing else. An event gets its id and `time` when it is spooled.
        self.add: Callable[[Recorded], None] = self._spool_at_once if spool_at_once else self._queue.append
        self._spooling = threading.Lock()
        self._wake = threading.Event()
        self._progress = threading.Condition()
        self._rounds_begun = self._last_clean_round = self._last_round = 0
        for work in (self._keep_spooling, self._keep_sending):
            threading.Thread(target=work, name="abplatform events", daemon=True).start()

    def flush(self, timeout: float, *, retry: bool = True) -> bool:
        self._spool_the_queue()
        with self._progress:
            wanted = self._rounds_begun + 1
            self._wake.set()
            self._progress.wait_for(
                lambda: (self._last_clean_round if retry else self._last_round) >= wanted, timeout
            )
            return self._last_clean_round >= wanted

    def close(self, timeout: float) -> None:
        if not self._closed:
            self.flush(timeout, retry=False)
        self._closed = True

    def _spool_at_once(self, event: Recorded) -> None:
        if line := _encoded(event, self._stamper):
            self._journal.add(line)

    def _keep_spooling(self) -> None:
        while not self._closed:
            time.sleep(SEND_SECONDS)
            self._spool_the_queue()

    def _spool_the_queue(self) -> None:
        with self._spooling:
            if not (waiting := len(self._queue)):
                return
            if waiting == MAX_QUEUED_EVENTS:
                logger.warning("Events are recorded faster than they can be saved, so some were dropped.")
            for start in range(0, waiting, BATCH_EVENTS):
                count = min(BATCH_EVENTS, waiting - start)
                lines = [_encoded(self._queue.popleft(), self._stamper) for _ in range(count)]
                self._spool.add(joined(filter(None, lines)))
            self._spool.trim()

    def _keep_sending(self) -> None:
        failures = 0
        while not self._closed:
            with self._progress:
                self._wake.clear()
                self._rounds_begun = this_round = self._rounds_begun + 1
            try:
                self._send_the_spool()
                failures = 0
            except FAILURES as error:
                if not failures:
                    logger.warning("Cannot send events, which are kept for later: %s", explain(error))
                failures += 1
                self._spool.trim()
            with self._progress:
                self._last_round = this_round
                self._last_clean_round = self._last_clean_round if failures else this_round
                self._progress.notify_all()
            self._wake.wait(
                min(SEND_SECONDS * 2 ** min(failures, 8), MAX_RETRY_SECONDS) * random.uniform(0.5, 1)
            )

    def _send_the_spool(self) -> None:
        for name, batch in self._spool.oldest_first():
            if not self._connection.clock.is_checked:
                self._connection.send(batch_of([]), timeout=15)
            try:
                if reasons := self._connection.send(self._stamper.settled(batch), timeout=15):
                    logger.warning("The server rejected %d events. The first: %s", len(reasons), reasons[0])
            except HTTPError as error:
                if error.code not in NEVER_TAKEN:
                    raise
                logger.warning(
                    "A batch of events is dropped, because the server can never take it: %s", error
                )
            self._spool.remove(name)


def _encoded(recorded: Recorded, stamper: Stamper) -> bytes | None:
    try:
        event = recorded() if callable(recorded) else recorded
        known = stamper.stamped({name: value for name, value in event.items() if value is not None})
        # numpy's numbers have `item`.
        line = json.dumps(known, default=lambda value: value.item() if hasattr(value, "item") else str(value))
    except Exception as error:  # the values are the harness's, and can raise anything
        logger.warning("An event is dropped, because it cannot be written as JSON: %s", error)
        return None
    if len(line) > MAX_EVENT_BYTES:
        logger.warning("An event is dropped, because it is larger than %d bytes.", MAX_EVENT_BYTES)
        return None
    return line.encode()
