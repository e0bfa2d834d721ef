"""Hold a table's events until every row has been checked, and hand them back in chunks of whole users."""

import zlib
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from abplatform import clock
from abplatform.events import Exposure
from abplatform.telemetry.tables.arrays import (
    Places,
    Shelf,
    grouped_by,
    in_threads,
    joined,
    where,
    whole,
    with_column,
)
from abplatform.telemetry.tables.by_column.reader import ROW
from abplatform.telemetry.tables.by_row.reader import NO_ID

CHUNK_ROWS = 50_000
RUNS_PER_CHUNK = 64
MEMORY_BYTES = 150_000_000  # then a pile goes to disk
Piece = Callable[[], pa.Table]


class Chunk(NamedTuple):
    event_pieces: list[Piece]
    exposure_pieces: list[Piece]

    def events(self, fields: list[str] | None = None) -> pa.Table | None:
        """Sorted by user and time."""
        if not self.event_pieces:
            return None
        table = joined(fetch() for fetch in self.event_pieces)
        if fields:
            table = table.select([name for name in fields if name in table.column_names])
        users = whole(table["user"]).dictionary_encode()
        ranks = pc.rank(users.dictionary).take(users.indices).to_numpy()
        return table.take(np.lexsort((table["time"].to_numpy(), ranks)))

    def exposures(self) -> pa.Table | None:
        """Each unit's first in each variant."""
        if not self.exposure_pieces:
            return None
        table = joined(fetch() for fetch in self.exposure_pieces)
        table = table.sort_by([("time", "ascending"), (ROW, "ascending")])
        return table.take(grouped_by(table, Exposure._fields[:5]).firsts)


class Spool:
    """Users are sorted, cut into short runs, and dealt to the chunks in turn.

    A run's rows lie together in the database, which makes them quick to write. Whoever reads it halfway
    through an import sees an even sample of whole users, even if their names sort by variant.
    """

    def __init__(self) -> None:
        self._events, self._exposures = _Pile(), _Pile()
        self._run_rows = max(CHUNK_ROWS // RUNS_PER_CHUNK, 1)
        self._sample: list[str] = []  # of users, one for each run's worth of rows
        self.users: set[str] = set()
        self._random = np.random.default_rng(0)

    @property
    def events(self) -> int:
        return self._events.rows

    @property
    def has_exposures(self) -> bool:
        return self._exposures.rows > 0

    def add(self, events: list[pa.Table], exposures: list[pa.Table]) -> None:
        for pile, tables in ((self._events, events), (self._exposures, exposures)):
            for table in filter(len, tables):
                pile.add(table)
                self.users.update(table["user"].unique().to_pylist())
                drawn = self._random.random(len(table)) < 1 / self._run_rows
                self._sample += table["user"].filter(drawn).to_pylist()

    def chunks(self, stored_as: Mapping[str, str], *, whole_users: bool = False) -> list[Chunk]:
        """Call it once, when all has been added. A user who would fill a chunk is spread over several."""
        sample = ["", *(stored_as[user] for user in self._sample)]
        starts, runs = np.unique(np.array(sample, object), return_counts=True)
        renames = any(user != stored for user, stored in stored_as.items())

        def renamed(table: pa.Table) -> pa.Table:
            if not renames:
                return table
            users = whole(table["user"]).dictionary_encode()
            names = pa.array([stored_as[user] for user in users.dictionary.to_pylist()], pa.string())
            return with_column(table, "user", names.take(users.indices))

        is_large = (runs >= RUNS_PER_CHUNK // 2) & (not whole_users)
        count = shared = int(runs[~is_large].sum()) // RUNS_PER_CHUNK + 1
        own_chunks = {}
        for user, size in zip(starts[is_large], runs[is_large], strict=True):
            own_chunks[user] = range(count, count := count + size // RUNS_PER_CHUNK + 1)

        def chunk_of_rows(table: pa.Table) -> Places:
            users = whole(table["user"]).dictionary_encode()
            names = users.dictionary.to_numpy(zero_copy_only=False)
            of_row = users.indices.to_numpy()
            numbers: Places = (np.searchsorted(starts, names, side="right") % shared)[of_row]
            for user in own_chunks.keys() & names if own_chunks else ():
                theirs, chunks = where(pc.equal(table["user"], user)), own_chunks[user]
                numbers[theirs] = chunks[-1] - _spread(table.filter(theirs)) % len(chunks)
            return numbers

        chunks = [Chunk([], []) for _ in range(count)]
        for number, piece in self._events.dealt(renamed, chunk_of_rows):
            chunks[number].event_pieces.append(piece)
        for number, piece in self._exposures.dealt(renamed, chunk_of_rows):
            chunks[number].exposure_pieces.append(piece)
        return chunks


def _spread(table: pa.Table) -> Places:
    """A number that rows share if they may be twins, or copies of one event. It is 0 for exposures."""
    if "id" not in table.column_names:
        return np.zeros(len(table), np.int64)
    numbers: Places = table["time"].to_numpy() // clock.HOUR
    has_id = where(pc.not_equal(table["id"], NO_ID))
    numbers[has_id] = [zlib.crc32(each) for each in table["id"].filter(has_id).cast(pa.binary()).to_pylist()]
    return numbers


class _Pile:
    def __init__(self) -> None:
        self.rows = 0
        self._held: list[pa.Table] = []
        self._shelved: list[Piece] = []
        self._shelf = Shelf()

    def add(self, table: pa.Table) -> None:
        self.rows += len(table)
        self._held.append(table)
        if sum(each.nbytes for each in self._held) > MEMORY_BYTES:
            self._shelve()

    def _shelve(self) -> None:
        # In parts, so that two threads can deal them in little memory.
        while part := self._held[: len(self._held) // 3 + 8]:
            del self._held[: len(part)]
            self._shelved.append(self._shelf.put(joined(part)))

    def dealt(
        self, renamed: Callable[[pa.Table], pa.Table], chunk_of_rows: Callable[[pa.Table], Places]
    ) -> Iterator[tuple[int, Piece]]:
        def pieces(table: pa.Table) -> list[tuple[int, Piece]]:
            numbers = chunk_of_rows(table := renamed(table))
            order, sizes = np.argsort(numbers.astype(np.uint16), kind="stable"), np.bincount(numbers)
            parts = np.split(order, np.cumsum(sizes)[:-1])
            return [(n, partial(table.take, part)) for n, part in enumerate(parts) if len(part)]

        if self._shelved:
            self._shelve()
            shelved, self._shelved, self._shelf = self._shelved, [], Shelf()
            for found in in_threads(
                lambda f: [(n, self._shelf.put(take())) for n, take in pieces(f())], shelved
            ):
                yield from found
        elif self._held:
            table, self._held = joined(self._held), []
            yield from pieces(table)
