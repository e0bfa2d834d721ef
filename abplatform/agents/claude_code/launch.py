"""How Claude Code is started: its knobs, its telemetry switches and where it keeps conversations."""

import os
import re

from abplatform.agents.agent import COMMON_CHORES, Agent, Telemetry, Transcripts, each
from abplatform.agents.systems import SystemPath

MANAGED = SystemPath(
    "/etc/claude-code", "/Library/Application Support/ClaudeCode", r"C:\Program Files\ClaudeCode"
)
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
        ("--effort", "CLAUDE_CODE_EFFORT_LEVEL"),  # the flag first, as only it gives way to /effort
        *each("CLAUDE_CODE_SUBAGENT_MODEL", "CLAUDE_CODE_MAX_OUTPUT_TOKENS", "MAX_THINKING_TOKENS"),
        *each("BASH_MAX_OUTPUT_LENGTH", "MAX_MCP_OUTPUT_TOKENS", "CLAUDE_CODE_FILE_READ_MAX_OUTPUT_TOKENS"),
        *each("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE", "ENABLE_PROMPT_CACHING_1H", "--autocompact"),
        *each("--max-turns", "--max-budget-usd", "--fallback-model"),
    ),
    resuming=frozenset({"-c", "--continue", "-r", "--resume", "--from-pr", "--teleport"}),
    transcripts=Transcripts(
        "~/.claude", "CLAUDE_CONFIG_DIR", "projects/*/{id}.jsonl", frozenset({"-c", "--continue"})
    ),
    file_flags=frozenset(
        {"--settings", "--mcp-config", "--plugin-dir", "--add-dir"}
        | {"--system-prompt-file", "--append-system-prompt-file"}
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
        ),
        managed_files=(MANAGED / "managed-settings.json",),
        file_flag="--settings",
    ),
)
