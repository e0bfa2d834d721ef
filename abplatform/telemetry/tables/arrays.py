"""Working on whole columns: telling their values apart, holding them on disk, and using a second core."""

import pickle
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import date
from io import SEEK_END
from tempfile import TemporaryFile
from typing import Any, NamedTuple, TypeVar, get_args, get_type_hints

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Column = Any  # an Arrow array, or a list where the cells have no one type
Places = NDArray[np.int64]
Mask = NDArray[np.bool_]
T = TypeVar("T")
U = TypeVar("U")
Record = TypeVar("Record", bound=tuple[Any, ...])

THREADS = 2
_ARROW_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_(), date: pa.date32()}


class Groups(NamedTuple):
    """Rows that are alike, numbered in the order that they first appear."""

    of_row: Places
    firsts: Places  # each group's first row


def grouped(*columns: Column) -> Groups:
    """Rows are alike if they agree in every column. A NumPy array will do for a column."""
    combined, count = np.zeros(len(columns[0]), np.int64), 1
    for column in columns:
        if count > 2**31:
            combined, count = _numbered(combined)
        codes, size = (
            (column, 2) if isinstance(column, np.ndarray) and column.dtype == bool else _numbered(column)
        )
        combined, count = combined * size + codes, count * size
    of_row = _numbered(combined)[0] if len(columns) > 1 or isinstance(columns[0], np.ndarray) else combined
    return Groups(of_row, np.flatnonzero(np.diff(np.maximum.accumulate(of_row), prepend=-1)))


def _numbered(column: Column) -> tuple[Places, int]:
    if isinstance(column, list):
        column = list(map(ascii, column))  # which tells 1 from 1.0, True and "1"
    encoded = whole(column).dictionary_encode(null_encoding="encode")
    return encoded.indices.to_numpy().astype(np.int64), len(encoded.dictionary)


def grouped_by(table: pa.Table, names: Iterable[str]) -> Groups:
    return grouped(*(table[name] for name in names if name in table.column_names))


def whole(column: Column) -> pa.Array:
    if isinstance(column, pa.ChunkedArray):
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return column if isinstance(column, pa.Array) else pa.array(column)


def where(flags: pa.Array) -> Mask:
    """Null counts as false."""
    mask: Mask = whole(flags).fill_null(False).to_numpy(zero_copy_only=False)
    return mask


def taken(column: Column, places: Places) -> Column:
    return [column[n] for n in places] if isinstance(column, list) else column.take(places)


def values(column: Column) -> list[Any]:
    return column if isinstance(column, list) else column.to_pylist()


def column_of(cells: Sequence[Any]) -> Column:
    """An array if that gives back the very same cells."""
    kinds = set(map(type, cells)) - {type(None)} or {str}
    try:
        return pa.array(cells, _ARROW_TYPES[kinds.pop()]) if len(kinds) == 1 else list(cells)
    except (KeyError, OverflowError, UnicodeError):
        return list(cells)


def schema_of(record: type[Any]) -> pa.Schema:
    hints = get_type_hints(record).items()
    return pa.schema([(name, _ARROW_TYPES[(get_args(hint) or (hint,))[0]]) for name, hint in hints])


def records(table: pa.Table, record: type[Record]) -> list[Record]:
    """A column that the table lacks is null."""
    missing = [None] * len(table)
    names = record._fields  # type: ignore[attr-defined]
    columns = [table[name].to_pylist() if name in table.column_names else missing for name in names]
    return [record(*row) for row in zip(*columns, strict=True)]


def table_of(names: Sequence[str], rows: Iterable[Sequence[Any]]) -> pa.Table:
    """There must be a row."""
    return pa.table(dict(zip(names, map(list, zip(*rows, strict=True)), strict=True)))


def with_column(table: pa.Table, name: str, column: pa.Array) -> pa.Table:
    """In the place of the one that has this name."""
    return table.set_column(table.column_names.index(name), name, column)


def joined(tables: Iterable[pa.Table]) -> pa.Table:
    """The rows of all, with the columns of any."""
    return pa.concat_tables(tables, promote_options="default").combine_chunks()


def in_threads(work: Callable[[T], U], items: Iterable[T]) -> Iterator[U]:
    """Like `map`, but working a few items ahead. Arrow and the databases let other threads run."""
    with ThreadPoolExecutor(THREADS) as pool:
        started: deque[Future[U]] = deque()
        for item in items:
            started.append(pool.submit(work, item))
            if len(started) > THREADS:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()


class Shelf:
    """A temporary file for what is too large to keep in memory."""

    def __init__(self) -> None:
        self._file, self._lock = TemporaryFile(prefix="abplatform-"), threading.Lock()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def put(self, item: T) -> Callable[[], T]:
        """Returns what fetches it again."""
        with self._lock:
            place = self._file.seek(0, SEEK_END)
            pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)
        return lambda: self._get(place)

    def _get(self, place: int) -> Any:
        with self._lock:
            self._file.seek(place)
            return pickle.load(self._file)
