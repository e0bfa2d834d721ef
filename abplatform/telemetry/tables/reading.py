"""Read a whole table into a spool, and account for every row."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from abplatform.errors import InputError
from abplatform.events import Event, Exposure, Grain
from abplatform.telemetry.tables.accounting.sifting import Sieve, Sifted
from abplatform.telemetry.tables.accounting.tally import Tally
from abplatform.telemetry.tables.accounting.unread import UnreadColumns
from abplatform.telemetry.tables.arrays import in_threads, where
from abplatform.telemetry.tables.by_column.reader import EVENTS, EXPOSURES, ROW, BatchEvents, ColumnReader
from abplatform.telemetry.tables.by_row.reader import Destination, RowReader
from abplatform.telemetry.tables.exports.declaration import Derived, Export
from abplatform.telemetry.tables.exports.recognition import PLAIN_TABLE, known_names, recognise
from abplatform.telemetry.tables.files.opening import open_table
from abplatform.telemetry.tables.layout import ImportOptions, Layout, lay_out, plain
from abplatform.telemetry.tables.sources import Batch, FileError, Progress, Row, Table
from abplatform.telemetry.tables.spool import Spool

BAD_ROWS_NAMED, NAMED_FOR_ONE_CAUSE = 20, 3
GIVE_UP_AFTER_BAD_ROWS = 10_000
_VALUES = re.compile(r'"(?:[^"\\]|\\.)*"|-?\b\d[\d,.]*')  # in which messages of one cause differ
T = TypeVar("T")


@dataclass
class Reading:
    table: Table
    layout: Layout
    export: Export = PLAIN_TABLE
    rows: int = 0
    filtered_rows: int = 0
    bad_rows: int = 0
    faults: list[str] = field(default_factory=list)  # of the first bad rows
    causes: Counter[str] = field(default_factory=Counter)  # of those
    types: Counter[str] = field(default_factory=Counter)
    used_time_zone: bool = False
    daily_events: int = 0
    reported_credits: float = 0.0
    tally: Tally = field(default_factory=Tally)

    @property
    def columns(self) -> dict[str, str]:
        """What each field was read from."""
        return {name: self.names(positions) for name, positions in self.layout.fields.items()}

    @property
    def unused_columns(self) -> list[str]:
        derived = (self.export.fields.get(name) for name in self.layout.fields)
        sources = {plain(name) for each in derived if isinstance(each, Derived) for name in each.columns}
        unread = (name for n, name in enumerate(self.table.columns) if n not in self.layout.positions)
        return [name for name in unread if name and plain(name) not in sources]

    def names(self, positions: list[int]) -> str:
        return "+".join(self.table.columns[position] for position in positions)

    def fault_report(self) -> str:
        more = self.bad_rows - len(self.faults)
        return "\n".join([*self.faults, *[f"... and {more:,} more."] * bool(more)])

    def read_rows(
        self, rows: Iterable[Row], read: Callable[[Sequence[Any]], T], *, give_up_after: float
    ) -> Iterator[tuple[int, T]]:
        """What each chosen row gives, with its number. All rows are counted, and bad ones are named."""
        path = self.table.path
        for row in rows:
            if self.bad_rows >= give_up_after:
                return
            try:
                if row.fault:
                    raise InputError(row.fault)
                if self.layout.is_chosen(row.cells):
                    yield row.number, read(row.cells)
                    self.rows += 1
                else:
                    self.filtered_rows += 1
            except FileError as error:
                raise FileError(
                    str(error).replace(f"{path}: ", f"{self.table.place(row.number)}: ", 1)
                ) from None
            except InputError as error:
                self._note_fault(row.number, str(error).removesuffix("."))

    def _note_fault(self, number: int, problem: str) -> None:
        self.bad_rows += 1
        if len(self.faults) < BAD_ROWS_NAMED:
            self.causes[cause := _VALUES.sub("", problem)] += 1
            if self.causes[cause] <= NAMED_FOR_ONE_CAUSE:
                self.faults.append(f"{self.table.place(number)}: {problem}")

    def refuse_if_empty(self) -> None:
        if not self.rows:
            is_filtered = self.filtered_rows and self.layout.where
            problem = (
                "no row matches --where"
                if is_filtered
                else f"has no rows of {'usage' if self.filtered_rows else 'data'}"
            )
            raise FileError(f"{self.table.path}: {problem}.")

    def count(self, events: pa.Table) -> None:
        self.types.update(
            {kind["values"]: kind["counts"] for kind in pc.value_counts(events["type"]).to_pylist()}
        )
        self.daily_events += int(where(pc.equal(events["grain"], Grain.DAILY.value)).sum())
        self.reported_credits += credits_of(events)


def credits_of(events: pa.Table) -> float:
    return pc.sum(events["credits"], min_count=0).as_py() if "credits" in events.column_names else 0.0


def read_table(
    source: Path | Table, options: ImportOptions, destination: Destination, spool: Spool, progress: Progress
) -> Reading:
    wanted = options.wanted_names() | known_names()
    table = (
        source
        if isinstance(source, Table)
        else open_table(source, lambda name: plain(name) in wanted, options.part)
    )
    found = recognise(table, options)
    table, layout = found.table, lay_out(found.table, found.options)
    reading = Reading(table, layout, found.export)
    reader = RowReader(table, layout, found.options, destination)
    sieve = Sieve(table, layout, found.export.rules, reader)
    columns = ColumnReader(reader, layout, destination)
    unread = UnreadColumns(found, options, layout, reader)

    def read(everything: Batch) -> tuple[Sifted, BatchEvents]:
        sifted = sieve.sift(everything)
        sifted.tally.other_money |= unread.check(sifted.batch, sifted.costs)
        return sifted, columns.read(sifted.batch)

    limit = float("inf") if options.skip_bad_rows else GIVE_UP_AFTER_BAD_ROWS
    for sifted, batch in in_threads(read, table.batches()):
        reading.rows += batch.rows
        reading.filtered_rows += sifted.left_out
        reading.tally.add(sifted.tally)
        odd = list(reading.read_rows(batch.odd.rows(), reader.read, give_up_after=limit))
        bad = np.setdiff1d(batch.odd.numbers, [number for number, _ in odd])
        skipped = np.nansum(sifted.costs[np.isin(sifted.batch.numbers, bad)])
        reading.tally.note(
            "that --skip-bad-rows leaves out", len(bad) + len(batch.odd.broken), float(skipped)
        )
        events = [*batch.events, _table([(n, e) for n, row in odd for e in row.events if e], EVENTS)]
        exposures = _table([(n, row.exposure) for n, row in odd if row.exposure], EXPOSURES)
        spool.add(events, [*batch.exposures, exposures])
        for each in filter(len, events):
            reading.count(each)
        if reading.bad_rows >= limit:
            break
        progress(batch.odd.share_read)

    if reading.bad_rows and not (options.skip_bad_rows and reading.rows):
        advice = "Fix the rows, or pass --skip-bad-rows." if reading.rows else "No row could be read."
        if reading.rows and reading.bad_rows > max(reading.rows, BAD_ROWS_NAMED):
            advice = "Most rows could not be read, so the table may need other options."
        if any(": user: is required" in fault for fault in reading.faults):
            advice += " To name the user, pass --map user=COLUMN, or --user NAME for all of them."
        raise InputError(f"{reading.fault_report()}\nNothing was stored. {advice}")
    reading.refuse_if_empty()
    reading.used_time_zone = reader.used_time_zone
    return reading


def _table(numbered: Sequence[tuple[int, Event | Exposure]], schema: pa.Schema) -> pa.Table:
    columns = {
        field.name: pa.array([getattr(e, field.name) for _, e in numbered], field.type) for field in schema
    }
    given = {name: column for name, column in columns.items() if column.null_count < len(column)}
    return pa.table(given | {ROW: pa.array([number for number, _ in numbered], pa.int64())})
