"""Read the events of some user-days, with the late signals that belong to them."""

import json
from collections.abc import Collection, Iterable, Sequence
from datetime import tzinfo
from functools import cache
from itertools import groupby
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import BigInteger, Connection, Integer, Select, Text, and_, func, select

from abplatform import clock
from abplatform.columns import coded
from abplatform.config.metric import ATTRIBUTE_PREFIX
from abplatform.events import MAX_CLOCK_LEAD
from abplatform.store.db.dialects import Columns, all_rows, rows_parameter, rows_source
from abplatform.store.db.schema.columns import Label
from abplatform.store.db.schema.events import events
from abplatform.store.db.schema.totals import late_signals
from abplatform.store.totals.event_columns import LABELS, EventColumns
from abplatform.store.totals.measures import TOKEN_KINDS, TOKENS, Measure

_USUAL_FIELDS = (
    *LABELS,
    *("time", "type", "task", "thread", "name", "kind", "ok", "duration_ms", "value", "versions", "grain"),
    *(*TOKENS, "credits", "priced_credits", *(f"{kind}_share" for kind in TOKEN_KINDS)),
)
_SPAN: Columns = {"n": Integer(), "user": Label, "starts_at": BigInteger(), "ends_at": BigInteger()}
MOVED_IN, MOVED_OUT = 1, -1
_DAYS_COUNTED_AT_ONCE = 500


class UserDay(NamedTuple):
    user: str
    starts_at: int
    ends_at: int


class LateSignal(NamedTuple):
    """A row of its table. Signals that agree in the first four fields count on the same day."""

    user: str
    time: int
    session: str  # empty if it names none, as is the task
    task: str
    day: int
    digest: int


class Moves(NamedTuple):
    """Changes to that table, in its order."""

    gone: Sequence[LateSignal] = ()
    new: Sequence[LateSignal] = ()
    days: Collection[tuple[str, int]] = ()  # whose rollups these outdate


NO_MOVES = Moves()


def whole_days(days: Iterable[tuple[str, int]], zone: tzinfo) -> list[UserDay]:
    return [UserDay(user, *clock.day_around(day, zone)) for user, day in days]


def fields_for(measures: Iterable[Measure]) -> tuple[str, ...]:
    named = (name.partition(".")[0] for each in measures for name in (each.field, *dict(each.where)))
    return tuple(dict.fromkeys((*_USUAL_FIELDS, *(name for name in named if name in events.c))))


def is_text(name: str) -> bool:
    return isinstance(events.c[name].type, Text)


def read_events(
    connection: Connection, days: Sequence[UserDay], measures: Iterable[Measure], pending: Moves = NO_MOVES
) -> EventColumns:
    """The number `moved` marks signals that were sent on these days but count on others, and the reverse."""
    query = events_within(connection.dialect.name, names := fields_for(measures))
    rows, late = for_spans(connection, query, days), late_signals_near(connection, days)
    if pending.days:
        new = {user: list(theirs) for user, theirs in groupby(pending.new, attrgetter("user"))}
        gone = set(pending.gone)
        late = [(n, each) for n, each in late if each not in gone]
        late += [(n, each) for n, day in enumerate(days) for each in new.get(day.user, ())]
    leaving, coming = (set[tuple[int, int, str | None, str | None]]() for _ in range(2))
    for n, each in late:
        was_sent_then = days[n].starts_at <= each.time < days[n].ends_at
        if was_sent_then != (each.day == days[n].starts_at):
            (leaving if was_sent_then else coming).add(
                (n, each.time, each.session or None, each.task or None)
            )
    if not (leaving or coming):
        return as_columns(rows, names)

    key = itemgetter(0, *(1 + names.index(name) for name in ("time", "session", "task")))
    moments = list({each[:2] for each in coming})
    spans = [UserDay(days[n].user, time, time + 1) for n, time in moments]
    sent_then = for_spans(connection, query.where(events.c.type == "signal"), spans)
    moved_in = [row for n, *rest in sent_then if key(row := (moments[n][0], *rest)) in coming]
    found = as_columns(rows + moved_in, names)
    found.numbers["moved"] = moved = np.repeat([0.0, MOVED_IN], [len(rows), len(moved_in)])
    for place in np.flatnonzero(found.is_a("signal")[: len(rows)]).tolist():
        moved[place] = MOVED_OUT * (key(rows[place]) in leaving)
    return found


