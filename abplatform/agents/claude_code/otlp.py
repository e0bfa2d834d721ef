"""Claude Code's OTLP records. Usage comes from its logs alone; its metrics and spans repeat it."""

from collections.abc import Iterator

from abplatform.agents.claude_code.launch import AGENT
from abplatform.agents.claude_code.tools import FETCHING, KINDS
from abplatform.agents.otlp.adapter import Adapter, Found, effort, rejected_edit, signal
from abplatform.agents.otlp.records import Record
from abplatform.agents.tools import tool
from abplatform.agents.usage.calls import vendor_tier
from abplatform.events import COMPACTION, CREDITS_PER_DOLLAR, SUBAGENT_RETURNED

_COUNTERS = {"claude_code.commit.count": "commit", "claude_code.pull_request.count": "pull_request"}
_READ = ("user_", "api_", "tool_", "feedback_", "compaction", "subagent_completed")
_COMMANDS_THAT_PROMPT = ("init", "review", "security-review")
_COUNTS = ("input", "output", "cache_read", "cache_creation", "cache_creation_5m", "cache_creation_1h")
_USAGE = frozenset(("cost_usd", "cost_usd_micros", "total_tokens", *(f"{kind}_tokens" for kind in _COUNTS)))
_RATINGS = {"bad": 0.0, "fine": 0.5, "good": 1.0}


def _recognises(record: Record) -> bool:
    return record.service == "claude-code" or record.scope.startswith("com.anthropic.claude_code")


def _read(record: Record) -> Iterator[Found]:
    if record.kind == "point" and record.name in _COUNTERS and record.value:
        # Copies of one event keep the latest value, which is what a running total needs.
        series = (
            record.start_ns,
            0 if record.is_cumulative else record.end_ns,
            sorted(record.attributes.items()),
        )
        yield Found("signal", (record.name, *series), {"name": _COUNTERS[record.name], "value": record.value})
    name = record.name.removeprefix("claude_code.")
    if record.kind != "log" or not name.startswith(_READ):
        return
    task, subagent = {"task": record.label("prompt.id")}, record.label("agent_id")
    match name:
        case "compaction" if record.flag("success") is not False:
            yield signal(COMPACTION, record.end_ns, **task)._replace(subagent=subagent)
        case "subagent_completed" if record.flag("is_async"):
            yield signal(SUBAGENT_RETURNED, record.end_ns, subagent, **task)
        case "user_prompt" if not _is_command(record):
            yield Found("task", (record.end_ns,), task)
        case "api_request":
            identity = (record.end_ns, record.raw("request_id"), record.raw("output_tokens"))
            fields = task | _call(record) | _usage(record) | effort(record, "effort")
            yield Found("model_call", identity, fields, subagent)
        case "api_error":
            yield Found(
                "model_call", ("error", record.end_ns), task | _call(record) | {"ok": False}, subagent
            )
        case "tool_result":
            used = tool(record.raw("tool_name"), KINDS, FETCHING)
            # An edit whose text is not found sends nothing at all, so no rate of failed edits can be told.
            ok = None if used["kind"] == "edit" else record.flag("success")
            fields = task | used | {"ok": ok, "duration_ms": record.duration_ms}
            fields["result_chars"] = record.count("tool_result_size_bytes")
            yield Found("tool_call", (record.end_ns, record.raw("tool_use_id")), fields, subagent)
        case "tool_decision" if record.raw("decision") == "reject":
            is_edit = KINDS.get(record.raw("tool_name") or "") == "edit"
            if is_edit and (record.raw("source") or "user").startswith("user"):
                yield rejected_edit(record.end_ns, record.raw("tool_use_id"))
        case "feedback_survey" if record.raw("survey_type") == "session":
            if (rating := _RATINGS.get(record.raw("response") or "")) is not None:
                yield Found("signal", (record.end_ns,), {"name": "satisfaction", "value": rating})


def _is_command(record: Record) -> bool:
    """Such as /compact or /exit, which add no message to the conversation. A team's own are prompts."""
    is_built_in = record.raw("command_source") == "builtin"
    return (
        is_built_in
        and not record.raw("message.uuid")
        and record.raw("command_name") not in _COMMANDS_THAT_PROMPT
    )


def _call(record: Record) -> dict[str, object]:
    source = record.raw("query_source") or "sdk"
    is_step = source.startswith(("repl_main_thread", "sdk", "agent"))
    return {
        "model": record.model("canonical_model", "model"),
        "duration_ms": record.duration_ms,
        "name": None if is_step else COMPACTION if source == "compact" else "utility",
    }


def _usage(record: Record) -> dict[str, object]:
    fresh, read, written = map(record.count, ("input_tokens", "cache_read_tokens", "cache_creation_tokens"))
    # Its own cost is an estimate that guesses for unknown models and knows no discounts, so tokens are
    # priced here. Fast mode keeps it, because the catalogue lacks that of older models.
    dollars = record.number("cost_usd") if record.raw("speed") == "fast" else None
    return {
        "ok": True,
        "input_tokens": None if fresh is None else fresh + (read or 0) + (written or 0),
        "cache_read_tokens": read,
        "cache_write_tokens": written,
        "cache_write_1h_tokens": record.count("cache_creation_1h_tokens"),
        "output_tokens": record.count("output_tokens"),
        "service_tier": vendor_tier(record.raw("speed")),
        "credits": dollars and dollars * CREDITS_PER_DOLLAR,
    }


def _understood(record: Record) -> frozenset[str] | None:
    if record.kind != "log" or record.name.endswith("subagent_completed"):
        return None
    return _USAGE if record.name.endswith("api_request") else frozenset()


ADAPTER = Adapter(AGENT.client, _recognises, _read, ("user.id",), "session.id", understood=_understood)
