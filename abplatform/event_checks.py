"""The checks that an event passes before it is stored."""

import json
from collections.abc import Mapping
from typing import Annotated, Any, Required

from pydantic import (
    AwareDatetime,
    ConfigDict,
    Field,
    PlainValidator,
    TypeAdapter,
    ValidationError,
    with_config,
)
from typing_extensions import TypedDict

from abplatform import clock
from abplatform.errors import InputError, quote, unknown
from abplatform.event_fields import (
    PLAIN,
    Id,
    Text,
    Tokens,
    encode_attributes,
    optional_text,
    other_usage,
    service_tier,
    stored_json,
)
from abplatform.events import (
    BILLING_FIELDS,
    EARLIEST_TIME,
    EVENT_TYPES,
    MAX_CLOCK_LEAD,
    RESULT_FIELDS,
    SAVING,
    SAVING_FIELDS,
    TOKEN_FIELDS,
    TOOL_KINDS,
    VARIANT_ATTRIBUTE,
    Event,
    EventType,
    Exposure,
    Reporter,
    SavingScope,
    SessionClaim,
    ToolKind,
)
from abplatform.text import EXPOSURE_CONTEXT, safe_id

MAX_CREDITS = 10**9
MAX_VALUE = 10**12
MAX_DURATION_MS = 30 * 24 * 3_600_000
SMALLEST_NUMBER = 1e-12  # nearer to 0 counts as 0: such a number could underflow in a query
MAX_RUN = 1_000_000


@with_config(ConfigDict(extra="forbid", allow_inf_nan=False))
class _SentEvent(TypedDict, total=False):
    id: Required[Id]
    type: Required[EventType]
    time: Required[AwareDatetime]
    user: Required[Id]
    session: Text
    task: Text
    thread: Text
    surface: Text
    client: Text
    client_version: Text
    provider: Text
    model: Text
    name: Text
    kind: ToolKind | None
    ok: bool | None
    duration_ms: Annotated[float, Field(strict=True, ge=0, le=MAX_DURATION_MS)] | None
    value: Annotated[float, Field(ge=-MAX_VALUE, le=MAX_VALUE)] | None
    input_tokens: Tokens
    cache_read_tokens: Tokens
    cache_write_tokens: Tokens
    cache_write_1h_tokens: Tokens
    output_tokens: Tokens
    service_tier: Annotated[str | None, PlainValidator(service_tier)]
    web_searches: Tokens
    other_usage: Annotated[str | None, PlainValidator(other_usage)]
    result_chars: Tokens
    result_tokens: Tokens
    reporter: Reporter | None
    credits: Annotated[float, Field(strict=True, ge=0, le=MAX_CREDITS)] | None
    attributes: Annotated[str | None, PlainValidator(encode_attributes)]
    experiment: Text
    run: Annotated[int, Field(ge=1, le=MAX_RUN)] | None
    variant: Text
    day: Text
    user_is_pseudonym: bool | None
    tokens: Tokens
    scope: SavingScope | None
    applied: bool | None


EVENT_FIELDS = tuple(_SentEvent.__annotations__)
_ONLY_ON = dict.fromkeys(("experiment", "run", "variant", "day", "user_is_pseudonym"), "exposure")
_ONLY_ON |= dict.fromkeys((*TOKEN_FIELDS, *BILLING_FIELDS, "credits"), "model_call")
_ONLY_ON |= dict.fromkeys(RESULT_FIELDS, "tool_call")
_ONLY_ON |= dict.fromkeys(("tokens", "scope", "applied"), SAVING)
_MISPLACED = {kind: frozenset(name for name in _ONLY_ON if _ONLY_ON[name] != kind) for kind in EVENT_TYPES}
_MISPLACED[SAVING] -= {"experiment", "variant", "output_tokens"}
_validate = TypeAdapter(_SentEvent).validator.validate_python


def parse_event(sent: object, *, now: int) -> Event | Exposure:
    """Check one event as a client sent it. The error's message is the reason to give the client."""
    if not isinstance(sent, dict):
        raise InputError("an event must be a JSON object")
    if len(sent) > 2 * len(EVENT_FIELDS):
        raise InputError(f"has {len(sent):,} fields; an event has at most {len(EVENT_FIELDS)}")
    fields = _checked_fields(sent)
    fields["time"] = time = clock.to_instant(fields["time"])
    if not EARLIEST_TIME <= time <= now + MAX_CLOCK_LEAD:
        when = "before the year 2000" if time < EARLIEST_TIME else "more than a day in the future"
        raise InputError(f"time: {quote(sent['time'])} is {when}")

    if (kind := fields["type"]) == "model_call":
        _check_token_parts(fields)
    if not _MISPLACED[kind].isdisjoint(fields):
        for name in sorted(_MISPLACED[kind].intersection(fields)):
            if fields.pop(name):
                raise InputError(f"{name}: belongs on the type {_ONLY_ON[name]}, not {kind}")

    if kind == "exposure":
        return _exposure(fields)
    if kind == SAVING:
        return _saving(fields)
    if kind == "signal":
        _require(fields, "name")
        if fields.get("value") is None:
            fields["value"] = 1.0
    elif kind == "tool_call" and not fields.get("kind"):
        name = (fields.get("name") or "").lower().replace("-", "").replace("_", "")
        fields["kind"] = name if name in TOOL_KINDS else None
    return Event(**fields)


