"""Totals of all stored usage, apart from any experiment."""

import math
from collections.abc import Callable, Iterable
from datetime import date
from typing import Any, Literal, NamedTuple

import numpy as np
from sqlalchemy import Connection, func, select

from abplatform import clock
from abplatform.columns import Coded, Floats, examples, grouped
from abplatform.config.date_range import DateRange
from abplatform.events import Event, Grain
from abplatform.store.db import shared_settings
from abplatform.store.db.schema.events import events
from abplatform.store.events.users import stored_ids
from abplatform.store.totals import measures as m
from abplatform.store.totals.chunks import in_chunks
from abplatform.store.totals.measures import Measure
from abplatform.store.totals.slices import FILTER_LABELS, Slices, joined
from abplatform.store.totals.versions import all_users
from abplatform.store.totals.windows import FOREVER, Window, WindowReader

Grouping = Literal["user", "session", "model", "day"]
LABELS = ("user", "session", "model", "day")
MOST_UNPRICED = 0.01  # of the calls. With more, a cost per day or per hour is unknown

credits = func.coalesce(events.c.credits, events.c.priced_credits).label("credits")
_UNTIMED, _DAILY = Measure("untimed rows"), Measure("daily rows")
_INCOMPLETE, _NEW_USERS = Measure("incomplete credits"), Measure("users in no other group")
_SESSION_DAYS = m.DAYS.stored("session")
_SUMMED = (m.CREDITS, m.CALLS.stored(), m.USAGE_ROWS, m.UNPRICED_ROWS, *m.TOKENS.values())


class Usage(NamedTuple):
    """One group's labels and figures. None stands for unknown, and for a label that is not grouped by."""

    user: str | None = None
    session: str | None = None
    model: str | None = None
    day: str | None = None  # as an ISO date
    users: int = 0
    sessions: int | None = 0
    user_days: int = 0
    active_hours: float | None = 0.0
    model_calls: int | None = 0
    input_tokens: int | None = 0
    cache_read_tokens: int | None = 0
    cache_write_tokens: int | None = 0
    output_tokens: int | None = 0
    credits: float | None = 0.0
    unpriced_calls: int = 0
    incomplete_credits: float = 0.0  # the part that is known only from transcripts that omit calls

    @property
    def credits_per_user_day(self) -> float | None:
        return self._credits_per(self.user_days)

    @property
    def credits_per_active_hour(self) -> float | None:
        return self._credits_per(self.active_hours)

    def _credits_per(self, amount: float | None) -> float | None:
        is_priced = self.unpriced_calls <= MOST_UNPRICED * (self.model_calls or 0)
        return self.credits / amount if self.credits is not None and amount and is_priced else None


class UsagePeriod(NamedTuple):
    days: list[Usage]
    total: Usage  # with no count of sessions, since one session can span several days


def fields_of(by: Grouping | None) -> list[str]:
    """What users are shown of each row."""
    return [*_labels_of(by), *Usage._fields[len(LABELS) :]]


def as_dicts(rows: Iterable[Usage], by: Grouping | None) -> list[dict[str, Any]]:
    names = fields_of(by)
    return [{name: getattr(row, name) for name in names} for row in rows]


def usage(
    connection: Connection,
    by: Grouping | None = None,
    *,
    since: date | None = None,
    until: date | None = None,
) -> list[Usage]:
    """One row for each group, or one for everything. Both dates count."""
    return _rows(connection, _groups(connection, by, since, until), by)


def usage_by_day(connection: Connection, since: date | None, until: date | None) -> UsagePeriod:
    """With the total, from one reading."""
    days = _groups(connection, "day", since, until)
    sums = {**days.values, m.UNITS: days.amounts(_NEW_USERS)}
    whole = Slices((), days.owner, Coded(0 * days.labels.codes, [()]), sums).merged()
    return UsagePeriod(
        _rows(connection, days, "day"), _rows(connection, whole, None)[0]._replace(sessions=None)
    )


def _groups(connection: Connection, by: Grouping | None, since: date | None, until: date | None) -> Slices:
    users, span = all_users(connection), span_of(connection, since, until)
    parts = in_chunks(
        users, lambda own, some: _by_group(own, [Window(user, "", *span) for user in some], by), connection
    )
    return joined(parts).merged()


def _rows(connection: Connection, groups: Slices, by: Grouping | None) -> list[Usage]:
    zone = shared_settings.time_zone(connection)
    columns: dict[str, list[Any]] = {name: [None] * len(groups.owner) for name in LABELS} | _figures(groups)
    for place, name in enumerate(_labels_of(by)):
        columns[name] = [
            clock.to_datetime(each[place], zone).date().isoformat() if by == "day" else each[place] or None
            for each in groups.labels.decoded()
        ]
    rows = list(map(Usage, *(columns[name] for name in Usage._fields)))
    if by == "day":
        return sorted(rows, key=lambda row: row.day or "")
    rows.sort(key=lambda row: (-(row.credits or 0), row.user or "", row.session or "", row.model or ""))
    return rows if rows or by else [Usage()]


