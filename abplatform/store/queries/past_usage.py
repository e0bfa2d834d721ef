"""Everybody's latest days, read once and then totalled as if an experiment had begun on any of them."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from abplatform import clock
from abplatform.columns import Ints, examples, grouped
from abplatform.config.metric import Metric
from abplatform.config.run import Run
from abplatform.days import day_in
from abplatform.flags.hashing import bucket
from abplatform.store.db import shared_settings
from abplatform.store.db.database import Database
from abplatform.store.events.rejections import Strays
from abplatform.store.totals import measures as m
from abplatform.store.totals.chunks import in_chunks
from abplatform.store.totals.entries import HISTORY, Entry, without_excluded
from abplatform.store.totals.latest_prices import LatestPrices
from abplatform.store.totals.ratios import measures_needed, ratio_of
from abplatform.store.totals.refresh import refresh
from abplatform.store.totals.slices import FILTER_LABELS, Slices, joined
from abplatform.store.totals.unit_totals import Totals
from abplatform.store.totals.versions import all_users
from abplatform.store.totals.windows import Selection, Window, WindowReader
from abplatform.units import Unit, UnitId

_ALWAYS = (m.CREDITS, m.USAGE_ROWS, m.UNPRICED_ROWS, m.FIRST_TIME, m.LAST_TIME, m.USES, m.DAYS)


class _Days(NamedTuple):
    """Rows by user, day and session."""

    rows: Slices  # owned by the user's number
    day: Ints
    session_rank: Ints  # in order of id, among one user's
    session: NDArray[np.object_]


def _sample(users: list[str], count: int) -> list[str]:
    """By a hash, so that a new user changes it little."""
    chosen = set(sorted(users, key=lambda user: bucket("planner:", user))[:count])
    return [user for user in users if user in chosen]


class PastUsage:
    def __init__(
        self,
        database: Database,
        run: Run,
        metrics: Collection[Metric],
        *,
        ends_at: int,
        days: int,
        most_users: int | None = None,
    ) -> None:
        """It leaves out what the run excludes. The whole team is `scale` times as large as what is read."""
        refresh(database)
        self._database, self.ends_at = database, ends_at
        self._selection = Selection.of(run)
        self._measures = {*_ALWAYS, *(each for metric in metrics for each in measures_needed(metric))}
        self._histories: dict[tuple[bytes, bytes], dict[str, Slices]] = {}
        with database.read() as connection:
            self._zone = shared_settings.time_zone(connection)
            everyone = dict.fromkeys((UnitId(user, "") for user in all_users(connection)), Entry(0, 0))
            team = [unit.user for unit in without_excluded(connection, run, everyone)]
            self._users = _sample(team, most_users) if most_users and len(team) > most_users else team
            self.scale = len(team) / len(self._users) if team else 1
            self._numbers = {user: number for number, user in enumerate(self._users)}
            since = self._midnight(days)
            parts = in_chunks(
                self._users, lambda own, some: self._read(own, some, since), connection, database
            )
        rows, *columns = zip(*parts, strict=True)
        self._days = _Days(joined(rows), *map(np.concatenate, columns))

    def totals(self, run: Run, metrics: Collection[str], days: int) -> Totals:
        """Every unit is in the control, from its first event in these last days."""
        rows, day, session_rank, session = self._days
        scope, since = "session" if run.plan.unit is Unit.SESSION else "", self._midnight(days)
        kept = (day >= since) & (rows.label("in_session").among([True]) | (not scope))
        rows, session = joined([rows], kept), session[kept]
        of_session = grouped(rows.owner.astype(np.int64), session_rank[kept])
        began_on = np.zeros(len(session), dtype=np.int64)
        if run.plan.unit is Unit.DAY:
            np.minimum.at(first_days := np.full(len(session), self.ends_at), of_session, day[kept])
            began_on = np.where(rows.label("in_session").among([True]), first_days[of_session], day[kept])
        starts, day_number = np.unique(began_on, return_inverse=True)
        unit = of_session if scope else grouped(rows.owner.astype(np.int64), day_number)
        outcome, example = replace(rows, owner=unit), examples(unit)
        users, user = np.unique(rows.owner[example], return_inverse=True)
        entered_at = replace(rows, owner=user[unit]).total(m.FIRST_TIME, len(users)).astype(np.int64)

        is_used = rows.label("in_session").among([True]) & (rows.amounts(m.USES) > 0)
        one_of_each = np.flatnonzero(is_used)[examples(grouped(of_session[is_used]))]
        sessions = Slices((), unit[one_of_each], rows.narrowed((), ()).labels.take(one_of_each), {})
        slices = {"outcome": outcome, "sessions": sessions} | self._history(users, entered_at)

        names = [self._users[number] for number in rows.owner[example].tolist()]
        clients = [cache(slices[name].clients_with) for name in ("outcome", "history")]
        zeros = np.zeros(len(example), dtype=np.int64)
        dates = [run.plan.unit.stored_session("", day_in(self._zone, int(at))) for at in starts]
        day_ends = np.array([clock.day_around(int(start), self._zone)[1] for start in starts], np.int64)
        return Totals(
            units=list(
                map(
                    UnitId, names, session[example] if scope else np.array(dates, object)[day_number[example]]
                )
            ),
            user=user,
            exposed_at=outcome.total(m.FIRST_TIME, len(example)).astype(np.int64),
            counts_from=zeros + since,
            variant=zeros,
            attributes=np.full(len(example), None),
            sender=zeros,
            hash_agreement=zeros,
            in_two_variants=zeros > 0,
            slices=slices,
            unit=run.plan.unit,
            own_day_ends_at=day_ends[day_number[example]],
            scope=scope,
            ratios={name: ratio_of(run.metrics[name], *clients) for name in metrics},
            prices=LatestPrices(),
            strays=Strays(),
            key_names={},
            last_received=0,
            longest_pause=lambda: None,
        )

    def _midnight(self, days_before_the_end: int) -> int:
        noon = self.ends_at - days_before_the_end * clock.DAY + clock.DAY // 2
        return clock.day_around(noon, self._zone)[0]

    def _read(self, connection: Connection, users: Sequence[str], since: int) -> _Days:
        wanted = {each.stored(scope) for each in self._measures for scope in ("", "session")}
        windows = [Window(user, "", since, self.ends_at) for user in users]
        reader = WindowReader(connection, windows, wanted, selection=self._selection)
        found = reader.sums(("day", "session", *FILTER_LABELS), wanted)
        session = np.array(found.label("session").decoded(), object)
        ranks = {name: rank for rank, name in enumerate(sorted(set(session)))}
        owner = np.array([self._numbers[user] for user in users], int)[found.owner]
        return _Days(
            replace(found.narrowed(FILTER_LABELS, wanted), owner=owner).compact(),
            np.array(found.label("day").decoded(), np.int64),
            np.array([ranks[name] for name in session], np.int64),
            session,
        )

    def _history(self, users: Ints, ends: Ints) -> dict[str, Slices]:
        """Both kinds of unit share it, unless a user begins with an event that is in no session."""
        wanted = {each.stored() for each in self._measures} - {m.LAST_TIME, m.UNPRICED_ROWS}
        places = {self._users[number]: place for place, number in enumerate(users.tolist())}

        def read(connection: Connection, some: Sequence[str]) -> list[Slices]:
            owners = np.array([places[user] for user in some], int)
            windows = [
                Window(u, "", end - HISTORY, end) for u, end in zip(some, ends[owners].tolist(), strict=True)
            ]
            reader = WindowReader(connection, windows, wanted, selection=self._selection)
            return [
                replace(rows, owner=owners[rows.owner])
                for rows in (reader.sums(FILTER_LABELS, wanted), reader.count_sessions())
            ]

        if (key := (users.tobytes(), ends.tobytes())) not in self._histories:
            with self._database.read() as connection:
                sums, sessions = zip(*in_chunks(list(places), read, connection, self._database), strict=True)
            self._histories[key] = {"history": joined(sums), "earlier_sessions": joined(sessions)}
        return self._histories[key]