def parse_claims(sent: dict[str, Any], *, now: int) -> list[SessionClaim]:
    """An item of the type `session`, by which a hook says whose an agent's session is."""
    fields = {name: value for name, value in sent.items() if name not in ("launch", "clock_offset_ms")}
    event = parse_event(fields | {"id": "-", "type": "task"}, now=now)
    if not isinstance(event, Event) or event.session is None:
        raise InputError("session: is required for the type session")
    try:
        launch = optional_text(sent.get("launch"))
    except InputError as error:
        raise InputError(f"launch: {error}") from None
    offset = sent.get("clock_offset_ms") or 0
    if type(offset) is not int or not EARLIEST_TIME <= event.time + offset * 1000 <= now + MAX_CLOCK_LEAD:
        raise InputError(
            "clock_offset_ms: must be a whole number that, added to time, gives the server's time"
        )
    owner = SessionClaim(safe_id(event.session), event.user, "owner", event.time, surface=event.surface)
    if launch in (None, event.session) and not offset:
        return [owner]
    parent = launch or owner.session
    return [owner, owner._replace(kind="launch", parent=parent, clock_offset=offset * 1000 or None)]


def check_field(name: str, value: object) -> Any:
    """One field alone, as it would be stored."""
    return _checked_fields({"id": "x", "type": "task", "time": 0, "user": "x", name: value})[name]


def _checked_fields(sent: dict[Any, Any]) -> dict[str, Any]:
    try:
        fields: dict[str, Any] = _validate(sent)
    except ValidationError as error:
        problems = [problem for problem in error.errors() if problem["loc"][1:] != (PLAIN,)]
        raise InputError("; ".join(map(_explain, problems[:3]))) from None
    for name in ("credits", "value", "duration_ms"):
        if (number := fields.get(name)) and -SMALLEST_NUMBER < number < SMALLEST_NUMBER:
            fields[name] = 0.0
    return fields


def exposure_attributes(attributes: str | None, context: Mapping[str, Any]) -> str | None:
    kept = json.loads(attributes) if attributes else {}
    kept |= {name: context[name] for name in EXPOSURE_CONTEXT if context.get(name)}
    return stored_json(kept)


def _exposure(fields: dict[str, Any]) -> Exposure:
    _require(fields, "experiment")
    _require(fields, "variant")
    return Exposure(
        fields["experiment"],
        fields.get("run"),
        fields["user"],
        fields.get("session"),
        fields["variant"],
        fields["time"],
        exposure_attributes(fields.get("attributes"), fields),
    )


def _saving(fields: dict[str, Any]) -> Event:
    for name in (*SAVING_FIELDS.values(), "reporter"):
        if fields.get(name) is not None:
            raise InputError(f"{name}: does not belong on a saving, which has {', '.join(SAVING_FIELDS)}")
    for name in ("experiment", "tokens", "scope", "session"):
        _require(fields, name)
    if fields.get("output_tokens") and fields["scope"] != "one_call":
        raise InputError("output_tokens: belongs only on a saving with the scope one_call")
    if variant := fields.pop("variant", None):
        kept = json.loads(fields.get("attributes") or "{}") | {VARIANT_ATTRIBUTE: variant}
        fields["attributes"] = stored_json(kept)
    stored = {column: fields.pop(name, None) for name, column in SAVING_FIELDS.items()}
    stored["value"] = float(stored["value"])
    return Event(**fields | stored)


def _require(fields: dict[str, Any], name: str) -> None:
    if fields.get(name) is None:
        raise InputError(f"{name}: is required for the type {fields['type']}")


class CacheExceedsInputError(InputError):
    """The sender's input count probably leaves out cached tokens."""


def _check_token_parts(fields: dict[str, Any]) -> None:
    written = fields.get("cache_write_tokens") or 0
    cached = (fields.get("cache_read_tokens") or 0) + written
    if cached > (total := fields.get("input_tokens") or 0):
        raise CacheExceedsInputError(
            f"input_tokens: {total:,} is less than the {cached:,} cached tokens that it must include"
        )
    if (for_an_hour := fields.get("cache_write_1h_tokens") or 0) > written:
        raise InputError(
            f"cache_write_tokens: {written:,} is less than the {for_an_hour:,} "
            "cache_write_1h_tokens that it must include"
        )


def _explain(error: Mapping[str, Any]) -> str:
    field = error["loc"][0] if error["loc"] else "a field name"
    match error["type"]:
        case "extra_forbidden":
            return unknown("field", field, EVENT_FIELDS).removesuffix(".")
        case "missing":
            return f"{field}: is required"
        case "value_error":
            return f"{field}: {error['ctx']['error']}"
        case "timezone_aware":
            return f"{field}: needs an offset, as in 2026-09-01T10:00:00Z"
    return f"{field}: {error['msg'].replace('Input should', 'must', 1)}"
