"""Turn a batch of columns into events, with the row reader deciding once for each shape of row.

Rows have one shape if they differ only in what the row reader copies into events without looking at it. One
row of each shape is read, and the others give events like its own. Rows that it could refuse are left to it.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from abplatform import clock
from abplatform.config.metric import ATTRIBUTE_PREFIX
from abplatform.config.run import Run, run_of
from abplatform.errors import InputError
from abplatform.event_checks import exposure_attributes
from abplatform.events import EARLIEST_TIME, MAX_CLOCK_LEAD, SAVING, Event, Exposure
from abplatform.telemetry.tables.arrays import (
    Column,
    Mask,
    Places,
    grouped,
    grouped_by,
    schema_of,
    where,
)
from abplatform.telemetry.tables.by_column.fields import FieldReader, time_reader
from abplatform.telemetry.tables.by_row.reader import TOTALS_LABEL, Destination, RowEvents, RowReader
from abplatform.telemetry.tables.layout import NUMBER_FIELDS, SAVING_COLUMNS, Layout
from abplatform.telemetry.tables.sources import Batch, FileError
from abplatform.text import EXPOSURE_CONTEXT

ROW = "row"  # the column that holds the number of the row that an event came from
EVENTS, EXPOSURES = schema_of(Event), schema_of(Exposure)
# The row reader looks at what these hold. Of other fields it asks only whether they are empty or 0.
_DECIDING_FIELDS = ("type", "kind", "name", "ok", "service_tier", "experiment", "run", "variant")
Copied = dict[str, pa.Array]


class BatchEvents(NamedTuple):
    """Tables have the fields of an Event or an Exposure that are ever given, and `ROW`."""

    events: list[pa.Table]
    exposures: list[pa.Table]
    rows: int
    odd: Batch  # for the row reader


class ColumnReader:
    def __init__(self, reader: RowReader, layout: Layout, destination: Destination) -> None:
        self._reader, self._layout, self._read_time = reader, layout, time_reader(reader)
        self._experiments = destination.experiments
        runs = [run for runs in destination.experiments.values() for run in runs]
        # The instants at which a row's time changes what it means.
        self._turning_points = sorted(
            {EARLIEST_TIME, destination.now + MAX_CLOCK_LEAD + 1}
            | {instant or 0 for run in runs for instant in (run.starts_at, run.closed_at)}
            | set(_midnights(destination))
        )

    def read(self, batch: Batch) -> BatchEvents:
        with suppress(FileError, UnicodeError):  # the row reader will meet it again, and name the line
            if len(batch.numbers):
                return self._read(batch)
        return BatchEvents([], [], 0, batch)

    def _read(self, batch: Batch) -> BatchEvents:
        fields = FieldReader(self._reader, self._layout, len(batch.numbers))
        own, shape = self._own_fields(batch, fields)
        copied = [own]
        for name, positions in self._layout.signals.items():
            value = fields.checked("value", fields.number("value", [batch.columns[n] for n in positions]))
            copied.append(own | {"value": value})
            if "id" in own:
                copied[-1]["id"] = fields.text(
                    "id", pc.binary_join_element_wise(own["id"], pa.scalar(name), ":")
                )
            shape.append(where(value.is_null()))
        odd = fields.odd | _is_totals_label(own["user"])
        for column in () if self._reader.is_timed else batch.columns:
            odd |= _is_totals_label(column)

        shape_of, firsts = grouped(odd, *shape)
        examples = [self._example(row.cells) for row in batch._replace(broken=()).at(firsts).rows()]
        examples = [None if odd[first] else each for first, each in zip(firsts, examples, strict=True)]
        odd = np.array([each is None for each in examples])[shape_of]
        events = [
            _like([each and each.events[n] for each in examples], shape_of, columns, batch.numbers, EVENTS)
            for n, columns in enumerate(copied)
        ]
        placed = [each and each.exposure for each in examples]
        exposures = _exposures(placed, self._experiments, shape_of, own, batch.numbers)
        return BatchEvents(events, [exposures], int((~odd).sum()), batch.only(odd))

    def _example(self, cells: Sequence[Any]) -> RowEvents | None:
        with suppress(InputError):
            read = self._reader.read(cells)
            # A saving's fields are not copied, but stored in other columns.
            return None if any(event and event.type == SAVING for event in read.events) else read
        return None

    def _own_fields(self, batch: Batch, fields: FieldReader) -> tuple[Copied, list[Column]]:
        """The fields that are copied, and the columns that make up a row's shape."""
        given = {name: [batch.columns[n] for n in at] for name, at in self._layout.fields.items()}
        given |= {
            name: [pa.repeat(text, len(batch.numbers))] for name, text in self._layout.constants.items()
        }
        own: Copied = {}
        shape: list[Column] = []
        for name, parts in given.items():
            if name in _DECIDING_FIELDS:
                shape += parts
            elif name in NUMBER_FIELDS:
                own[name] = fields.number(name, parts)
            elif name == "time":
                instants, grains = fields.times(parts, self._read_time)
                own[name] = pa.array(instants)
                shape += [grains, np.searchsorted(self._turning_points, instants, side="right")]
            elif not name.startswith(ATTRIBUTE_PREFIX) and name not in SAVING_COLUMNS:
                # A signal's id is made from the row's as it stands.
                own[name] = fields.text(
                    name, parts[0], must_be_plain=name == "id" and bool(self._layout.signals)
                )
        if attributes := {
            name: parts[0] for name, parts in given.items() if name.startswith(ATTRIBUTE_PREFIX)
        }:
            own["attributes"] = fields.attributes(attributes)

        def tokens(name: str) -> Any:
            return own[name].fill_null(0) if name in own else pa.repeat(0.0, len(batch.numbers))

        cached = pc.add(tokens("cache_read_tokens"), tokens("cache_write_tokens"))
        if (fresh := own.pop("fresh_input_tokens", None)) is not None:
            total = pc.add(fresh, cached)
            own["input_tokens"] = pc.coalesce(total, own.get("input_tokens", total))
            shape.append(where(pc.less(fresh, 0)))
        shape.append(where(pc.greater(cached, tokens("input_tokens"))))
        shape.append(where(pc.greater(tokens("cache_write_1h_tokens"), tokens("cache_write_tokens"))))
        for name in own.keys() & NUMBER_FIELDS:
            own[name] = fields.checked(name, own[name])
            shape.append(where(pc.equal(own[name], 0)))
        return own, shape + [where(column.is_null()) for column in own.values() if column.null_count]


