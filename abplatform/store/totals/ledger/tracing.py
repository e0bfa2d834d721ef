"""From events to sheets."""

import json
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Connection

from abplatform.columns import Coded, Ints, Mask, examples, grouped
from abplatform.ledger import table
from abplatform.ledger.calls import read_calls
from abplatform.ledger.costs import Costs
from abplatform.ledger.savings import saving_costs
from abplatform.ledger.table import EventTable
from abplatform.ledger.tracing import trace
from abplatform.store.db import shared_settings
from abplatform.store.totals.event_columns import EventColumns
from abplatform.store.totals.ledger.bare_calls import are_bare
from abplatform.store.totals.ledger.session_days import Day, SessionDay, days_of, sessions_on, sheets_on
from abplatform.store.totals.ledger.sheets import Sheet, packed
from abplatform.store.totals.raw_events import as_columns, events_within, for_spans, whole_days
from abplatform.telemetry.pricing import PriceBook

TEAM = "team"  # an attribute
_OWN = ("session", "time", "type", "client", "surface", "model", "attributes", "grain")
FIELDS = tuple(name for name in dict.fromkeys((*_OWN, *table.FIELDS)) if name != "user")


class WholeSessions(NamedTuple):
    days: list[Day]
    events: EventColumns
    outdated: set[SessionDay]  # all that is stored of them


def read_sessions(
    connection: Connection, changed: Collection[Day], more: Sequence[str] = ()
) -> WholeSessions:
    """All events of these days, and those on other days of the sessions that are, or were, among them."""
    zone, names = shared_settings.time_zone(connection), tuple(dict.fromkeys((*FIELDS, *more)))
    days, query = sorted(changed), events_within(connection.dialect.name, names)
    rows, outdated = for_spans(connection, query, whole_days(days, zone)), sessions_on(connection, days)
    sessions = {(days[n][0], session) for n, session in {row[:2] for row in rows} if session}
    sessions |= {(user, session) for user, session, _ in outdated if session}
    outdated |= days_of(connection, sorted(sessions))
    others = sorted({(user, day) for user, _, day in outdated}.difference(days))
    outdated |= {key for key in sheets_on(connection, others) if key[:2] in sessions}
    rows += [
        (len(days) + row[0], *row[1:])
        for row in for_spans(connection, query, whole_days(others, zone))
        if (others[row[0]][0], row[1]) in sessions
    ]
    return WholeSessions(days + others, as_columns(rows, names), outdated)


def sheet_columns(
    days: Sequence[Day], events: EventColumns, book: PriceBook, counted: Mask | None = None
) -> dict[str, list[Any]]:
    """The sheets to store for whole sessions, or else all those of the calls that are `counted`."""
    if not len(events.day):
        return {name: [] for name in Sheet._fields}
    user = Coded(events.day, [user for user, _ in days]).distinct()
    session, time = _or_empty(events.text("session")), events.number("time").astype(np.int64)
    labels = {name: _or_empty(events.text(name)) for name in ("client", "surface", "model")}
    labels[TEAM] = teams_in(events.text("attributes"))
    labels["grain"] = Coded(np.nan_to_num(events.number("grain")).astype(np.int64), range(3))
    session_day, is_call = grouped(events.day, session.codes), events.is_a("model_call")
    has_no_call = (np.bincount(session_day, is_call) == 0)[session_day] & ~session.among([""])
    is_shown = is_call | has_no_call if counted is None else is_call & counted
    sheet = grouped(session_day, 1 * is_shown, *(each.codes * is_shown for each in labels.values()))
    costs, one = _costs(as_table(events, user), book, sheet), examples(sheet)

    is_kept = is_shown[one]
    if counted is None:
        says_more = is_kept & ~are_bare(events, labels[TEAM], sheet, costs)
        whole = grouped(user.codes[one], session.codes[one], (events.day * session.among([""]))[one])
        is_kept &= (np.bincount(whole, says_more) > 0)[whole]
    first, last = time[one], time[one]
    np.minimum.at(first, sheet, time)
    np.maximum.at(last, sheet, time)
    one = one[kept := np.flatnonzero(is_kept)]
    columns = (
        user.take(one).decoded(),
        Coded(events.day[one], [day for _, day in days]).decoded(),
        session.take(one).decoded(),
        (np.arange(len(one)) - np.searchsorted(session_day[one], session_day[one])).tolist(),
        *(each.take(one).decoded() for each in labels.values()),
        first[kept].tolist(),
        last[kept].tolist(),
        *packed(costs, kept),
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
