"""Work off the ledger's queue. It has turns of its own, so the kill switch never traces anything."""

import threading
from contextlib import suppress
from weakref import WeakKeyDictionary

from sqlalchemy import BigInteger, Connection, select

from abplatform.errors import UnavailableError
from abplatform.store.db import shared_settings
from abplatform.store.db.database import Database
from abplatform.store.db.dialects import all_rows, delete_rows, insert_new
from abplatform.store.db.schema.totals import ledger_sheets, rollup_state, untraced_days
from abplatform.store.events.writes import price_book
from abplatform.store.totals.ledger.session_days import DAY, SESSION
from abplatform.store.totals.ledger.tracing import read_sessions, sheet_columns
from abplatform.store.totals.raw_events import days_that_fit, whole_days
from abplatform.store.totals.refresh import CHUNK_DAYS, CHUNK_EVENTS, refresh
from abplatform.store.totals.turns import Chunk, work_off

_tracing: WeakKeyDictionary[Database, threading.Lock] = WeakKeyDictionary()


def refresh_ledger(database: Database) -> None:
    """After the rollups. As they do, it gives way to other processes, and to a database that is stuck."""
    refresh(database)
    if database.is_read_only:
        return
    # A thread that did not wait here would only trace the same days for itself.
    with _tracing.setdefault(database, threading.Lock()), suppress(UnavailableError):
        work_off(database, rollup_state.c.tracings, _trace_a_chunk)


def _trace_a_chunk(connection: Connection) -> Chunk | None:
    query = select(untraced_days).order_by(*untraced_days.primary_key).limit(CHUNK_DAYS + 1)
    if not (queued := all_rows(connection, query)):
        return None
    days = [(user, day) for user, day, _ in queued[:CHUNK_DAYS]]
    zone, book = shared_settings.time_zone(connection), price_book(connection)
    fitting = days_that_fit(connection, whole_days(days, zone), CHUNK_EVENTS)
    found = read_sessions(connection, days[:fitting])
    sheets, outdated = sheet_columns(found.days, found.events, book), sorted(found.outdated)

    def write(connection: Connection, _: int) -> None:
        delete_rows(connection, ledger_sheets, SESSION | DAY, outdated)
        insert_new(connection, ledger_sheets, sheets)
        delete_rows(connection, untraced_days, DAY | {"sequence": BigInteger()}, queued[:fitting])

    return Chunk(write, is_last=fitting == len(queued))
