"""Turn one row of a table into the events that it stands for. This defines what a table means."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from abplatform import clock
from abplatform.config.metric import ATTRIBUTE_PREFIX
from abplatform.config.run import Run, place_exposure, run_of
from abplatform.errors import InputError, quote
from abplatform.event_checks import CacheExceedsInputError, parse_event
from abplatform.events import SAVING, Event, Exposure, Grain
from abplatform.telemetry.tables.by_row.cells import ID_FIELDS, CellReader, boolean, check_id, is_blank
from abplatform.telemetry.tables.layout import (
    COUNT_FIELDS,
    NUMBER_FIELDS,
    SAVING_COLUMNS,
    ImportOptions,
    Layout,
    listed_columns,
)
from abplatform.telemetry.tables.sources import FileError, Table
from abplatform.text import scalar_text
from abplatform.units import Unit

NO_ID = "\N{NO ENTRY}"  # stands in until the row's content and repeats give it an id
NULL_WORDS = ("null", "n/a")
TOTALS_LABEL = re.compile(r"(grand |sub)?totals?:?|sum:?", re.IGNORECASE)
_TOTALS_FAULT = "looks like a row of totals, which would count everything twice"
_USAGE_FIELDS = frozenset((*COUNT_FIELDS, "credits", "model"))
_CONTEXT_FIELDS = (  # which a row's signals and its exposure share with its own event
    *("id", "time", "user", "session", "task", "thread"),
    *("surface", "client", "client_version", "attributes"),
)
ROUNDED_FIELDS = ("credits", "value", "duration_ms")  # to 0, if they are tiny
SentEvent = dict[str, Any]  # as a client would send it, before it is checked


class RowEvents(NamedTuple):
    events: list[Event | None]  # the row's own, then one for each signal column
    exposure: Exposure | None


@dataclass(frozen=True)
class Destination:
    """What the database says about where the rows will go."""

    zone: ZoneInfo
    experiments: Mapping[str, Sequence[Run]]
    enrol_in: Run | None
    now: int

    @property
    def day_runs(self) -> list[Run]:
        runs = (run for runs in self.experiments.values() for run in runs)
        return [run for run in runs if run.plan.unit is Unit.DAY and run.starts_at is not None]


class RowReader:
    def __init__(
        self, table: Table, layout: Layout, options: ImportOptions, destination: Destination
    ) -> None:
        self._table, self._layout, self._to = table, layout, destination
        self.cells = CellReader(table, layout, options)
        given = {*layout.fields, *layout.constants}
        self.is_timed = "time" in given
        self.used_time_zone, self._times_are_utc = False, options.times_are_utc
        self._has_usage = bool(given & _USAGE_FIELDS - {"model"})
        run = destination.enrol_in
        if run is None and not self.is_timed:
            raise FileError(
                f"{table.path}: no column gives the time. Pass --map time=COLUMN. "
                "If there is none, pass --experiment KEY to place the rows at that experiment's start."
            )
        if run is not None and run.plan.unit is Unit.DAY and not self.is_timed:
            raise FileError(
                f"{table.path}: no column gives the time, and {run.key} randomises days. "
                "Pass --map time=COLUMN."
            )
        if run is not None and run.starts_at is None:
            raise InputError(f"{run.key} is a draft. Give its file a `start`, and apply it.")
        if run is not None and "variant" not in given:
            raise FileError(f"{table.path}: no column gives the variant. Pass --map variant=COLUMN.")
        if not (self._has_usage or layout.signals or given & {"type", "model", "name"} or run):
            found = listed_columns(table)
            raise FileError(
                f"{table.path}: no column gives credits, tokens or a type. "
                f"Pass --map credits=COLUMN or --signal NAME=COLUMN. Its columns: {found}."
            )

    def read(self, cells: Sequence[Any]) -> RowEvents:
        label = next((cell for cell in cells if not is_blank(cell)), None)
        is_totals = isinstance(label, str) and TOTALS_LABEL.fullmatch(label)
        try:
            if self.is_timed or not is_totals:
                return self._events(cells)
        except FileError:
            raise
        except CacheExceedsInputError as error:
            column = next(
                (self._table.columns[n] for n in self._layout.fields.get("input_tokens", ())), "COLUMN"
            )
            raise InputError(
                f"{error}. If the input count leaves out cached tokens, "
                f"pass --map fresh_input_tokens={column}"
            ) from None
        except InputError:
            if not is_totals:
                raise
        raise InputError(_TOTALS_FAULT)

    def _events(self, cells: Sequence[Any]) -> RowEvents:
        fields, grain = self._fields(cells)
        if TOTALS_LABEL.fullmatch(str(fields.get("user"))):
            raise InputError(_TOTALS_FAULT)
        context = {name: fields[name] for name in _CONTEXT_FIELDS if name in fields}
        sent = [
            self._own_event(fields),
            *(self._signal(name, cells, context) for name in self._layout.signals),
        ]
        if (run := self._to.enrol_in) and fields.get("type") not in ("exposure", SAVING):
            sent.append(self._enrolment(run, fields, context))
        elif not sent[0] and not self._layout.signals:
            raise InputError("has no credits, tokens or type")
        parsed = [event and parse_event(event, now=self._to.now) for event in sent]
        exposure = next((event for event in parsed if isinstance(event, Exposure)), None)
        events = [
            _as_imported(event, given, grain) if given and isinstance(event, Event) else None
            for event, given in zip(parsed, sent[: 1 + len(self._layout.signals)], strict=False)
        ]
        return RowEvents(events, exposure and self._place(exposure, grain))

    def _place(self, exposure: Exposure, grain: Grain) -> Exposure:
        """A day unit is the row's own day here. The store moves it to that of its session's earliest row."""
        placed = place_exposure(exposure, self._to.experiments)
        if grain == Grain.DAILY and run_of(placed, self._to.experiments).plan.unit is Unit.DAY:
            # The events of a daily total have no session either.
            return place_exposure(exposure._replace(session=None), self._to.experiments)
        return placed

    def _fields(self, cells: Sequence[Any]) -> tuple[SentEvent, Grain]:
        given = {name: [cells[n] for n in positions] for name, positions in self._layout.fields.items()}
        given |= {name: [text] for name, text in self._layout.constants.items()}
        fields: SentEvent = {"id": NO_ID}
        for name, parts in sorted(given.items(), key=lambda field: field[0] in SAVING_COLUMNS):
            if name in SAVING_COLUMNS and fields.get("type") != SAVING:
                break
            try:
                value = self.value(name, parts)
            except FileError:
                raise
            except InputError as error:
                raise InputError(f"{name}: {error}") from None
            if value is not None and name.startswith(ATTRIBUTE_PREFIX):
                fields.setdefault("attributes", {})[name.removeprefix(ATTRIBUTE_PREFIX)] = value
            elif value is not None:
                fields[name] = value
        if "fresh_input_tokens" in fields:
            cached = fields.get("cache_read_tokens", 0) + fields.get("cache_write_tokens", 0)
            if fields["fresh_input_tokens"] < 0:
                raise InputError("fresh_input_tokens: cannot be negative")
            fields["input_tokens"] = fields.pop("fresh_input_tokens") + cached
        if not self.is_timed and self._to.enrol_in:
            return fields | {"time": clock.to_datetime(self._to.enrol_in.starts_at or 0)}, Grain.UNTIMED
        instant, grain = self.placed(fields["time"])
        return fields | {"time": clock.to_datetime(instant)}, grain

    def placed(self, moment: date) -> tuple[int, Grain]:
        if self._times_are_utc and isinstance(moment, datetime) and moment.tzinfo is None:
            moment = moment.replace(tzinfo=UTC)
        if getattr(moment, "tzinfo", None) is None:
            self.used_time_zone = True
        if not 1970 < moment.year < 9999:
            raise InputError(f"time: the year {moment.year} is out of range")
        grain = Grain.TIMED if isinstance(moment, datetime) else Grain.DAILY
        return clock.to_instant(moment, self._to.zone), grain

    def value(self, name: str, parts: Sequence[Any]) -> Any:
        """A field as it would be sent, from the cells that hold it."""
        if name == "time":
            return self.cells.moment(parts)
        if name in NUMBER_FIELDS:
            numbers = [number for cell in parts if (number := self.number(name, cell)) is not None]
            rate = self._layout.credits_per_unit if name == "credits" else 1
            return sum(numbers) * rate if numbers else None
        cell = parts[0]
        if name == "tokens":
            return self.cells.count(cell)
        if name in ("ok", "applied") and not is_blank(cell):
            if (ok := boolean(cell)) is None:
                raise InputError(f"{quote(cell)} is neither true nor false")
            return ok
        if cell is None or cell == "" or name in ("ok", "applied") or str(cell).lower() in NULL_WORDS:
            return None
        if name in ID_FIELDS:
            check_id(cell)
        text = scalar_text(cell) or (cell if isinstance(cell, list | bytes | float) else str(cell))
        return text.lower() if name in ("type", "kind", "scope") and isinstance(text, str) else text

    def number(self, name: str, cell: object) -> float | None:
        if name == "value" and (flag := boolean(cell)) is not None:
            return float(flag)
        if name in COUNT_FIELDS:
            return self.cells.count(cell)
        return self.cells.number(cell, is_cost=name == "credits")

    def _own_event(self, fields: SentEvent) -> SentEvent | None:
        kind = fields.get("type")
        # In a table of costs, a row with an empty cost is a call whose cost is unknown.
        if kind is None and (fields.keys() & _USAGE_FIELDS or (self._has_usage and not self._layout.signals)):
            kind = "model_call"
        elif kind is None and "name" in fields and "value" in fields:
            kind = "signal"
        if kind is None:
            return None
        unused: tuple[str, ...] = () if kind in ("exposure", SAVING) else ("experiment", "variant")
        unused += () if kind == "exposure" else ("run",)
        unused += ("name", "kind", "value") if kind in ("model_call", "exposure") else ()
        event = {name: value for name, value in fields.items() if name not in unused} | {"type": kind}
        if kind in ("exposure", SAVING) and (run := self._to.enrol_in):
            event.setdefault("experiment", run.key)
        return event

    def _signal(self, name: str, cells: Sequence[Any], context: SentEvent) -> SentEvent | None:
        if (value := self.value("value", [cells[n] for n in self._layout.signals[name]])) is None:
            return None
        own_id = NO_ID if context["id"] == NO_ID else f"{context['id']}:{name}"
        return context | {"id": own_id, "type": "signal", "name": name, "value": value}

    def _enrolment(self, run: Run, fields: SentEvent, context: SentEvent) -> SentEvent | None:
        if "variant" not in fields or clock.to_instant(fields["time"]) < (run.starts_at or 0):
            return None
        # A cumulative export still holds the rows of earlier runs.
        handovers = [earlier.closed_at or 0 for earlier in self._to.experiments[run.key][:-1]]
        if (
            "run" not in fields
            and self.is_timed
            and clock.to_instant(fields["time"]) < max(handovers, default=0)
        ):
            return None
        variant = str(fields["variant"])
        alike = [name for name in run.plan.variants if name.casefold() == variant.casefold()]
        placed = {
            "experiment": run.key,
            "run": fields.get("run", run.number),
            "variant": alike[0] if len(alike) == 1 else variant,
        }
        return context | placed | {"type": "exposure"}


def _as_imported(event: Event, sent: SentEvent, grain: Grain) -> Event:
    """A tiny number stays as it was written until the row's id has been made from it."""
    tiny = {name: sent[name] for name in ROUNDED_FIELDS if getattr(event, name) == 0}
    return event._replace(grain=grain.value, session=None if grain == Grain.DAILY else event.session, **tiny)
