"""What a file was, which of its rows were chosen and how they were read, so that imports can be compared."""

import hashlib
import json
import re
import uuid
from collections.abc import Mapping
from typing import NamedTuple

from abplatform.events import BILLING_FIELDS
from abplatform.telemetry.tables.by_row.reader import Destination
from abplatform.telemetry.tables.layout import ImportOptions, plain
from abplatform.telemetry.tables.reading import Reading

# They give no row of an export another id, and an earlier import of the same file may lack them.
_LATER_DECLARED = {"ok", *BILLING_FIELDS}


class Fingerprint(NamedTuple):
    """The same rows read another way get other ids, so imports are compared by this."""

    content: str
    slice: dict[str, list[str]]  # two imports share no row if they allow disjoint values under one key
    how: dict[str, str]
    origin: Mapping[str, str] = {}  # what the exports of one tool have in common


def fingerprint(reading: Reading, options: ImportOptions, destination: Destination) -> Fingerprint:
    layout, run = reading.layout, destination.enrol_in
    content = uuid.uuid4().hex  # a table in memory is never the same as another
    if reading.table.path.is_file():
        with reading.table.path.open("rb") as file:
            content = hashlib.file_digest(file, "sha256").hexdigest()
    chosen = {str(position): sorted(map(str.casefold, values)) for position, values in layout.where.items()}
    chosen["type"] = [layout.constants.get("type", "")]
    if reading.table.part:
        chosen["part"] = [reading.table.part]
    if run and "time" not in layout.fields:
        chosen["placed at"] = [str(run.starts_at)]
    fields = reading.columns | layout.constants
    for name in (_LATER_DECLARED & fields.keys() & reading.export.fields.keys()) - options.columns.keys():
        del fields[name]
    enrolment = [fields.pop(name, None) for name in ("variant", "run")]
    how = {
        "events": json.dumps(
            [fields, layout.credits_per_unit, options.date_order, options.decimal_mark]
            + ["running total"] * bool(options.running_total),
            sort_keys=True,
        )
    }
    texts = {
        "header": " ".join(sorted(map(plain, reading.table.columns))),
        "name": re.sub(r"\d", "", plain(reading.table.path.name.partition(".")[0])),
    }
    origin = {name: hashlib.sha256(text.encode()).hexdigest()[:16] for name, text in texts.items()}
    return Fingerprint(
        content, chosen, how | ({f"{run.key} {run.number}": json.dumps(enrolment)} if run else {}), origin
    )
