"""Which files were imported and how, so that one read two ways is never counted twice."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Row, Table, and_, bindparam, delete, insert, select, update

from abplatform import clock
from abplatform.config.run import Run
from abplatform.errors import InputError
from abplatform.store.db.database import Database
from abplatform.store.db.dialects import all_rows, is_among
from abplatform.store.db.schema.events import events, exposures, imports, shared_rows
from abplatform.store.imports.named_users import hidden_how, hidden_slice
from abplatform.store.imports.shared_rows import EVENT_KEY, EXPOSURE_KEY, Holders
from abplatform.store.runs.verdicts import note_removal
from abplatform.store.totals.changes import note_edits
from abplatform.telemetry.tables.arrays import table_of
from abplatform.telemetry.tables.fingerprint import Fingerprint

REMOVAL = "an import replaced rows"
TAKEN_OUT_AT_ONCE = 15_000


class Source(NamedTuple):
    id: int
    same_file: Collection[int]  # every import of this file, this one too
    is_new: bool
    other_tools: Collection[int] = ()  # imports whose daily totals stay beside its own


class TakenOut(NamedTuple):
    events: int = 0
    kept_events: int = 0  # because other imports hold them too


def register(connection: Connection, path: Path, this: Fingerprint, *, replace: bool, now: int) -> Source:
    earlier = connection.execute(select(imports).filter_by(content=this.content)).all()
    for row in _overlapping(connection, this):
        how = json.loads(row.reading)
        before, asked = hidden_how(how), hidden_how(this.how)
        changed = {part: this.how[part] for part, text in asked.items() if before.get(part, text) != text}
        if changed and not replace:
            raise InputError(
                f"{path}: was imported on {clock.describe(row.at)} with other columns or units, so its rows "
                "could count twice. Nothing was stored. Pass --replace to take that import out first."
            )
        reading = json.dumps(this.how | how | changed)
        connection.execute(update(imports).filter_by(id=row.id).values(reading=reading))

    if (source := earlier_import(connection, this)) is None:
        added = insert(imports).values(
            content=this.content,
            slice=json.dumps(this.slice),
            reading=json.dumps({**this.origin, **this.how}),
            at=now,
        )
        source = connection.execute(added.returning(imports.c.id)).scalar_one()
    return Source(source, {source, *(row.id for row in earlier)}, is_new=not earlier)


def earlier_import(connection: Connection, this: Fingerprint) -> int | None:
    """Of the very same rows."""
    mine = hidden_slice(this.slice)
    return next((row.id for row in _overlapping(connection, this) if _slice_of(row) == mine), None)


def has_other_imports(connection: Connection, source: Source) -> bool:
    return (
        connection.scalar(select(imports.c.id).where(imports.c.id.not_in(source.same_file)).limit(1))
        is not None
    )


def take_out(database: Database, this: Fingerprint, run: Run | None) -> TakenOut:
    """Delete what earlier imports of these rows stored, unless another import holds it too.

    Exposures go first, so that nobody is analysed with part of their usage.
    """
    with database.read() as connection:
        if not (ids := [row.id for row in _overlapping(connection, this)]):
            return TakenOut()
        holders = Holders(connection, but=ids)
    if run is not None:
        of_run = (exposures.c.experiment == run.key, exposures.c.run == run.number)
        _take_out(database, exposures, holders, exposures.c.source.in_(ids), *of_run)
    taken = _take_out(database, events, holders, events.c.source.in_(ids))
    with database.write() as connection:
        connection.execute(delete(shared_rows).where(shared_rows.c.source.in_(ids)))
    return taken


def _overlapping(connection: Connection, this: Fingerprint) -> list[Row[Any]]:
    mine = hidden_slice(this.slice)

    def overlaps(other: dict[str, list[str]]) -> bool:
        return all(set(other[key]) & set(mine[key]) for key in other.keys() & mine.keys())

    earlier = connection.execute(select(imports).filter_by(content=this.content))
    return [row for row in earlier if overlaps(_slice_of(row))]


def _slice_of(row: Row[Any]) -> dict[str, list[str]]:
    return hidden_slice(json.loads(row.slice))


def _take_out(database: Database, table: Table, holders: Holders, *chosen: ColumnElement[bool]) -> TakenOut:
    """In short transactions. The rows are looked for outside them, because no index leads there."""
    place, count, kept, user = (table.c.user, table.c.time), 0, 0, ""
    while True:
        with database.read() as connection:
            query = select(*place).where(*chosen, table.c.user >= user).order_by(*place)
            if not (moments := all_rows(connection, query.limit(TAKEN_OUT_AT_ONCE))):
                return TakenOut(count, kept)
        user, time = moments[-1]
        with database.write() as connection:
            theirs = is_among(connection, table.c.user, sorted({each for each, _ in moments}))
            these = and_(*chosen, theirs, (table.c.user < user) | (table.c.time <= time))
            kept += _hand_over(connection, table, holders, these) if holders else 0
            if moments := all_rows(connection, delete(table).where(these).returning(*place)):
                note_edits(connection, moments)
                note_removal(connection, REMOVAL)
        count += len(moments)


def _hand_over(connection: Connection, table: Table, holders: Holders, these: ColumnElement[bool]) -> int:
    """To the other imports that hold them. Returns how many of them no new row can take the place of."""
    names, key = (EVENT_KEY, EVENT_KEY[:2]) if table is events else (EXPOSURE_KEY, EXPOSURE_KEY[:-1])
    if not (found := all_rows(connection, select(*(table.c[name] for name in names)).where(these))):
        return 0
    rows = table_of(names, found)
    heirs = [
        {f"of_{name}": value for name, value in zip(key, row, strict=False)} | {"heir": holder}
        for row, holder in zip(found, holders.of(rows).tolist(), strict=True)
        if holder
    ]
    if heirs:
        one = (table.c[name] == bindparam(f"of_{name}") for name in key)
        connection.execute(update(table).where(*one).values(source=bindparam("heir")), heirs)
    return sum(heir.get("of_id", "").startswith("row:") for heir in heirs)
