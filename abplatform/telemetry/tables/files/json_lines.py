"""JSON Lines files. Python reads the lines that bring new names or types, and Arrow reads the rest."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import json as arrow_json

from abplatform.errors import InputError
from abplatform.telemetry.tables.arrays import Shelf, where, whole
from abplatform.telemetry.tables.files.text_file import MAX_LINE_CHARACTERS, Block, Text, lines_of, stripped
from abplatform.telemetry.tables.sources import (
    Batch,
    FileError,
    Row,
    Table,
    check_width,
    flattened,
    usual_column,
)

MAX_NESTING = 8
FIRST_BLOCK_CHARACTERS = 100_000
_LONGEST_SCHEMA = 50_000  # in characters. Lists can hold objects with ever new names
_TOO_DEEP = f"is nested more than {MAX_NESTING} levels deep"


def open_json_lines(text: Text) -> Table:
    with text.open() as file:
        return table_of_lines(text.path, file.blocks(FIRST_BLOCK_CHARACTERS))


def table_of_lines(path: Path, blocks: Iterable[Block]) -> Table:
    """Any line may bring a new column, so all are parsed now, and kept on disk."""
    shelf, parser = Shelf(), _Parser(path)
    parsed = [shelf.put(parser.familiar_batch(block) or parser.batch(block)) for block in blocks]

    def batches() -> Iterator[Batch]:
        for batch in (fetch() for fetch in parsed):
            later = [pa.nulls(len(batch.numbers), pa.string())] * (len(parser.names) - len(batch.columns))
            yield batch._replace(columns=batch.columns + later)

    if not parser.names and (row := next((row for batch in batches() for row in batch.broken), None)):
        raise FileError(f"{path}:{row.number}: {row.fault}.")
    return Table(path, list(parser.names), batches)


class _Parser:
    def __init__(self, path: Path) -> None:
        self._path, self._schema = path, pa.schema([])
        self.names: dict[str, None] = {}

    def batch(self, block: Block) -> Batch:
        objects, flat, broken = [], {}, []
        for number, line in enumerate(lines_of(self._path, block), block.numbers.start):
            try:
                if line.strip() and (cells := flatten(record := _parse(line))):
                    objects.append(record)
                    flat[number] = cells
                    self.names |= dict.fromkeys(cells)
            except InputError as error:
                broken.append(Row(number, [], str(error)))
            check_width(self._path, len(self.names))
        # Arrow cannot mix some types. Python then goes on reading such lines.
        with suppress(pa.ArrowException, OverflowError, UnicodeError, TypeError):
            seen = pa.schema(pa.infer_type(objects))
            wider = pa.unify_schemas([self._schema, seen], promote_options="permissive")
            if len(str(wider)) < _LONGEST_SCHEMA:
                self._schema = wider
        rows = [Row(number, list(map(cells.get, self.names))) for number, cells in flat.items()]
        return Batch.of(rows + broken, len(self.names), block.share_read)

    def familiar_batch(self, block: Block) -> Batch | None:
        """None unless each line is one object, with no name and no type that is new."""
        if not self._schema:
            return None
        data = block.text.encode()
        lines = pc.split_pattern(pa.array([data.removesuffix(b"\n")]), b"\n").flatten().view(pa.string())
        bare = pc.ascii_trim(lines, " \t\r")
        is_object = where(pc.starts_with(bare, "{")) & where(pc.ends_with(bare, "}"))
        if (
            len(lines) != len(block.numbers)
            or not (is_object | where(pc.equal(bare, ""))).all()
            or pc.max(pc.binary_length(lines)).as_py() >= MAX_LINE_CHARACTERS
        ):
            return None
        try:
            options = arrow_json.ParseOptions(explicit_schema=self._schema, unexpected_field_behavior="error")
            table = flattened(arrow_json.read_json(pa.BufferReader(data), parse_options=options))
            columns = {name: usual_column(whole(table[name])) for name in table.column_names}
        except (pa.ArrowException, KeyError, UnicodeError):  # KeyError: two columns have one dotted name
            return None
        numbers = np.flatnonzero(is_object) + block.numbers.start
        has_a_value = np.logical_or.reduce([where(column.is_valid()) for column in table.columns])
        if len(table) != len(numbers) or not np.all(has_a_value) or not self.names.keys() >= columns.keys():
            return None
        for name, column in columns.items():
            if (kind := getattr(column, "type", None)) == pa.string():
                columns[name] = stripped(column)
            elif kind == pa.float64() and where(pc.greater_equal(pc.abs(column), 2.0**53)).any():
                return None  # a whole number may have lost digits
        missing = pa.nulls(len(table), pa.string())
        return Batch(numbers, [columns.get(name, missing) for name in self.names], block.share_read)


def _parse(line: str) -> dict[str, Any]:
    try:
        record = json.loads(line)
    except RecursionError:
        raise InputError(_TOO_DEEP) from None
    except ValueError as error:
        cause = getattr(error, "msg", "a number is too long")
        raise InputError(f"not valid JSON ({cause}); each line must be one object") from None
    if not isinstance(record, dict):
        raise InputError("each row must be one JSON object")
    return record


def flatten(record: dict[str, Any], prefix: str = "", depth: int = 1) -> dict[str, Any]:
    """The values by dotted name."""
    if depth > MAX_NESTING:
        raise InputError(_TOO_DEEP)
    cells: dict[str, Any] = {}
    for name, value in record.items():
        if isinstance(value, dict):
            cells |= flatten(value, f"{prefix}{name}.", depth + 1)
        else:
            cells[prefix + name] = value.strip() if isinstance(value, str) else value
    return cells
