"""The outputs that hooks replaced, kept for a day so that the agent can go back to them."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from abplatform.agents.hooks import REPLACED_MARK
from abplatform.client.files import delete_older
from abplatform.client.hooks.state import digest, read, write
from abplatform.client.laptop import state_folder

KEPT_SECONDS = 24 * 3600
_FOLDER = "abplatform-originals"


def save(text: str, inside: Path | None) -> Path:
    """Only the user can read it. `inside` is a folder of the agent's, where it would ask to read ours."""
    path = new_path(inside)
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if inside:
        write(_elsewhere() / digest(str(path.parent)), {"parent": str(inside)})
    path.touch(mode=0o600, exist_ok=False)
    path.write_bytes(text.encode(errors="replace"))
    return path


def new_path(inside: Path | None) -> Path:
    return (inside or state_folder()) / _FOLDER / f"{os.urandom(6).hex()}.txt"


def with_pointer(shorter: str, original: Path) -> str:
    return f"{shorter}\n{REPLACED_MARK} View {original} for the original.]"


def delete_expired() -> None:
    for folder in _folders():
        delete_older(folder, KEPT_SECONDS)
    delete_older(_elsewhere(), 2 * KEPT_SECONDS)


def remove_all() -> Iterator[str]:
    """With the rest of what hooks keep, which also ends the relay."""
    from shutil import rmtree

    for folder in filter(Path.is_dir, [*_folders(), _elsewhere().parent]):
        rmtree(folder, ignore_errors=True)
        yield f"Removed {folder}"


def _folders() -> list[Path]:
    parents = (read(note).get("parent") for note in _elsewhere().glob("*"))
    return [Path(parent, _FOLDER) for parent in (state_folder(), *parents) if parent]


def _elsewhere() -> Path:
    return state_folder() / "hooks" / "originals-elsewhere"
