"""Trace events that an import already holds as columns."""

from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa
from sqlalchemy import Connection, select

from abplatform.columns import Coded, examples, grouped
from abplatform.store.db.arrow_rows import Insertion
from abplatform.store.db.dialects import is_among
from abplatform.store.db.schema.totals import ledger_sheets, user_days
from abplatform.store.totals.event_columns import EventColumns
from abplatform.store.totals.ledger.queue import queue_tracing
from abplatform.store.totals.ledger.session_days import Day, days_of, sheets_on
from abplatform.store.totals.ledger.tracing import sheet_columns
from abplatform.telemetry.pricing import PriceBook


class BulkSheets(NamedTuple):
    rows: pa.Table
    insertion: Insertion | None
    day: Coded  # this and the next: of each day of each session
    session: Coded


def bulk_sheets(days: Sequence[Day], events: EventColumns, book: PriceBook, *, is_sqlite: bool) -> BulkSheets:
    rows, session = pa.table(sheet_columns(days, events, book)), events.text("session")
    one = examples(grouped(events.day, session.codes))
    insertion = Insertion(ledger_sheets, rows, is_sqlite=is_sqlite) if len(rows) else None
    return BulkSheets(rows, insertion, Coded(events.day[one], days), session.take(one))


def store_bulk_sheets(connection: Connection, bulk: BulkSheets, sequence: int) -> None:
    """In the turn `sequence`, before their rollups. Days that meet stored days or sessions are queued."""
    users = list({user for user, _ in bulk.day.names})
    known = select(user_days.c.user).where(is_among(connection, user_days.c.user, users)).distinct()
    shared = _shared_days(connection, bulk, theirs) if (theirs := set(connection.scalars(known))) else set()
    queue_tracing(connection, shared, sequence)
    if bulk.insertion and not shared:
        bulk.insertion.run(connection)
    elif bulk.insertion:
        days = zip(bulk.rows["user"].to_pylist(), bulk.rows["day"].to_pylist(), strict=True)
        if len(others := bulk.rows.filter([day not in shared for day in days])):
            Insertion(ledger_sheets, others, is_sqlite=connection.dialect.name == "sqlite").run(connection)


def _shared_days(connection: Connection, bulk: BulkSheets, users: set[str]) -> set[Day]:
    pairs = zip(bulk.day.decoded(), bulk.session.decoded(), strict=True)
    named = [(day, session) for day, session in pairs if session and day[0] in users]
    begun = {key[:2] for key in days_of(connection, list({(day[0], session) for day, session in named}))}
    stored = sheets_on(connection, [day for day in bulk.day.names if day[0] in users])
    return {(user, day) for user, _, day in stored} | {day for day, name in named if (day[0], name) in begun}
