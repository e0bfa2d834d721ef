"""How one launch of Gemini CLI is given settings, hooks, instructions and fewer MCP servers."""

from __future__ import annotations

import json
import os
import stat
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any

from abplatform.agents.changes import CannotApplyError, Changes, Invocation, Save
from abplatform.agents.gemini.launch import AGENT, MANAGED
from abplatform.agents.own_files import home_of, read_table, table_at
from abplatform.agents.settings import take_out

MANAGED_FOLDER = MANAGED.here()
_ALLOWED = "--allowed-mcp-server-names"
_INSTRUCTIONS = "ABPLATFORM_INSTRUCTIONS"
_DEFAULTS = "GEMINI_CLI_SYSTEM_DEFAULTS_PATH"


def extension_folder() -> Path:
    """Gemini CLI reads a launch's settings only from a file of root's, so we bring an extension."""
    return home_of(AGENT) / ".gemini/extensions/abplatform"


def servers(arguments: Sequence[str]) -> set[str]:
    layers = _layers()
    extensions = map(read_table, extension_folder().parent.glob("*/gemini-extension.json"))
    names = {name for table in (*layers, *extensions) for name in table_at(table, "mcpServers")}
    if typed := take_out(_ALLOWED, arguments)[0]:
        return names & {name.strip() for name in ",".join(typed).split(",")}
    for rules in (table_at(layer, "mcp") for layer in layers):
        names = (names & set(rules.get("allowed", names))) - set(rules.get("excluded", ()))
    return names


def deliver(changes: Changes, launch: Invocation, save: Save) -> Invocation:
    # It skips, with only a warning, a program in these settings that anybody but root could change.
    has_programs = any(
        "command" in table_at(each) for each in table_at(changes.settings, "mcpServers").values()
    )
    for is_asked, what in (
        (changes.drops_instructions, "leave GEMINI.md out"),
        (changes.added_servers or has_programs, "add an MCP server"),
        (changes.plugins, "load a plug-in"),
    ):
        if is_asked:
            raise CannotApplyError("profile_lacks_agent", "", f"Gemini CLI cannot {what} for one launch")
    if changes.settings:
        launch = launch.plus((), {_DEFAULTS: _as_defaults(changes.settings_file)})
    if changes.hooks and any(table_at(layer, "hooksConfig").get("enabled") is False for layer in _layers()):
        raise CannotApplyError("user_setting", "", "hooksConfig turns hooks off")
    if changes.hooks or changes.instructions:
        launch = _with_extension(changes, launch, save)
    if changes.dropped_servers:
        # The flag overrides the lists in settings, so it names only what they allow. Empty, it allows all.
        kept = sorted(servers(launch.arguments) - set(changes.dropped_servers)) or ["(none)"]
        rest = take_out(_ALLOWED, launch.arguments)[1]
        launch = launch._replace(arguments=[f"{_ALLOWED}={','.join(kept)}", *rest])
    return launch


def _system_files() -> tuple[Path, Path]:
    settings = Path(os.getenv("GEMINI_CLI_SYSTEM_SETTINGS_PATH") or MANAGED_FOLDER / "settings.json")
    return Path(os.getenv(_DEFAULTS) or settings.with_name("system-defaults.json")), settings


def _layers() -> list[dict[str, Any]]:
    defaults, system = _system_files()
    own = (folder / ".gemini/settings.json" for folder in (home_of(AGENT), Path()))
    return [read_table(path) for path in (defaults, *own, system)]


def _with_extension(changes: Changes, launch: Invocation, save: Save) -> Invocation:
    """Every launch loads it, so a variable picks the instructions. An added folder would ask for trust."""
    choices = read_table(extension_folder().with_name("extension-enablement.json"))
    if (
        any(word.partition("=")[0] in ("-e", "--extensions") for word in launch.arguments)
        or any(table_at(layer, "security").get("allowedExtensions") for layer in _layers())
        or any(rule.startswith("!") for rule in table_at(choices, "abplatform").get("overrides", ()))
    ):
        raise CannotApplyError("user_setting", "", "the extension abplatform is left out")
    files = {"hooks/hooks.json": json.dumps(changes.hooks or {"hooks": {}})}
    if changes.instructions:
        name = sha256(changes.instructions.encode()).hexdigest()[:16]
        files[f"{name}.md"] = changes.instructions
        launch = launch.plus((), {_INSTRUCTIONS: name})
    manifest = {"name": "abplatform", "version": "1", "contextFileName": f"${{{_INSTRUCTIONS}:-none}}.md"}
    save({**files, "gemini-extension.json": json.dumps(manifest)}, extension_folder())
    return launch


def _as_defaults(file: Path | None) -> str:
    """As the lowest layer of settings, where they cannot displace what IT enforces."""
    if _system_files()[0].exists():
        raise CannotApplyError("user_setting", "", "this machine's own system-defaults.json would be lost")
    if file is None or not all(map(_is_roots_alone, (file, *file.parents))):
        message = "Gemini CLI takes settings only from a file that none but root can change"
        raise CannotApplyError("profile_lacks_agent", "", message)
    return str(file)


def _is_roots_alone(path: Path) -> bool:
    """Never so on Windows, where the mode does not tell."""
    status = path.stat()
    return status.st_uid == 0 and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
