"""Roll up events that an import already holds as columns, so that nobody has to read them back."""

from collections.abc import Callable
from datetime import tzinfo
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import Connection, select

from abplatform import clock
from abplatform.columns import Coded, Floats, examples, grouped
from abplatform.events import MAX_CLOCK_LEAD, SAVING
from abplatform.store.db import shared_settings
from abplatform.store.db.arrow_rows import Insertion
from abplatform.store.db.dialects import all_rows, is_among
from abplatform.store.db.schema.totals import changed_days, late_signals, rollups
from abplatform.store.totals.attribution import anchors
from abplatform.store.totals.changes import interrupt_refreshers, queue
from abplatform.store.totals.event_columns import EventColumns
from abplatform.store.totals.ledger.bulk import BulkSheets, bulk_sheets, store_bulk_sheets
from abplatform.store.totals.ledger.tracing import FIELDS
from abplatform.store.totals.measures import Measure
from abplatform.store.totals.own_measures import own_measures
from abplatform.store.totals.raw_events import fields_for, is_text
from abplatform.store.totals.rollup_rows import RollupRows, rollup_rows, store
from abplatform.telemetry.pricing import PriceBook


class Bulk(NamedTuple):
    days: list[tuple[str, int]]
    with_late_signals: set[tuple[str, int]]
    rows: RollupRows
    zone: tzinfo
    insertion: Insertion  # of the built-in rows
    sheets: BulkSheets
    has_usage: bool  # a saving is no sign that usage still arrives


def bulk_roller(connection: Connection) -> Callable[[pa.Table, PriceBook], Bulk]:
    """A function that needs no connection, so it can run beside the writing.

    Its events have the columns of their table, and one that is left out is null.
    """
    zone, is_sqlite = shared_settings.time_zone(connection), connection.dialect.name == "sqlite"
    return partial(_roll_up, zone=zone, own=own_measures(connection), is_sqlite=is_sqlite)


def note_bulk_arrivals(connection: Connection, bulk: Bulk) -> None:
    """As `note_arrivals`, for distinct events that were all new and are stored as they were rolled up."""
    sequence, arrived_at = interrupt_refreshers(connection), clock.now() if bulk.has_usage else 0
    if (bulk.zone, list(bulk.rows.own)) != (shared_settings.time_zone(connection), own_measures(connection)):
        moments = [
            (user, start + offset) for user, start in bulk.days for offset in (0, clock.DAY // 2, clock.DAY)
        ]
        queue(connection, moments, arrived_at=arrived_at)
        return
    store_bulk_sheets(connection, bulk.sheets, sequence)
    # A day that has other events too must be read whole.
    users, starts = list({user for user, _ in bulk.days}), [day for _, day in bulk.days] or [0]
    shared: set[tuple[str, int]] = set()
    for table, has_events in (
        (rollups, rollups.c.part == 0),
        (changed_days, changed_days.c.arrived_at.is_not(None)),
    ):
        found = select(table.c.user, table.c.day).where(
            has_events, table.c.day.between(min(starts), max(starts))
        )
        shared |= set(all_rows(connection, found.where(is_among(connection, table.c.user, users))))
    # So must one that may share a signal with another day.
    waiting = (
        select(late_signals.c.user).where(late_signals.c.time >= min(starts) - MAX_CLOCK_LEAD).distinct()
    )
    if theirs := set(connection.scalars(waiting.where(is_among(connection, late_signals.c.user, users)))):
        shared |= {day for day in bulk.days if day[0] in theirs}
    if shared := bulk.with_late_signals | (shared and shared.intersection(bulk.days)):
        queue(connection, shared, arrived_at=arrived_at)
        store(connection, bulk.rows.without(shared), bulk.days, sequence, arrived_at)
    else:
        store(connection, bulk.rows, bulk.days, sequence, arrived_at, bulk.insertion.run)


def _roll_up(events: pa.Table, book: PriceBook, *, zone: tzinfo, own: list[Measure], is_sqlite: bool) -> Bulk:
    names = [name for name in dict.fromkeys((*fields_for(own), *FIELDS)) if name in events.column_names]
    numbers = {"grain": np.zeros(len(events))} | {n: _floats(events[n]) for n in names if not is_text(n)}
    users = _coded(events["user"])
    latest = (times := events["time"].to_numpy()).max()
    midnights = list(clock.day_around(int(times.min()), zone))
    while midnights[-1] <= latest:
        midnights.append(clock.day_around(midnights[-1], zone)[1])
    date = np.searchsorted(midnights, times, side="right") - 1
    day = grouped(users.codes, date)
    one = examples(day)
    whose, when = Coded(users.codes[one], users.names), Coded(date[one], midnights)
    days = list(zip(whose.decoded(), when.decoded(), strict=True))
    columns = EventColumns(day, numbers, {name: _coded(events[name]) for name in names if is_text(name)})
    rows = rollup_rows(days, columns, own)
    built_in = pa.table({name: pa.array(values, from_pandas=True) for name, values in rows.built_in.items()})
    late = {days[n] for n in day[anchors(columns).is_doubtful].tolist()}
    sheets = bulk_sheets(days, columns, book, is_sqlite=is_sqlite)
    has_usage = events["type"].unique().to_pylist() != [SAVING]
    return Bulk(days, late, rows, zone, Insertion(rollups, built_in, is_sqlite=is_sqlite), sheets, has_usage)


def _floats(column: pa.ChunkedArray) -> Floats:
    values: Floats = column.cast(pa.float64(), safe=False).to_numpy()
    return values


def _coded(column: pa.ChunkedArray) -> Coded:
    encoded = pc.dictionary_encode(column.cast(pa.string()).combine_chunks(), null_encoding="encode")
    return Coded(encoded.indices.to_numpy().astype(np.int64), encoded.dictionary.to_pylist())
