"""A run's totals per unit and day, read from the cache and computed where that is stale."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import ColumnElement, Connection, Select, Subquery, and_, case, func, literal, select

from abplatform import clock
from abplatform.config.run import Run
from abplatform.events import Grain
from abplatform.store import windows
from abplatform.store.database import Database
from abplatform.store.dialects import write_rows
from abplatform.store.measures import (
    ALWAYS_MEASURED,
    SESSION_CREDITS,
    SESSIONS,
    TIMED_CREDITS,
    UNITS,
    Measure,
    Ratio,
    calls_on_intended_models,
    plan_ratios,
)
from abplatform.store.schema import exposures, session_spans, totals, user_days

HISTORY = 14 * clock.DAY
CHUNK_WINDOWS = 2000
# Raise it when the meaning of a cached row changes, and all are computed again.
CACHE_FORMAT = 1
_FOREVER = 2**62

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Totals:
    """What a run's units did from their exposure to a cutoff, and what their users did before."""

    ratios: Mapping[str, Ratio]
    on_intended_model: Mapping[str, Measure]
    columns: Mapping[Measure, int]
    sessionless_share: float  # of exposed users' cost, where sessions are the unit
    # One row per unit.
    variant: Ints  # an index into the plan's variants
    exposed_at: Ints
    in_two_variants: NDArray[np.bool_]
    history: Floats
    # One row per unit and day.
    day_unit: Ints
    day_ends_at: Ints
    day_values: Floats

    def per_unit(self, measure: Measure, *, until: int | None = None) -> Floats:
        """Each unit's total, over the days that end by `until`."""
        if until is None:
            return self._whole[self.columns[measure]]
        return self._summed(measure, self.day_values[:, self.columns[measure]] * (self.day_ends_at <= until))

    @cached_property
    def _whole(self) -> list[Floats]:
        return [self._summed(measure, self.day_values[:, column]) for measure, column in self.columns.items()]

    def _summed(self, measure: Measure, by_day: Floats) -> Floats:
        units = len(self.variant)
        return np.ones(units) if measure == UNITS else np.bincount(self.day_unit, by_day, units).astype(float)


class _Days(NamedTuple):
    owners: list[tuple[str, str]]
    ends_at: Ints
    values: Floats


def load_totals(database: Database, run: Run, cutoff: int | None) -> Totals:
    until = cutoff or _FOREVER
    with database.read() as connection:
        ratios = plan_ratios(connection, run.metrics)
        used = (measure for ratio in ratios.values() if not ratio.unreported for measure in ratio[:2])
        on_intended_model = calls_on_intended_models(connection, run)
        measures = list(dict.fromkeys((*ALWAYS_MEASURED, *used, *on_intended_model.values())))
        reader = _CacheReader(database, connection, run, measures)
        units = _first_exposures(connection, run, until)
        outcome = reader.read(_outcome_windows(run, until))
        before = reader.read(_history_windows(run, until))
        sessionless_share = _sessionless_share(reader, until) if run.plan.unit == "session" else 0.0

    unit_rows = {unit: row for row, unit in enumerate(units)}
    user_rows = {user: row for row, user in enumerate(dict.fromkeys(user for user, _ in units))}
    history = np.zeros((len(user_rows), len(measures)))
    np.add.at(history, np.array([user_rows[user] for user, _ in before.owners], dtype=int), before.values)
    history[:, measures.index(UNITS)] = history.any(axis=1)
    variant, exposed_at, variants_seen = np.array(list(units.values()), dtype=np.int64).reshape(-1, 3).T
    return Totals(
        ratios,
        on_intended_model,
        {measure: column for column, measure in enumerate(measures)},
        sessionless_share=sessionless_share,
        variant=variant,
        exposed_at=exposed_at,
        in_two_variants=variants_seen > 1,
        history=history[np.array([user_rows[user] for user, _ in units], dtype=int)],
        day_unit=np.array([unit_rows[owner] for owner in outcome.owners], dtype=np.int64),
        day_ends_at=outcome.ends_at,
        day_values=outcome.values,
    )


def _exposed(run: Run, until: int) -> ColumnElement[bool]:
    return and_(exposures.c.experiment == run.key, exposures.c.run == run.number, exposures.c.time < until)


def _first_exposures(connection: Connection, run: Run, until: int) -> dict[tuple[str, str], list[int]]:
    """Each unit's first variant, the time of that exposure, and how many variants it was seen in."""
    indices = {name: index for index, name in enumerate(run.plan.variants)}
    ordered = (exposures.c.user, exposures.c.session, exposures.c.time, exposures.c.variant)
    units: dict[tuple[str, str], list[int]] = {}
    for user, session, time, variant in connection.execute(
        select(*ordered).where(_exposed(run, until)).order_by(*ordered)
    ):
        units.setdefault((user, session), [indices[variant], time, 0])[2] += 1
    return units


