"""What a user's machine knows: the server, the user's id, and what its owner allows."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from abplatform.agents.systems import SystemPath
from abplatform.client.connection import Connection
from abplatform.client.files import write_whole
from abplatform.client.server_clock import ServerClock
from abplatform.errors import InputError
from abplatform.text import pseudonym, safe_id, scalar_text

SHIM_MARK = "# added by abplatform setup"
IS_WINDOWS = os.name == "nt"
MACHINE_FOLDER = SystemPath("/etc", "/Library/Application Support", "%ProgramData%") / "abplatform"


class Laptop(NamedTuple):
    connection: Connection
    allowed: frozenset[str]  # flags and variables that variants may set, beyond the known knobs
    attributes: Mapping[str, str]  # for targeting
    given_user: str  # as it was typed, so it can be an address, and never leaves this machine


def user_folder(variable: str, under_home: str) -> Path:
    return Path(os.getenv(variable) or os.path.expanduser(f"~/{under_home}")) / "abplatform"  # noqa: PTH111 (Path raises with no home)


def config_folder() -> Path:
    return user_folder("XDG_CONFIG_HOME", ".config")


def profile_folders() -> tuple[Path, Path]:
    """IT's comes first, so that a forgotten copy of the user's does not stand in for it."""
    return machine_folder() / "profiles", config_folder() / "profiles"


def state_folder() -> Path:
    return user_folder("XDG_STATE_HOME", ".local/state")


def shim_folder() -> Path:
    return user_folder("XDG_DATA_HOME", ".local/share") / "bin"


def machine_folder() -> Path:
    """Where an administrator puts what is for every user of the machine."""
    return MACHINE_FOLDER.here()


def client_root() -> Path:
    """The folder or the .pyz file that holds this code."""
    return Path(__file__).absolute().parents[2]


def own_command() -> list[str]:
    """Starts this client again. It imports nothing from the current folder, PYTHONPATH or site-packages."""
    root = client_root()
    return [sys.executable, "-IS", str(root if root.is_file() else root / "abplatform/client/__main__.py")]


def saved_settings(folder: Path | None = None) -> dict[str, str]:
    path = (folder or config_folder()) / "settings.json"
    try:
        saved = json.loads(path.read_bytes())
    except FileNotFoundError:
        return {}
    except (OSError, ValueError):
        saved = None
    if not isinstance(saved, dict):
        raise InputError(f"{path} cannot be read. Delete it, and run `abplatform setup` again.")
    return {name: scalar_text(value) or "" for name, value in saved.items()}


def save_settings(settings: Mapping[str, str]) -> Path:
    path = config_folder() / "settings.json"
    write_whole(path.resolve(), json.dumps(settings, indent=2) + "\n")  # it may be a link among dotfiles
    return path


def setting(name: str) -> str:
    """From the environment, or else as `setup` saved it, or else as an administrator did."""
    if given := os.getenv(f"ABPLATFORM_{name.upper()}"):
        return given
    return saved_settings().get(name) or _for_the_machine(name)


def _for_the_machine(name: str) -> str:
    shared = saved_settings(machine_folder())
    if name not in shared:
        return ""
    if name != "url" and shared.get("url", "").rstrip("/") != setting("url").rstrip("/"):
        return ""  # its key is for its own server alone
    if name != "user":
        return shared[name]
    user = os.path.expandvars(shared[name])
    return "" if "$" in user or "%" in user else user  # a variable is not set: many people would be one user


def is_on(name: str) -> bool:
    return setting(name).lower() in ("true", "1", "yes", "on")


def named_servers() -> frozenset[str]:
    """The MCP servers whose names may be sent."""
    return frozenset(setting("mcp_names").replace(",", " ").split())


def skipped_folders() -> list[str]:
    """Those of every source, so that no list undoes another."""
    saved = (saved_settings(folder).get("skip_folders", "") for folder in (config_folder(), machine_folder()))
    listed = os.pathsep.join([os.getenv("ABPLATFORM_SKIP_FOLDERS", ""), *saved])
    folders = listed.replace("\n", os.pathsep).split(os.pathsep)  # a line break parts them on any system
    return [os.path.expanduser(folder) for folder in folders if folder]  # noqa: PTH111


def this_laptop() -> Laptop:
    if not (setting("url") and setting("key")):
        raise InputError(
            "No server is set. Run `abplatform setup`, or set ABPLATFORM_URL and ABPLATFORM_KEY."
        )
    pairs = (pair.partition("=") for pair in setting("attributes").split(",") if "=" in pair)
    return Laptop(
        Connection(setting("url"), setting("key"), ServerClock()),
        frozenset(name.strip() for name in setting("allow").split(",")),
        {name.strip(): value.strip() for name, _, value in pairs},
        setting("user"),
    )


def has_user() -> bool:
    return bool(setting("user")) or (config_folder() / "user-id").exists()


def user_id() -> str:
    """The id that the user was given, or else a random one that this machine keeps."""
    return safe_id(given) if (given := setting("user")) else random_user_id()


def random_user_id() -> str:
    path = config_folder() / "user-id"
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="ascii") as file:
            file.write(pseudonym(os.urandom(16).hex()))
    with suppress(OSError, ValueError):
        if kept := path.read_text(encoding="ascii").strip():
            return safe_id(kept)
    import platform  # for a home that cannot be written

    return pseudonym(f"{platform.node()} {os.getenv('USERNAME') if IS_WINDOWS else os.getuid()}")
