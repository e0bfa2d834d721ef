"""A stored row names one import. These notes say which other imports hold it too, so that it can stay."""

from base64 import b64decode, b64encode
from collections.abc import Callable, Collection, Sequence
from hashlib import blake2b

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from sqlalchemy import Connection, delete, select

from abplatform.events import Exposure
from abplatform.store.db.database import Database
from abplatform.store.db.dialects import write_rows
from abplatform.store.db.schema.events import events, exposures, shared_rows
from abplatform.telemetry.tables.arrays import Places, in_threads, table_of, whole
from abplatform.telemetry.tables.ids import digests, is_daily_id
from abplatform.telemetry.tables.spool import CHUNK_ROWS, Chunk

AMOUNTS = ("credits", "input_tokens", "output_tokens", "value")
EVENT_KEY, EXPOSURE_KEY = ("user", "id", *AMOUNTS), (*Exposure._fields[:5], "time")
Marks = NDArray[np.uint64]


def marks_of(rows: pa.Table) -> Marks:
    """Of events or exposures. A daily total is the same in any row of any file, while its amounts are."""
    names: Sequence[str] = EXPOSURE_KEY
    if "id" in rows.column_names:
        ids, names = whole(rows["id"]), EVENT_KEY
        is_total = is_daily_id(ids)
        known = {"user": rows["user"], "id": ids}
        if is_total.true_count:
            known["id"] = pc.if_else(is_total, pc.replace_substring_regex(ids, r"\d+$", ""), ids)
            given = (name for name in AMOUNTS if name in rows.column_names)
            known |= {name: pc.if_else(is_total, rows[name].cast(pa.float64()), None) for name in given}
        rows = pa.table(known)
    starts = pc.utf8_slice_codeunits(digests(rows, names), 0, 16).to_numpy(zero_copy_only=False)
    return np.frombuffer(bytes.fromhex("".join(starts)), "<u8")


def note_shared(connection: Connection, source: int, marks: Marks) -> None:
    data = np.unique(marks).astype("<u8").tobytes()
    row = (source, blake2b(data, digest_size=8).hexdigest(), b64encode(data).decode())
    write_rows(connection, shared_rows, [row])


def note_file(
    database: Database,
    source: int,
    chunks: list[Chunk],
    identified: Callable[[pa.Table], pa.Table],
    *,
    with_events: bool,
) -> None:
    """All of its rows, which is quicker than asking which of them another import had stored."""

    def marked(chunk: Chunk) -> list[Marks]:
        own = with_events and chunk.events()
        return [marks_of(rows) for rows in (own and identified(own), chunk.exposures()) if rows]

    for found in filter(None, in_threads(marked, chunks)):
        with database.write() as connection:
            note_shared(connection, source, np.concatenate(found))


def drop_unused_marks(database: Database) -> None:
    """So that no digest outlasts its row. Notes that are added meanwhile stay as they are."""
    with database.read(time_limit=None) as connection:
        rows = connection.execute(select(shared_rows))
        if not (notes := {(source, batch): _decoded(text) for source, batch, text in rows}):
            return
        noted = np.unique(np.concatenate(list(notes.values())))
        is_used = np.zeros(len(noted), bool)
        for table, names in ((events, EVENT_KEY), (exposures, EXPOSURE_KEY)):
            imported = select(*table.c[names]).where(table.c.source.is_not(None))
            for some in connection.execute(imported.execution_options(yield_per=CHUNK_ROWS)).partitions():
                marks = marks_of(table_of(names, some))
                places = np.searchsorted(noted, marks) % len(noted)
                is_used[places[noted[places] == marks]] = True
    for (source, batch), marks in notes.items():
        if len(kept := marks[is_used[np.searchsorted(noted, marks)]]) < len(marks):
            with database.write() as connection:
                gone = connection.execute(delete(shared_rows).filter_by(source=source, batch=batch))
                if gone.rowcount and len(kept):  # unless its import has been taken out
                    note_shared(connection, source, kept)


def _decoded(text: str) -> Marks:
    return np.frombuffer(b64decode(text), "<u8")


class Holders:
    """The imports, but for some, that hold rows which they did not store."""

    def __init__(self, connection: Connection, but: Collection[int]) -> None:
        others = select(shared_rows.c.source, shared_rows.c.marks).where(shared_rows.c.source.not_in(but))
        self._notes = [(n, _decoded(text)) for n, text in connection.execute(others)]

    def __bool__(self) -> bool:
        return bool(self._notes)

    def of(self, rows: pa.Table) -> Places:
        """For each row the latest import that holds it, or 0."""
        marks, holders = marks_of(rows), np.zeros(len(rows), np.int64)
        for source, held in self._notes:
            is_held = held[np.searchsorted(held, marks) % len(held)] == marks
            holders = np.maximum(holders, source * is_held)
        return holders
