"""The work that a server does between requests."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from abplatform import clock
from abplatform.config.folder import definition_files
from abplatform.errors import InputError, UnavailableError
from abplatform.monitor.delivery import Courier
from abplatform.monitor.kill_switch import KillSwitch
from abplatform.server.services import Services
from abplatform.store.apply import UNCHANGED, apply
from abplatform.store.repricing import reprice

MEMORY_SECONDS = 0.2
PAGE_SECONDS = 5
FILE_SECONDS = DELIVERY_SECONDS = 0.5
logger = logging.getLogger(__name__)


class FileWatcher:
    """Polls, because change notices do not cross network and container mounts."""

    def __init__(self, services: Services, directory: Path) -> None:
        self._services, self._directory = services, directory
        self._applied: object = None
        self._last_seen = self._look()

    def apply_changes(self) -> None:
        seen, self._last_seen = self._last_seen, self._look()
        # A file that is still being written could be valid and wrong, so it must rest for one poll.
        if seen != self._last_seen or seen == self._applied:
            return
        try:
            applied = apply(
                self._services.database,
                self._directory,
                actor="serve",
                now=clock.now(),
                reason="its file changed",
            )
        except InputError as error:
            logger.warning("%s", error)
        else:
            for key, outcome in applied.outcomes.items():
                if outcome != UNCHANGED:
                    logger.info("%s: %s", key, outcome)
            for problem in applied.errors:
                logger.error("%s (The last good definition goes on serving.)", problem)
            self._services.file_errors = applied.errors
        self._applied = seen
        self._services.catalogue.refresh()

    def _look(self) -> list[tuple[Path, int, int, int]]:
        seen = []
        for path in definition_files(self._directory) if self._directory.is_dir() else [self._directory]:
            with suppress(OSError):
                status = path.stat()
                seen.append((path, status.st_mtime_ns, status.st_ctime_ns, status.st_size))
        return seen


@contextmanager
def background_work(services: Services, directory: Path, courier: Courier) -> Iterator[None]:
    watcher, kill_switch = FileWatcher(services, directory), KillSwitch(services.database)
    watcher.apply_changes()

    def check() -> None:
        for finding in kill_switch.check():
            if finding.kind != "fine" and finding.is_new:
                logger.warning("%s: %s", finding.experiment, finding.message)
        services.catalogue.refresh()

    ending = threading.Event()
    jobs: list[tuple[Callable[[], object], float]] = [
        (services.catalogue.refresh, MEMORY_SECONDS),
        (services.exposures.flush, MEMORY_SECONDS),
        (watcher.apply_changes, FILE_SECONDS),
        (lambda: reprice(services.database), FILE_SECONDS),
        (services.prepare_pages, PAGE_SECONDS),
        (check, services.check_seconds),
        *((partial(courier.deliver_to, receiver), DELIVERY_SECONDS) for receiver in courier.receivers),
    ]
    threads = [threading.Thread(target=_repeat, args=(*job, ending), daemon=True) for job in jobs]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        ending.set()
        services.exposures.flush()
        deadline = time.monotonic() + 2
        for thread in threads:
            thread.join(
                max(deadline - time.monotonic(), 0)
            )  # all of their work is in transactions, so none needs to finish


def _repeat(job: Callable[[], object], seconds: float, ending: threading.Event) -> None:
    last_failure = None
    while not ending.is_set():
        started = time.monotonic()
        try:
            job()
            last_failure = None
        except Exception as error:  # the next round may succeed, and nobody else would start it
            if repr(error) != last_failure:
                is_outside = isinstance(error, UnavailableError | OSError)
                logger.error(
                    "Background work failed, and will be tried again: %s", error, exc_info=not is_outside
                )
            last_failure = repr(error)
        # From start to start, so that a slow round does not delay the next, but always with a pause.
        ending.wait(max(seconds - (time.monotonic() - started), seconds / 4))
