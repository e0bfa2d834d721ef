"""Spreadsheets. Their cells become what the same table holds in any other format."""

from collections.abc import Callable, Iterator, Sequence
from datetime import date, datetime, time
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from abplatform.telemetry.tables.arrays import Column, Mask, Shelf, column_of, where
from abplatform.telemetry.tables.files.gzip_file import unpacked
from abplatform.telemetry.tables.sources import (
    HEADER_SEARCH_LINES,
    Batch,
    FileError,
    IsWanted,
    Table,
    check_width,
    chosen_part,
    header_rank,
)

ROWS_AT_ONCE = 20_000
EXACT_BELOW = 1e15  # a spreadsheet keeps 15 digits


class _Header(NamedTuple):
    number: int
    names: list[str]


def open_workbook(path: Path, is_wanted: IsWanted, part: str | None) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook

    open_whole, headers, tables = unpacked(path), {}, {}
    try:
        with open_whole() as file, CalamineWorkbook.from_filelike(file) as book:
            for name in [part] if part in book.sheet_names else book.sheet_names:
                if (sheet := book.get_sheet_by_name(name, load_merged_cells=False)).height > 1:
                    header = _header(sheet, is_wanted)
                    headers[name], tables[name] = header.names, (sheet, header)
    except CalamineError as error:
        raise FileError(f"{path}: not a readable workbook ({error}).") from None
    if not headers:
        raise FileError(f"{path}: has no rows of data.")
    name = chosen_part(path, headers, is_wanted, part)
    return _table(path, *tables[name])


def _header(sheet: Any, is_wanted: IsWanted) -> _Header:
    top = islice(sheet.iter_rows(), HEADER_SEARCH_LINES)
    candidates = (_Header(n, [str(_cell(cell)).strip() for cell in row]) for n, row in enumerate(top, 1))
    return max(candidates, key=lambda header: header_rank(header.names, is_wanted))


def _table(path: Path, sheet: Any, header: _Header) -> Table:
    """The batches wait on disk, so that the sheet can leave memory."""
    check_width(path, len(header.names))
    shelf, shelved, done = Shelf(), list[Callable[[], Batch]](), header.number
    rows = islice(sheet.iter_rows(preserve_errors=True, empty_as_none=True), done, None)
    timed: set[int] = set()
    while some := list(islice(rows, ROWS_AT_ONCE)):
        numbers = np.arange(done + 1, (done := done + len(some)) + 1)
        columns = list(zip(*some, strict=True))
        kinds = [set(map(type, cells)) - {type(None)} for cells in columns]
        timed |= {n for n, found in enumerate(kinds) if datetime in found}
        batch = Batch(numbers, list(map(_column, columns, kinds)), done / (sheet.total_height + 1))
        shelved.append(shelf.put(batch.only(np.logical_or.reduce(list(map(_is_filled, batch.columns))))))

    def batches() -> Iterator[Batch]:
        for batch in (fetch() for fetch in shelved):
            columns = [_as_times(each) if n in timed else each for n, each in enumerate(batch.columns)]
            yield batch._replace(columns=columns)

    return Table(path, header.names, batches, part=sheet.name, has_lines=False)


def _column(cells: Sequence[Any], kinds: set[type]) -> Column:
    if kinds == {float}:
        numbers = pa.array(cells, pa.float64())
        known = numbers.fill_null(0).to_numpy()
        if (np.abs(known) < EXACT_BELOW).all():
            return numbers.cast(pa.int64()) if (known % 1 == 0).all() else numbers
    if datetime in kinds and kinds <= {date, datetime}:
        return pa.array(_as_times(list(cells)) if date in kinds else cells, pa.timestamp("us"))
    return column_of(list(map(_cell, cells)))


def _cell(cell: Any) -> Any:
    if isinstance(cell, str):
        return cell.strip()
    if isinstance(cell, float):
        # As a spreadsheet shows it, so that an id that has lost digits is known.
        return f"{cell:.14E}" if abs(cell) >= EXACT_BELOW else int(cell) if cell.is_integer() else cell
    return getattr(cell, "value", cell)  # an error, such as #N/A


def _as_times(column: Column) -> Column:
    """Among times, a midnight comes as a date."""
    if isinstance(column, list):
        return [datetime.combine(cell, time()) if type(cell) is date else cell for cell in column]
    return column.cast(pa.timestamp("us")) if column.type == pa.date32() else column


def _is_filled(column: Column) -> Mask:
    if isinstance(column, list):
        return np.array([cell not in (None, "") for cell in column])
    filled = column.is_valid() if column.type != pa.string() else pc.not_equal(column, "")
    return where(filled)
