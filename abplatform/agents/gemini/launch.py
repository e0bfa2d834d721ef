"""How Gemini CLI is started: its knobs, its telemetry switches and where it keeps conversations."""

from abplatform.agents.agent import ANY_OTLP_ENDPOINT, COMMON_CHORES, Agent, Telemetry, Transcripts
from abplatform.agents.systems import SystemPath

MANAGED = SystemPath(
    "/etc/gemini-cli", "/Library/Application Support/GeminiCli", r"C:\ProgramData\gemini-cli"
)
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
    file_flags=frozenset({"--policy", "--include-directories", "GEMINI_CLI_SYSTEM_SETTINGS_PATH"}),
    telemetry=Telemetry(
        _SWITCHES,
        _towards,
        endpoint="GEMINI_TELEMETRY_OTLP_ENDPOINT",
        own_collector=rf"{ANY_OTLP_ENDPOINT}|GEMINI_TELEMETRY_(OTLP_ENDPOINT|OUTFILE|TARGET=gcp)"
        r'|"otlpEndpoint"|"outfile"|"target"\s*:\s*"gcp"',
        files=(
            *("~/.gemini/settings.json", "$GEMINI_CLI_HOME/.gemini/settings.json", ".gemini/settings.json"),
            *("$GEMINI_CLI_SYSTEM_SETTINGS_PATH", "$GEMINI_CLI_SYSTEM_DEFAULTS_PATH"),
        ),
        managed_files=(MANAGED / "settings.json", MANAGED / "system-defaults.json"),
    ),
)