def _midnights(destination: Destination) -> Iterator[int]:
    """Those that part one day unit from the next."""
    last = destination.now + MAX_CLOCK_LEAD
    instant = min((run.starts_at or 0 for run in destination.day_runs), default=last)
    while instant < last:
        yield (instant := clock.day_around(instant, destination.zone)[1])


def _is_totals_label(column: Column) -> Mask:
    if isinstance(column, list):
        return np.array([isinstance(cell, str) and bool(TOTALS_LABEL.fullmatch(cell)) for cell in column])
    if column.type != pa.string():
        return np.zeros(len(column), bool)
    return where(pc.match_substring_regex(column, f"^(?:{TOTALS_LABEL.pattern})$", ignore_case=True))


def _like(
    examples: Sequence[Event | Exposure | None],
    shape_of: Places,
    copied: Copied,
    numbers: Places,
    schema: pa.Schema,
) -> pa.Table:
    """For each row, its shape's example, with its own values wherever the example has one."""
    columns = {ROW: pa.array(numbers)}
    for name, kind in zip(schema.names, schema.types, strict=True):
        shown = [getattr(each, name) for each in examples if each]
        if shown.count(None) == len(shown):
            continue
        if (own := copied.get(name)) is not None and not own.null_count and None not in shown:
            columns[name] = own
            continue
        usual = pa.array([each and getattr(each, name) for each in examples], kind).take(shape_of)
        columns[name] = usual if own is None else pc.if_else(usual.is_valid(), pc.coalesce(own, usual), None)
    has_one = np.array([each is not None for each in examples])[shape_of]
    return pa.table(columns) if has_one.all() else pa.table(columns).filter(has_one)


def _exposures(
    examples: list[Exposure | None],
    experiments: Mapping[str, Sequence[Run]],
    shape_of: Places,
    own: Copied,
    numbers: Places,
) -> pa.Table:
    """Those that can be their unit's first."""
    places = np.flatnonzero(np.array([each is not None for each in examples])[shape_of])
    if "time" in own:
        places = places[np.argsort(own["time"].to_numpy()[places], kind="stable")]
    unit = {"user": own["user"]}
    if any(each and each.session for each in examples):
        # What is stored ends with the row's own session, if it names one. The rest is the shape's.
        stored = [(each and each.session) or "" for each in examples]
        named = [
            each and run_of(each, experiments).plan.unit.session_of(each.session or "") for each in examples
        ]
        starts = pa.array([text.removesuffix(end or "") for text, end in zip(stored, named, strict=True)])
        ends = pc.if_else(pa.array(list(map(bool, named))).take(shape_of), own.get("session", ""), "")
        unit["session"] = pc.binary_join_element_wise(starts.take(shape_of), ends, "")
    places = places[grouped(shape_of[places], *(column.take(places) for column in unit.values())).firsts]
    copied = {name: column.take(places) for name, column in (own | unit).items() if name in (*unit, "time")}
    if context := {name: own[name].take(places) for name in ("attributes", *EXPOSURE_CONTEXT) if name in own}:
        of_row, firsts = grouped_by(table := pa.table(context), context)
        texts = [exposure_attributes(row.get("attributes"), row) for row in table.take(firsts).to_pylist()]
        copied["attributes"] = pa.array(texts, pa.string()).take(of_row)
    return _like(examples, shape_of[places], copied, numbers[places], EXPOSURES)
