"""A run's totals per unit and day, as arrays."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, Subquery, select

from abplatform.config.run import Run
from abplatform.store import entries, windows
from abplatform.store.cache import Cache, Days
from abplatform.store.database import Database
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
from abplatform.store.reports import models_seen
from abplatform.store.versions import last_received

_FOREVER = 2**62

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Unit = tuple[str, str]  # a user, and a session or ""


class Items(NamedTuple):
    """Things of which a unit can have many."""

    unit: Ints
    values: NDArray[Any]


class Entry(NamedTuple):
    variant: str
    time: int
    attributes: str | None
    variants_seen: int


@dataclass(frozen=True)
class Totals:
    """What a run's units did from their exposure to a cutoff, and what their users did before."""

    ratios: Mapping[str, Ratio]
    on_intended_model: Mapping[str, Measure]
    columns: Mapping[Measure, int]
    sessionless_share: float  # of exposed users' cost, where sessions are the unit
    strays: tuple[int, str]  # users sent with an unknown variant, and the last reason given
    last_received: int  # when the last new event of any user arrived
    session_credits: Items
    task_seconds: Items
    model_costs: Items  # of windows.MODEL
    model_names: Mapping[int, str]  # by hash
    # One row per unit.
    units: Sequence[Unit]
    user: Ints
    variant: Ints  # an index into the plan's variants
    exposed_at: Ints
    attributes: Sequence[tuple[str | None, str]]  # of its exposure, and the labels of its first day
    client_version: NDArray[np.str_]  # on its last day that names one
    in_two_variants: NDArray[np.bool_]
    history: Floats
    # One row per unit and day.
    day_unit: Ints
    day_ends_at: Ints
    day_values: Floats

    def per_unit(self, measure: Measure, *, days: NDArray[np.bool_] | None = None) -> Floats:
        """Each unit's total, over all its days or over some rows."""
        if measure == UNITS:
            return np.ones(len(self.variant))
        if days is not None:
            return self._summed(self.day_values[:, self.columns[measure]] * days)
        if measure not in self._whole:
            self._whole[measure] = self._summed(self.day_values[:, self.columns[measure]])
        return self._whole[measure]

    def latest(self, time: Measure) -> Floats:
        """Each unit's largest value on any day; 0 if it has none."""
        latest = np.zeros(len(self.variant))
        np.maximum.at(latest, self.day_unit, self.day_values[:, self.columns[time]])
        return latest

    def known_at_exposure(self, name: str) -> list[str]:
        """An attribute of each unit, or "". Surface and client fall back on those of its first event."""
        found = {}
        for exposure, labels in set(self.attributes):
            first_event = dict(zip(windows.LABELS, labels.split("\t"), strict=False))
            fallback = first_event.get(name, "") if name != "client_version" else ""
            found[exposure, labels] = json.loads(exposure or "{}").get(name) or fallback
        return [found[pair] for pair in self.attributes]

    @cached_property
    def _whole(self) -> dict[Measure, Floats]:
        return {}

    def _summed(self, by_day: Floats) -> Floats:
        return np.bincount(self.day_unit, by_day, len(self.variant)).astype(float)


