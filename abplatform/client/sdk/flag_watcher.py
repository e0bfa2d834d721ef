"""Keep the SDK's flags current: by server-sent events, with polling behind them."""

import logging
import random
import threading
import time

from abplatform.client.connection import FAILURES, Connection, Flags, explain, parse_flags
from abplatform.client.server_clock import steady

POLL_SECONDS = 4
SILENCE_SECONDS = 12  # over two missed heartbeats: something is holding the stream back
logger = logging.getLogger("abplatform")


class FlagWatcher:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._closed = False
        self.flags = Flags()
        self.confirmed_at = 0.0  # in steady seconds; 0 until flags have come
        self.start()

    def start(self) -> None:
        self.has_tried = threading.Event()
        threading.Thread(target=self._watch, name="abplatform flags", daemon=True).start()

    def close(self) -> None:
        self._closed = True

    def _watch(self) -> None:
        was_reachable = True
        while not self._closed:
            try:
                self.flags, self.confirmed_at = self._connection.fetch_flags(timeout=5), steady()
                was_reachable = True
            except FAILURES as error:
                if was_reachable:
                    logger.warning("Cannot load flags, and will keep trying: %s", explain(error))
                was_reachable = False
            self.has_tried.set()
            # A server with no room for a stream sends the flags and ends it, which does for a poll.
            while was_reachable and self._listen():
                _pause()
            _pause()

    def _listen(self) -> bool:
        """Whether the stream gave flags and then ended in good order."""
        has_flags = False
        try:
            with self._connection.open("/v1/flags/stream", timeout=SILENCE_SECONDS) as stream:
                for line in stream:
                    if self._closed:
                        return False
                    if line.startswith(b"data:"):
                        self.flags, has_flags = parse_flags(line.removeprefix(b"data:")), True
                    if has_flags:  # a proxy's error page confirms nothing
                        self.confirmed_at = steady()
        except FAILURES as error:
            logger.debug("The stream of flags ended: %s", explain(error))
            return False
        return has_flags


def _pause() -> None:
    time.sleep(POLL_SECONDS * random.uniform(0.5, 1))
