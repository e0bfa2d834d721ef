"""Read all that an analysis needs about some users' units, as named slices."""

import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import attrgetter
from typing import NamedTuple

from sqlalchemy import Connection

from abplatform import clock
from abplatform.columns import Coded
from abplatform.config.profiles import has_profiles
from abplatform.config.run import Run
from abplatform.store.totals import entries
from abplatform.store.totals import measures as m
from abplatform.store.totals.day_units import Read, unit_reader
from abplatform.store.totals.entries import Entry
from abplatform.store.totals.held_units import Packed, packed
from abplatform.store.totals.latest_prices import LatestPrices, is_cost, parts_of
from abplatform.store.totals.measures import Measure
from abplatform.store.totals.ratios import measures_needed
from abplatform.store.totals.raw_events import NO_MOVES, Moves
from abplatform.store.totals.slices import FILTER_LABELS, Slices, joined
from abplatform.store.totals.slow_clocks import stamped_too_early
from abplatform.store.totals.windows import Selection, Window, WindowReader
from abplatform.units import Unit, UnitId

PART_LABELS = ("surface", "client")
_ALWAYS = (m.CREDITS, m.USAGE_ROWS, m.UNPRICED_ROWS, m.FIRST_TIME, m.LAST_TIME, m.USES)
_OF_LOST_CALLS = (m.TASKS_WITHOUT_CALL, m.FIRST_TOOLS, m.FIRST_TOOLS_WITHOUT_CALL)
_FOR_HEALTH = (
    m.CALLS,
    m.TASKS,
    m.WITH_INPUT,
    m.WITH_OUTPUT,
    m.DAYS,
    m.USAGE_DAYS,
    m.LAST_USAGE_TIME,
    m.COMPACTIONS,
)
_BY_MODEL = (m.CREDITS, m.CALLS.stored(), *m.CREDITS_BY_KIND.values())
_NOT_IN_HISTORY = (m.LAST_TIME, m.LAST_USAGE_TIME, m.UNPRICED_ROWS, *_OF_LOST_CALLS)
_OF_SESSIONS = (m.CREDITS, m.FIRST_TIME, m.LAST_USAGE_TIME, m.USES)


class Known(NamedTuple):
    """What need not be read again."""

    recent_from: int  # a midnight. Rows from then on have the label `is_recent`
    older_days: Collection[str] = ()  # of these users' units that were exposed before it
    histories: Mapping[str, int] = {}  # of these users, if this is still their first exposure


class Reading(NamedTuple):
    found: Packed
    with_history: list[str]
    # The places among the units, the users and those with history own the rows of these three.
    of_units: dict[str, Slices]
    of_users: dict[str, Slices]
    of_histories: dict[str, Slices]


