"""Jobs that a process repeats in threads."""

import logging
import threading
import time
from collections.abc import Callable
from functools import lru_cache

from abplatform.errors import UnavailableError

LOG_AGAIN_SECONDS = 600
_repeats: dict[threading.Thread, threading.Event] = {}  # with what ends its pause
logger = logging.getLogger(__name__)


def repeat(job: Callable[[], object], seconds: float) -> Callable[[], None]:
    """Until the process ends, or `end_repeats`. All work is in transactions, so none needs to finish.

    Returns a function that has the next round start without its pause.
    """
    waking = threading.Event()
    thread = threading.Thread(target=_repeat, args=(job, seconds, waking), daemon=True)
    _repeats[thread] = waking
    thread.start()
    return waking.set


def end_repeats(seconds: float = 2) -> None:
    """Waits that long for the rounds that are under way."""
    deadline, ended = time.monotonic() + seconds, _repeats.copy()
    for thread in ended:
        _repeats.pop(thread).set()
    for thread in ended:
        thread.join(max(deadline - time.monotonic(), 0))


def _repeat(job: Callable[[], object], seconds: float, waking: threading.Event) -> None:
    while threading.current_thread() in _repeats:
        started = time.monotonic()
        try:
            job()
        except Exception as error:  # the next round may succeed, and nobody else would start it
            log_failure("Background work failed, and will be tried again", error)
        # From start to start, so that a slow round does not delay the next, but always with a pause.
        waking.wait(max(seconds - (time.monotonic() - started), seconds / 4))
        waking.clear()


def log_failure(what: str, error: Exception) -> None:
    """Work that is tried every second does not fill the log."""
    if not (logged := _logged(what, repr(error), time.monotonic() // LOG_AGAIN_SECONDS)).is_set():
        logged.set()
        is_outside = isinstance(error, UnavailableError | OSError)
        logger.error("%s: %s", what, error, exc_info=None if is_outside else error)


@lru_cache(maxsize=256)
def _logged(*_: object) -> threading.Event:
    return threading.Event()


def describe_failure(error: Exception) -> str:
    """For alerts. The text of an unforeseen error could hold anything, so it goes only to the log."""
    if isinstance(error, UnavailableError):
        return str(error)
    return f"the kill switch failed with {type(error).__name__} (see its log)"
