"""How Codex CLI is started: its knobs, its telemetry switches and where it keeps conversations."""

import json

from abplatform.agents.agent import COMMON_CHORES, Agent, Telemetry, Transcripts, each
from abplatform.agents.systems import SystemPath

MANAGED = SystemPath("/etc/codex", "/etc/codex", r"%ProgramData%\OpenAI\Codex")


def _towards(url: str, header: str) -> dict[str, str]:
    return {
        "-c otel.exporter": f'{{otlp-http={{endpoint={json.dumps(url + "/v1/logs")},protocol="json"}}}}',
        "-c otel.log_user_prompt": "false",
        "-c otel.tool_result.max_bytes": "0",
        "OTEL_EXPORTER_OTLP_LOGS_HEADERS": header,  # in the environment, where `ps` does not show the key
    }


AGENT = Agent(
    command="codex",
    client="codex",
    knobs=(
        ("-c model", "--model", "-m"),
        *each("-c model_reasoning_effort", "-c model_verbosity", "-c model_reasoning_summary"),
        *each("-c tool_output_token_limit", "-c model_auto_compact_token_limit"),
        *each("-c agents.default_subagent_model"),
    ),
    resuming=frozenset({"resume", "fork"}),
    transcripts=Transcripts(
        "~/.codex", "CODEX_HOME", "sessions/*/*/*/rollout-*-{id}.jsonl", frozenset({"--last"}), "--all"
    ),
    chores=COMMON_CHORES | {"debug", "features"},
    config_flags=("-c", "--config"),
    file_flags=frozenset({"-c model_instructions_file", "--add-dir"}),
    telemetry=Telemetry(
        {},
        _towards,
        endpoint="",
        own_collector=r"otlp-(http|grpc)",
        files=("~/.codex/config.toml", "$CODEX_HOME/config.toml"),
        managed_files=(MANAGED / "config.toml",),
    ),
)