@dataclass(frozen=True)
class SliceReader:
    run: Run
    metrics: tuple[str, ...]
    until: int
    prices: LatestPrices
    in_full: bool = False  # also by day, model, session and task, which takes memory for every day
    with_parts: bool = False  # each of the PART_LABELS has days, slots and sessions of its own
    trigger: str | None = None
    split_by: str = ""
    wait: int = 0  # of its metrics, if that is why `until` is early
    pending: Moves = NO_MOVES

    @property
    def scope(self) -> str:
        return "session" if self.run.plan.unit is Unit.SESSION else ""

    @cached_property
    def measures(self) -> list[Measure]:
        health = () if self.wait else (*_FOR_HEALTH, *_OF_LOST_CALLS)
        acted = [m.times_acted(self.run.key)] if self.in_full and has_profiles(self.run.plan) else []
        return list(dict.fromkeys((*_ALWAYS, *health, *acted, *self._of_metrics)))

    def read(self, connection: Connection, users: Sequence[str], known: Known) -> Reading:
        units = entries.first_exposures(connection, self.run, users, self.until)
        units = entries.without_excluded(connection, self.run, units)
        firsts = dict[str, Entry]()
        for (user, _), entry in units.items():
            firsts[user] = min(entry, firsts.get(user, entry), key=attrgetter("began_at"))
        read, days = unit_reader(connection, self.run, list(firsts), self.until, self._selection)
        read = partial(read, recent_from=known.recent_from)
        if self.trigger is not None:
            units = entries.first_triggers(connection, self.run, units, self.trigger, self.until, days)

        def windows(starts: Iterable[tuple[UnitId, Entry]], older_days: Collection[str]) -> list[Window]:
            found, since = [], self.run.reads_from
            for unit, entry in starts:
                is_known = entry.time < known.recent_from and unit.user in older_days
                start = max(entry.counts_from, since, known.recent_from * is_known)
                found.append(Window(*unit, start, self.until))
            return found

        changed = windows(units.items(), known.older_days)
        reader = read(changed, {*self._wanted, *_BY_MODEL} if self.in_full else self._wanted)
        of_units, of_users = self._outcomes(reader, changed, read), {}
        if self.scope:  # for the share of the users' cost that is in no unit
            starts = ((UnitId(user, ""), e._replace(counts_from=e.time)) for user, e in firsts.items())
            whole = read(windows(starts, known.older_days), [m.CREDITS])
            of_users["whole_users"] = whole.sums(("is_recent", "grain", "in_session"), [m.CREDITS])
        if not self.scope and (self.in_full or self.run.plan.limits or self._counts_sessions(self._wanted)):
            # A session can span days.
            of_units |= self._sessions(
                read(windows(units.items(), ()), _OF_SESSIONS) if known.older_days else reader
            )

        moved = {user: entry for user, entry in firsts.items() if known.histories.get(user) != entry.time}
        ends = {} if self.wait else self._ends_of_histories(moved, units, of_units["outcome"])
        of_histories = self._histories(connection, ends)
        has_two_clocks = self.run.plan.unit.is_whole_user and not self.wait
        of_histories["too_early"] = stamped_too_early(connection, moved if has_two_clocks else {})
        exposed_at = {user: entry.time for user, entry in firsts.items()}
        parts = (
            {name: rows.compact() for name, rows in each.items()}
            for each in (of_units, of_users, of_histories)
        )
        return Reading(packed(units, exposed_at), list(map(sys.intern, moved)), *parts)

    def _ends_of_histories(
        self, firsts: Mapping[str, Entry], units: Collection[UnitId], outcome: Slices
    ) -> dict[str, int]:
        if self.run.plan.unit.is_whole_user or not firsts:
            return {user: entry.counts_from for user, entry in firsts.items()}
        ends = {user: entry.began_at for user, entry in firsts.items()}
        for (user, _), time in zip(units, outcome.total(m.FIRST_TIME, len(units)).tolist(), strict=True):
            if 0 < time < ends.get(user, 0):  # what a unit owns is not history too
                ends[user] = int(time)
        if self._is_by_day:
            return {user: clock.day_around(end, self.run.zone)[0] for user, end in ends.items()}
        return ends

    def _outcomes(self, reader: WindowReader, windows: Sequence[Window], read: Read) -> dict[str, Slices]:
        asked: dict[str, tuple[tuple[str, ...], set[Measure]]] = {}
        asked["outcome"] = ("is_recent", *FILTER_LABELS, "surface", "client_version"), self._wanted
        if self.in_full and not self._is_by_day:
            asked["days"] = (
                ("day", "is_recent", *FILTER_LABELS),
                _stored((m.CREDITS, *self._primary), self.scope),
            )
        found = {name: reader.sums(*question) for name, question in asked.items()}
        for since, until in self.prices.periods():
            earlier = [w._replace(since=max(w.since, since), until=min(w.until, until)) for w in windows]
            if any(window.since < window.until for window in earlier):
                then = read(
                    earlier, [part for each in self._wanted if is_cost(each) for part in parts_of(each)]
                )
                for name, (by, wanted) in asked.items():
                    costs = list(filter(is_cost, wanted))
                    rows = then.sums((*by, "model"), [part for each in costs for part in parts_of(each)])
                    if effects := self.prices.effects(rows, costs, until):
                        found[name] = joined(
                            [found[name], replace(rows.narrowed(by, ()), values=effects)]
                        ).merged()
        if self._selection.excluded:
            found["excluded"] = reader.excluded(("is_recent",))
        if days := found.get("days"):
            ends = [(clock.day_around(day, self.run.zone)[1], *others) for day, *others in days.labels.names]
            found["days"] = replace(days, by=("ends_at", *days.by[1:]), labels=Coded(days.labels.codes, ends))
        if self.in_full:
            found["models"] = reader.sums(("is_recent", "model", "grain"), _BY_MODEL)
            found["tasks"] = reader.tasks(("is_recent",))
            found["ledger"] = reader.ledger(("is_recent", "client"), self.run.key)
        return found

    def _sessions(self, reader: WindowReader) -> dict[str, Slices]:
        kept = (m.CREDITS, m.FIRST_TIME) if self._counts_sessions(self._primary) else (m.CREDITS,)
        found = {"sessions": reader.sessions((m.CREDITS, m.LAST_USAGE_TIME) if self._is_by_day else kept)}
        plan = self.run.plan
        planned = {plan.primary, *plan.margins, *plan.metrics}.intersection(self.metrics)
        if self.with_parts and self._counts_sessions(
            e for n in planned for e in m.measures_of(self.run.metrics[n])
        ):
            found |= {f"sessions by {label}": reader.count_sessions((label,)) for label in PART_LABELS}
        return found

    def _histories(self, connection: Connection, ends: Mapping[str, int]) -> dict[str, Slices]:
        wanted = _stored([each for each in self.measures if each not in _NOT_IN_HISTORY], "")
        windows = [Window(user, "", end - entries.HISTORY, end) for user, end in ends.items()]
        reader = WindowReader(connection, windows, wanted, selection=self._selection._replace(split_by=""))
        found = {"history": reader.sums(FILTER_LABELS, wanted)}
        if self.scope or (self._is_by_day and self.in_full) or self._counts_sessions(wanted):
            found["earlier_sessions"] = reader.count_sessions()
        return found

    @cached_property
    def _of_metrics(self) -> list[Measure]:
        return [each for name in self.metrics for each in measures_needed(self.run.metrics[name])]

    @cached_property
    def _wanted(self) -> set[Measure]:
        labels = PART_LABELS if self.with_parts and not self.scope else ()
        return _stored(self.measures, self.scope).union(*(_stored(self._of_metrics, each) for each in labels))

    @cached_property
    def _selection(self) -> Selection:
        return Selection.of(self.run)._replace(split_by=self.split_by, pending=self.pending)

    @property
    def _is_by_day(self) -> bool:
        return self.run.plan.unit is Unit.DAY

    @property
    def _primary(self) -> tuple[Measure, Measure]:
        return m.measures_of(self.run.metrics[self.run.plan.primary])

    @staticmethod
    def _counts_sessions(measures: Iterable[Measure]) -> bool:
        return any(each.operation == m.SESSIONS.operation for each in measures)


def _stored(measures: Iterable[Measure], scope: str) -> set[Measure]:
    return {each.stored(scope) for each in measures}
