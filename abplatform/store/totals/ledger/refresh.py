"""Work off the ledger's queue. It has turns of its own, so the kill switch never traces anything."""

import threading
from contextlib import suppress
from weakref import WeakKeyDictionary

from sqlalchemy import BigInteger, select, update

from abplatform.errors import UnavailableError
from abplatform.store.db import shared_settings
from abplatform.store.db.database import Database
from abplatform.store.db.dialects import all_rows, delete_rows, insert_new
from abplatform.store.db.schema.totals import ledger_sheets, rollup_state, untraced_days
from abplatform.store.events.writes import price_book
from abplatform.store.totals.ledger.session_days import DAY, SESSION
from abplatform.store.totals.ledger.tracing import read_sessions, sheet_columns
from abplatform.store.totals.raw_events import days_that_fit, whole_days
from abplatform.store.totals.refresh import CHUNK_DAYS, CHUNK_EVENTS, LOCK_WAIT_SECONDS, LOST_RACES, refresh

_tracing: WeakKeyDictionary[Database, threading.Lock] = WeakKeyDictionary()


def refresh_ledger(database: Database) -> None:
    """After the rollups. As they do, it gives way to other processes, and to a database that is stuck."""
    refresh(database)
    if database.is_read_only:
        return
    lost = 0
    # A thread that did not wait here would only trace the same days for itself.
    with _tracing.setdefault(database, threading.Lock()), suppress(UnavailableError):
        while lost < LOST_RACES and (left := _trace_a_chunk(database)) != 0:
            lost += left is None


def _trace_a_chunk(database: Database) -> int | None:
    """How many days of those that it saw are left, or None if another has taken the turn."""
    with database.read() as connection:
        turn = connection.execute(select(rollup_state.c.tracings)).scalar_one()
        query = select(untraced_days).order_by(*untraced_days.primary_key).limit(CHUNK_DAYS + 1)
        if not (queued := all_rows(connection, query)):
            return 0
        days = [(user, day) for user, day, _ in queued[:CHUNK_DAYS]]
        zone, book = shared_settings.time_zone(connection), price_book(connection)
        fitting = days_that_fit(connection, whole_days(days, zone), CHUNK_EVENTS)
        found = read_sessions(connection, days[:fitting])
    sheets = sheet_columns(found.days, found.events, book)
    with database.write(wait_seconds=LOCK_WAIT_SECONDS) as connection:
        claim = update(rollup_state).filter_by(tracings=turn).values(tracings=turn + 1)
        if not connection.execute(claim).rowcount:
            return None
        delete_rows(connection, ledger_sheets, SESSION | DAY, sorted(found.outdated))
        insert_new(connection, ledger_sheets, sheets)
        delete_rows(connection, untraced_days, DAY | {"sequence": BigInteger()}, queued[:fitting])
    return len(queued) - fitting
