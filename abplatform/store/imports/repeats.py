"""Compare an import's events with those that are stored under the same ids."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import Connection, select

from abplatform import clock
from abplatform.errors import InputError, quote
from abplatform.events import RETRIES_COME_WITHIN, Event
from abplatform.store.db.arrow_rows import select_for_each
from abplatform.store.db.database import Database
from abplatform.store.db.schema.events import events as events_table
from abplatform.store.imports.import_log import earlier_import
from abplatform.store.imports.replacing import can_replace
from abplatform.telemetry.tables.arrays import Mask, Places, grouped_by, in_threads, records, where
from abplatform.telemetry.tables.by_column.reader import EVENTS
from abplatform.telemetry.tables.by_row.reader import NO_ID
from abplatform.telemetry.tables.fingerprint import Fingerprint
from abplatform.telemetry.tables.spool import Chunk

_TWINS = EVENTS.append(pa.field("sender", pa.int64()))


class Twins(NamedTuple):
    places: Places  # of the events that have one
    events: pa.Table  # without user and id


def stored_twins(
    connection: Connection, events: pa.Table, *, fields: list[str] | None = None, source: int | None = None
) -> Twins:
    """By default with `sender`, and the fields that `events` has: a copy cannot change the others."""
    given = (name for name in Event._fields[2:] if name in events.column_names or name == "name")
    names = [*given, "sender"] if fields is None else fields
    found = select_for_each(
        connection,
        events.select(["user", "id"]),
        f"SELECT n{''.join(f', e.{name}' for name in names)} FROM asked CROSS JOIN events e "
        'WHERE e."user" = asked."user" AND e.id = asked.id'
        + ("" if source is None else f" AND e.source = {source}"),
    )
    places, *columns = np.array(found, object).reshape(len(found), 1 + len(names)).T
    stored = {
        name: pa.array(column).cast(pa.bool_()) if name == "ok" else pa.array(column, _TWINS.field(name).type)
        for name, column in zip(names, columns, strict=True)
    }
    return Twins(places.astype(np.int64), pa.table(stored))


def is_unchanged_by(events: pa.Table, twins: Twins) -> Mask:
    """For each event, whether it has a twin that says all that it says, and that no key has sent.

    A key's row needs the import's copy too, or withdrawing the key would delete it.
    """
    same = np.ones(len(twins.places), bool)
    if "sender" in twins.events.column_names:
        same &= where(twins.events["sender"].is_null())
    for name in set(twins.events.column_names) & set(events.column_names):
        mine = events[name].take(twins.places)
        same &= where(mine.is_null()) | where(pc.equal(mine, twins.events[name]))
    unchanged = np.zeros(len(events), bool)
    unchanged[twins.places[same]] = True
    return unchanged


def check_ids(
    database: Database, path: Path, chunks: list[Chunk], this: Fingerprint, *, replace: bool
) -> list[Mask | None]:
    """Refuse ids that stand for two events. Returns, for each chunk, which events may add something."""
    with database.read() as connection:
        compares = not replace and connection.scalar(select(events_table.c.user).limit(1)) is not None
        earlier = earlier_import(connection, this)

    def check_within(chunk: Chunk) -> tuple[pa.Table, Mask] | None:
        """The events, and which of them share their id."""
        if not (events := chunk.events(None if compares else ["user", "id", "time", "type", "name"])):
            return None
        of_row, firsts = grouped_by(events, ("user", "id"))
        has_id = where(pc.not_equal(events["id"], NO_ID))
        later = np.flatnonzero((firsts[of_row] != np.arange(len(events))) & has_id)
        _refuse_reused_ids(path, events, Twins(later, events.take(firsts[of_row[later]])), twins_are="also")
        return events, np.bincount(of_row)[of_row] > 1

    def compare(events: pa.Table, is_shared: Mask) -> Mask:
        needed = np.ones(len(events), bool)
        with database.read() as connection:
            if earlier is not None:
                # What this file stored came from the row with that id. Only a signal may be mapped anew.
                needed[stored_twins(connection, events, fields=[], source=earlier).places] = False
                needed |= is_shared | where(pc.equal(events["type"], "signal"))
            twins = stored_twins(connection, rest := events.filter(needed))
        _refuse_reused_ids(path, rest, twins, twins_are="is stored")
        needed[needed.copy()] = ~is_unchanged_by(rest, twins)
        return needed | can_replace(events, replace=False)

    return [compare(*found) if found and compares else None for found in in_threads(check_within, chunks)]


def _refuse_reused_ids(path: Path, events: pa.Table, twins: Twins, *, twins_are: str) -> None:
    """Exports that each number their rows from 1 would otherwise merge unrelated calls."""
    apart = np.abs(events["time"].to_numpy()[twins.places] - twins.events["time"].to_numpy())
    far = np.flatnonzero(apart >= RETRIES_COME_WITHIN)
    pairs = zip(
        records(events.take(twins.places[far]), Event), records(twins.events.take(far), Event), strict=True
    )
    for event, twin in pairs:
        if event.reuses_id_of(twin):
            raise InputError(
                f"{path}: the id {quote(event.id)} of {quote(event.user)} is at "
                f"{clock.describe(event.time)} here, but {twins_are} at {clock.describe(twin.time)}. "
                "Ids must be unique for each user. "
                "Nothing was stored. If the column only numbers the rows, pass --map id= to ignore it."
            )
