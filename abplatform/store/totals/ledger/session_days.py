"""Find the days of sessions, and the sheets of days."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, Connection, Table, and_, select

from abplatform.store.db.dialects import Columns, all_rows, is_among, rows_as_table, seldom_true
from abplatform.store.db.schema.columns import Label
from abplatform.store.db.schema.totals import HAS_NO_CALL, ledger_sheets, rollups
from abplatform.store.totals.ledger.queue import queue_tracing

DAY: Columns = {"user": Label, "day": BigInteger()}
SESSION: Columns = {"user": Label, "session": Label}

Day = tuple[str, int]  # a user's
Session = tuple[str, str]
SessionDay = tuple[str, str, int]


def sessions_on(connection: Connection, days: Sequence[Day]) -> set[SessionDay]:
    """As they were when last traced or rolled up. The session is empty for events that have none."""
    return sheets_on(connection, days) | _matching(connection, rollups, DAY, days)


def sheets_on(connection: Connection, days: Sequence[Day]) -> set[SessionDay]:
    return _matching(connection, ledger_sheets, DAY, days)


def days_of(connection: Connection, sessions: Sequence[Session]) -> set[SessionDay]:
    """But for those still queued. A day with no call may have no rollup, so it has an empty sheet."""
    without_calls = _matching(connection, ledger_sheets, SESSION, sessions, HAS_NO_CALL)
    return without_calls | _matching(connection, rollups, SESSION, sessions)


def queue_continued(connection: Connection, users: Sequence[str], midnight: int, sequence: int) -> None:
    """Before earlier days are deleted: the later days of their sessions are about to lose that context."""
    begun = set[Session]()
    for row in (rollups.c, ledger_sheets.c):
        query = select(row.user, row.session).where(row.day < midnight, row.session != "")
        begun.update(all_rows(connection, query.where(is_among(connection, row.user, users))))
    later = {(user, day) for user, _, day in days_of(connection, sorted(begun)) if day >= midnight}
    queue_tracing(connection, later, sequence)


def _matching(
    connection: Connection, table: Table, columns: Columns, wanted: Sequence[Any], *conditions: Any
) -> set[SessionDay]:
    if not wanted:
        return set()
    asked, row = rows_as_table(connection, columns, wanted), table.c
    same: list[ColumnElement[bool]] = [row[name] == asked.c[name] for name in columns]
    same[-1] = seldom_true(connection.dialect.name, same[-1])
    query = select(row.user, row.session, row.day).join_from(asked, table, and_(*same, *conditions))
    return set(all_rows(connection, query))