def days_that_fit(connection: Connection, days: Sequence[UserDay], most_events: int) -> int:
    """How many of the first days have that many events at most. At least one, if there is one."""
    query = events_within(connection.dialect.name, ())
    query = query.add_columns(func.count()).group_by(*query.selected_columns)
    for start in range(0, len(days), _DAYS_COUNTED_AT_ONCE):
        for n, count in sorted(for_spans(connection, query, days[start : start + _DAYS_COUNTED_AT_ONCE])):
            if (most_events := most_events - count) < 0:
                return max(start + n, 1)
    return len(days)


def late_signals_near(connection: Connection, days: Sequence[UserDay]) -> list[tuple[int, LateSignal]]:
    """For each day's number, those that were sent on it or could belong to it."""
    if not days or connection.scalar(select(late_signals.c.time).limit(1)) is None:
        return []
    return [(n, LateSignal(*row)) for n, *row in for_spans(connection, _near(connection.dialect.name), days)]


def any_event_has(connection: Connection, field: str) -> bool:
    key = json.dumps(field.removeprefix(ATTRIBUTE_PREFIX), ensure_ascii=False)
    has = (
        events.c[field].is_not(None)
        if field in events.c
        else events.c.attributes.contains(f"{key}:", autoescape=True)
    )
    return connection.scalar(select(events.c.time).where(has).limit(1)) is not None


def attributes_like(connection: Connection, name: str) -> list[str]:
    """The attributes of an event that has this one: spelt the same if any has, or else in another case."""
    key, held = json.dumps(name, ensure_ascii=False) + ":", events.c.attributes
    query = select(held).where(held.icontains(key, autoescape=True)).limit(1)
    if (found := connection.scalar(query)) and key not in found:
        found = connection.scalar(query.where(func.replace(held, key, "") != held)) or found
    return list(json.loads(found or "{}"))


def as_columns(rows: Sequence[tuple[Any, ...]], names: Sequence[str]) -> EventColumns:
    day, *values = zip(*rows, strict=True) if rows else [()] * (len(names) + 1)
    filled = {name: each for name, each in zip(names, values, strict=True) if each.count(None) < len(each)}
    return EventColumns(
        np.array(day, dtype=np.int64),
        {name: np.array(each, dtype=float) for name, each in filled.items() if not is_text(name)},
        {name: coded(each) for name, each in filled.items() if is_text(name)},
    )


def for_spans(connection: Connection, query: Select[Any], spans: Sequence[UserDay]) -> list[tuple[Any, ...]]:
    """Run a query that `events_within` began."""
    asked = rows_parameter(connection, _SPAN, [(n, *span) for n, span in enumerate(spans)])
    return all_rows(connection, query, asked) if spans else []


@cache
def events_within(dialect: str, names: tuple[str, ...]) -> Select[Any]:
    """Each row begins with the number of its span."""
    span, row = rows_source(dialect, _SPAN), events.c
    inside = and_(row.user == span.c.user, row.time >= span.c.starts_at, row.time < span.c.ends_at)
    return select(span.c.n, *(row[name] for name in names)).join_from(span, events, inside)


@cache
def _near(dialect: str) -> Select[Any]:
    day, late = rows_source(dialect, _SPAN), late_signals.c
    near = and_(late.user == day.c.user, late.time >= day.c.starts_at - MAX_CLOCK_LEAD)
    return select(day.c.n, late_signals).join_from(day, late_signals, near)
