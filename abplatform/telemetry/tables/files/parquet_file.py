"""Parquet files, read a batch at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from abplatform.telemetry.tables.arrays import where, whole
from abplatform.telemetry.tables.files.gzip_file import unpacked
from abplatform.telemetry.tables.sources import (
    Batch,
    FileError,
    Table,
    batch_rows,
    flattened,
    usual_column,
)


def open_parquet(path: Path) -> Table:
    from pyarrow import parquet  # slow to import, and most files are CSV

    open_whole = unpacked(path)

    @contextmanager
    def opened() -> Iterator[Any]:
        try:
            with open_whole() as raw:
                # With a small buffer, so that a whole row group is never in memory.
                yield parquet.ParquetFile(raw, pre_buffer=False, buffer_size=1 << 16)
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
