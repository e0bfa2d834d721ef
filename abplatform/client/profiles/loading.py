"""Find a profile by its name, and read what it asks of one agent."""

from __future__ import annotations

import codecs
import json
import os
import re
from collections.abc import Iterator, Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

from abplatform.agents.agent import Agent
from abplatform.agents.changes import CannotApplyError, Changes
from abplatform.agents.own_files import parse_json, project_folder
from abplatform.agents.settings import Setting, parse_arguments
from abplatform.agents.stock import AGENTS
from abplatform.client.laptop import profile_folders
from abplatform.errors import InputError, quote, unknown
from abplatform.text import PROFILE_NAME, scalar_text

MAX_TEXT_BYTES = 1_000_000
MAX_FOLDER_BYTES = 50_000_000  # every launch hashes them
_FOR_ANY_AGENT = {"hooks": list, "instructions": dict, "mcp_servers": dict}
_FOR_ONE_AGENT = {**_FOR_ANY_AGENT, "settings": (dict, str), "plugins": list, "env": dict, "args": list}
_AT_THE_TOP = {**_FOR_ANY_AGENT, "description": str, **dict.fromkeys(AGENTS, (dict, type(None)))}
_SERVER_NAME = re.compile(r"[\w-]+", re.ASCII)
_OF_A_SERVER = {"command": str, "args": list, "env": dict, "url": str}


class Profile(NamedTuple):
    name: str
    folder: Path
    hooks: list[Any]  # as they are declared
    settings: list[Setting]  # its flags and variables
    changes: Changes

    @property
    def needs_launch(self) -> bool:
        """Whether it does more than a hook can, which is to run hooks and to add instructions."""
        return bool(self.settings) or any(self.changes._replace(instructions=""))

    def digest(self) -> str:
        """The same on every system, although a Windows checkout has other line ends."""
        digest, size = sha256(), 0
        try:
            for path in _files_in(self.folder):
                if (size := size + path.stat().st_size) > MAX_FOLDER_BYTES:
                    raise self.invalid(f"it holds over {MAX_FOLDER_BYTES // 10**6} MB")
                digest.update(os.fsencode(path.relative_to(self.folder).as_posix()) + b"\0")
                digest.update(sha256(path.read_bytes().replace(b"\r\n", b"\n")).digest())
        except OSError as error:
            raise self.invalid(f"{error.filename}: {error.strerror}") from None
        return digest.hexdigest()[:12]

    def invalid(self, problem: str) -> CannotApplyError:
        return _invalid(self.name, problem.removesuffix("."))


