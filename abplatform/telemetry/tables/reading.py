"""Read a whole table into a spool, and account for every row."""

import hashlib
import json
import uuid
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from abplatform.errors import InputError
from abplatform.events import Event, Grain
from abplatform.telemetry.tables import exports
from abplatform.telemetry.tables.layout import ImportOptions, Layout, lay_out, plain
from abplatform.telemetry.tables.rows import Destination, RowReader
from abplatform.telemetry.tables.sources import FileError, Progress, Table, open_table
from abplatform.telemetry.tables.spool import Spool

BAD_ROWS_NAMED = 20
GIVE_UP_AFTER_BAD_ROWS = 10_000


@dataclass
class Reading:
    table: Table
    layout: Layout
    rows: int = 0
    filtered_rows: int = 0
    bad_rows: int = 0
    faults: list[str] = field(default_factory=list)  # of the first bad rows
    types: Counter[str] = field(default_factory=Counter)
    used_time_zone: bool = False
    daily_events: int = 0
    reported_credits: float = 0.0

    @property
    def columns(self) -> dict[str, str]:
        """What each field was read from."""
        return {name: self.names(positions) for name, positions in self.layout.fields.items()}

    @property
    def unused_columns(self) -> list[str]:
        layout = self.layout
        used = {*layout.where, *(n for at in (*layout.fields.values(), *layout.signals.values()) for n in at)}
        return [name for n, name in enumerate(self.table.columns) if name and n not in used]

    def names(self, positions: list[int]) -> str:
        return "+".join(self.table.columns[position] for position in positions)

    def fault_report(self) -> str:
        more = self.bad_rows - len(self.faults)
        return "\n".join([*self.faults, *[f"... and {more:,} more."] * bool(more)])


def read_table(
    source: Path | Table, options: ImportOptions, destination: Destination, spool: Spool, progress: Progress
) -> Reading:
    wanted = options.wanted_names() | exports.MARKS
    table = source if isinstance(source, Table) else open_table(source, lambda name: plain(name) in wanted)
    path, options = table.path, exports.options_for(table, options)
    reading = Reading(table, lay_out(table, options))
    reader = RowReader(table, reading.layout, options, destination)
    for row in table.rows(progress):
        try:
            if row.fault:
                raise InputError(row.fault)
            if not reading.layout.is_chosen(row.cells):
                reading.filtered_rows += 1
                continue
            events = reader.read(row.cells)
        except FileError as error:
            raise FileError(str(error).replace(f"{path}:", f"{path}:{row.number}:", 1)) from None
        except InputError as error:
            reading.bad_rows += 1
            if len(reading.faults) < BAD_ROWS_NAMED:
                reading.faults.append(f"{path}:{row.number}: {str(error).removesuffix('.')}")
            if reading.bad_rows >= GIVE_UP_AFTER_BAD_ROWS and not options.skip_bad_rows:
                break
            continue
        reading.rows += 1
        for event in events:
            spool.add(event, row.number)
            if isinstance(event, Event):
                reading.types[event.type] += 1
                reading.daily_events += event.grain == Grain.DAILY
                reading.reported_credits += event.credits or 0

    if reading.bad_rows and not (options.skip_bad_rows and reading.rows):
        advice = "Fix the rows, or pass --skip-bad-rows." if reading.rows else "No row could be read."
        raise InputError(f"{reading.fault_report()}\nNothing was stored. {advice}")
    if not reading.rows:
        raise FileError(
            f"{path}: {'no row matches --where' if reading.filtered_rows else 'has no rows of data'}."
        )
    reading.used_time_zone = reader.used_time_zone
    return reading


class Fingerprint(NamedTuple):
    """The same rows read another way get other ids, so imports are compared by this."""

    content: str
    slice: dict[str, list[str]]  # two imports share no row if they allow disjoint values under one key
    how: dict[str, str]


def fingerprint(reading: Reading, options: ImportOptions, destination: Destination) -> Fingerprint:
    layout, run = reading.layout, destination.enrol_in
    content = uuid.uuid4().hex  # a table in memory is never the same as another
    if reading.table.path.is_file():
        with reading.table.path.open("rb") as file:
            content = hashlib.file_digest(file, "sha256").hexdigest()
    chosen = {str(position): sorted(map(str.casefold, values)) for position, values in layout.where.items()}
    chosen["type"] = [layout.constants.get("type", "")]
    if run and "time" not in layout.fields:
        chosen["placed at"] = [str(run.starts_at)]
    fields = reading.columns | layout.constants
    enrolment = [fields.pop(name, None) for name in ("variant", "run")]
    how = {
        "events": json.dumps(
            [fields, layout.credits_per_unit, options.date_order, options.decimal_mark], sort_keys=True
        )
    }
    return Fingerprint(
        content, chosen, how | ({f"{run.key} {run.number}": json.dumps(enrolment)} if run else {})
    )
