"""Claude Code. Usage comes from its logs alone; its metrics and spans repeat it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from abplatform.agents.adapter import Adapter, Found, effort, kinds, rejected_edit, tool
from abplatform.agents.agent import COMMON_CHORES, Agent, Telemetry, Transcripts, each
from abplatform.events import CREDITS_PER_DOLLAR

if TYPE_CHECKING:
    from abplatform.agents.records import Record


_CONTENT = ("USER_PROMPTS", "ASSISTANT_RESPONSES", "SYSTEM_PROMPTS", "TOOL_DETAILS", "TOOL_CONTENT")
_LOGS = {"CLAUDE_CODE_ENABLE_TELEMETRY": "1", "OTEL_LOGS_EXPORTER": "otlp"} | {
    f"OTEL_LOG_{content}": "0" for content in (*_CONTENT, "RAW_API_BODIES")
}
_SWITCHES = _LOGS | {"OTEL_METRICS_EXPORTER": "otlp", "OTEL_EXPORTER_OTLP_PROTOCOL": "http/json"}


def _towards(url: str, header: str) -> dict[str, str]:
    if any(re.search("^OTEL_.*(METRICS|TRACES)_(EXPORTER|ENDPOINT)", name) for name in os.environ):
        # Its logs hold the usage, so the user's own metrics or traces can go on as they are.
        logs = {"ENDPOINT": f"{url}/v1/logs", "PROTOCOL": "http/json", "HEADERS": header}
        return _LOGS | {f"OTEL_EXPORTER_OTLP_LOGS_{name}": value for name, value in logs.items()}
    return _SWITCHES | {"OTEL_EXPORTER_OTLP_ENDPOINT": url, "OTEL_EXPORTER_OTLP_HEADERS": header}


AGENT = Agent(
    command="claude",
    client="claude-code",
    knobs=(
        ("--model", "ANTHROPIC_MODEL"),
        ("CLAUDE_CODE_EFFORT_LEVEL", "--effort"),
        *each("CLAUDE_CODE_SUBAGENT_MODEL", "CLAUDE_CODE_MAX_OUTPUT_TOKENS", "MAX_THINKING_TOKENS"),
        *each("BASH_MAX_OUTPUT_LENGTH", "MAX_MCP_OUTPUT_TOKENS", "CLAUDE_CODE_FILE_READ_MAX_OUTPUT_TOKENS"),
        *each("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE", "ENABLE_PROMPT_CACHING_1H", "--autocompact"),
        *each("--max-turns", "--max-budget-usd", "--fallback-model"),
    ),
    resuming=frozenset({"-c", "--continue", "-r", "--resume", "--from-pr", "--teleport"}),
    transcripts=Transcripts(
        "~/.claude", "CLAUDE_CONFIG_DIR", "projects/*/{id}.jsonl", frozenset({"-c", "--continue"})
    ),
    chores=COMMON_CHORES | {"setup-token"},
    telemetry=Telemetry(
        _SWITCHES,
        _towards,
        endpoint="OTEL_EXPORTER_OTLP_ENDPOINT",
        own_collector=r"OTEL_EXPORTER_OTLP_(LOGS_)?ENDPOINT|OTEL_LOGS_EXPORTER\W+(?!none)\w",
        files=(
            *("~/.claude/settings.json", "$CLAUDE_CONFIG_DIR/settings.json"),
            *(".claude/settings.json", ".claude/settings.local.json"),
            "/etc/claude-code/managed-settings.json",
            "/Library/Application Support/ClaudeCode/managed-settings.json",
        ),
        file_flag="--settings",
    ),
)


_KINDS = kinds(
    read="Read",
    edit="Edit MultiEdit Write NotebookEdit",
    shell="Bash PowerShell",
    search="Grep Glob WebSearch",
    subagent="Agent Task",
)
_COUNTERS = {"claude_code.commit.count": "commit", "claude_code.pull_request.count": "pull_request"}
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
    if record.kind != "log" or not name.startswith(("user_", "api_", "tool_", "feedback_")):
        return
    task = {"task": record.label("prompt.id")}
    match name:
        case "user_prompt":
            yield Found("task", (record.end_ns,), task)
        case "api_request":
            identity = (record.end_ns, record.raw("request_id"), record.raw("output_tokens"))
            yield Found(
                "model_call", identity, task | _call(record) | _usage(record) | effort(record, "effort")
            )
        case "api_error":
            yield Found("model_call", ("error", record.end_ns), task | _call(record) | {"ok": False})
        case "tool_result":
            used = tool(record.raw("tool_name"), _KINDS)
            # An edit whose text is not found sends nothing at all, so no rate of failed edits can be told.
            ok = None if used["kind"] == "edit" else record.flag("success")
            fields = task | used | {"ok": ok, "duration_ms": record.duration_ms}
            yield Found("tool_call", (record.end_ns, record.raw("tool_use_id")), fields)
        case "tool_decision" if record.raw("decision") == "reject":
            is_edit = _KINDS.get(record.raw("tool_name") or "") == "edit"
            if is_edit and (record.raw("source") or "user").startswith("user"):
                yield rejected_edit(record.end_ns, record.raw("tool_use_id"))
        case "feedback_survey" if record.raw("survey_type") == "session":
            if (rating := _RATINGS.get(record.raw("response") or "")) is not None:
                yield Found("signal", (record.end_ns,), {"name": "satisfaction", "value": rating})


def _call(record: Record) -> dict[str, object]:
    return {"model": record.model("canonical_model", "model"), "duration_ms": record.duration_ms}


def _usage(record: Record) -> dict[str, object]:
    fresh, read, written = map(record.count, ("input_tokens", "cache_read_tokens", "cache_creation_tokens"))
    # Its own cost is an estimate that guesses for unknown models and knows no discounts, so tokens are
    # priced here. Only fast mode costs more than they show.
    dollars = record.number("cost_usd") if record.raw("speed") == "fast" else None
    return {
        "ok": True,
        "input_tokens": None if fresh is None else fresh + (read or 0) + (written or 0),
        "cache_read_tokens": read,
        "cache_write_tokens": written,
        "cache_write_1h_tokens": record.count("cache_creation_1h_tokens"),
        "output_tokens": record.count("output_tokens"),
        "credits": dollars and dollars * CREDITS_PER_DOLLAR,
    }


ADAPTER = Adapter(AGENT.client, _recognises, _read, ("user.id",), "session.id")
