"""The one background process of a user's hooks. It follows the flags, and sends what the hooks record."""

from __future__ import annotations

import threading
import time
from contextlib import suppress
from urllib.error import HTTPError

from abplatform.client.connection import FAILURES, NEVER_TAKEN, Connection, Flags
from abplatform.client.files import delete_older
from abplatform.client.hooks.local_flags import BEAT_SECONDS, TRUSTED_SECONDS, LocalFlags
from abplatform.client.hooks.originals import delete_expired
from abplatform.client.hooks.state import State, read, write
from abplatform.client.reports import Obstacle, report_obstacles
from abplatform.client.sdk.flag_watcher import FlagWatcher
from abplatform.client.sdk.spool import Spool
from abplatform.client.server_clock import steady

TICK_SECONDS = 0.05
SEND_SECONDS = 0.25
RETRY_SECONDS = 5
IDLE_SECONDS = 30 * 60
TIDY_SECONDS = 600
CONVERSATION_SECONDS = 180 * 24 * 3600


def relay(state: State, token: str) -> None:
    """It ends when no hook runs, the server is gone, its files are deleted or another relay takes over."""
    local, watcher, ended = LocalFlags(state), FlagWatcher(state.connection), threading.Event()
    threading.Thread(target=_keep_sending, args=(state, ended), daemon=True).start()
    copied: Flags | None = None
    began, status = steady(), local.status
    while not ended.is_set():
        has_tried, confirmed, flags = watcher.has_tried.is_set(), watcher.confirmed_at, watcher.flags
        has_news = has_tried != status.has_tried or (confirmed and flags is not copied)
        if has_news or abs(time.time() - status.beat_at) > BEAT_SECONDS:
            is_lost = steady() - (confirmed or began) > TRUSTED_SECONDS
            if local.read_status().token != token:
                break
            if confirmed and flags is not copied:
                documents = [flag.document for flag in flags.values()]
                with suppress(OSError):  # Windows refuses while a hook reads it, so the next tick tries again
                    write(local.flags_file, {"flags": documents, "drafts": sorted(flags.drafts)})
                    copied = flags
            if flags is copied:
                status = status._replace(confirmed_at=time.time() - (steady() - confirmed))
            if has_tried:
                status = status._replace(has_tried=True, is_failing=is_lost or not confirmed)
            if is_lost or _is_idle(local):
                ended.set()
                status = status._replace(is_failing=is_lost and not confirmed)
            beat_at = 0 if ended.is_set() else time.time()
            status = status._replace(beat_at=beat_at, offset=state.connection.clock.offset)
            with suppress(OSError):
                write(local.status_file, status._asdict())
        time.sleep(TICK_SECONDS)
    ended.set()
    watcher.close()


def empty(outbox: Spool, connection: Connection, timeout: float = 15) -> None:
    for name, batch in outbox.oldest_first():
        try:
            connection.send(batch, timeout=timeout)
        except HTTPError as error:
            if error.code not in NEVER_TAKEN:
                raise
        outbox.remove(name)


def _is_idle(local: LocalFlags) -> bool:
    with suppress(OSError):
        return time.time() - local.use_file.stat().st_mtime > IDLE_SECONDS
    return False


def _keep_sending(state: State, ended: threading.Event) -> None:
    outbox, tidy_at, pause = state.outbox(), steady() + 1, 0.0
    while not ended.wait(pause):
        try:
            empty(outbox, state.connection)
            _report(state)
            pause = SEND_SECONDS
        except FAILURES:
            outbox.trim()
            pause = RETRY_SECONDS
        if steady() > tidy_at:
            tidy_at = steady() + TIDY_SECONDS
            delete_expired()
            delete_older(state.conversations, CONVERSATION_SECONDS)


def _report(state: State) -> None:
    for path in sorted(state.reports.glob("*.json")):
        report = read(path)
        path.unlink()  # the next prompt repeats it
        found = {key: fields and Obstacle(*fields) for key, fields in report["found"].items()}
        memory = state.folder / "reported.json"
        report_obstacles(state.connection, report["user"], agent=report["agent"], found=found, memory=memory)
