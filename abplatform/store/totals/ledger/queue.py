"""The user-days that have been rolled up but not yet traced."""

from collections.abc import Iterable, Sequence

from sqlalchemy import BigInteger, Connection, delete, insert, literal, select

from abplatform.store.db.dialects import all_rows, is_among, write_rows
from abplatform.store.db.schema.totals import changed_days, untraced_days, user_days


def queue_tracing(connection: Connection, days: Iterable[tuple[str, int]], sequence: int) -> None:
    """In a refresher's turn."""
    rows = [(*day, sequence) for day in sorted(days)]
    write_rows(connection, untraced_days, rows, update=lambda new: {"sequence": new.sequence})


def queue_all_tracing(connection: Connection, sequence: int) -> None:
    connection.execute(delete(untraced_days))
    days = select(user_days.c.user, user_days.c.day, literal(sequence, BigInteger))
    connection.execute(insert(untraced_days).from_select(untraced_days.c.keys(), days))


def days_to_trace(connection: Connection, users: Sequence[str]) -> set[tuple[str, int]]:
    """Those in either queue. The first is read first, since on Citus a day can move on in between."""
    queries = (
        select(changed_days.c.user, changed_days.c.day).where(
            is_among(connection, changed_days.c.user, users), changed_days.c.arrived_at.is_not(None)
        ),
        select(untraced_days.c.user, untraced_days.c.day).where(
            is_among(connection, untraced_days.c.user, users)
        ),
    )
    return {day for query in queries for day in all_rows(connection, query)}
