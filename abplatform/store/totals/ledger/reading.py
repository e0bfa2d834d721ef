"""The sheets inside some windows. Sessions that are queued, or that a window cuts, are traced on the spot."""

from bisect import bisect_right
from collections.abc import Collection, Sequence
from functools import cache
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Connection, Select, select

from abplatform import clock
from abplatform.columns import Coded, Ints, Mask, examples, grouped
from abplatform.events import Grain
from abplatform.store.db import shared_settings
from abplatform.store.db.dialects import all_rows, rows_parameter, rows_source
from abplatform.store.db.schema.totals import ledger_sheets
from abplatform.store.events.writes import price_book
from abplatform.store.totals.ledger.bare_calls import as_sheets, bare_rollups
from abplatform.store.totals.ledger.queue import days_to_trace
from abplatform.store.totals.ledger.session_days import Day, SessionDay
from abplatform.store.totals.ledger.sheets import Rows, Sheets
from abplatform.store.totals.ledger.tracing import WholeSessions, read_sessions, sheet_columns
from abplatform.store.totals.measures import Measure, Where
from abplatform.store.totals.raw_events import days_that_fit, fields_for, whole_days
from abplatform.store.totals.refresh import CHUNK_EVENTS
from abplatform.store.totals.window_queries import LONGEST_DAY, SPAN, days_of_the_unit

Bounds = tuple[str, str, int, int]  # the fields of a Window


class OwnedSheets(NamedTuple):
    sheets: Sheets
    owner: Ints  # the place of each sheet's window, or -1


class SheetReader:
    """The windows are all of sessions or all of users, one for each."""

    def __init__(
        self,
        connection: Connection,
        windows: Sequence[Bounds],
        skipped: Collection[int] = (),
        excluded: Where = (),
    ) -> None:
        """Neither the `skipped` days count, nor events that match `excluded`."""
        self._connection, self._windows, self._skipped = connection, windows, list(skipped)
        self._excluded, self._places = excluded, {window[:2]: n for n, window in enumerate(windows)}
        self._of_sessions = any(session for _, session, _, _ in windows)
        # The last is for what no window owns.
        self._since, self._until = np.array([*(window[2:] for window in windows), (0, 0)], np.int64).T

    def read(self, with_excluded: Collection[Day] = (), *, with_bare: bool = True) -> OwnedSheets:
        """`with_excluded` has at least the days on which an event is excluded.

        A reader that has summed the rollups already can do without the sessions of bare calls.
        """
        # The queues first: on Citus, a day that leaves them meanwhile is then seen either way.
        raw = days_to_trace(self._connection, list({window[0] for window in self._windows}))
        rows = self._stored(with_bare)
        sheets, owner = self._owned(rows)
        since, until = self._since[owner], self._until[owner]
        first, last, day = map(sheets.number, ("first_at", "last_at", "day"))
        is_cut = ((first < since) & (since <= last)) | ((first < until) & (until <= last))
        is_cut |= (sheets.number("grain") == Grain.DAILY) & (day < until) & (until < day + LONGEST_DAY)
        if raw := raw.union(with_excluded, (rows[n][:2] for n in np.flatnonzero(is_cut).tolist())):
            sheets, owner = self._owned(self._traced_afresh(rows, sorted(raw)))
        is_inside = self._is_inside(owner, sheets.number("first_at"), sheets.number("day"))
        return OwnedSheets(sheets, np.where(is_inside, owner, -1))

    def _traced_afresh(self, rows: Rows, days: list[Day]) -> Rows:
        """A few users at a time, since a notebook may find every day queued."""
        connection, new, outdated = self._connection, list[tuple[Any, ...]](), set[SessionDay]()
        fields, book = fields_for([Measure("count", "", self._excluded)]), price_book(connection)
        spans = whole_days(days, shared_settings.time_zone(connection))
        while days:
            last_user = days[days_that_fit(connection, spans, CHUNK_EVENTS) - 1][0]
            end = bisect_right(days, last_user, key=itemgetter(0))
            found, days, spans = read_sessions(connection, days[:end], fields), days[end:], spans[end:]
            new += zip(
                *sheet_columns(found.days, found.events, book, self._counted(found)).values(), strict=True
            )
            outdated |= found.outdated
        return [*(row for row in rows if (row[0], row[2], row[1]) not in outdated), *new]

    def _stored(self, with_bare: bool) -> Rows:
        spans: dict[str, tuple[int, int]] = {}
        for user, _, since, until in self._windows:
            earliest, latest = spans.get(user, (since, until))
            spans[user] = min(earliest, since), max(latest, until)
        asked = rows_parameter(self._connection, SPAN, [(0, user, "", *span) for user, span in spans.items()])
        dialect = self._connection.dialect.name
        bare = all_rows(self._connection, bare_rollups(dialect), asked) if with_bare else []
        return [*all_rows(self._connection, _within(dialect), asked), *as_sheets(bare)]

    def _owned(self, rows: Rows) -> OwnedSheets:
        sheets = Sheets(rows)
        return OwnedSheets(sheets, self._owners(sheets.text("user"), sheets.text("session")))

    def _owners(self, user: Coded, session: Coded) -> Ints:
        if not self._of_sessions:
            return np.array([self._places.get((name, ""), -1) for name in user.names], np.int64)[user.codes]
        one = examples(pair := grouped(user.codes, session.codes))
        pairs = zip(user.take(one).decoded(), session.take(one).decoded(), strict=True)
        return np.array([self._places.get(each, -1) for each in pairs], np.int64)[pair]

    def _is_inside(self, owner: Ints, time: Any, day: Ints) -> Mask:
        inside: Mask = (time >= self._since[owner]) & (time < self._until[owner])
        return inside & ~np.isin(day, self._skipped)

    def _counted(self, found: WholeSessions) -> Mask:
        """By the rules of `WindowReader`, so that the parts add up to its credits."""
        events, zone = found.events, shared_settings.time_zone(self._connection)
        owner = self._owners(Coded(events.day, [user for user, _ in found.days]), events.text("session"))
        spans = np.array([clock.day_around(day, zone) for _, day in found.days], np.int64)
        starts, ends = spans[events.day].T
        counted = self._is_inside(owner, events.number("time"), starts)
        counted &= (events.number("grain") < Grain.DAILY) | (ends <= self._until[owner])
        return counted & ~events.passing(self._excluded) if self._excluded else counted


@cache
def _within(dialect: str) -> Select[Any]:
    span = rows_source(dialect, SPAN)
    near = days_of_the_unit(dialect, False, span, ledger_sheets, "since", "until")
    return select(ledger_sheets).join_from(span, ledger_sheets, near)
