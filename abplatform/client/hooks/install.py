"""The settings that make an agent run `abplatform hook`."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence
from contextlib import suppress

from abplatform.agents.agent import Agent
from abplatform.agents.dialects import dialect_of
from abplatform.agents.hooks import Json
from abplatform.agents.systems import THIS_SYSTEM
from abplatform.client.laptop import own_command

# A launch that brings its own hook says so, and a managed one that we did not see then stands back.
LAUNCHER_HOOK = {"ABPLATFORM_HOOK": "launcher"}


def hook_settings(agent: Agent) -> Json:
    """For one launch, which must also set LAUNCHER_HOOK."""
    return table_for(agent.command, [*own_command(), "hook", agent.command, "--launched"], THIS_SYSTEM)


def table_for(command: str, words: Sequence[str], system: str) -> Json:
    dialect = dialect_of(command)
    if system == "windows":
        words = [word.replace("\\", "/") for word in words]
    line = shlex.join(words)
    if system == "windows" and dialect.uses_powershell and "'" in line:
        line = "& " + " ".join("'" + word.replace("'", "''") + "'" for word in words)
    # Python exits with 2 if the client was deleted, and agents take that for a veto.
    return dialect.table(f"{line} ; exit 0")


def has_managed_hooks(agent: Agent) -> bool:
    ours = re.compile(rf"abplatform\S* hook {agent.command}\b")
    for file in dialect_of(agent.command).managed_files:
        with suppress(OSError):
            path = file.path.here()
            if file.holds_hooks and ours.search(path.read_text(encoding="utf-8", errors="replace")):
                return True
    return False
