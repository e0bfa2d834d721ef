"""Copilot CLI. Usage comes from its chat spans: the root span's totals leave out sub-agents."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from abplatform.agents import genai
from abplatform.agents.adapter import Adapter, Found, kinds, tool
from abplatform.agents.agent import ANY_OTLP_ENDPOINT, Agent, Telemetry, Transcripts, each

if TYPE_CHECKING:
    from abplatform.agents.records import Record


_SWITCHES = {"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "false"}


def _towards(url: str, header: str) -> dict[str, str]:
    return _SWITCHES | {"OTEL_EXPORTER_OTLP_ENDPOINT": url, "OTEL_EXPORTER_OTLP_HEADERS": header}


AGENT = Agent(
    command="copilot",
    client="copilot-cli",
    knobs=(
        ("COPILOT_MODEL", "--model"),
        ("--reasoning-effort", "--effort"),
        ("--auto-tier", "COPILOT_AUTO_TIER"),
        *each("--context", "--max-ai-credits", "COPILOT_PROVIDER_MAX_OUTPUT_TOKENS"),
    ),
    resuming=frozenset({"--continue", "-r", "--resume", "--connect", "--session-id"}),
    transcripts=Transcripts(
        "~/.copilot", "COPILOT_HOME", "session-state/{id}/events.jsonl", frozenset({"--continue"})
    ),
    telemetry=Telemetry(
        _SWITCHES,
        _towards,
        endpoint="OTEL_EXPORTER_OTLP_ENDPOINT",
        own_collector=f"{ANY_OTLP_ENDPOINT}|COPILOT_OTEL_FILE_EXPORTER_PATH",
    ),
)


NANO_AIU_PER_CREDIT = 1e9
_KINDS = kinds(
    read="view",
    edit="edit create apply_patch str_replace_editor",
    shell="bash powershell",
    search="grep glob rg web_search",
    subagent="task",
)


def _recognises(record: Record) -> bool:
    return record.service == "github-copilot" or record.scope == "github.copilot"


def _read(record: Record) -> Iterator[Found]:
    identity, timing = genai.span_identity(record), {"duration_ms": record.duration_ms}
    match genai.operation(record):
        case "chat":
            fields = genai.model_call(record) | {"task": record.label("github.copilot.interaction_id")}
            if fields["input_tokens"] is not None:  # it leaves out counts of zero
                fields |= {name: count or 0 for name, count in genai.tokens(record).items()}
            if (nano_aiu := record.number("github.copilot.nano_aiu")) is not None:
                fields["credits"] = nano_aiu / NANO_AIU_PER_CREDIT
            yield Found("model_call", identity, fields)
        case "execute_tool":
            ok = not (record.failed or record.number("process.exit.code"))
            yield Found(
                "tool_call", identity, timing | tool(record.raw("gen_ai.tool.name"), _KINDS) | {"ok": ok}
            )
        # A sub-agent's span is nested, and has the agent's name in its own.
        case "invoke_agent" if record.is_root or record.name == "invoke_agent":
            yield Found("task", identity, timing)


# Its own user id is only on the root span, which would leave a user with tasks and no cost.
ADAPTER = Adapter(AGENT.client, _recognises, _read, (), "gen_ai.conversation.id")
