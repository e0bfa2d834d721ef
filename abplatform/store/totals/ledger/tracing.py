"""From events to sheets."""

import json
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import BigInteger, Connection, and_, select

from abplatform.columns import Coded, Ints, Mask, examples, grouped
from abplatform.ledger import table
from abplatform.ledger.calls import read_calls
from abplatform.ledger.costs import Costs
from abplatform.ledger.savings import saving_costs
from abplatform.ledger.table import EventTable
from abplatform.ledger.tracing import trace
from abplatform.store.db import shared_settings
from abplatform.store.db.dialects import Columns, all_rows, rows_as_table
from abplatform.store.db.schema.columns import Label
from abplatform.store.db.schema.totals import ledger_sheets
from abplatform.store.totals.event_columns import EventColumns
from abplatform.store.totals.ledger.sheets import Sheet, packed
from abplatform.store.totals.raw_events import as_columns, events_within, for_spans, whole_days
from abplatform.telemetry.pricing import PriceBook

TEAM = "team"  # an attribute
_OWN = ("session", "time", "type", "client", "surface", "model", "attributes", "grain")
FIELDS = tuple(name for name in dict.fromkeys((*_OWN, *table.FIELDS)) if name != "user")
DAY: Columns = {"user": Label, "day": BigInteger()}
SESSION: Columns = {"user": Label, "session": Label}

Day = tuple[str, int]  # a user's
SessionDay = tuple[str, str, int]  # how a sheet's key begins


class WholeSessions(NamedTuple):
    days: list[Day]
    events: EventColumns
    outdated: set[SessionDay]  # the stored sheets that theirs replace


def read_sessions(
    connection: Connection, changed: Collection[Day], more: Sequence[str] = ()
) -> WholeSessions:
    """All events of these days, and those on other days of the sessions that are, or were, among them."""
    zone, names = shared_settings.time_zone(connection), tuple(dict.fromkeys((*FIELDS, *more)))
    days, query = sorted(changed), events_within(connection.dialect.name, names)
    rows, outdated = for_spans(connection, query, whole_days(days, zone)), stored_keys(connection, DAY, days)
    sessions = {(days[n][0], session) for n, session in {row[:2] for row in rows} if session}
    sessions |= {(user, session) for user, session, _ in outdated if session}
    outdated |= stored_keys(connection, SESSION, sorted(sessions))
    others = sorted({(user, day) for user, _, day in outdated}.difference(days))
    rows += [
        (len(days) + row[0], *row[1:])
        for row in for_spans(connection, query, whole_days(others, zone))
        if (others[row[0]][0], row[1]) in sessions
    ]
    return WholeSessions(days + others, as_columns(rows, names), outdated)


def stored_keys(connection: Connection, columns: Columns, wanted: Sequence[Any]) -> set[SessionDay]:
    """Of the sheets that have any of these values."""
    if not wanted:
        return set()
    asked, sheet = rows_as_table(connection, columns, wanted), ledger_sheets.c
    same = and_(*(sheet[name] == asked.c[name] for name in columns))
    query = select(sheet.user, sheet.session, sheet.day).join_from(asked, ledger_sheets, same)
    return set(all_rows(connection, query))


def sheet_columns(
    days: Sequence[Day], events: EventColumns, book: PriceBook, counted: Mask | None = None
) -> dict[str, list[Any]]:
    """Of whole sessions. Events that are not `counted` give context, but their cost is on no sheet.

    Each day of a session has a sheet, if only an empty one, by which it is found again.
    """
    if not len(events.day):
        return {name: [] for name in Sheet._fields}
    user, session = (
        Coded(events.day, [user for user, _ in days]).distinct(),
        _or_empty(events.text("session")),
    )
    labels = {name: _or_empty(events.text(name)) for name in ("client", "surface", "model")}
    labels[TEAM] = teams_in(events.text("attributes"))
    labels["grain"] = Coded(np.nan_to_num(events.number("grain")).astype(np.int64), range(3))
    session_day = grouped(events.day, session.codes)
    has_cost = events.is_a("model_call")
    is_shown = has_cost | (np.bincount(session_day, has_cost) == 0)[session_day]
    if not len(rows := np.flatnonzero(is_shown if counted is None else is_shown & counted)):
        return {name: [] for name in Sheet._fields}
    sheet = grouped(session_day[rows], *(each.codes[rows] for each in labels.values()))
    count = len(one := rows[examples(sheet)])
    group = np.full(len(session_day), count)  # past all, for what is on no sheet
    group[rows] = sheet
    costs = _costs(as_table(events, user), book, group)

    times = events.number("time")[rows].astype(np.int64)
    first, last = np.full(count, times.max()), np.full(count, times.min())
    np.minimum.at(first, sheet, times)
    np.maximum.at(last, sheet, times)
    columns = (
        user.take(one).decoded(),
        session.take(one).decoded(),
        Coded(events.day[one], [day for _, day in days]).decoded(),
        (np.arange(count) - np.searchsorted(session_day[one], session_day[one])).tolist(),
        *(each.take(one).decoded() for each in labels.values()),
        first.tolist(),
        last.tolist(),
        *packed(costs, count),
    )
    return dict(zip(Sheet._fields, columns, strict=True))


def as_table(events: EventColumns, user: Coded) -> EventTable:
    """A call with no stored price is unpriced, as it is in `usage`, whatever the book says by now."""
    prices = events.numbers.get("priced_credits", np.full(len(events.day), np.nan))
    numbers = events.numbers | {"priced_credits": prices}
    return EventTable(numbers, events.texts | {"user": user})


def teams_in(attributes: Coded) -> Coded:
    names = [
        json.loads(each).get(TEAM, "") if f'"{TEAM}"' in (each or "") else "" for each in attributes.names
    ]
    return Coded(attributes.codes, names).distinct()


def _costs(events: EventTable, book: PriceBook, group: Ints) -> list[Costs]:
    calls = read_calls(events, book)
    return [trace(events, calls, group), saving_costs(events, calls, group)]


def _or_empty(label: Coded) -> Coded:
    return Coded(label.codes, [name or "" for name in label.names]).distinct()