def load_totals(
    database: Database, run: Run, cutoff: int | None, *, trigger: str | None = None, of_everyone: bool = False
) -> Totals:
    """With a `trigger`, only units that sent that signal, from then on. `of_everyone` needs no exposures."""
    until = cutoff or _FOREVER
    rows = (entries.everyone_active if of_everyone else entries.exposure_rows)(run, until)
    with database.read() as connection:
        ratios, on_intended_model = (
            plan_ratios(connection, run.metrics),
            calls_on_intended_models(connection, run),
        )
        used = (measure for ratio in ratios.values() if not ratio.unreported for measure in ratio[:2])
        columns = {
            m: n for n, m in enumerate(dict.fromkeys((*ALWAYS_MEASURED, *used, *on_intended_model.values())))
        }
        keeps = not (of_everyone or database.is_read_only)
        cache = Cache(connection, run, list(columns), writes_to=database if keeps else None)
        units, entered = first_entries(connection, rows), entries.first_exposures(rows)
        if trigger is not None:
            entered = entries.first_triggers(entered, trigger, until)
            fired = sorted(map(tuple, connection.execute(select(entered))))
            units = {
                (user, session): units[user, session]._replace(time=time) for user, session, time in fired
            }
        outcome, before = (
            cache.read(entries.outcome_days(run, entered, until)),
            cache.read(entries.history_days(rows)),
        )
        sessionless_share = 0.0
        if run.plan.unit == "session":
            sums = _values(cache.read(entries.whole_user_days(rows, until)), columns).sum(axis=0)
            sessionless_share = (
                1 - sums[columns[SESSION_CREDITS]] / whole if (whole := sums[columns[TIMED_CREDITS]]) else 0.0
            )
        strays, received = unknown_variant_rejections(connection, run), last_received(connection)
        model_names = {windows.hash_of(name): name for name in models_seen(connection)}

    unit_rows = {unit: row for row, unit in enumerate(units)}
    day_unit = np.array([unit_rows[owner] for owner in outcome.owners], dtype=np.int64)
    user_rows = {
        user: row for row, user in enumerate(dict.fromkeys(user for user, _ in (*units, *before.owners)))
    }
    user = np.array([user_rows[user] for user, _ in units], dtype=np.int64)
    history = np.zeros((len(user_rows), len(columns)))
    np.add.at(
        history, np.array([user_rows[user] for user, _ in before.owners], dtype=int), _values(before, columns)
    )
    history[:, columns[UNITS]] = history.any(axis=1)
    labels = [pair for pair in zip(outcome.owners, outcome.parts["labels"], strict=True) if pair[1]]
    first_labels = dict(reversed(labels))
    versions = {owner: version for owner, text in labels if (version := text.rpartition("\t")[2])}
    indices = {name: index for index, name in enumerate(run.plan.variants)}

    def by_unit(rows: Ints, values: NDArray[Any]) -> Items:
        return Items(day_unit[rows], values)

    return Totals(
        ratios,
        on_intended_model,
        columns,
        sessionless_share=float(sessionless_share),
        strays=strays,
        last_received=received,
        session_credits=by_unit(*_whole_sessions(outcome)),
        task_seconds=by_unit(*outcome.unpacked("task_seconds", windows.SECONDS)),
        model_costs=by_unit(*outcome.unpacked("models", windows.MODEL)),
        model_names=model_names,
        units=list(units),
        user=user,
        variant=np.array([indices[entry.variant] for entry in units.values()], dtype=np.int64),
        exposed_at=np.array([entry.time for entry in units.values()], dtype=np.int64),
        attributes=[(entry.attributes, first_labels.get(unit, "")) for unit, entry in units.items()],
        client_version=np.array([versions.get(unit, "") for unit in units], dtype=np.str_),
        in_two_variants=np.array([entry.variants_seen > 1 for entry in units.values()], dtype=bool),
        history=history[user],
        day_unit=day_unit,
        day_ends_at=outcome.ends_at,
        day_values=_values(outcome, columns),
    )


def assignments(connection: Connection, run: Run) -> dict[Unit, Entry]:
    return first_entries(connection, entries.exposure_rows(run, run.cutoff() or _FOREVER))


def first_entries(connection: Connection, rows: Subquery) -> dict[Unit, Entry]:
    units: dict[Unit, Entry] = {}
    for user, session, time, variant, attributes in sorted(
        map(tuple, connection.execute(select(rows))), key=lambda r: r[:4]
    ):
        first = units.get((user, session))
        units[user, session] = (
            first._replace(variants_seen=first.variants_seen + 1)
            if first
            else Entry(variant, time, attributes, 1)
        )
    return units


def _values(days: Days, columns: Mapping[Measure, int]) -> Floats:
    values: Floats = np.frombuffer(bytearray().join(days.parts["measures"]), "<f8").reshape(-1, len(columns))
    values[:, columns[SESSIONS]] = np.bincount(_whole_sessions(days)[0], minlength=len(values))
    return values


def _whole_sessions(days: Days) -> tuple[Ints, Floats]:
    """For each session, the row of its first day and its cost over all its days."""
    row, parts = days.unpacked("sessions", windows.SESSION)
    _, first, session = np.unique(parts["hash"], return_index=True, return_inverse=True)
    return row[first], np.bincount(session, parts["credits"]).astype(float)
