"""OTLP's two encodings, for requests and for answers."""

import base64
import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from google.protobuf import json_format
from google.protobuf.message import DecodeError
from google.rpc import code_pb2, status_pb2
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2 as logs
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2 as metrics
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as traces

from abplatform.telemetry.otlp.requests import NotAnExportError, Signal

PROTOBUF, JSON = "application/x-protobuf", "application/json"
_MESSAGES: dict[Signal, tuple[Any, Any, str]] = {
    "logs": (logs.ExportLogsServiceRequest, logs.ExportLogsServiceResponse, "rejected_log_records"),
    "traces": (traces.ExportTraceServiceRequest, traces.ExportTraceServiceResponse, "rejected_spans"),
    "metrics": (
        metrics.ExportMetricsServiceRequest,
        metrics.ExportMetricsServiceResponse,
        "rejected_data_points",
    ),
}
_IDS = ("traceId", "spanId", "parentSpanId")
_CODES = {401: code_pb2.UNAUTHENTICATED, 403: code_pb2.PERMISSION_DENIED, 503: code_pb2.UNAVAILABLE}


def from_protobuf(signal: Signal, body: bytes) -> Any:
    """The request in its JSON form, where ids are hex and not protobuf's own base64."""
    try:
        request = json_format.MessageToDict(_MESSAGES[signal][0].FromString(body))
    except (DecodeError, json_format.Error, RecursionError):
        raise NotAnExportError(signal) from None
    for group in request.get("resourceSpans", ()):
        for scoped in group.get("scopeSpans", ()):
            _spell_ids_in_hex(scoped.get("spans", ()))
    for group in request.get("resourceLogs", ()):
        for scoped in group.get("scopeLogs", ()):
            _spell_ids_in_hex(scoped.get("logRecords", ()))
    return request


def _spell_ids_in_hex(items: Iterable[dict[str, Any]]) -> None:
    for item in items:
        item |= {name: base64.b64decode(item[name]).hex() for name in _IDS if name in item}


def has_more_messages(signal: Signal, body: bytes, limit: int) -> bool:
    """Counted without building any. What is malformed is left for the parser to refuse."""
    at, count, inside = 0, 0, [(len(body), _MESSAGES[signal][0].DESCRIPTOR)]

    def number() -> int:
        nonlocal at
        value = 0
        for shift in range(0, 70, 7):
            value, at = value | (body[at] & 0x7F) << shift, at + 1
            if body[at - 1] < 0x80:
                break
        return value

    with suppress(IndexError):
        while len(body) > 2 * limit and at < len(body) and count <= limit:
            while at >= inside[-1][0]:
                inside.pop()
            field_number, encoding = divmod(number(), 8)
            value = number() if encoding in (0, 2) else 0
            field = inside[-1][1].fields_by_number.get(field_number) if field_number < 2**29 else None
            if encoding == 2 and field and field.message_type:
                inside.append((at + value, field.message_type))
                count += 1
            else:
                at += {1: 8, 2: value, 5: 4}.get(encoding, 0)
    return count > limit


def success(signal: Signal, media_type: str, *, rejected: int, reason: str) -> bytes:
    if not rejected:
        return b"" if media_type == PROTOBUF else b"{}"
    _, response, count = _MESSAGES[signal]
    return _encoded(response(partial_success={count: rejected, "error_message": reason}), media_type)


def failure(status: int, message: str, media_type: str) -> bytes:
    return _encoded(
        status_pb2.Status(code=_CODES.get(status, code_pb2.INVALID_ARGUMENT), message=message), media_type
    )


def _encoded(message: Any, media_type: str) -> bytes:
    if media_type == PROTOBUF:
        return bytes(message.SerializeToString())
    return json.dumps(json_format.MessageToDict(message)).encode()
