"""Flatten an OTLP request into records: spans, span events, log records and points of sums."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from abplatform.errors import InputError
from abplatform.text import scalar_text

Signal = Literal["logs", "traces", "metrics"]
Attributes = Mapping[str, object]

_LABEL = re.compile(r"[\w.:-]{1,64}")
_MODEL = re.compile(r"\w[\w.:-]{0,99}(/\w[\w.:-]{0,99}){0,3}(@[\w-]{1,20})?(\[\w+\])?")
_MODEL_FILE = re.compile(r"^[/~.]|^\w:|^(home|users)/|\.(gguf|bin|safetensors|onnx|pt)$", re.IGNORECASE)
_NESTING = {
    "logs": ("resourceLogs", "scopeLogs", "logRecords"),
    "traces": ("resourceSpans", "scopeSpans", "spans"),
    "metrics": ("resourceMetrics", "scopeMetrics", "metrics"),
}


@dataclass
class Record:
    """Text leaves a record only through `label` and `model`, which pass nothing shaped like content."""

    kind: Literal["span", "log", "point"]  # a span's events are logs
    name: str
    scope: str
    resource: Attributes
    attributes: Attributes
    end_ns: int
    start_ns: int = 0
    trace_id: str = ""
    span_id: str = ""
    is_root: bool = False
    failed: bool = False
    value: float = 0.0
    is_cumulative: bool = False
    service: str = field(init=False)

    def __post_init__(self) -> None:
        self.start_ns, self.end_ns = (min(max(ns, 0), 2**63) for ns in (self.start_ns, self.end_ns))
        self.service = str(self.resource.get("service.name", ""))

    def raw(self, *names: str) -> str | None:
        """For comparing and hashing. Never store it."""
        values = (source.get(name) for name in names for source in (self.attributes, self.resource))
        return next(filter(None, map(scalar_text, values)), None)

    def label(self, *names: str) -> str | None:
        text = self.raw(*names)
        return text if text and _LABEL.fullmatch(text) else None

    def model(self, *names: str) -> str | None:
        text = self.raw(*names)
        if text and _MODEL_FILE.search(text):
            text = text.replace("\\", "/").rpartition("/")[2]
        return text if text and _MODEL.fullmatch(text) else None

    def number(self, *names: str) -> float | None:
        try:
            number = float(self.raw(*names) or "nan")
        except ValueError:
            return None
        return number if math.isfinite(number) else None

    def flag(self, name: str) -> bool | None:
        return {"true": True, "false": False}.get((self.raw(name) or "").lower())

    @property
    def duration_ms(self) -> float | None:
        if self.kind == "span":
            return max(self.end_ns - self.start_ns, 0) / 1e6 if self.start_ns else None
        return self.number("duration_ms")


def flatten(signal: Signal, request: Any) -> list[Record]:
    """Takes the request in its JSON form."""
    resources, scopes, items = _NESTING[signal]
    read = {"logs": _log, "traces": _span, "metrics": _points}[signal]
    records: list[Record] = []
    try:
        for group in _list(request, resources):
            resource = _attributes(group.get("resource") or {})
            for scoped in _list(group, scopes):
                scope = str((scoped.get("scope") or {}).get("name") or "")
                records += (record for item in _list(scoped, items) for record in read(item, scope, resource))
    except (AttributeError, TypeError, ValueError, OverflowError, KeyError):
        # The cause could quote the payload, which must not reach an answer or a log.
        raise InputError(f"The body is not an OTLP export request for {signal}.") from None
    return records


def _list(holder: Any, key: str) -> list[Any]:
    items = holder.get(key) or []
    if not isinstance(items, list):
        raise TypeError(key)
    return items


def _attributes(holder: Any) -> Attributes:
    attributes = {}
    for pair in _list(holder, "attributes"):
        value = pair.get("value") or {}
        for kind in ("stringValue", "intValue", "doubleValue", "boolValue"):
            if kind in value:
                attributes[str(pair.get("key"))] = value[kind]
    return attributes


def _ids(item: Any) -> dict[str, Any]:
    return {
        "trace_id": str(item.get("traceId") or "").lower(),
        "span_id": str(item.get("spanId") or "").lower(),
    }


def _log(item: Any, scope: str, resource: Attributes) -> Iterator[Record]:
    attributes = _attributes(item)
    name = attributes.get("event.name") or item.get("eventName") or ""
    time = int(item.get("timeUnixNano") or 0) or int(item.get("observedTimeUnixNano") or 0)
    yield Record("log", str(name), scope, resource, attributes, time, **_ids(item))


def _span(item: Any, scope: str, resource: Attributes) -> Iterator[Record]:
    attributes = _attributes(item)
    yield Record(
        "span",
        str(item.get("name") or ""),
        scope,
        resource,
        attributes,
        end_ns=int(item.get("endTimeUnixNano") or 0),
        start_ns=int(item.get("startTimeUnixNano") or 0),
        is_root=not item.get("parentSpanId"),
        failed="error.type" in attributes
        or (item.get("status") or {}).get("code") in (2, "STATUS_CODE_ERROR"),
        **_ids(item),
    )
    for event in _list(item, "events"):
        if (name := str(event.get("name"))).startswith("feature_flag"):
            own = {**attributes, **_attributes(event)}
            yield Record("log", name, scope, resource, own, int(event.get("timeUnixNano") or 0), **_ids(item))


def _points(item: Any, scope: str, resource: Attributes) -> Iterator[Record]:
    total = item.get("sum") or {}
    for point in _list(total, "dataPoints"):
        yield Record(
            "point",
            str(item.get("name") or ""),
            scope,
            resource,
            _attributes(point),
            end_ns=int(point.get("timeUnixNano") or 0),
            start_ns=int(point.get("startTimeUnixNano") or 0),
            value=float(point.get("asInt") or point.get("asDouble") or 0),
            is_cumulative=total.get("aggregationTemporality") in (2, "AGGREGATION_TEMPORALITY_CUMULATIVE"),
        )