def _labels_of(by: Grouping | None) -> list[str]:
    return ["user", by] if by == "session" else [by] if by else []


def _by_group(connection: Connection, windows: list[Window], by: Grouping | None) -> Slices:
    """Each group's sums, with its users, sessions and days counted, so that they add up over users."""
    hours = m.MODEL_HOURS if by == "model" else m.ACTIVE_HOURS.stored("session" if by == "session" else "")
    # Within a day, sessions add up. Over days or models they must be told apart.
    labels = ("day", *FILTER_LABELS, *["session"] * (by != "day"), *["model"] * (by == "model"))
    wanted = (*_SUMMED, hours, _SESSION_DAYS, m.USES)
    rows = WindowReader(connection, windows, wanted).sums(labels, wanted)
    rows = joined([rows], rows.amounts(m.USAGE_ROWS if by == "model" else m.USES) > 0)
    columns = [Coded(rows.owner, [window.user for window in windows])] * (by in ("user", "session"))
    columns += [rows.label(by).distinct()] if by and by != "user" else []
    group = grouped(0 * rows.owner, *(each.codes for each in columns))
    names = list(
        zip(*(Coded(codes[examples(group)], names).decoded() for codes, names in columns), strict=True)
    )

    def once_for_each(*labels: str, across_groups: bool = False) -> Floats:
        codes = [*[group] * (not across_groups), *(rows.label(name).distinct().codes for name in labels)]
        is_first = np.zeros(len(rows.owner))
        is_first[examples(grouped(rows.owner, *codes))] = 1
        return is_first

    sessions = rows.amounts(_SESSION_DAYS) if by == "day" else once_for_each("session")
    values = {each: amounts for each, amounts in rows.values.items() if each in _SUMMED} | {
        m.ACTIVE_HOURS: rows.values.get(hours, np.zeros(len(rows.owner))),
        _INCOMPLETE: rows.amounts(m.INCOMPLETE_CREDITS),
        m.UNITS: once_for_each(),
        m.DAYS: once_for_each("day"),
        m.SESSIONS: sessions * rows.label("in_session").among([True]),
        _UNTIMED: 1.0 * ~rows.label("grain").among([Grain.TIMED]),
        _DAILY: 1.0 * rows.label("grain").among([Grain.DAILY]),
    }
    if by == "day":
        values[_NEW_USERS] = once_for_each(across_groups=True)
    return Slices((), 0 * rows.owner, Coded(group, names if by else [()]), values).merged()


def _figures(groups: Slices) -> dict[str, list[Any]]:
    """Each figure of a `Usage`, for all groups."""

    def known(measure: Measure) -> Floats:
        return groups.values.get(measure, np.full(len(groups.owner), np.nan))

    def listed(amounts: Floats, convert: Callable[[float], float] = round) -> list[float | None]:
        return [None if math.isnan(each) else convert(each) for each in amounts.tolist()]

    is_daily, is_untimed, sessions = map(groups.amounts, (_DAILY, _UNTIMED, m.SESSIONS))
    return {
        "users": listed(groups.amounts(m.UNITS)),
        "sessions": listed(np.where((is_daily > 0) | (sessions == 0), np.nan, sessions)),
        "user_days": listed(groups.amounts(m.DAYS)),
        "active_hours": listed(np.where(is_untimed, np.nan, groups.amounts(m.ACTIVE_HOURS)), float),
        "model_calls": listed(np.where(is_daily, np.nan, groups.amounts(m.CALLS.stored()))),
        **{name: listed(known(measure)) for name, measure in m.TOKENS.items()},
        "credits": listed(known(m.CREDITS), lambda cost: round(cost, 6)),
        "unpriced_calls": listed(groups.amounts(m.UNPRICED_ROWS)),
        "incomplete_credits": listed(groups.amounts(_INCOMPLETE), lambda cost: round(cost, 6)),
    }


def span_of(connection: Connection, since: date | None, until: date | None) -> tuple[int, int]:
    days, zone = DateRange(since=since, until=until), shared_settings.time_zone(connection)
    return days.begins_at(zone), days.ends_at(zone) or FOREVER


def raw_events(
    connection: Connection, *, user: str | None, session: str | None, since: date | None, until: date | None
) -> tuple[list[str], list[tuple[Any, ...]]]:
    """Column names and rows. `credits` is what counts: as reported, or else as priced."""
    first, past = span_of(connection, since, until)
    query = select(*(events.c[name] for name in Event._fields if name != "credits"), credits)
    if user is not None:
        query = query.where(events.c.user.in_(stored_ids(connection, [user])))
    if session is not None:
        query = query.filter_by(session=session)
    query = query.where(events.c.time >= first, events.c.time < past).order_by(events.c.user, events.c.time)
    return list(query.selected_columns.keys()), list(map(tuple, connection.execute(query)))
