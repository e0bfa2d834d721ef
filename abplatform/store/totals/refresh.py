"""Work off the queue of changed user-days. That spares readers raw events, and moves late signals."""

import threading
from contextlib import suppress
from typing import NamedTuple
from weakref import WeakKeyDictionary

from sqlalchemy import BigInteger, Connection, select

from abplatform.errors import UnavailableError
from abplatform.store.db import shared_settings
from abplatform.store.db.database import Database
from abplatform.store.db.dialects import Columns, all_rows, delete_rows
from abplatform.store.db.schema.columns import Label
from abplatform.store.db.schema.totals import changed_days, own_rollups, rollup_state, rollups, user_days
from abplatform.store.totals.late_signals import find_moves, store_moves
from abplatform.store.totals.ledger.queue import queue_tracing
from abplatform.store.totals.own_measures import (
    number_of,
    own_measures,
    progress,
    save_progress,
    unfinished,
)
from abplatform.store.totals.raw_events import days_that_fit, read_events, whole_days
from abplatform.store.totals.rollup_rows import rollup_rows, store, store_own
from abplatform.store.totals.turns import LOCK_WAIT_SECONDS, Chunk, work_off

CHUNK_DAYS, CHUNK_EVENTS = 4000, 150_000  # an event that is read takes over a kilobyte

_DAY: Columns = {"user": Label, "day": BigInteger()}
_refreshing: WeakKeyDictionary[Database, threading.Lock] = WeakKeyDictionary()


class _Queued(NamedTuple):
    user: str
    day: int
    stamp: int
    arrived_at: int | None


def refresh(database: Database, *, whole: bool = True) -> None:
    """Unless `whole`, one chunk. It gives way to other refreshers, and to a database that is stuck."""
    lock = _refreshing.setdefault(database, threading.Lock())
    if database.is_read_only or not lock.acquire(timeout=LOCK_WAIT_SECONDS):
        return
    try:
        with suppress(UnavailableError):
            for step in (_roll_up_the_queue, _roll_up_new_measures):
                work_off(database, rollup_state.c.sequence, step, whole=whole)
    finally:
        lock.release()


def _roll_up_the_queue(connection: Connection) -> Chunk | None:
    limit = 4 * CHUNK_DAYS
    query = select(changed_days).order_by(*changed_days.primary_key).limit(limit)
    if not (queued := list(map(_Queued._make, all_rows(connection, query)))):
        return None
    with_events = sorted({(row.user, row.day) for row in queued if row.arrived_at is not None})
    zone, own = shared_settings.time_zone(connection), own_measures(connection)
    fitting = days_that_fit(connection, whole_days(with_events[:CHUNK_DAYS], zone), CHUNK_EVENTS)
    is_finished = len(queued) < limit and len(with_events) == fitting
    if len(with_events) > fitting:
        with_events = with_events[:fitting]
        queued = [row for row in queued if (row.user, row.day) <= with_events[-1]]
    events = read_events(connection, days := whole_days(with_events, zone), own)
    rows, moves = rollup_rows(days, events, own), find_moves(connection, days, events, zone)

    def write(connection: Connection, sequence: int) -> None:
        for table in (rollups, own_rollups):
            delete_rows(connection, table, _DAY, with_events)
        arrived_at = max(row.arrived_at or 0 for row in queued)
        store(connection, rows, sorted({(row.user, row.day) for row in queued}), sequence, arrived_at)
        queue_tracing(connection, with_events, sequence)
        done = [(row.user, row.day, row.stamp) for row in queued]
        delete_rows(connection, changed_days, _DAY | {"stamp": BigInteger()}, done)
        store_moves(connection, moves)

    return Chunk(write, is_last=is_finished and not moves.days)


def _roll_up_new_measures(connection: Connection) -> Chunk | None:
    done = progress(connection)
    if not (new := unfinished(own_measures(connection), done)):
        return None
    after = min(done.get(number_of(each)) or "" for each in new)
    later = select(user_days.c.user, user_days.c.day).where(user_days.c.user > after)
    last = connection.scalar(later.order_by(user_days.c.user).offset(CHUNK_DAYS).limit(1))
    pairs = sorted(all_rows(connection, later if last is None else later.where(user_days.c.user <= last)))
    days, numbers = whole_days(pairs, shared_settings.time_zone(connection)), list(map(number_of, new))
    if (fitting := days_that_fit(connection, days, CHUNK_EVENTS)) < len(days):
        last = days[fitting - 1].user  # progress is kept by whole users
        pairs, days = [pair for pair in pairs if pair[0] <= last], [day for day in days if day.user <= last]
    rows = rollup_rows(days, read_events(connection, days, new), new, built_in=False)

    def write(connection: Connection, _: int) -> None:
        delete_rows(connection, own_rollups, _DAY, pairs, own_rollups.c.measure.in_(numbers))
        store_own(connection, rows)
        save_progress(connection, done | dict.fromkeys(numbers, last))

    return Chunk(write, is_last=last is None)
