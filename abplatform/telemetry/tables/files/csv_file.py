"""CSV files. Python's reader says what they mean, and Arrow's takes the blocks that both read alike."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from abplatform.telemetry.tables.arrays import whole
from abplatform.telemetry.tables.files.text_file import Block, Text, TextFile, lines_of, stripped
from abplatform.telemetry.tables.sources import (
    HEADER_SEARCH_LINES,
    MAX_COLUMNS,
    Batch,
    FileError,
    IsWanted,
    Row,
    Table,
    header_rank,
)
from abplatform.text import counted

SEPARATORS = ",;\t|"


def open_csv(text: Text, is_wanted: IsWanted) -> Table:
    """The wanted column names show which row is the header and what separates cells."""

    def split(line: str, separator: str) -> list[str]:
        cells = next(
            csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True), []
        )
        return [cell.strip() for cell in cells]

    with text.open() as file:
        candidates = [
            (split(line, separator), separator, number)
            for number, line in enumerate(islice(file.next_lines(), HEADER_SEARCH_LINES), 1)
            for separator in SEPARATORS
        ]
    header, separator, header_line = max(
        candidates,
        key=lambda found: header_rank(found[0], is_wanted),
        default=([], ",", 0),
    )
    while header and not header[-1]:
        header.pop()

    def batches() -> Iterator[Batch]:
        with text.open() as file:
            list(islice(file.next_lines(), header_line))
            for block in file.blocks():
                yield _regular_batch(block, separator, len(header)) or Batch.of(
                    list(_rows(file, block, separator, len(header))), len(header), block.share_read
                )

    return Table(text.path, header, batches, separator)


def _rows(file: TextFile, block: Block, separator: str, width: int) -> Iterator[Row]:
    # The last row may hold line breaks, and run on past the block.
    lines = chain(lines_of(file.path, block), file.next_lines())
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        while (number := block.numbers.start + reader.line_num) in block.numbers:
            if any(cells := [cell.strip() for cell in next(reader)]):
                fits = len(cells) >= width and not any(cells[width:])
                yield Row(
                    number,
                    cells,
                    None if fits else f"has {counted(len(cells), 'cell')} where the header has {width}",
                )
    except csv.Error as error:
        raise FileError(f"{file.path}:{number}: not valid CSV ({error}). Look for a stray quote.") from None


def _regular_batch(block: Block, separator: str, width: int) -> Batch | None:
    """None unless each line is one row of the right width, with quotes only around whole cells."""
    data, ends = block.text.encode(), re.escape(separator) + r"\r\n"
    well_quoted = rf'^(?:(?:"(?:[^"\r\n]|"")*"|[^"{ends}]*)(?:[{ends}]|$))*$'
    if b'"' in data and not pc.match_substring_regex(pa.scalar(data), well_quoted).as_py():
        return None
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(
                autogenerate_column_names=True, block_size=len(data) + 1, use_threads=False
            ),
            arrow_csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(
                column_types={f"f{n}": pa.string() for n in range(MAX_COLUMNS)}, check_utf8=False
            ),
        )
    except pa.ArrowInvalid:
        return None
    drops_a_mark = block.text.startswith("\N{BYTE ORDER MARK}")
    if drops_a_mark or len(table) != len(block.numbers) or not width <= table.num_columns <= MAX_COLUMNS:
        return None
    if sum(pc.max(pc.binary_length(column)).as_py() for column in table.columns) >= csv.field_size_limit():
        return None
    columns = [stripped(whole(column)) for column in table.columns]
    is_filled = [pc.binary_length(column).to_numpy() > 0 for column in columns]
    if np.any(is_filled[width:]):
        return None
    numbers = np.arange(block.numbers.start, block.numbers.stop)
    return Batch(numbers, columns[:width], block.share_read).only(np.logical_or.reduce(is_filled))
