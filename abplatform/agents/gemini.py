"""Gemini CLI. Usage comes from its own logs alone; its GenAI logs, metrics and spans repeat it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from abplatform.agents.adapter import Adapter, Found, kinds, rejected_edit, tool
from abplatform.agents.agent import ANY_OTLP_ENDPOINT, COMMON_CHORES, Agent, Telemetry, Transcripts

if TYPE_CHECKING:
    from abplatform.agents.records import Record


_SWITCHES = {"GEMINI_TELEMETRY_ENABLED": "true", "GEMINI_TELEMETRY_LOG_PROMPTS": "false"}


def _towards(url: str, header: str) -> dict[str, str]:
    return _SWITCHES | {
        "GEMINI_TELEMETRY_OTLP_ENDPOINT": url,
        "OTEL_EXPORTER_OTLP_HEADERS": header,
        "GEMINI_TELEMETRY_TARGET": "local",
        "GEMINI_TELEMETRY_OTLP_PROTOCOL": "http",
    }


AGENT = Agent(
    command="gemini",
    client="gemini-cli",
    knobs=(("--model", "-m", "GEMINI_MODEL"),),
    resuming=frozenset({"-r", "--resume", "--session-file"}),
    transcripts=Transcripts(
        "~",
        "GEMINI_CLI_HOME",
        ".gemini/tmp/*/chats/session-*-{id:.8}.jsonl",
        frozenset({"-r", "--resume"}),
        are_numbered=True,
    ),
    chores=COMMON_CHORES | {"extensions"},
    telemetry=Telemetry(
        _SWITCHES,
        _towards,
        endpoint="GEMINI_TELEMETRY_OTLP_ENDPOINT",
        own_collector=rf"{ANY_OTLP_ENDPOINT}|GEMINI_TELEMETRY_(OTLP_ENDPOINT|OUTFILE|TARGET=gcp)"
        r'|"otlpEndpoint"|"outfile"|"target"\s*:\s*"gcp"',
        files=("~/.gemini/settings.json", ".gemini/settings.json", "/etc/gemini-cli/settings.json"),
    ),
)


_KINDS = kinds(
    read="read_file read_many_files",
    edit="replace write_file",
    shell="run_shell_command",
    search="glob grep_search search_file_content list_directory google_web_search",
    subagent="invoke_agent",
)


def _recognises(record: Record) -> bool:
    return "gemini-cli" in (record.service, record.scope) or record.name.startswith("gemini_cli.")


def _read(record: Record) -> Iterator[Found]:
    if record.kind != "log":
        return
    call = {"model": record.model("model"), "duration_ms": record.duration_ms}
    match record.name:
        case "gemini_cli.user_prompt":
            yield Found("task", (record.end_ns,), {})
        case "gemini_cli.api_response":
            usage = {
                "input_tokens": _sum(record, "input_token_count", "tool_token_count"),
                "cache_read_tokens": record.number("cached_content_token_count"),
                "output_tokens": _sum(record, "output_token_count", "thoughts_token_count"),
            }
            yield Found("model_call", (record.end_ns, *usage.values()), call | usage | {"ok": True})
        case "gemini_cli.api_error":
            yield Found("model_call", ("error", record.end_ns), call | {"ok": False})
        case "gemini_cli.tool_call":
            used = tool(record.raw("function_name"), _KINDS)
            identity = (record.end_ns, used["name"], record.duration_ms, record.raw("content_length"))
            if record.raw("decision") != "reject":
                # A command that exits with an error is logged as a success.
                ok = None if used["kind"] == "shell" else record.flag("success")
                yield Found("tool_call", identity, used | {"ok": ok, "duration_ms": record.duration_ms})
            elif used["kind"] == "edit":
                yield rejected_edit(*identity)


def _sum(record: Record, main: str, billed_with_it: str) -> float | None:
    count = record.number(main)
    return None if count is None else count + (record.number(billed_with_it) or 0)


# Its service.version is that of Node.js.
ADAPTER = Adapter(AGENT.client, _recognises, _read, ("installation.id",), "session.id", version_name=None)
