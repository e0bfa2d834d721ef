"""Tell a later export of one tool's daily totals from another tool's, where no client names the tool."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
from sqlalchemy import select

from abplatform import clock
from abplatform.errors import InputError, quote
from abplatform.store.db.database import Database
from abplatform.store.db.schema.events import imports
from abplatform.store.imports.replacing import can_replace, meets, stored_in_place_of
from abplatform.store.imports.shared_rows import AMOUNTS
from abplatform.telemetry.tables.arrays import where
from abplatform.telemetry.tables.fingerprint import Fingerprint
from abplatform.telemetry.tables.ids import identified
from abplatform.telemetry.tables.layout import plain
from abplatform.telemetry.tables.spool import Chunk

_TELLING_FIELDS = ("time", "user", "credits")


@dataclass
class _Overlap:
    days: int = 0
    equal_days: int = 0
    fall: str | None = None  # the first day whose total is now lower


def other_tools(
    database: Database, path: Path, chunks: list[Chunk], this: Fingerprint, *, replace: bool
) -> set[int]:
    """The imports whose totals stay beside this file's. It asks where that cannot be told."""
    with database.read() as connection:
        earlier = {row.id: row for row in connection.execute(select(imports))}
    same_file = [number for number, row in earlier.items() if row.content == this.content]
    if len(same_file) == len(earlier):
        return set()
    overlaps = defaultdict[int, _Overlap](_Overlap)
    for events in filter(None, map(Chunk.events, chunks)):
        is_unnamed = where(events["client"].is_null()) if "client" in events.column_names else True
        if totals := events.filter(can_replace(events, replace=False) & is_unnamed):
            _compare(database, identified(totals), overlaps)

    others = set()
    for number, overlap in overlaps.items():
        if number in same_file or overlap.equal_days > overlap.days / 2:
            continue
        how = json.loads(earlier[number].reading)
        if how.get("header") != this.origin["header"] and _columns(how) != _columns(this.how):
            others.add(number)
        elif overlap.fall and not (replace or same_file or how.get("name") == this.origin["name"]):
            raise InputError(
                f"{path}: has lower daily totals than the file that was imported on "
                f"{clock.describe(earlier[number].at)} ({overlap.fall}). Nothing was stored. If it is "
                "another tool's usage, pass --set client=NAME. If it corrects that file, pass --replace."
            )
    return others


def _columns(how: dict[str, str]) -> list[str]:
    fields = json.loads(how.get("events", "[{}]"))[0]
    return [plain(fields.get(name, "")) for name in _TELLING_FIELDS]


def _compare(database: Database, totals: pa.Table, overlaps: dict[int, _Overlap]) -> None:
    with database.read() as connection:
        places = stored_in_place_of(connection, totals)
    given = totals.select([name for name in ("id", *AMOUNTS) if name in totals.column_names]).to_pylist()
    for own, stored in places:
        ids, rows = [given[n]["id"] for n in own], [given[n] for n in own]
        for source in {each.source for each in stored}:
            theirs = [
                each for each in stored if each.source == source and any(meets(i, each.id) for i in ids)
            ]
            mine = [
                row for i, row in zip(ids, rows, strict=True) if any(meets(i, each.id) for each in theirs)
            ]
            old, new = _sums([each._asdict() for each in theirs]), _sums(mine)
            overlap = overlaps[source]
            if name := next((name for name in AMOUNTS if old[name] and name in new), None):
                overlap.days += 1
                overlap.equal_days += abs(new[name] - old[name]) <= 1e-9 * abs(old[name])
                if new[name] < old[name] * (1 - 1e-9) and name != "value" and not overlap.fall:
                    overlap.fall = (
                        f"{quote(theirs[0].user)} has {new[name]:g} {name} on a day that had {old[name]:g}"
                    )


def _sums(rows: list[dict[str, float]]) -> Counter[str]:
    sums = Counter[str]()
    for row in rows:
        sums.update({name: row[name] for name in AMOUNTS if row.get(name) is not None})
    return sums