def load_profile(name: str, agent: Agent) -> Profile:
    if not PROFILE_NAME.fullmatch(name):
        raise CannotApplyError("profile_invalid", "", f"{quote(name)} cannot be the name of a profile")
    folder = next((place / name for place in profile_folders() if (place / name).is_dir()), None)
    if folder is None:
        raise CannotApplyError("profile_missing", name, f"the profile {name} is not installed")
    try:
        document = _checked(_json_in(folder / "profile.json"), _AT_THE_TOP, "profile.json")
        own = document.get(agent.command, {})
        asked = {key: document[key] for key in _FOR_ANY_AGENT if key in document}
        asked |= _checked(own or {}, _FOR_ONE_AGENT, agent.command)
        hooks = asked.get("hooks", [])
        profile = Profile(name, folder, hooks, _settings(asked, folder, agent), _changes(asked, folder))
    except CannotApplyError:
        raise
    except OSError as error:
        raise _invalid(name, f"{error.filename}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise _invalid(name, str(error).removesuffix(".")) from None
    # An agent's empty section says that doing nothing is meant, as in a control.
    if own is None or not (hooks or profile.settings or any(profile.changes) or agent.command in document):
        message = f"the profile {name} has nothing for {agent.command}"
        raise CannotApplyError("profile_lacks_agent", name, message)
    return profile


def _settings(asked: Mapping[str, Any], folder: Path, agent: Agent) -> list[Setting]:
    flags, env = parse_arguments(_words(asked.get("args", []), folder, "args"), agent), asked.get("env", {})
    if stray := [flag.name for flag in flags if not flag.is_argument]:
        raise InputError(f"args: {quote(stray[0])} follows no flag. Repeat a flag for each of its values")
    if odd := [name for name in env if not name.isidentifier()]:
        raise InputError(f"env: {quote(odd[0])} cannot be the name of a variable")
    return flags + list(map(Setting, env, _words(list(env.values()), folder, "env")))


def _changes(asked: Mapping[str, Any], folder: Path) -> Changes:
    settings, file = asked.get("settings", {}), None
    if isinstance(settings, str):
        file = _inside(folder, settings)
        if not isinstance(settings := _json_in(file), dict):
            raise InputError(f"{file.name} must hold a JSON object")
    instructions = _checked(asked.get("instructions", {}), {"add": str, "replace": str}, "instructions")
    servers = _checked(asked.get("mcp_servers", {}), {"add": dict, "drop": list}, "mcp_servers")
    return Changes(
        settings=_filled(settings, folder),
        settings_file=file,
        instructions="\n\n".join(_instructions(path, folder) for path in instructions.values()),
        drops_instructions="replace" in instructions,
        added_servers={name: _server(name, given, folder) for name, given in servers.get("add", {}).items()},
        dropped_servers=_words(servers.get("drop", []), folder, "mcp_servers.drop"),
        plugins=tuple(
            str(_inside(folder, path)) for path in _words(asked.get("plugins", []), folder, "plugins")
        ),
    )


def _server(name: str, given: object, folder: Path) -> dict[str, Any]:
    place = f"the MCP server {quote(name)}"
    server: dict[str, Any] = _filled(_checked(given, _OF_A_SERVER, place), folder)
    if not _SERVER_NAME.fullmatch(name):
        raise InputError(f"{place} needs a name of letters, digits, dashes and underscores")
    if len(server.keys() & {"command", "url"}) != 1:
        raise InputError(f"{place} needs either a command or a url")
    if "args" in server:
        server["args"] = list(_words(server["args"], folder, f"{place}: args"))
    if env := server.get("env"):
        server["env"] = dict(zip(env, _words(list(env.values()), folder, f"{place}: env")))
    return server


def _instructions(path: str, folder: Path) -> str:
    if (in_project := path.removeprefix("{project}/")) == path:
        return _text_of(_inside(folder, path)).strip()
    try:
        return _text_of(_inside(project_folder(), in_project)).strip()
    except (OSError, ValueError):
        message = f"this project has no {quote(in_project)}, which the profile {folder.name} needs"
        raise CannotApplyError("file_missing", folder.name, message) from None


def _inside(folder: Path, path: str) -> Path:
    """Only what the folder holds is in its hash, and a project's link must not send the model a secret."""
    found = (folder / path.removeprefix("{profile}/")).resolve(strict=True)
    if not found.is_relative_to(folder.resolve()):
        raise InputError(f"{quote(path)} is outside its folder")
    return found


def _json_in(path: Path) -> object:
    try:
        return parse_json(_text_of(path))
    except json.JSONDecodeError as error:
        raise InputError(f"{path.name}, line {error.lineno}, is not valid JSON: {error.msg}") from None


def _text_of(path: Path) -> str:
    with path.open("rb") as file:
        if len(content := file.read(MAX_TEXT_BYTES + 1)) > MAX_TEXT_BYTES:
            raise InputError(f"{path.name} is over {MAX_TEXT_BYTES // 10**6} MB")
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # as PowerShell saves it
    try:
        return content.decode("utf-16" if is_wide else "utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError:
        raise InputError(f"{path.name} must be saved as UTF-8") from None


def _checked(table: object, kinds: Mapping[str, Any], place: str) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise InputError(f"{place} must be a JSON object")
    for key, value in table.items():
        if key not in kinds:
            raise InputError(f"{place}: {unknown('key', key, kinds)}")
        if not isinstance(value, kinds[key]):
            wanted = {list: "a list", str: "text"}.get(kinds[key], "a JSON object")
            raise InputError(f"{place}: {key} must be {wanted}")
    return table


def _words(values: list[Any], folder: Path, place: str) -> tuple[str, ...]:
    words = [scalar_text(value) for value in values]
    if any(word is None or "\0" in word for word in words):
        raise InputError(f"{place} can hold only text and numbers")
    return tuple(_filled(words, folder))


def _filled(value: Any, folder: Path) -> Any:
    if isinstance(value, dict):
        return {key: _filled(item, folder) for key, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, folder) for item in value]
    return value.replace("{profile}", str(folder)) if isinstance(value, str) else value


def _files_in(folder: Path) -> Iterator[Path]:
    """But for those that Python, git and file managers leave behind."""
    for place, folders, names in os.walk(folder):
        folders[:] = sorted(set(folders) - {"__pycache__", ".git"})
        paths = (Path(place, name) for name in sorted(set(names) - {".DS_Store", "Thumbs.db"}))
        yield from filter(Path.is_file, paths)


def _invalid(name: str, problem: str) -> CannotApplyError:
    return CannotApplyError("profile_invalid", name, f"the profile {name} cannot be used: {problem}")
