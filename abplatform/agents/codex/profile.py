"""How one launch of Codex CLI is given settings, hooks, instructions and MCP servers."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from hashlib import sha256
from typing import Any

from abplatform.agents.changes import CannotApplyError, Changes, Invocation, Save, merged
from abplatform.agents.codex.launch import AGENT, MANAGED
from abplatform.agents.own_files import home_of, read_text
from abplatform.agents.settings import parse_arguments

MANAGED_FOLDER = MANAGED.here()
# Where Codex says that hooks from its command line come from.
_COMMAND_LINE = "C:\\<session-flags>\\config.toml" if os.name == "nt" else "/<session-flags>/config.toml"
_LONG_TEXT = re.compile(r'""".*?"""|\'\'\'.*?\'\'\'', re.DOTALL)
_HEADER_OR_KEY = re.compile(r"""^[ \t]*(?:\[+([\w\-. "']+)\]|([\w\-. "']+)=[ \t]*(\S*))""", re.MULTILINE)
_BARE_KEY = re.compile(r"[\w-]+", re.ASCII)


def servers(arguments: Sequence[str]) -> set[str]:
    """Those that the user's own settings define, and do not switch off."""
    keys = _configured(arguments)
    named = (key.split(".") for key in keys if key.startswith("mcp_servers."))
    return {
        name
        for _, name, *field in named
        if field in ([], ["command"], ["url"]) and keys.get(f"mcp_servers.{name}.enabled") != "false"
    }


def deliver(changes: Changes, launch: Invocation, save: Save) -> Invocation:
    if changes.plugins:
        raise CannotApplyError("profile_lacks_agent", "", "Codex cannot load a plug-in for one launch")
    keys = _configured(launch.arguments)
    ours: dict[str, Any] = {
        # A launch's settings cannot reach the shared server, and Codex warns of that unless it is not wanted.
        # Unlike --no-daemon, this does no harm to a release that has no such server.
        "features": {"daemon_auto_start": False},
        "mcp_servers": {
            **changes.added_servers,
            **{name: {"enabled": False} for name in changes.dropped_servers},
        },
    }
    if changes.instructions:
        if "developer_instructions" in keys:
            raise CannotApplyError("user_setting", "", "your own developer_instructions would be lost")
        ours["developer_instructions"] = changes.instructions
    if changes.drops_instructions:
        ours["project_doc_max_bytes"] = 0
    if changes.hooks:
        if keys.get("features.hooks") == "false" or keys.get("allow_managed_hooks_only") == "true":
            raise CannotApplyError("user_setting", "", "Codex's settings turn hooks off")
        ours["hooks"] = {**changes.hooks["hooks"], "state": dict(_trust(changes.hooks["hooks"]))}
    flat = _flat(merged(changes.settings, ours))
    launch = launch.plus([word for key, value in flat for word in ("-c", f"{key}={_toml(value)}")])
    _check_servers(launch.arguments)
    return launch


def _check_servers(arguments: Sequence[str]) -> None:
    """Codex does not start if a setting is about a server that nothing defines."""
    keys = _configured(arguments)
    for name, _ in parse_arguments(arguments, AGENT):
        found = re.match(r"-c (mcp_servers\.([^.]+))\.", name)
        if found and not keys.keys() & {found[1], f"{found[1]}.command", f"{found[1]}.url"}:
            raise CannotApplyError("mcp_server_missing", found[2], f"there is no MCP server {found[2]}")


def _configured(arguments: Sequence[str]) -> dict[str, str]:
    """Each dotted key with its value's first word, which is all that we need: Python 3.9 reads no TOML.

    A project's own file is left out, because Codex reads it only where the project is trusted.
    """
    typed = {name: value or "" for name, value in parse_arguments(arguments, AGENT)}
    layers = ["config.toml", *(f"{typed[flag]}.config.toml" for flag in ("-p", "--profile") if flag in typed)]
    paths = [MANAGED_FOLDER / "config.toml", *(home_of(AGENT) / name for name in layers)]
    keys = {}
    for path in (*paths, MANAGED_FOLDER / "requirements.toml"):
        table = ""
        for header, key, value in _HEADER_OR_KEY.findall(_LONG_TEXT.sub('""', read_text(path))):
            if header:
                table = f"{header}."
            else:
                keys[re.sub(r"""["' ]""", "", table + key)] = value.partition("#")[0]
    return keys | {name.removeprefix("-c "): value for name, value in typed.items() if name.startswith("-c ")}


def _trust(hooks: Mapping[str, Any]) -> Iterator[tuple[str, dict[str, str]]]:
    """Codex skips a hook whose hash it has not been given. This vouches for ours and for no other."""
    for event, groups in hooks.items():
        name = re.sub(r"(?<=.)[A-Z]", r"_\g<0>", event).lower()
        for place, group in enumerate(groups):
            for number, handler in enumerate(group["hooks"]):
                identity = {
                    **group,
                    "event_name": name,
                    "hooks": [{"async": False, "timeout": 600, **handler}],
                }
                text = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
                digest = sha256(text.encode()).hexdigest()
                yield f"{_COMMAND_LINE}:{name}:{place}:{number}", {"trusted_hash": f"sha256:{digest}"}


def _flat(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Key by key, so that a -c of the user's replaces no more than it names."""
    for key, value in table.items():
        if isinstance(value, dict) and all(map(_BARE_KEY.fullmatch, value)):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_toml(key)}={_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_toml, value)) + "]"
    if value is None:
        raise CannotApplyError("profile_invalid", "", "Codex's settings cannot hold null")
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
