"""The parts of an OTLP export request that we read, and the records that they hold."""

from collections import ChainMap
from collections.abc import Iterator
from typing import Any, Literal

import msgspec
from msgspec import Struct

from abplatform.agents.copilot.otlp import SPAN_EVENTS
from abplatform.agents.otlp.money import USAGE_METRICS
from abplatform.agents.otlp.records import Attributes, Record
from abplatform.errors import InputError

Signal = Literal["logs", "traces", "metrics"]
_Number = int | float | str | None  # JSON may spell a number as text


class NotAnExportError(InputError):
    """It gives no cause, which could quote the payload. That must not reach an answer or a log."""

    def __init__(self, signal: Signal) -> None:
        super().__init__(f"The body is not an OTLP export request for {signal}.")


class _Part(Struct, rename="camel", gc=False):
    pass


class _Value(_Part):
    string_value: Any = None
    int_value: Any = None
    double_value: Any = None
    bool_value: Any = None


class _Pair(_Part):
    key: str = ""
    value: _Value | None = None


class _Item(_Part):
    """A resource, a scope, a log record, a span, its status or event, a metric, its series or a point."""

    name: str | None = None
    attributes: list[_Pair] | None = None
    event_name: str | None = None
    time_unix_nano: _Number = None
    observed_time_unix_nano: _Number = None
    start_time_unix_nano: _Number = None
    end_time_unix_nano: _Number = None
    trace_id: str | None = None
    span_id: str | None = None
    parent_span_id: str | None = None
    status: "_Item | None" = None
    code: _Number = None
    events: "list[_Item] | None" = None
    sum: "_Item | float | str | None" = None  # a number in a histogram's point
    histogram: "_Item | None" = None
    aggregation_temporality: _Number = None
    data_points: "list[_Item] | None" = None
    as_int: _Number = None
    as_double: _Number = None


class _Scoped(_Part):
    scope: _Item | None = None
    log_records: list[_Item] | None = None
    spans: list[_Item] | None = None
    metrics: list[_Item] | None = None


class _Group(_Part):
    resource: _Item | None = None
    scope_logs: list[_Scoped] | None = None
    scope_spans: list[_Scoped] | None = None
    scope_metrics: list[_Scoped] | None = None


class Export(_Part):
    resource_logs: list[_Group] | None = None
    resource_spans: list[_Group] | None = None
    resource_metrics: list[_Group] | None = None


_NOTHING = _Item()
_decode = msgspec.json.Decoder(Export).decode


def from_strict_json(body: bytes) -> Export | None:
    """Skips all that we do not read. None for what this decoder refuses, such as half an emoji."""
    try:
        return _decode(body)
    except (ValueError, RecursionError):
        return None


def records_in(signal: Signal, request: object) -> list[Record]:
    """Takes an `Export`, or the request as parsed JSON."""
    name, items, read = _NESTING[signal]
    records: list[Record] = []
    try:
        for group in getattr(msgspec.convert(request, Export), f"resource_{name}") or ():
            resource = _attributes(group.resource or _NOTHING)
            for scoped in getattr(group, f"scope_{name}") or ():
                scope = (scoped.scope or _NOTHING).name or ""
                for item in getattr(scoped, items) or ():
                    records += read(item, scope, resource)
    except (ValueError, OverflowError, RecursionError):
        raise NotAnExportError(signal) from None
    return records


def _attributes(item: _Item) -> dict[str, object]:
    return {
        pair.key: value.string_value or (value.int_value if value.int_value is not None else _rarer(value))
        for pair in item.attributes or ()
        if (value := pair.value) is not None
    }


def _rarer(value: _Value) -> object:
    if value.double_value is not None:
        return value.double_value
    return value.string_value if value.bool_value is None else value.bool_value


def _ns(time: _Number) -> int:
    ns = int(time or 0)
    return ns if 0 <= ns <= 2**63 else min(max(ns, 0), 2**63)


def _log(item: _Item, scope: str, resource: Attributes) -> list[Record]:
    attributes = _attributes(item)
    name = str(attributes.get("event.name") or item.event_name or "")
    time = _ns(item.time_unix_nano) or _ns(item.observed_time_unix_nano)
    record = Record("log", name, scope, resource, attributes, time, failed="error.type" in attributes)
    if item.trace_id and item.trace_id.strip("0"):
        record.trace_id, record.span_id = item.trace_id.lower(), (item.span_id or "").lower()
    return [record]


def _span(item: _Item, scope: str, resource: Attributes) -> Iterator[Record]:
    attributes = _attributes(item)
    yield Record(
        "span",
        item.name or "",
        scope,
        resource,
        attributes,
        end_ns=_ns(item.end_time_unix_nano),
        start_ns=_ns(item.start_time_unix_nano),
        trace_id=(item.trace_id or "").lower(),
        span_id=(item.span_id or "").lower(),
        parent_span_id=(item.parent_span_id or "").lower() if (item.parent_span_id or "").strip("0") else "",
        events={e.name: _attributes(e) for e in item.events or () if e.name and e.name in SPAN_EVENTS},
        failed="error.type" in attributes or (item.status or _NOTHING).code in (2, "STATUS_CODE_ERROR"),
    )
    for event in item.events or ():
        if event.name == "feature_flag.evaluation":
            own = ChainMap(_attributes(event), attributes)
            yield Record("log", event.name, scope, resource, own, _ns(event.time_unix_nano))


def _points(item: _Item, scope: str, resource: Attributes) -> Iterator[Record]:
    histogram = item.histogram if (item.name or "").endswith(USAGE_METRICS) else None
    total = item.sum if isinstance(item.sum, _Item) else histogram or _NOTHING
    for point in total.data_points or ():
        yield Record(
            "point",
            item.name or "",
            scope,
            resource,
            {key: value for key, value in _attributes(point).items() if value is not None},
            end_ns=_ns(point.time_unix_nano),
            start_ns=_ns(point.start_time_unix_nano),
            value=float(point.as_int or point.as_double or (type(point.sum) is float and point.sum) or 0),
            is_cumulative=total.aggregation_temporality in (2, "AGGREGATION_TEMPORALITY_CUMULATIVE"),
        )


_NESTING: dict[Signal, tuple[str, str, Any]] = {
    "logs": ("logs", "log_records", _log),
    "traces": ("spans", "spans", _span),
    "metrics": ("metrics", "metrics", _points),
}
