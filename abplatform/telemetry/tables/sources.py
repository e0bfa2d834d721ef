"""A table of named columns, whatever it came from, as batches of columns or as rows."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from abplatform.errors import InputError, quote, unknown
from abplatform.telemetry.tables.arrays import Column, Mask, Places, column_of, taken, values

MAX_COLUMNS = 1000
BATCH_ROWS, BATCH_CELLS = 65_536, 2_000_000
HEADER_SEARCH_LINES = 50
NAMES_OF_USAGE = 3  # a time, a user and a cost
Progress = Callable[[float], None]
IsWanted = Callable[[str], bool]  # of a column's name


class FileError(InputError):
    """A fault of the whole file, which skipping rows would not mend."""


class Row(NamedTuple):
    number: int  # the line, or the row in a file that has no lines
    cells: Sequence[Any]
    fault: str | None = None


class Batch(NamedTuple):
    numbers: Places
    columns: list[Column]
    share_read: float = 1.0
    broken: Sequence[Row] = ()  # rows with a fault, which the columns leave out

    @classmethod
    def of(cls, rows: Sequence[Row], width: int, share_read: float = 1.0) -> "Batch":
        sound = [row for row in rows if not row.fault]
        columns = [column_of([row.cells[n] for row in sound]) for n in range(width)]
        numbers = np.array([row.number for row in sound], np.int64)
        return cls(numbers, columns, share_read, [row for row in rows if row.fault])

    def at(self, places: Places) -> "Batch":
        return self._replace(numbers=self.numbers[places], columns=[taken(c, places) for c in self.columns])

    def only(self, wanted: Mask) -> "Batch":
        return self if wanted.all() else self.at(np.flatnonzero(wanted))

    def rows(self) -> list[Row]:
        sound = map(Row, self.numbers.tolist(), zip(*map(values, self.columns), strict=True))
        return sorted([*sound, *self.broken], key=lambda row: row.number)


@dataclass(frozen=True)
class Table:
    path: Path
    columns: list[str]
    batches: Callable[[], Iterable[Batch]]  # can be called again
    separator: str | None = None
    part: str | None = None  # the sheet, or the key of a JSON document, that holds the rows
    has_lines: bool = True

    @property
    def name(self) -> str:
        return self.path.name + (f", from {quote(self.part)}" if self.part else "")

    def place(self, number: int) -> str:
        if self.has_lines:
            return f"{self.path}:{number}"
        return f"{self.path}: row {number}" + (f" of {quote(self.part)}" if self.part else "")

    def rows(self) -> Iterator[Row]:
        return (row for batch in self.batches() for row in batch.rows())


def header_rank(names: Sequence[str], is_wanted: IsWanted) -> tuple[int, int]:
    """The header is the first row of the highest rank."""
    return len(set(filter(is_wanted, names))), sum(map(bool, names))


def chosen_part(
    path: Path, headers: Mapping[str, Sequence[str]], is_wanted: IsWanted, part: str | None
) -> str:
    """Of a workbook's sheets or a document's lists. One that may hold usage is never passed over."""
    if part is not None:
        if part not in headers:
            raise FileError(f"{path}: {unknown('part', part, list(headers))}")
        return part
    wanted = {name: header_rank(header, is_wanted)[0] for name, header in headers.items()}
    enough = min(max(wanted.values()), NAMES_OF_USAGE)
    if len(rivals := [name for name, count in wanted.items() if count >= enough]) > 1:
        raise FileError(
            f"{path}: any of {', '.join(map(quote, rivals[:30]))} could hold the rows. "
            "Choose one with --part NAME. If several have usage, import each in turn."
        )
    return rivals[0]


def check_width(path: Path, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise FileError(f"{path}: has more than {MAX_COLUMNS:,} columns.")


def batch_rows(width: int) -> int:
    return min(BATCH_ROWS, BATCH_CELLS // (width or 1))


def flattened(table: pa.Table) -> pa.Table:
    """Nested columns get dotted names."""
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    return table


def usual_column(column: pa.Array) -> Column:
    """In one of the few types that are read a column at a time, or else as a list."""
    kind, types = column.type, pa.types
    if types.is_dictionary(kind):
        return usual_column(column.dictionary_decode())
    if (
        types.is_string(kind)
        or types.is_large_string(kind)
        or types.is_string_view(kind)
        or types.is_null(kind)
    ):
        column.validate(full=True)  # as UTF-8
        return column.cast(pa.string())
    if types.is_floating(kind):
        return column.cast(pa.float64())
    if types.is_temporal(kind) and getattr(kind, "unit", "us") != "us":
        finer = pa.duration if types.is_duration(kind) else pa.time64
        column = column.cast(
            pa.timestamp("us", kind.tz) if types.is_timestamp(kind) else finer("us"), safe=False
        )
    if types.is_timestamp(kind) or types.is_date(kind) or types.is_time(kind):
        pc.min_max(column).as_py()  # raises here, and not later, if Python cannot hold them
        return column
    is_usual = types.is_integer(kind) or types.is_boolean(kind) or types.is_decimal(kind)
    return column if is_usual else column.to_pylist()
