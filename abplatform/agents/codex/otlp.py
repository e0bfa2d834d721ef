"""Codex CLI's OTLP records. Usage comes from its logs alone; its metrics and spans repeat it."""

import re
from collections.abc import Iterable, Iterator

from abplatform.agents.codex.launch import AGENT
from abplatform.agents.codex.tools import FETCHING, KINDS
from abplatform.agents.otlp.adapter import Adapter, Found, effort, rejected_edit
from abplatform.agents.otlp.records import Record
from abplatform.agents.tools import tool
from abplatform.agents.usage.calls import vendor_tier
from abplatform.text import pseudonym

_SERVICES = ("codex", "codex_exec", "codex_cli_rs")
_UUID_7 = re.compile(r"([0-9a-f]{8})-([0-9a-f]{4})-7")  # begins with its time in milliseconds
_MINUTE_MS = 60_000
_TITLE_BEGINS_WITHIN_MS = 2000
_ECHO_WITHIN_MS = 150  # and a retry waits for longer
# Its `tool_token_count` is really the total.
_USAGE = frozenset(f"{kind}_token_count" for kind in ("input", "output", "cached", "cache_write", "tool"))


def _recognises(record: Record) -> bool:
    return (
        record.service in _SERVICES
        or record.scope.startswith("codex_otel")
        or record.name.startswith("codex.")
    )


def _read(record: Record) -> Iterator[Found]:
    if record.kind != "log":
        return
    sent_at = record.raw("event.timestamp") or record.end_ns
    model, tool_name = {"model": record.model("model")}, record.raw("tool_name")
    match record.name:
        case "codex.user_prompt" if record.raw("model") != "codex-auto-review":
            yield Found("task", (sent_at,), {})
            if record.raw("originator") != "codex_exec":  # which gives no titles
                yield from _cues(record, "title", 0, _TITLE_BEGINS_WITHIN_MS)
        case "codex.conversation_starts":
            yield from _starts(record)
        # Each call also has a twin with no tokens.
        case "codex.sse_event" if _has_usage(record):
            usage = {
                "input_tokens": record.number("input_token_count"),
                "cache_read_tokens": record.number("cached_token_count"),
                "cache_write_tokens": record.number("cache_write_token_count"),
                "output_tokens": record.number("output_token_count"),
            }
            fields = model | usage | effort(record, "model_reasoning_effort") | {"ok": True}
            fields["service_tier"] = vendor_tier(record.raw("service_tier"))
            yield Found("model_call", (sent_at, *usage.values()), fields)
        case "codex.api_request" if _is_failed_model_call(record):
            yield Found("model_call", ("error", sent_at), model | {"ok": False})
        case _ if _ends_in_error(record):
            yield Found("model_call", ("error", sent_at), model | {"ok": False})
        # In code mode `exec` wraps the real tool, which is logged as well.
        case "codex.tool_result" if tool_name != "exec":
            used = tool(tool_name, KINDS, FETCHING - {"write_stdin"})  # which can also type
            # A command that exits with an error is logged as a success, and a spawn returns at once.
            ok = None if used["kind"] == "shell" else record.flag("success")
            duration = None if used["kind"] == "subagent" else record.duration_ms
            output = record.raw("output") if record.flag("output_truncated") is False else None
            fields = used | {"ok": ok, "duration_ms": duration, "result_chars": output and len(output)}
            yield Found("tool_call", (sent_at, record.raw("call_id")), fields)
            if used["kind"] == "subagent":
                yield from _cues(record, "spawn", min(max(record.duration_ms or 0, 0), _MINUTE_MS) + 5, 5)
        case "codex.tool_decision" if tool_name == "apply_patch" and record.raw("decision") in (
            "denied",
            "abort",
        ):
            yield rejected_edit(sent_at, record.raw("call_id"))
        case "codex.agent_communication" if record.raw("kind") == "spawn":
            child, parent = record.label("receiver_thread_id"), record.label("sender_thread_id")
            yield Found("subagent", (), {"session": child, "parent": parent, "since": record.end_ns // 1000})


def _cues(record: Record, purpose: str, before_ms: float, after_ms: float) -> Iterator[Found]:
    """Sub-agents and titles have sessions of their own, and nothing but their timing says whose they are."""
    since, until = (round(record.end_ns // 10**6 + each) for each in (-before_ms, after_ms))
    for minute in range(since // _MINUTE_MS, until // _MINUTE_MS + 1):
        yield Found("cue", (), _filed(record, purpose, minute, since) | {"until": until * 1000})


def _starts(record: Record) -> Iterator[Found]:
    if not (match := _UUID_7.match(record.raw("conversation.id") or "")):
        return
    made_at = int(match[1] + match[2], 16)
    if abs(record.end_ns // 10**6 - made_at) > _MINUTE_MS:  # it is being resumed
        return
    may_be_title = record.raw("sandbox_policy") == "read-only" and not record.raw("mcp_servers")
    for purpose in ("spawn", "title") if may_be_title else ("spawn",):
        yield Found("start", (), _filed(record, purpose, made_at // _MINUTE_MS, made_at))


def _filed(record: Record, purpose: str, minute: int, since_ms: int) -> dict[str, object]:
    process = [
        record.raw(name) for name in ("host.name", "abplatform.session", "originator", "terminal.type")
    ]
    place = pseudonym(repr((process, purpose, minute)))
    return {"session": place, "parent": record.label("conversation.id"), "since": since_ms * 1000}


def _is_failed_model_call(record: Record) -> bool:
    failed = (record.number("http.response.status_code") or 0) >= 400 or bool(record.raw("error.message"))
    return failed and "responses" in (record.raw("endpoint") or "responses")


def _ends_in_error(record: Record) -> bool:
    if record.name == "codex.websocket_request":
        return record.flag("success") is False or bool(record.raw("error.message", "error.type"))
    if record.name not in ("codex.sse_event", "codex.websocket_event"):
        return False
    return record.raw("event.kind") == "response.failed" or _is_broken_stream(record)


def _is_broken_stream(record: Record) -> bool:
    is_the_end = record.raw("event.kind") == "response.completed"
    return is_the_end and bool(record.raw("error.message", "error.type"))


def without_echoes(records: Iterable[Record]) -> Iterator[Record]:
    """Codex logs a failure where it happens, and at once again as the end of its stream."""
    failed_at: dict[str | None, int] = {}
    for record in records:
        if record.name.startswith("codex.") and _ends_in_error(record):
            session = record.raw("conversation.id")
            if not _is_broken_stream(record):
                failed_at[session] = record.end_ns
            elif record.end_ns - failed_at.pop(session, 0) < _ECHO_WITHIN_MS * 10**6:
                continue
        yield record


def _understood(record: Record) -> frozenset[str] | None:
    if record.kind != "log" or record.name == "codex.turn_cost":  # an estimate for calls that it has logged
        return None
    return _USAGE if _has_usage(record) else frozenset()


def _has_usage(record: Record) -> bool:
    is_the_end = record.name == "codex.sse_event" and record.raw("event.kind") == "response.completed"
    return is_the_end and bool(record.raw("input_token_count"))


ADAPTER = Adapter(
    AGENT.client, _recognises, _read, ("user.account_id",), "conversation.id", understood=_understood
)
