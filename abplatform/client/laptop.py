"""What a user's machine knows: the server, the user's id, and what its owner allows."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from abplatform.client.connection import Connection
from abplatform.client.server_clock import ServerClock
from abplatform.errors import InputError
from abplatform.text import pseudonym, safe_id

SHIM_MARK = "# added by abplatform setup"


class Laptop(NamedTuple):
    connection: Connection
    allowed: frozenset[str]  # flags and variables that variants may set, beyond the known knobs
    attributes: Mapping[str, str]  # for targeting
    given_user: str  # as it was typed, so it can be an address, and never leaves this machine


def user_folder(variable: str, under_home: str) -> Path:
    return Path(os.getenv(variable) or os.path.expanduser(f"~/{under_home}")) / "abplatform"  # noqa: PTH111 (Path raises with no home)


def config_folder() -> Path:
    return user_folder("XDG_CONFIG_HOME", ".config")


def state_folder() -> Path:
    return user_folder("XDG_STATE_HOME", ".local/state")


def shim_folder() -> Path:
    return user_folder("XDG_DATA_HOME", ".local/share") / "bin"


def saved_settings() -> dict[str, str]:
    path = config_folder() / "settings.json"
    try:
        saved = json.loads(path.read_bytes())
    except FileNotFoundError:
        return {}
    except (OSError, ValueError):
        saved = None
    if not isinstance(saved, dict):
        raise InputError(f"{path} cannot be read. Delete it, and run `abplatform setup` again.")
    return {name: str(value) for name, value in saved.items()}


def save_settings(settings: Mapping[str, str]) -> Path:
    config_folder().mkdir(parents=True, exist_ok=True)
    path = config_folder() / "settings.json"
    path.touch(mode=0o600)  # it holds the key
    path.write_text(json.dumps(settings, indent=2) + "\n", encoding="utf-8")
    return path


def setting(name: str) -> str:
    """From the environment, or else as `setup` saved it: an editor does not see a shell's variables."""
    return os.getenv(f"ABPLATFORM_{name.upper()}") or saved_settings().get(name, "")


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
    if given := setting("user"):
        return safe_id(given)
    path = config_folder() / "user-id"
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="ascii") as file:
            file.write(pseudonym(os.urandom(16).hex()))
    with suppress(OSError, ValueError):
        if kept := path.read_text(encoding="ascii").strip():
            return safe_id(kept)
    return pseudonym(f"{os.uname().nodename} {os.getuid()}")  # a home that cannot be written
