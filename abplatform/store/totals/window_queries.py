"""The SQL that sums rollups over many windows, which are sent as one parameter."""

from functools import cache, lru_cache
from typing import Any

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    FromClause,
    Integer,
    Select,
    Table,
    and_,
    bindparam,
    func,
    literal_column,
    or_,
    select,
)

from abplatform import clock
from abplatform.events import Grain
from abplatform.store.db.dialects import Columns, rows_source, seldom_true
from abplatform.store.db.schema.columns import Label
from abplatform.store.db.schema.totals import own_rollups, rollups
from abplatform.store.totals.measures import COLUMNS, Measure

LONGEST_DAY = 26 * clock.HOUR

EDGE: Columns = {"user": Label, "session": Label, "at": BigInteger()}
SPAN: Columns = {
    "n": Integer(),
    "user": Label,
    "session": Label,
    "since": BigInteger(),
    "until": BigInteger(),
}
_AGGREGATES: dict[str, Any] = {"first_time": func.min, "last_time": func.max}


def days_of_the_unit(
    dialect: str, of_sessions: bool, asked: FromClause, table: Table, since: str, until: str
) -> ColumnElement[bool]:
    row = table.c
    near = (row.user == asked.c.user, row.day > asked.c[since] - LONGEST_DAY, row.day < asked.c[until])
    return and_(*near, *[seldom_true(dialect, row.session == asked.c.session)] * of_sessions)


def _by_window(dialect: str, of_sessions: bool, table: Table, by: tuple[str, ...]) -> Select[Any]:
    span, row = rows_source(dialect, SPAN), table.c
    inside = and_(
        days_of_the_unit(dialect, of_sessions, span, table, "since", "until"),
        row.first_at >= span.c.since,
        row.first_at < span.c.until,
    )
    derived = {
        "in_session": row.session != literal_column("''"),
        "is_recent": row.day >= bindparam("recent_from"),
    }
    labels = [derived[name] if name in derived else row[name] for name in by]
    # With the user in the group, Citus leaves all of the summing to its workers.
    return select(span.c.n, *labels).join_from(span, table, inside).group_by(span.c.n, row.user, *labels)


@lru_cache(maxsize=256)
def sums(dialect: str, of_sessions: bool, by: tuple[str, ...], measures: tuple[Measure, ...]) -> Select[Any]:
    sums = (_AGGREGATES.get(each.operation, func.sum)(rollups.c[COLUMNS[each]]) for each in measures)
    return _by_window(dialect, of_sessions, rollups, by).add_columns(*sums)


@cache
def own_sums(dialect: str, of_sessions: bool, by: tuple[str, ...]) -> Select[Any]:
    query = _by_window(dialect, of_sessions, own_rollups, by).add_columns(func.sum(own_rollups.c.value))
    return query.where(own_rollups.c.measure == bindparam("measure"))


@cache
def task_ms(dialect: str, of_sessions: bool, by: tuple[str, ...]) -> Select[Any]:
    query = _by_window(dialect, of_sessions, rollups, by).where(rollups.c.task_ms.is_not(None))
    return query.add_columns(func.aggregate_strings(rollups.c.task_ms, " "))


@cache
def cut_days(dialect: str, of_sessions: bool, is_end: bool) -> Select[Any]:
    """A day's later rows add up by themselves, so a start cuts only through a row; an end, between too."""
    edge, row = rows_source(dialect, EDGE), rollups.c
    near = days_of_the_unit(dialect, of_sessions, edge, rollups, "at", "at")
    query = select(row.user, row.day).join_from(edge, rollups, near)
    if not is_end:
        return query.where(row.first_at < edge.c.at, row.last_at >= edge.c.at)
    goes_on = or_(func.max(row.last_at) >= edge.c.at, func.max(row.grain) == Grain.DAILY.value)
    return query.group_by(row.user, row.day, edge.c.session, edge.c.at).having(
        func.min(row.first_at) < edge.c.at, goes_on
    )


@cache
def days_with_own(dialect: str) -> Select[Any]:
    span = rows_source(dialect, SPAN)
    near = days_of_the_unit(dialect, False, span, own_rollups, "since", "until")
    query = select(own_rollups.c.user, own_rollups.c.day).join_from(span, own_rollups, near)
    return query.where(own_rollups.c.measure == bindparam("measure")).distinct()
