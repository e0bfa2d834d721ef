"""Totals over windows of time. The database sums the rollups of whole days.

Only a day that is still queued, or whose rollups a window's edge cuts through, is read raw.
"""

from bisect import insort
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import (
    Connection,
    Select,
    select,
    true,
)

from abplatform import clock
from abplatform.columns import Coded, Ints, coded
from abplatform.config.run import Run
from abplatform.events import Grain
from abplatform.store.db import shared_settings
from abplatform.store.db.dialects import all_rows, is_among, rows_parameter
from abplatform.store.db.schema.totals import changed_days, user_days
from abplatform.store.totals import window_queries as sql
from abplatform.store.totals.attribution import attributed
from abplatform.store.totals.ledger.owners import as_slices
from abplatform.store.totals.ledger.reading import SheetReader
from abplatform.store.totals.measures import (
    COLUMNS,
    SESSIONS,
    TASK_SECONDS,
    USES,
    Measure,
    Where,
    matching,
)
from abplatform.store.totals.own_measures import number_of, progress, unfinished
from abplatform.store.totals.raw_events import NO_MOVES, Moves, read_events, whole_days
from abplatform.store.totals.rollups import Rollups, roll_up
from abplatform.store.totals.slices import Slices, joined

FOREVER = 2**62
EXCLUDED = Measure("sum", "is_excluded")


class Window(NamedTuple):
    user: str
    session: str  # empty for all of the user's events
    since: int
    until: int


class Selection(NamedTuple):
    excluded: Where = ()  # events that match all of this do not count, nor do their signals
    skipped: Sequence[tuple[int, int]] = ()  # the start and end of days that do not count
    split_by: str = ""  # a field that takes the place of the label `surface`. No rollup has it
    pending: Moves = NO_MOVES  # of late signals, which the rollups do not show yet

    @classmethod
    def of(cls, run: Run) -> "Selection":
        return cls(matching(run.plan.exclude.where).where, run.excluded_days)


EVERYTHING = Selection()