def _outcome_windows(run: Run, until: int) -> Select[Any]:
    unit = (exposures.c.user, exposures.c.session)
    first = (
        select(*unit, func.min(exposures.c.time).label("time")).where(_exposed(run, until)).group_by(*unit)
    )
    exposed = first.subquery()
    query = _days_between(exposed.c.user, exposed.c.session, exposed.c.time, literal(until)).select_from(
        exposed
    )
    if run.plan.unit == "user":
        return query
    return query.where(
        session_spans.c.user == exposed.c.user,
        session_spans.c.session == exposed.c.session,
        session_spans.c.first_at < user_days.c.ends_at,
        session_spans.c.last_at >= user_days.c.starts_at,
    )


def _exposed_users(run: Run, until: int) -> Subquery:
    first = select(exposures.c.user, func.min(exposures.c.time).label("time")).where(_exposed(run, until))
    return first.group_by(exposures.c.user).subquery()


def _history_windows(run: Run, until: int) -> Select[Any]:
    exposed = _exposed_users(run, until)
    return _days_between(exposed.c.user, literal(""), exposed.c.time - HISTORY, exposed.c.time)


def _sessionless_share(reader: "_CacheReader", until: int) -> float:
    exposed = _exposed_users(reader.run, until)
    sums = reader.read(_days_between(exposed.c.user, literal(""), exposed.c.time, literal(until))).values.sum(
        axis=0
    )
    in_all, in_sessions = (float(sums[reader.measures.index(m)]) for m in (TIMED_CREDITS, SESSION_CREDITS))
    return 1 - in_sessions / in_all if in_all else 0.0


def _days_between(
    user: ColumnElement[str],
    session: ColumnElement[str],
    since: ColumnElement[int],
    until: ColumnElement[int],
) -> Select[Any]:
    """The user's days, each cut to the span. A moved exposure or cutoff thus asks for other cached rows."""
    day = user_days.c
    return select(  # type: ignore[return-value]
        user.label("user"),
        session.label("session"),
        case((day.starts_at > since, day.starts_at), else_=since).label("since"),
        case((day.ends_at < until, day.ends_at), else_=until).label("until"),
        day.ends_at,
        day.version,
    ).where(day.user == user, day.starts_at < until, day.ends_at > since)


class _CacheReader:
    def __init__(
        self, database: Database, connection: Connection, run: Run, measures: Sequence[Measure]
    ) -> None:
        self.database, self.connection, self.run, self.measures = database, connection, run, measures
        digest = blake2b(repr((CACHE_FORMAT, measures)).encode(), digest_size=7).digest()
        self.definition = int.from_bytes(digest)

    def read(self, days: Select[Any]) -> _Days:
        wanted = days.subquery()
        fresh = and_(
            totals.c.experiment == self.run.key,
            totals.c.run == self.run.number,
            totals.c.definition == self.definition,
            *(totals.c[name] == wanted.c[name] for name in ("user", "session", "since", "until", "version")),
        )
        query = select(wanted, totals.c.measures, totals.c.sessions).outerjoin_from(wanted, totals, fresh)
        rows = sorted(map(tuple, self.connection.execute(query)), key=lambda row: row[:3])
        stale = [index for index, row in enumerate(rows) if row[-1] is None]
        for start in range(0, len(stale), CHUNK_WINDOWS):
            chunk = stale[start : start + CHUNK_WINDOWS]
            computed = self._refresh([rows[index] for index in chunk])
            for index, found in zip(chunk, computed, strict=True):
                rows[index] = (*rows[index][:-2], *found)

        owners = [row[:2] for row in rows]
        values = np.frombuffer(bytearray().join(row[-2] for row in rows), "<f8").reshape(
            -1, len(self.measures)
        )
        values[:, self.measures.index(SESSIONS)] = _new_sessions(owners, [row[-1] for row in rows])
        return _Days(owners, np.array([row[4] for row in rows], dtype=np.int64), values)

    def _refresh(self, rows: Sequence[tuple[Any, ...]]) -> list[windows.WindowTotals]:
        # A daily total would bring in usage from after the exposure or the stop that cuts its day short.
        asked = [
            windows.Window(user, session, since, until, Grain.UNTIMED if until < end else Grain.DAILY)
            for user, session, since, until, end, *_ in rows
        ]
        computed = windows.compute(self.connection, asked, self.measures)
        run = (self.run.key, self.run.number)
        cached = [
            (*run, *row[:4], row[5], self.definition, *found)
            for row, found in zip(rows, computed, strict=True)
        ]
        with self.database.write() as writer:
            write_rows(
                writer, totals, cached, update=lambda new: {name: new[name] for name in totals.c.keys()[6:]}
            )
        return computed


def _new_sessions(owners: Sequence[tuple[str, str]], hashes: Sequence[bytes]) -> Ints:
    """How many sessions begin in each row. Rows come by owner, then by day."""
    if not owners:
        return np.zeros(0, dtype=np.int64)
    sizes = np.fromiter(map(len, hashes), dtype=np.int64) // windows.SESSION_HASH_BYTES
    owner = np.cumsum([True, *(a != b for a, b in pairwise(owners))]).astype(np.uint64)
    row = np.repeat(np.arange(len(owners)), sizes)
    _, first = np.unique(np.frombuffer(b"".join(hashes), np.uint64) + owner[row], return_index=True)
    return np.bincount(row[first], minlength=len(owners))
