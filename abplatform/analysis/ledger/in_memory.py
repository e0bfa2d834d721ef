"""The ledger of one person's transcripts, with no database."""

import json
from collections.abc import Mapping, Sequence
from datetime import tzinfo
from typing import Any

import numpy as np

from abplatform import clock
from abplatform.analysis.ledger.history import history_in_memory
from abplatform.analysis.ledger.opportunities import opportunities
from abplatform.analysis.ledger.report import WasteReport, build_report
from abplatform.columns import Coded, coded, examples, grouped
from abplatform.config.date_range import DateRange
from abplatform.ledger.calls import Calls, read_calls
from abplatform.ledger.causes import Labels, Ledger
from abplatform.ledger.table import NUMBER_FIELDS, TEXT_FIELDS, EventTable
from abplatform.ledger.tracing import trace
from abplatform.telemetry.pricing import PriceBook

_MARKS = ("command", "repeat", "background", "mcp", "private_name")


def event_table(activities: Mapping[str, Sequence[Any]]) -> EventTable:
    """Nothing of it is stored or sent, so MCP servers and all other tools keep their names."""
    usage = [json.dumps(each) if each else None for each in activities["other_usage"]]
    names = [own or name for own, name in zip(activities["private_name"], activities["name"], strict=True)]
    columns = {**activities, "other_usage": usage, "name": names}
    codes, marks = coded(list(zip(*map(activities.__getitem__, _MARKS), strict=True)))
    return EventTable(
        {name: np.fromiter(columns[name], float) for name in NUMBER_FIELDS if name in columns},
        {name: coded(columns[name]) for name in TEXT_FIELDS if name in columns}
        | {"attributes": Coded(codes, [_attributes(dict(zip(_MARKS, each, strict=True))) for each in marks])},
    )


def _attributes(marks: dict[str, Any]) -> str:
    return json.dumps(marks | {"mcp": marks["mcp"] and (marks["private_name"] or True)})


def report_of(events: EventTable, book: PriceBook, period: DateRange, zone: tzinfo) -> WasteReport:
    ledger = _ledger_of(events, calls := read_calls(events, book), period, zone)
    return build_report(ledger, opportunities(ledger, book, lambda: history_in_memory(events, calls)))


def _ledger_of(events: EventTable, calls: Calls, period: DateRange, zone: tzinfo) -> Ledger:
    """Calls before the period are not counted, but they still say what later calls carry."""
    time = events.number("time")
    is_inside = (time >= period.begins_at(zone)) & (time < (period.ends_at(zone) or np.inf))
    labels = [events.attribute(by) if by == "team" else events.text(by) for by in Labels._fields]
    group = grouped(is_inside.astype(np.int64), *(each.codes for each in labels))
    example = examples(group)
    by_labels = {
        Labels(*(each.names[each.codes[example[number]]] or "" for each in labels)): sums
        for number, sums in trace(events, calls, group).by_group().items()
        if is_inside[example[number]]
    }
    counted = calls.row[is_inside[calls.row]]
    quarters = np.unique(time[counted] // clock.QUARTER_HOUR).astype(np.int64) * clock.QUARTER_HOUR
    days = {clock.to_datetime(each, zone).date() for each in quarters.tolist()}
    users = len(np.unique(events.text("user").codes[counted]))
    return Ledger(by_labels, min(days, default=None), max(days, default=None), len(days), users)
