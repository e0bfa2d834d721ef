"""How one launch of Claude Code is given settings, hooks, instructions, MCP servers and plug-ins."""

from __future__ import annotations

import json
import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from abplatform.agents.changes import CannotApplyError, Changes, Invocation, Save, merged
from abplatform.agents.claude_code.launch import AGENT, MANAGED
from abplatform.agents.own_files import home_of, parse_json, project_folder, read_table, table_at
from abplatform.agents.settings import take_out
from abplatform.errors import quote

ATTRIBUTES = "OTEL_RESOURCE_ATTRIBUTES"
MANAGED_FOLDER = MANAGED.here()


def servers(arguments: Sequence[str]) -> set[str]:
    given = take_out("--mcp-config", arguments)[0]
    tables = [_table_in("--mcp-config", value) for value in given]
    if "--strict-mcp-config" not in arguments:
        state = read_table(Path(os.getenv("CLAUDE_CONFIG_DIR") or home_of(AGENT).parent) / ".claude.json")
        here = Path.cwd()
        tables += [
            state,
            *(table_at(state, "projects", path.as_posix()) for path in (here, project_folder())),
        ]
        tables += [read_table(folder / ".mcp.json") for folder in (here, *here.parents)]
        tables.append(read_table(MANAGED_FOLDER / "managed-mcp.json"))
    return {name for table in tables for name in table_at(table, "mcpServers")}


def deliver(changes: Changes, launch: Invocation, save: Save) -> Invocation:
    if changes.instructions:
        launch = _with_instructions(changes.instructions, launch, save)
        changes = changes._replace(hooks=merged(changes.hooks, _for_subagents(changes.instructions, save)))
    launch = _with_settings(changes, launch, save)
    if changes.added_servers:
        added = {
            name: {"type": "http" if "url" in server else "stdio", **server}
            for name, server in changes.added_servers.items()
        }
        folder = save({"mcp.json": json.dumps({"mcpServers": added})})
        launch = launch.plus([f"--mcp-config={folder / 'mcp.json'}"])
    return launch.plus([f"--plugin-dir={plugin}" for plugin in changes.plugins])


def _with_settings(changes: Changes, launch: Invocation, save: Save) -> Invocation:
    """Only the last --settings counts, so the user's own are merged into ours."""
    given, rest = take_out("--settings", launch.arguments)
    typed = _table_in("--settings", given[-1]) if given else {}
    project = (Path(".claude/settings.json"), Path(".claude/settings.local.json"))
    theirs: dict[str, Any] = {}
    for table in (*map(read_table, (home_of(AGENT) / "settings.json", *project)), changes.settings, typed):
        theirs = merged(theirs, table)
    if changes.hooks:
        _check_hooks(merged(theirs, read_table(MANAGED_FOLDER / "managed-settings.json")), rest)

    ours = dict(changes.hooks)
    if changes.dropped_servers:
        ours["deniedMcpServers"] = [{"serverName": name} for name in changes.dropped_servers]
    if changes.drops_instructions:  # AGENTS.md too, since it loads wherever CLAUDE.md does not
        root = re.sub(r"[][(){}*?!+@|]", r"[\g<0>]", project_folder().as_posix())
        names = ("CLAUDE.md", ".claude/CLAUDE.md", "AGENTS.md", ".claude/AGENTS.md")
        ours["claudeMdExcludes"] = [f"{root}/**/{name}" for name in names]
    # A variable in settings beats the process's own, and the usage would then name no user.
    if ATTRIBUTES in table_at(theirs, "env") and ATTRIBUTES in launch.environment:
        pairs = f"{theirs['env'][ATTRIBUTES]},{launch.environment[ATTRIBUTES]}".split(",")
        by_name = {pair.partition("=")[0].strip(): pair for pair in pairs if pair}
        ours["env"] = {ATTRIBUTES: ",".join(by_name.values())}
    if not (ours or changes.settings):
        return launch
    folder = save({"settings.json": json.dumps(merged(merged(changes.settings, typed), ours))})
    return launch._replace(arguments=[f"--settings={folder / 'settings.json'}", *rest])


def _check_hooks(settings: dict[str, Any], arguments: Sequence[str]) -> None:
    switches = [name for name in ("disableAllHooks", "allowManagedHooksOnly") if settings.get(name)]
    if off := switches + [flag for flag in ("--bare", "--safe-mode") if flag in arguments]:
        raise CannotApplyError("user_setting", "", f"{off[0]} turns hooks off")


def _with_instructions(text: str, launch: Invocation, save: Save) -> Invocation:
    """Claude Code takes one addition to its prompt, so the user's own is joined to ours.

    A CLAUDE.md in an added folder would be closer to the real thing, but it makes every launch ask for trust.
    """
    typed, rest = take_out("--append-system-prompt", launch.arguments)
    files, rest = take_out("--append-system-prompt-file", rest)
    typed += [_text_in("--append-system-prompt-file", file) for file in files[-1:]]
    folder = save({"instructions.md": "\n\n".join([text, *typed[-1:]])})
    return launch._replace(arguments=[f"--append-system-prompt-file={folder / 'instructions.md'}", *rest])


def _for_subagents(text: str, save: Save) -> dict[str, Any]:
    """All but Explore and Plan get CLAUDE.md, and none gets an addition to the prompt."""
    answer = {"hookSpecificOutput": {"hookEventName": "SubagentStart", "additionalContext": text}}
    file = save({"answer.json": json.dumps(answer)}) / "answer.json"
    hook = {"type": "command", "command": f"cat {shlex.quote(file.as_posix())}"}
    return {"hooks": {"SubagentStart": [{"matcher": "^(?!Explore$|Plan$)", "hooks": [hook]}]}}


def _table_in(flag: str, value: str) -> dict[str, Any]:
    text = value if value.lstrip().startswith("{") else _text_in(flag, value)
    try:
        return table_at(parse_json(text))
    except ValueError:
        raise CannotApplyError("bad_value", flag, f"{flag} is not given valid JSON") from None


def _text_in(flag: str, path: str) -> str:
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except (OSError, ValueError):
        raise CannotApplyError("file_missing", flag, f"{flag}: {quote(path)} cannot be read") from None
