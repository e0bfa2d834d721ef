"""Give each of a user's events to a day: that on which its conversation began, or else its own."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Connection, select

from abplatform import clock
from abplatform.config.run import Run
from abplatform.days import day_in
from abplatform.store.db.dialects import all_rows, is_among
from abplatform.store.db.schema.events import exposures
from abplatform.store.runs.assignments import ConversationDays
from abplatform.store.totals.measures import FIRST_TIME, Measure
from abplatform.store.totals.raw_events import Moves
from abplatform.store.totals.slices import Slices, joined
from abplatform.store.totals.windows import Selection, Window, WindowReader
from abplatform.units import Unit, UnitId

LONGEST_PAUSE = 14 * clock.DAY  # a conversation last used longer than this before a run begins anew in it

Read = Callable[..., WindowReader]  # of windows and measures


class _Claim(NamedTuple):
    """A conversation's first exposure says which day's variant it got."""

    date: str
    from_day: int  # a day before that exposure, for slow clocks


class DayOwners:
    def __init__(
        self, connection: Connection, run: Run, users: Sequence[str], until: int, pending: Moves
    ) -> None:
        self._date = cache(partial(day_in, run.zone))
        query = select(exposures.c.time, exposures.c.user, exposures.c.session)
        query = query.filter_by(experiment=run.key, run=run.number).where(
            exposures.c.time < until, is_among(connection, exposures.c.user, users)
        )
        self._claims = {
            conversation: _Claim(first.date, clock.day_around(first.exposed_at - clock.DAY, run.zone)[0])
            for conversation, first in ConversationDays(all_rows(connection, query)).first.items()
        }
        since = clock.day_around((run.starts_at or 0) - LONGEST_PAUSE, run.zone)[0]
        windows = [Window(user, "", since, until) for user in users]
        reader = WindowReader(connection, windows, [FIRST_TIME], selection=Selection(pending=pending))
        found = reader.sums(("session",), [FIRST_TIME])
        quarters = found.amounts(FIRST_TIME).astype(np.int64) // clock.QUARTER_HOUR * clock.QUARTER_HOUR
        rows = zip(found.owner.tolist(), found.label("session").decoded(), quarters.tolist(), strict=True)
        self._began_on = {(users[n], session): self._date(time) for n, session, time in rows}

    def unit_of(self, user: str, session: str | None, time: int) -> UnitId:
        if session and (claim := self._claims.get((user, session))) and time >= claim.from_day:
            return UnitId(user, claim.date)
        return UnitId(user, (session and self._began_on.get((user, session))) or self._date(time))


class DayReader(WindowReader):
    """Reads windows that have a date in place of a session. Each user is read once, for all their days."""

    def __init__(
        self,
        connection: Connection,
        windows: Sequence[Window],
        measures: Collection[Measure],
        owners: DayOwners,
        **options: Any,
    ) -> None:
        of_users: dict[str, Window] = {}
        for window in sorted(windows, key=lambda window: -window.since):
            of_users[window.user] = window._replace(session="")
        super().__init__(connection, list(of_users.values()), measures, **options)
        self._day_owners, self._places = owners, {window[:2]: n for n, window in enumerate(windows)}
        # The last is for rows that no window owns.
        self._first_days = np.array([*(clock.day_around(w.since, self._zone)[0] for w in windows), 2**62])

    def sums(self, by: tuple[str, ...], measures: Collection[Measure]) -> Slices:
        return self._by_day(super().sums(_and_whose(by), measures), by).merged()

    def excluded(self, by: tuple[str, ...]) -> Slices:
        return self._by_day(super().excluded(_and_whose(by)), by).merged()

    def tasks(self, by: tuple[str, ...]) -> Slices:
        return self._by_day(super().tasks(_and_whose(by)), by)

    def ledger(self, by: tuple[str, ...], experiment: str) -> Slices:
        return self._by_day(super().ledger(_and_whose(by), experiment), by).merged()

    def _by_day(self, rows: Slices, by: tuple[str, ...]) -> Slices:
        users = (self._windows[n].user for n in rows.owner.tolist())
        days = rows.label("day").decoded()
        units = map(self._day_owners.unit_of, users, rows.label("session").decoded(), days)
        owner = np.array([self._places.get(unit, -1) for unit in units], np.int64)
        narrowed = replace(rows.narrowed(by, rows.values), owner=owner)
        return joined([narrowed], np.array(days, np.int64) >= self._first_days[owner])


def unit_reader(
    connection: Connection, run: Run, users: Sequence[str], until: int, selection: Selection
) -> tuple[Read, DayOwners | None]:
    """What reads the windows of these users' units, of whichever kind."""
    if run.plan.unit is not Unit.DAY:
        return partial(WindowReader, connection, selection=selection), None
    owners = DayOwners(connection, run, users, until, selection.pending)
    return partial(DayReader, connection, owners=owners, selection=selection), owners


def _and_whose(by: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys((*by, "session", "day")))