class WindowReader:
    """Reads windows that are all of sessions or all of users, one for each. Their places own the rows."""

    def __init__(
        self,
        connection: Connection,
        windows: Sequence[Window],
        measures: Collection[Measure],
        recent_from: int = 0,
        selection: Selection = EVERYTHING,
    ) -> None:
        """`measures` are all that will be asked for, as stored."""
        self._connection, self._windows, self._recent_from = connection, windows, recent_from
        self._kind = connection.dialect.name, any(window.session for window in windows)
        self._zone = shared_settings.time_zone(connection)
        self._selection, measures = selection, [each for each in measures if not each.is_counted_by_reader]
        raw = sorted(self._days_to_read_raw([each for each in measures if each not in COLUMNS]))
        self._raw_days = [day for day in whole_days(raw, self._zone) if day[1:] not in selection.skipped]
        self._spans = rows_parameter(connection, sql.SPAN, list(self._spans_between_raw_days()))

        needed = [*measures, Measure("count", selection.split_by, selection.excluded)]
        events = read_events(connection, self._raw_days, needed, selection.pending)
        events = attributed(events, excluded=selection.excluded, split_by=selection.split_by)
        owner = self._owners(events.day, events.text("session"))
        since, until = np.array([*(w[2:] for w in windows), (0, 0)]).T[:, owner]
        day_ends, time = np.array([day.ends_at for day in self._raw_days])[events.day], events.number("time")
        # A daily total would bring in usage from after the exposure or the stop that cuts its day short.
        is_inside = (
            (time >= since) & (time < until) & ((events.number("grain") < Grain.DAILY) | (day_ends <= until))
        )
        is_excluded = events.number(EXCLUDED.field) == 1
        self._excluded = events.only(is_inside & is_excluded)
        self._raw = roll_up(events.only(is_inside & ~is_excluded), measures if raw else ())
        self._raw_owner = self._owners(self._raw.day, self._raw.labels["session"])

    def sums(self, by: tuple[str, ...], measures: Collection[Measure]) -> Slices:
        """By some of a rollup's labels, `day`, `is_recent` and `in_session`."""
        built_in = tuple(each for each in COLUMNS if each in measures)
        parts = [_slices(by, self._rows(sql.sums(*self._kind, by, built_in)), built_in)]
        for own in (each for each in measures if each not in COLUMNS and not each.is_counted_by_reader):
            parts.append(
                _slices(by, self._rows(sql.own_sums(*self._kind, by), measure=number_of(own)), [own])
            )
        if len(self._raw.day):
            values = {each: amounts for each, amounts in self._raw.values.items() if each in measures}
            parts.append(Slices(by, self._raw_owner, coded(self._labels(self._raw, by)), values))
        return parts[0] if len(parts) == 1 else joined(parts).merged()

    def sessions(self, measures: Collection[Measure], by: tuple[str, ...] = ()) -> Slices:
        """A row for each session of each window. `USES` must be among the reader's measures."""
        found = self.sums(("session", *by), (*measures, USES))
        is_session = ~found.label("session").among([""]) & (found.amounts(USES) > 0)
        return joined([found.narrowed(by, measures)], is_session)

    def count_sessions(self, by: tuple[str, ...] = ()) -> Slices:
        each = self.sessions((), by)
        return replace(each, values={SESSIONS: np.ones(len(each.owner))}).merged()

    def excluded(self, by: tuple[str, ...]) -> Slices:
        """Rows for each window that has excluded events."""
        rows = roll_up(self._excluded, ())
        owner = self._owners(rows.day, rows.labels["session"])
        return Slices(by, owner, coded(self._labels(rows, by)), {EXCLUDED: np.ones(len(owner))}).merged()

    def tasks(self, by: tuple[str, ...]) -> Slices:
        """A row for each task that has a duration."""
        raw = zip(self._raw_owner.tolist(), self._labels(self._raw, by), self._raw.task_ms, strict=True)
        rows = self._rows(sql.task_ms(*self._kind, by)) + [
            (n, *labels, text) for n, labels, text in raw if text
        ]
        found, texts = _slices(by, [row[:-1] for row in rows], ()), [row[-1] for row in rows]
        of_task = np.repeat(np.arange(len(rows)), [text.count(" ") + 1 for text in texts])
        seconds = (np.fromstring(" ".join(texts), sep=" ") / 1000).astype(np.float32)
        labels = Coded(found.labels.codes[of_task], found.labels.names)
        return Slices(by, found.owner[of_task], labels, {TASK_SECONDS: seconds})

    def ledger(self, by: tuple[str, ...], experiment: str) -> Slices:
        """By a sheet's labels and `is_recent`, with one experiment's savings. It may lack bare calls."""
        excluded, skipped = self._selection.excluded, [day for day, _ in self._selection.skipped]
        reader = SheetReader(self._connection, self._windows, skipped, excluded)
        sheets, owner = reader.read([day[:2] for day in self._raw_days] if excluded else (), with_bare=False)
        codes, names = sheets.label(*("day" if name == "is_recent" else name for name in by))
        if "is_recent" in by:
            at = by.index("is_recent")
            names = [(*each[:at], each[at] >= self._recent_from, *each[at + 1 :]) for each in names]
        return as_slices(sheets, owner, by, Coded(codes, names).distinct(), experiment)

    def _rows(self, query: Select[Any], **parameters: object) -> list[tuple[Any, ...]]:
        parameters |= self._spans | {"recent_from": self._recent_from}
        return all_rows(self._connection, query, parameters) if self._windows else []

    def _days_to_read_raw(self, own: Sequence[Measure]) -> set[tuple[str, int]]:
        connection, windows = self._connection, self._windows
        if not windows:
            return set()
        cut = []
        for is_end, times in ((False, [w.since for w in windows]), (True, [w.until for w in windows])):
            on_quarters = (at for at in set(times) - {FOREVER} if not at % clock.QUARTER_HOUR)
            whole = {0, FOREVER, *(at for at in on_quarters if clock.day_around(at, self._zone)[0] == at)}
            edges = [(*window[:2], at) for window, at in zip(windows, times, strict=True) if at not in whole]
            if edges:
                cut += all_rows(
                    connection, sql.cut_days(*self._kind, is_end), rows_parameter(connection, sql.EDGE, edges)
                )
        users, queued = list({window.user for window in windows}), changed_days.c.arrived_at.is_not(None)
        since, until = min(w.since for w in windows) - sql.LONGEST_DAY, max(w.until for w in windows)
        excluded = [matching(dict(self._selection.excluded))] * bool(self._selection.excluded)
        own = [*own, *excluded]
        rollups_fall_short = bool(self._selection.split_by or (own and unfinished(own, progress(connection))))
        if excluded and not rollups_fall_short:
            spans = rows_parameter(connection, sql.SPAN, [(0, user, "", since, until) for user in users])
            cut += all_rows(
                connection, sql.days_with_own(self._kind[0]), spans | {"measure": number_of(*excluded)}
            )
        for table, is_stale in ((changed_days, queued), *[(user_days, true())] * rollups_fall_short):
            query = select(table.c.user, table.c.day).where(is_stale, table.c.day.between(since, until))
            cut += all_rows(connection, query.where(is_among(connection, table.c.user, users)))
        theirs = set(users)
        return {*cut, *(day for day in self._selection.pending.days if day[0] in theirs)}

    def _spans_between_raw_days(self) -> Iterator[tuple[int, str, str, int, int]]:
        skipped = sorted(self._selection.skipped)
        gaps: dict[str, list[tuple[int, int]]] = defaultdict(skipped.copy)
        for day in self._raw_days:
            insort(gaps[day.user], day[1:])
        for n, (user, session, since, until) in enumerate(self._windows):
            for starts_at, ends_at in gaps.get(user, skipped):
                if since < min(starts_at, until):
                    yield n, user, session, since, min(starts_at, until)
                since = max(since, ends_at)
            if since < until:
                yield n, user, session, since, until

    def _owners(self, day: Ints, session: Coded) -> Ints:
        """The window of each raw row, or -1."""
        if not len(day):
            return day
        numbers = {window[:2]: n for n, window in enumerate(self._windows)}
        codes, names = session if self._kind[1] else Coded(0 * day, [""])
        pairs, pair = np.unique(day * len(names) + codes, return_inverse=True)
        found = (
            (self._raw_days[each // len(names)].user, names[each % len(names)]) for each in pairs.tolist()
        )
        return np.array([numbers.get(each, -1) for each in found])[pair]

    def _labels(self, raw: Rollups, by: tuple[str, ...]) -> list[tuple[Any, ...]]:
        return list(zip(*(self._label(raw, name) for name in by), strict=True)) or [()] * len(raw.day)

    def _label(self, raw: Rollups, name: str) -> list[Any]:
        if name == "day":
            return [self._raw_days[n].starts_at for n in raw.day.tolist()]
        if name == "is_recent":
            return [day >= self._recent_from for day in self._label(raw, "day")]
        if name == "in_session":
            return list(map(bool, self._label(raw, "session")))
        return raw.labels[name].decoded()


def _slices(by: tuple[str, ...], rows: list[tuple[Any, ...]], measures: Sequence[Measure]) -> Slices:
    width = 1 + len(by)
    columns = list(zip(*rows, strict=True)) or [()] * (width + len(measures))
    pairs = zip(measures, columns[width:], strict=True)
    values = {each: np.array(column, dtype=float) for each, column in pairs if column.count(None) < len(rows)}
    return Slices(by, np.array(columns[0], dtype=np.int64), coded([row[1:width] for row in rows]), values)
