"""Open a file as a table of named columns, whatever its format."""

import csv
import io
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from abplatform.errors import InputError

MAX_LINE_CHARACTERS = 1_000_000
MAX_COLUMNS = 1000
MAX_NESTING = 8
HEADER_SEARCH_LINES = 50
SEPARATORS = ",;\t|"


class FileError(InputError):
    """A fault of the whole file, which skipping rows would not mend."""


class Row(NamedTuple):
    number: int  # the line, or in Parquet the row
    cells: Sequence[Any]
    fault: str | None = None


Progress = Callable[[float], None]


@dataclass(frozen=True)
class Table:
    path: Path
    columns: list[str]
    rows: Callable[[Progress], Iterator[Row]]  # can be called again, and reports the share read
    separator: str | None = None


def open_table(path: Path, is_wanted: Callable[[str], bool]) -> Table:
    """In a CSV file, the wanted column names show which row is the header and what separates cells."""
    if not path.is_file():
        raise FileError(f"{path}: {'is not a file' if path.exists() else 'no such file'}.")
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xls", ".ods", ".zip", ".gz"):
        raise FileError(f"{path}: cannot read {suffix} files. Use CSV, JSON Lines or Parquet.")
    if suffix in (".parquet", ".pq"):
        table = _open_parquet(path)
    elif suffix in (".jsonl", ".ndjson", ".json"):
        table = _open_json_lines(path)
    else:
        table = _open_csv(path, is_wanted)
    if not any(table.columns):
        raise FileError(f"{path}: is empty.")
    _check_width(path, len(table.columns))
    return table


def _check_width(path: Path, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise FileError(f"{path}: has more than {MAX_COLUMNS:,} columns.")


def _lines(path: Path, progress: Progress = lambda _: None) -> Iterator[str]:
    size = path.stat().st_size
    with path.open("rb") as raw, io.TextIOWrapper(raw, encoding="utf-8-sig", newline="") as text:
        try:
            for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_CHARACTERS + 1), ""), 1):
                if len(line) > MAX_LINE_CHARACTERS:
                    raise FileError(f"{path}:{number}: is longer than {MAX_LINE_CHARACTERS:,} characters.")
                if number % 2000 == 0:
                    progress(raw.tell() / size)
                yield line
        except UnicodeDecodeError:
            raise FileError(f"{path}: is not UTF-8 text. Save it as UTF-8.") from None


def _open_csv(path: Path, is_wanted: Callable[[str], bool]) -> Table:
    def split(line: str, separator: str) -> list[str]:
        cells = next(
            csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True), []
        )
        return [cell.strip() for cell in cells]

    candidates = [
        (split(line, separator), separator, number)
        for number, line in enumerate(islice(_lines(path), HEADER_SEARCH_LINES), 1)
        for separator in SEPARATORS
    ]
    header, separator, header_line = max(
        candidates,
        key=lambda found: (len(set(filter(is_wanted, found[0]))), sum(map(bool, found[0]))),
        default=([], ",", 0),
    )
    while header and not header[-1]:
        header.pop()

    def rows(progress: Progress) -> Iterator[Row]:
        body = islice(_lines(path, progress), header_line, None)
        reader = csv.reader(body, delimiter=separator, skipinitialspace=True, strict=True)
        number = header_line + 1
        try:
            for raw_cells in reader:
                cells = [cell.strip() for cell in raw_cells]
                if any(cells):
                    fits = len(cells) >= len(header) and not any(cells[len(header) :])
                    fault = None if fits else f"has {len(cells)} cells where the header has {len(header)}"
                    yield Row(number, cells, fault)
                number = header_line + reader.line_num + 1
        except csv.Error as error:
            raise FileError(f"{path}:{number}: not valid CSV ({error}). Look for a stray quote.") from None

    return Table(path, header, rows, separator)


def _open_json_lines(path: Path) -> Table:
    def records(progress: Progress) -> Iterator[tuple[int, dict[str, Any] | str]]:
        for number, line in enumerate(_lines(path, progress), 1):
            if line.strip():
                yield number, _json_record(line)

    names: dict[str, None] = {}
    first_fault = None
    for number, record in records(lambda _: None):
        if isinstance(record, dict):
            names |= dict.fromkeys(record)
            _check_width(path, len(names))
        else:
            first_fault = first_fault or f"{path}:{number}: {record}."
    if first_fault and not names:
        raise FileError(first_fault)

    def rows(progress: Progress) -> Iterator[Row]:
        for number, record in records(progress):
            if isinstance(record, str):
                yield Row(number, [], record)
            elif record:
                yield Row(number, [record.get(name) for name in names])

    return Table(path, list(names), rows)


def _json_record(line: str) -> dict[str, Any] | str:
    """The line's values by dotted name, or what is wrong with it."""
    try:
        record = json.loads(line)
        return dict(_flatten(record)) if isinstance(record, dict) else "each line must be one JSON object"
    except RecursionError:
        return f"is nested more than {MAX_NESTING} levels deep"
    except ValueError as error:
        return (
            f"not valid JSON ({getattr(error, 'msg', 'a number is too long')}); each line must be one object"
        )


def _flatten(record: dict[str, Any], prefix: str = "", depth: int = 1) -> Iterator[tuple[str, Any]]:
    if depth > MAX_NESTING:
        raise RecursionError
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{name}.", depth + 1)
        else:
            yield prefix + name, value.strip() if isinstance(value, str) else value


def _open_parquet(path: Path) -> Table:
    import pyarrow as arrow  # slow to import, and most files are CSV
    from pyarrow import parquet

    @contextmanager
    def opened() -> Iterator[Any]:
        try:
            with path.open("rb") as raw:
                yield parquet.ParquetFile(raw)
        except (arrow.ArrowException, OSError, OverflowError, ValueError) as error:
            raise FileError(f"{path}: not a readable Parquet file ({error}).") from None

    def flat(table: Any) -> Any:
        while any(arrow.types.is_struct(field.type) for field in table.schema):
            table = table.flatten()
        return table

    def cells(column: Any) -> Any:
        if arrow.types.is_timestamp(column.type):
            column = column.cast(arrow.timestamp("us", column.type.tz), safe=False)
        elif arrow.types.is_temporal(column.type) and getattr(column.type, "unit", "") == "ns":
            to_microseconds = arrow.duration if arrow.types.is_duration(column.type) else arrow.time64
            column = column.cast(to_microseconds("us"), safe=False)
        return column.to_pylist()

    def rows(progress: Progress) -> Iterator[Row]:
        with opened() as file:
            number = 0
            for batch in file.iter_batches(5000):
                for values in zip(*map(cells, flat(arrow.Table.from_batches([batch])).columns), strict=True):
                    number += 1
                    if any(value is not None for value in values):
                        yield Row(number, values)
                progress(number / file.metadata.num_rows)

    with opened() as file:
        return Table(path, flat(file.schema_arrow.empty_table()).column_names, rows)
