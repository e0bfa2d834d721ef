import json
import os
from pathlib import Path

import pytest

from abplatform.agents.claude_code import profile as claude
from abplatform.agents.codex import profile as codex
from abplatform.agents.gemini import profile as gemini
from abplatform.client.launcher import applying
from abplatform.client.profiles import eligibility


class Home:
    """An empty home with a project in it, and none of the machine's own settings in sight."""

    def __init__(self, root):
        self.root, self.project = root, root / "project"
        (self.project / ".git").mkdir(parents=True)

    def write(self, name, content):
        (path := self.root / name).parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, (str, bytes)) else json.dumps(content)
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return path

    def install(self, profile, files=None, name="lean", place=".config/abplatform"):
        for file, content in {"profile.json": profile, **(files or {})}.items():
            self.write(Path(place, "profiles", name, file), content)


@pytest.fixture
def home(tmp_path, monkeypatch):
    home = Home(tmp_path / "home")
    for name in list(os.environ):
        if name.startswith(
            ("XDG_", "OTEL_", "CLAUDE", "ANTHROPIC_", "CODEX_", "COPILOT_", "GEMINI_", "MAX_")
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home.root))
    monkeypatch.setattr("abplatform.client.laptop.machine_folder", lambda: home.root / "etc")
    for module in (claude, codex, gemini):
        monkeypatch.setattr(module, "MANAGED_FOLDER", home.root / "etc")
    for module in (applying, eligibility):
        monkeypatch.setattr(module, "has_managed_hooks", lambda agent: False)
    monkeypatch.chdir(home.project)
    return home
