"""Take out what earlier imports stored in the place of a new one's events."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import Connection, bindparam, delete

from abplatform.events import Grain
from abplatform.store.db.arrow_rows import select_for_each
from abplatform.store.db.schema.events import events
from abplatform.store.imports.import_log import REMOVAL, Source
from abplatform.store.imports.shared_rows import AMOUNTS, marks_of, note_shared
from abplatform.store.runs.verdicts import note_removal
from abplatform.store.totals.changes import note_edits
from abplatform.telemetry.tables.arrays import Mask, grouped, table_of, where, with_column
from abplatform.telemetry.tables.ids import ALL_MODELS, DAILY_ID, DAY_ID_LENGTH, is_daily_id


class Room(NamedTuple):
    events: pa.Table  # those to be stored. It is the very table that was given, if all stay as they were
    deleted: int


class Stored(NamedTuple):
    user: str
    id: str
    time: int
    source: int
    credits: float | None
    input_tokens: int | None
    output_tokens: int | None
    value: float | None


class Place(NamedTuple):
    """A user's day, for daily totals, or else one id."""

    own: list[int]  # the numbers of the new rows
    stored: list[Stored]


def can_replace(rows: pa.Table, *, replace: bool) -> Mask:
    return where(pc.equal(rows["grain"], Grain.DAILY.value)) | replace


def stored_in_place_of(connection: Connection, rows: pa.Table) -> list[Place]:
    """Only the places where an import has stored something."""
    users, ids = rows["user"], rows["id"]
    is_total = is_daily_id(ids)
    first = pc.if_else(is_total, pc.utf8_slice_codeunits(ids, 0, DAY_ID_LENGTH), ids)
    last = pc.if_else(is_total, pc.binary_join_element_wise(first, "~", ""), ids)
    of_row, firsts = grouped(users, first)
    found = defaultdict[int, Place](lambda: Place([], []))
    for n, *stored in select_for_each(
        connection,
        pa.table({"user": users, "low": first, "high": last}).take(firsts),
        f'SELECT n, e."user", e.id, e.time, e.source, e.{", e.".join(AMOUNTS)} '
        'FROM asked CROSS JOIN events e WHERE e."user" = asked."user" '
        "AND e.id >= low AND e.id <= high AND e.source IS NOT NULL",
    ):
        found[n].stored.append(Stored(*stored))
    for row in np.flatnonzero(np.isin(of_row, list(found))).tolist():
        found[of_row[row]].own.append(row)
    return list(found.values())


def meets(one_id: str, other_id: str) -> bool:
    """A daily total for all models meets those for each."""
    models = _model(one_id), _model(other_id)
    return models[0] == models[1] or ALL_MODELS in models


def make_room(connection: Connection, rows: pa.Table, source: Source, *, replace: bool) -> Room:
    """A daily total replaces its tool's earlier ones. Any other event replaces the one that has its id."""
    numbers = np.flatnonzero(can_replace(rows, replace=replace))
    ids, first_import = rows["id"].to_pylist(), min(source.same_file)
    is_current, gone, is_changed = np.ones(len(rows), bool), set[Stored](), False
    for own, stored in stored_in_place_of(connection, rows.select(["user", "id"]).take(numbers)):
        sources = {each.id: each.source for each in stored}
        rivals = [each for each in stored if each.source not in source.same_file]
        for n in numbers[own].tolist():
            is_total = DAILY_ID.fullmatch(ids[n])
            met = [each for each in rivals if meets(ids[n], each.id)]
            met = [each for each in met if each.source not in source.other_tools] if is_total else met
            # Running an older export's import again must not undo a newer one's.
            if (is_total or not replace) and any(each.source > first_import for each in met):
                is_current[n], is_changed = False, True
                continue
            gone.update(met)
            if not is_total:
                continue
            # Another tool's total may have come from a row with the same number.
            day, _, row = ids[n].rpartition(":")
            spare = f"{day}:0{first_import:09}{row}"
            if spare in sources or sources.get(ids[n]) in source.other_tools:
                ids[n], is_changed = spare, True
    if gone:
        _delete(connection, sorted(gone, key=lambda each: (each.user, each.id)))
    if is_changed:
        rows = with_column(rows, "id", pa.array(ids)).filter(is_current)
    return Room(rows, len(gone))


def _delete(connection: Connection, gone: list[Stored]) -> None:
    one = delete(events).where(events.c.user == bindparam("owner"), events.c.id == bindparam("gone"))
    connection.execute(one, [{"owner": each.user, "gone": each.id} for each in gone])
    note_edits(connection, [(each.user, each.time) for each in gone])
    note_removal(connection, REMOVAL)
    table = table_of(Stored._fields, gone)
    marks, sources = marks_of(table), table["source"].to_numpy()
    for source in np.unique(sources).tolist():
        note_shared(connection, source, marks[sources == source])


def _model(event_id: str) -> str:
    return match["model"] if (match := DAILY_ID.fullmatch(event_id)) else ALL_MODELS
