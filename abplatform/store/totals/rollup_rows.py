"""Rollups as rows of their tables."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, Table, select

from abplatform.store.db import shared_settings
from abplatform.store.db.dialects import insert_new, write_rows
from abplatform.store.db.schema.totals import own_rollups, rollups, user_days
from abplatform.store.totals import own_measures
from abplatform.store.totals.attribution import attributed
from abplatform.store.totals.event_columns import EventColumns
from abplatform.store.totals.latest_prices import note_catalogue_changes
from abplatform.store.totals.measures import COLUMNS, FIRST_TIME, Measure
from abplatform.store.totals.raw_events import UserDay
from abplatform.store.totals.rollups import roll_up
from abplatform.telemetry.pricing import catalogue_changes

Columns = dict[str, NDArray[Any]]
Insert = Callable[[Connection], None]


class RollupRows(NamedTuple):
    built_in: Columns
    own: dict[Measure, Columns]  # has every own measure that was asked for
    price_changes: set[int]  # of their models, in the catalogue

    def without(self, days: Collection[tuple[str, int]]) -> "RollupRows":
        def others(columns: Columns) -> Columns:
            kept = [day not in days for day in zip(columns["user"], columns["day"].tolist(), strict=True)]
            return {name: values[np.array(kept, bool)] for name, values in columns.items()}

        own = {each: others(rows) for each, rows in self.own.items()}
        return RollupRows(others(self.built_in), own, self.price_changes)


def rollup_rows(
    days: Sequence[UserDay | tuple[str, int]],
    events: EventColumns,
    own: Sequence[Measure],
    *,
    built_in: bool = True,
) -> RollupRows:
    found = roll_up(attributed(events), [*(COLUMNS if built_in else [FIRST_TIME]), *own])
    keys: Columns = {
        "user": np.array([day[0] for day in days], object)[found.day],
        "day": np.array([day[1] for day in days], np.int64)[found.day],
        "part": np.arange(len(found.day)) - np.searchsorted(found.day, found.day),
    }
    keys |= {name: np.array(names, object)[codes] for name, (codes, names) in found.labels.items()}
    values = {COLUMNS[each]: amounts for each, amounts in found.values.items() if each in COLUMNS}

    def own_rows(measure: Measure) -> Columns:
        amounts = found.values.get(measure, np.zeros(0))
        rows = np.flatnonzero(~np.isnan(amounts))
        place = keys | {"first_at": values.get("first_at", amounts), "value": amounts}
        number = np.full(len(rows), own_measures.number_of(measure))
        return {name: column[rows] for name, column in place.items()} | {"measure": number}

    durations = {"task_ms": np.array(found.task_ms, object)} if any(found.task_ms) else {}
    models = set(keys["model"][values["with_input"] > 0]) - {""} if "with_input" in values else ()
    changes = {instant for model in models for instant in catalogue_changes(model)}
    return RollupRows(keys | values | durations, {each: own_rows(each) for each in own}, changes)


def _insert(connection: Connection, table: Table, columns: Columns) -> None:
    insert_new(connection, table, {name: values.tolist() for name, values in columns.items()})


def store_own(connection: Connection, rows: RollupRows) -> None:
    for columns in rows.own.values():
        _insert(connection, own_rollups, columns)


def store(
    connection: Connection,
    rows: RollupRows,
    days: Sequence[tuple[str, int]],
    sequence: int,
    arrived_at: int,
    insert: Insert | None = None,
) -> None:
    """In the turn `sequence`, once any older rollups of these `days` have gone.

    An import has an `insert` of the built-in rows ready.
    """
    is_first = bool(rows.own) and connection.scalar(select(rollups.c.day).limit(1)) is None
    own_measures.keep_only(connection, rows.own, are_finished=is_first)
    if insert:
        insert(connection)
    else:
        _insert(connection, rollups, rows.built_in)
    store_own(connection, rows)
    note_catalogue_changes(connection, rows.price_changes)
    write_rows(
        connection,
        user_days,
        [(*day, sequence) for day in days],
        update=lambda new: {"sequence": new.sequence},
    )
    if arrived_at > int(shared_settings.read(connection, "last_arrival", "0")):
        shared_settings.write(connection, "last_arrival", str(arrived_at))
