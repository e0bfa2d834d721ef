"""Trace events that an import already holds as columns."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import pyarrow as pa
from sqlalchemy import Connection, select

from abplatform.store.db.arrow_rows import Insertion
from abplatform.store.db.dialects import is_among
from abplatform.store.db.schema.totals import ledger_sheets
from abplatform.store.totals.event_columns import EventColumns
from abplatform.store.totals.ledger.queue import queue_tracing
from abplatform.store.totals.ledger.tracing import DAY, SESSION, Day, sheet_columns, stored_keys
from abplatform.telemetry.pricing import PriceBook


class BulkSheets(NamedTuple):
    rows: pa.Table
    insertion: Insertion


def bulk_sheets(days: Sequence[Day], events: EventColumns, book: PriceBook, *, is_sqlite: bool) -> BulkSheets:
    rows = pa.table(sheet_columns(days, events, book))
    return BulkSheets(rows, Insertion(ledger_sheets, rows, is_sqlite=is_sqlite))


def store_bulk_sheets(connection: Connection, bulk: BulkSheets, days: Collection[Day], sequence: int) -> None:
    """In the turn `sequence`. Days that meet sheets which are stored already are queued instead."""
    theirs = is_among(connection, ledger_sheets.c.user, list({user for user, _ in days}))
    if connection.scalar(select(ledger_sheets.c.day).where(theirs).limit(1)) is None:
        bulk.insertion.run(connection)
        return
    keys = list(zip(*(bulk.rows[name].to_pylist() for name in ("user", "session", "day")), strict=True))
    shared = {(user, day) for user, _, day in stored_keys(connection, DAY, list(days))}
    sessions = list({(user, session) for user, session, _ in keys if session})
    begun = {key[:2] for key in stored_keys(connection, SESSION, sessions)}
    shared |= {(user, day) for user, session, day in keys if (user, session) in begun}
    queue_tracing(connection, shared, sequence)
    if not shared:
        bulk.insertion.run(connection)
    elif len(others := bulk.rows.filter([(user, day) not in shared for user, _, day in keys])):
        Insertion(ledger_sheets, others, is_sqlite=connection.dialect.name == "sqlite").run(connection)
