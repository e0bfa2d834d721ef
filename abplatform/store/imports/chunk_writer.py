"""Store an import's chunks in short transactions: new events in bulk, and repeats merged as any copy is."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import Connection

from abplatform.config.run import Run, run_of
from abplatform.events import Event, Exposure
from abplatform.store.db.arrow_rows import Insertion, KeyTakenError
from abplatform.store.db.database import Database
from abplatform.store.db.schema.events import events as events_table
from abplatform.store.events.copies import Origin
from abplatform.store.events.reports import note_reports
from abplatform.store.events.writes import price_book, write_sent
from abplatform.store.imports.first_days import on_first_days
from abplatform.store.imports.import_log import Source, has_other_imports
from abplatform.store.imports.repeats import is_unchanged_by, stored_twins
from abplatform.store.imports.replacing import can_replace, make_room
from abplatform.store.imports.same_calls import with_stored_ids
from abplatform.store.totals.bulk import Bulk, bulk_roller, note_bulk_arrivals
from abplatform.telemetry.pricing import PriceBook
from abplatform.telemetry.tables.arrays import Mask, grouped_by, records, where
from abplatform.telemetry.tables.exports.declaration import Export
from abplatform.telemetry.tables.ids import identified
from abplatform.telemetry.tables.prices import with_prices
from abplatform.telemetry.tables.reading import credits_of
from abplatform.telemetry.tables.spool import CHUNK_ROWS, Chunk

# The most rows in one transaction, so that a server's writes and a stop wait well under a second.
BULK_ROWS, REPLACING_ROWS, MERGED_ROWS = CHUNK_ROWS * 3 // 2, 15_000, 5000


class _NewRows(NamedTuple):
    insertion: Insertion
    bulk: Bulk
    kinds: list[Event]
    book: PriceBook
    counts: "Counts"


class Prepared(NamedTuple):
    parts: list[tuple[pa.Table, _NewRows | None]]
    exposures: list[Exposure]


class Counts(NamedTuple):
    new_events: int = 0
    replaced_events: int = 0
    exposed_units: int = 0
    credits: float = 0.0  # by which reported cost rose
    priced_credits: float = 0.0  # of new calls that report none
    unpriced_events: int = 0


class ChunkWriter:
    """`prepare` takes no lock, so it can run in other threads while `store` writes."""

    def __init__(
        self,
        database: Database,
        source: Source,
        experiments: Mapping[str, Sequence[Run]],
        export: Export,
        *,
        replace: bool,
        has_ids: bool,
        now: int,
    ) -> None:
        self._database, self._source, self._replace, self._now = database, source, replace, now
        self._experiments, self._export = experiments, export
        self._ids_hide_changes = has_ids or export.matched_by_time
        # While events have been new, the next are inserted without a look at what is stored.
        self._expects_new = replace or source.is_new
        with database.read() as connection:
            self._book, self._roll_up = price_book(connection), bulk_roller(connection)
            self._has_rivals = has_other_imports(connection, source)

    def prepare(self, chunk: Chunk, is_needed: Mask | None) -> Prepared:
        if self._database.file:  # or the writer would stop to copy SQLite's log back, and wait for the disk
            with self._database.read() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)")
        parts = []
        if (is_needed is None or is_needed.any()) and (events := chunk.events()):
            events = self.identified(events if is_needed is None else events.filter(is_needed))
            replaces = self._has_rivals and can_replace(events, replace=self._replace).any()
            for part in _slices(events, REPLACING_ROWS if replaces else BULK_ROWS):
                parts.append((part, self._new_rows(part, self._book) if self._expects_new else None))
        return Prepared(parts, records(exposures, Exposure) if (exposures := chunk.exposures()) else [])

    def identified(self, events: pa.Table) -> pa.Table:
        if self._export.covers_all_models and "model" in events.column_names:
            return identified(events.drop_columns("model")).append_column("model", events["model"])
        events = identified(events)
        if self._export.matched_by_time and (self._has_rivals or not self._source.is_new):
            with self._database.read() as connection:
                return with_stored_ids(connection, events)
        return events

    def store(self, prepared: Prepared) -> Counts:
        """Exposures come last, so that nobody is analysed with part of their usage."""
        counts = [self._store_events(*part) for part in prepared.parts]
        origin = Origin(self._source.id, received_at=self._now)
        exposures = on_first_days(self._database, prepared.exposures, self._experiments)
        for start in range(0, len(exposures), MERGED_ROWS):
            with self._database.write() as connection:
                write_sent(connection, [], [(e, origin) for e in exposures[start : start + MERGED_ROWS]])
        units = {
            (e.experiment, e.run, run_of(e, self._experiments).plan.unit.id_of(e.user, e.session or ""))
            for e in exposures
        }
        return total([*counts, Counts(exposed_units=len(units))])

    def _store_events(self, events: pa.Table, ready: _NewRows | None) -> Counts:
        if ready:
            with suppress(KeyTakenError), self._database.write() as connection:
                current, replaced = self._make_room(connection, events)
                if current is events:
                    return self._insert(connection, events, ready)._replace(replaced_events=replaced)
                raise KeyTakenError
        try:
            with self._database.write() as connection:
                current, replaced = self._make_room(connection, events)
                is_new, is_repeat = self._sort_out(connection, current)
                counts = self._insert(connection, current.filter(is_new), None) if is_new.any() else Counts()
            counts, repeats = counts._replace(replaced_events=replaced), current.filter(is_repeat)
        except KeyTakenError:  # by another writer, since we looked
            counts, repeats = Counts(), events
        self._expects_new = counts.new_events == len(events)
        return total([counts, *map(self._merge, _slices(repeats, MERGED_ROWS))])

    def _merge(self, events: pa.Table) -> Counts:
        origin = Origin(self._source.id, received_at=self._now)
        with self._database.write() as connection:
            current, replaced = self._make_room(connection, events)
            distinct = current.take(grouped_by(current, ("user", "id")).firsts)
            before = credits_of(stored_twins(connection, distinct, fields=["credits"]).events)
            new = write_sent(connection, [(e, origin) for e in records(current, Event)], []).new
            after = credits_of(stored_twins(connection, distinct, fields=["credits"]).events)
            return Counts(new, replaced, credits=after - before)

    def _make_room(self, connection: Connection, events: pa.Table) -> tuple[pa.Table, int]:
        if can_replace(events, replace=self._replace).any() and has_other_imports(connection, self._source):
            return make_room(connection, events, self._source, replace=self._replace)
        return events, 0

    def _new_rows(self, events: pa.Table, book: PriceBook) -> _NewRows:
        rows = with_prices(events, book)
        bulk = self._roll_up(rows, book)
        for name, value in (("source", self._source.id), ("received_at", self._now)):
            rows = rows.append_column(name, pa.repeat(value, len(rows)))
        kinds = records(
            events.take(grouped_by(events, ("client", "type", "name", "model", "ok")).firsts), Event
        )
        insertion = Insertion(events_table, rows, is_sqlite=self._database.is_sqlite)
        return _NewRows(insertion, bulk, kinds, book, _count_new(rows))

    def _insert(self, connection: Connection, events: pa.Table, ready: _NewRows | None) -> Counts:
        self._book = book = price_book(connection)
        if ready is None or ready.book is not book:
            ready = self._new_rows(events, book)
        ready.insertion.run(connection)
        note_bulk_arrivals(connection, ready.bulk)
        note_reports(connection, ready.kinds)
        return ready.counts

    def _sort_out(self, connection: Connection, events: pa.Table) -> tuple[Mask, Mask]:
        """Which events are new, and which are repeats that could change a row."""
        # An id that is a digest of all the content leaves nothing to compare.
        compares = self._ids_hide_changes or can_replace(events, replace=False).any()
        twins = stored_twins(connection, events, fields=None if compares else [])
        is_new = np.zeros(len(events), bool)
        is_new[grouped_by(events, ("user", "id")).firsts] = True
        is_new[twins.places] = False
        return is_new, ~is_new & ~is_unchanged_by(events, twins)


def _count_new(rows: pa.Table) -> Counts:
    unreported = where(pc.equal(rows["type"], "model_call"))
    if "credits" in rows.column_names:
        unreported &= where(rows["credits"].is_null())
    given = "priced_credits" in rows.column_names
    prices = (rows["priced_credits"].to_numpy() if given else np.full(len(rows), np.nan))[unreported]
    return Counts(len(rows), 0, 0, credits_of(rows), float(np.nansum(prices)), int(np.isnan(prices).sum()))


def total(counts: list[Counts]) -> Counts:
    return Counts(*map(sum, zip(*counts, strict=True)))


def _slices(table: pa.Table, most: int) -> Iterator[pa.Table]:
    size = -(-len(table) // -(-len(table) // most)) if len(table) else 1
    return (table.slice(start, size) for start in range(0, len(table), size))
