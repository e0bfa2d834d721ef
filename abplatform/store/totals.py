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
from abplatform.store.ingest import unknown_variant_rejections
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
from abplatform.store.versions import last_received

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
    strays: tuple[int, str]  # users sent with an unknown variant, and the last reason given
    last_received: int  # when the last new event of any user arrived
    # One row per unit.
    user: Ints
    dearest_session: Floats
    client_version: NDArray[np.str_]  # on its last day that names one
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
            if measure not in self._whole:
                self._whole[measure] = self._summed(measure, self.day_values[:, self.columns[measure]])
            return self._whole[measure]
        return self._summed(measure, self.day_values[:, self.columns[measure]] * (self.day_ends_at <= until))

    def latest(self, time: Measure) -> Floats:
        """Each unit's largest value on any day; 0 if it has none."""
        return _largest_by(self.day_unit, self.day_values[:, self.columns[time]], len(self.variant))

    @cached_property
    def _whole(self) -> dict[Measure, Floats]:
        return {}

    def _summed(self, measure: Measure, by_day: Floats) -> Floats:
        units = len(self.variant)
        return np.ones(units) if measure == UNITS else np.bincount(self.day_unit, by_day, units).astype(float)


class _Days(NamedTuple):
    owners: list[tuple[str, str]]
    ends_at: Ints
    values: Floats
    new_session_credits: Floats  # of the dearest session that begins in the row, over all its days
    client_versions: list[str]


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
        strays, received = unknown_variant_rejections(connection, run), last_received(connection)
        sessionless_share = _sessionless_share(reader, until) if run.plan.unit == "session" else 0.0

    unit_rows = {unit: row for row, unit in enumerate(units)}
    user_rows = {user: row for row, user in enumerate(dict.fromkeys(user for user, _ in units))}
    history = np.zeros((len(user_rows), len(measures)))
    np.add.at(history, np.array([user_rows[user] for user, _ in before.owners], dtype=int), before.values)
    history[:, measures.index(UNITS)] = history.any(axis=1)
    variant, exposed_at, variants_seen = np.array(list(units.values()), dtype=np.int64).reshape(-1, 3).T
    day_unit = np.array([unit_rows[owner] for owner in outcome.owners], dtype=np.int64)
    user = np.array([user_rows[user] for user, _ in units], dtype=np.int64)
    versions = {
        owner: version
        for owner, version in zip(outcome.owners, outcome.client_versions, strict=True)
        if version
    }
    return Totals(
        ratios,
        on_intended_model,
        {measure: column for column, measure in enumerate(measures)},
        sessionless_share=sessionless_share,
        strays=strays,
        last_received=received,
        user=user,
        dearest_session=_largest_by(day_unit, outcome.new_session_credits, len(units)),
        client_version=np.array([versions.get(unit, "") for unit in units], dtype=np.str_),
        variant=variant,
        exposed_at=exposed_at,
        in_two_variants=variants_seen > 1,
        history=history[user],
        day_unit=day_unit,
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
        query = select(wanted, totals.c.measures, totals.c.sessions, totals.c.client_version).outerjoin_from(
            wanted, totals, fresh
        )
        rows = sorted(map(tuple, self.connection.execute(query)), key=lambda row: row[:3])
        stale = [index for index, row in enumerate(rows) if row[-1] is None]
        for start in range(0, len(stale), CHUNK_WINDOWS):
            chunk = stale[start : start + CHUNK_WINDOWS]
            computed = self._refresh([rows[index] for index in chunk])
            for index, found in zip(chunk, computed, strict=True):
                rows[index] = (*rows[index][:-3], *found)

        owners = [row[:2] for row in rows]
        values = np.frombuffer(bytearray().join(row[-3] for row in rows), "<f8").reshape(
            -1, len(self.measures)
        )
        values[:, self.measures.index(SESSIONS)], dearest = _new_sessions(owners, [row[-2] for row in rows])
        ends_at = np.array([row[4] for row in rows], dtype=np.int64)
        return _Days(owners, ends_at, values, dearest, [row[-1] for row in rows])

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


def _new_sessions(owners: Sequence[tuple[str, str]], packed: Sequence[bytes]) -> tuple[Ints, Floats]:
    """How many sessions begin in each row, and the cost of the dearest. Rows come by owner, then by day."""
    sessions = np.frombuffer(b"".join(packed), windows.SESSION)
    row = np.repeat(
        np.arange(len(owners)), np.fromiter(map(len, packed), np.int64) // windows.SESSION.itemsize
    )
    owner = np.cumsum([True, *(a != b for a, b in pairwise(owners))]).astype(np.uint64)
    _, first, session = np.unique(sessions["hash"] + owner[row], return_index=True, return_inverse=True)
    credits = np.bincount(session, sessions["credits"]).astype(float)
    return np.bincount(row[first], minlength=len(owners)), _largest_by(row[first], credits, len(owners))


def _largest_by(group: Ints, values: Floats, groups: int) -> Floats:
    largest = np.zeros(groups)
    np.maximum.at(largest, group, values)
    return largest
