"""Open a file as a table, whatever its format."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from abplatform.telemetry.tables.arrays import where, whole
from abplatform.telemetry.tables.files.csv_file import open_csv
from abplatform.telemetry.tables.files.gzip_file import unpacked
from abplatform.telemetry.tables.files.json_document import open_document
from abplatform.telemetry.tables.files.json_lines import open_json_lines
from abplatform.telemetry.tables.files.text_file import Text
from abplatform.telemetry.tables.files.workbook import open_workbook
from abplatform.telemetry.tables.sources import (
    Batch,
    FileError,
    IsWanted,
    Table,
    batch_rows,
    check_width,
    flattened,
    usual_column,
)


def open_table(path: Path, is_wanted: IsWanted, part: str | None = None) -> Table:
    if not path.is_file():
        raise FileError(f"{path}: {'is not a file' if path.exists() else 'no such file'}.")
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".zip", ".tar", ".tgz", ".7z", ".bz2", ".xz", ".zst"):
        raise FileError(f"{path}: cannot read {suffix} files. Unpack it first.")
    if suffix in (".parquet", ".pq"):
        table = _open_parquet(path)
    elif suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
        table = open_workbook(path, is_wanted, part)
    elif suffix in (".jsonl", ".ndjson", ".json"):
        text = Text(path)
        table = open_document(text, is_wanted, part) or open_json_lines(text)
    else:
        table = open_csv(Text(path), is_wanted)
    if part is not None and table.part is None:
        raise FileError(f"{path}: has no sheets or named lists, so leave out --part.")
    if not any(table.columns):
        raise FileError(f"{path}: is empty.")
    check_width(path, len(table.columns))
    return table


def _open_parquet(path: Path) -> Table:
    from pyarrow import parquet  # slow to import, and most files are CSV

    open_whole = unpacked(path)

    @contextmanager
    def opened() -> Iterator[Any]:
        try:
            with open_whole() as raw:
                yield parquet.ParquetFile(
                    raw, pre_buffer=False, buffer_size=1 << 16
                )  # not a row group at once
        except (pa.ArrowException, OSError, OverflowError, ValueError) as error:
            raise FileError(f"{path}: not a readable Parquet file ({error}).") from None

    def batches() -> Iterator[Batch]:
        with opened() as file:
            done = 0
            for part in file.iter_batches(batch_rows(len(names))):
                columns = [whole(column) for column in flattened(pa.Table.from_batches([part])).columns]
                numbers = np.arange(done + 1, (done := done + len(part)) + 1)
                batch = Batch(numbers, list(map(usual_column, columns)), done / file.metadata.num_rows)
                yield batch.only(np.logical_or.reduce([where(column.is_valid()) for column in columns]))

    with opened() as file:
        names = flattened(file.schema_arrow.empty_table()).column_names
    return Table(path, names, batches)
