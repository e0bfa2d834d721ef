import os
from pathlib import Path

import pytest

from abplatform.agents import systems
from abplatform.agents.stock import AGENTS
from abplatform.client.connection import Connection
from abplatform.client.launcher.agent_telemetry import has_own_collector
from abplatform.client.server_clock import ServerClock

CLAUDE = '{"env": {"OTEL_EXPORTER_OTLP_ENDPOINT": "x"}}'
CODEX = '[otel]\nexporter = { otlp-grpc = { endpoint = "x" } }'
GEMINI = '{"telemetry": {"otlpEndpoint": "x"}}'


@pytest.mark.parametrize(
    ("agent", "variables", "file", "text"),
    [
        ("claude", {}, r"C:\Program Files\ClaudeCode\managed-settings.json", CLAUDE),
        ("codex", {"PROGRAMDATA": r"D:\Data"}, r"D:\Data\OpenAI\Codex\config.toml", CODEX),
        ("gemini", {}, r"C:\ProgramData\gemini-cli\settings.json", GEMINI),
        ("gemini", {}, r"C:\ProgramData\gemini-cli\system-defaults.json", GEMINI),
        ("gemini", {"GEMINI_CLI_HOME": "moved"}, "moved/.gemini/settings.json", GEMINI),
        ("gemini", {"GEMINI_CLI_SYSTEM_SETTINGS_PATH": "moved.json"}, "moved.json", GEMINI),
    ],
)
@pytest.mark.skipif(os.name == "nt", reason="Windows paths stand for names in a temporary folder")
def test_a_collector_is_found_in_managed_or_moved_settings(
    tmp_path, monkeypatch, agent, variables, file, text
):
    monkeypatch.setattr(systems, "THIS_SYSTEM", "windows")
    monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path), **variables})
    monkeypatch.chdir(tmp_path)
    launch = AGENTS[agent], [], Connection("https://ab.example.com", "key", ServerClock())
    assert not has_own_collector(*launch)
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    Path(file).write_text(text)
    assert has_own_collector(*launch)
