"""The files that a launch hands its agent. Launches that need the same ones share a folder."""

from __future__ import annotations

import json
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from abplatform.agents.gemini.profile import extension_folder
from abplatform.agents.own_files import read_text
from abplatform.client.files import write_whole
from abplatform.client.laptop import state_folder

KEEP_SECONDS = 30 * 24 * 3600  # after the last launch that used them, since an agent may read them again


def files_folder() -> Path:
    return state_folder() / "launch-files"


def place_of(texts: Mapping[str, str], folder: Path | None = None) -> Path:
    return folder or files_folder() / sha256(json.dumps(texts).encode()).hexdigest()[:16]


def save_files(texts: Mapping[str, str], folder: Path | None = None) -> Path:
    """They are private, because they can hold a copy of the user's own settings."""
    folder = place_of(texts, folder)
    if changed := {name: text for name, text in texts.items() if read_text(folder / name) != text}:
        _remove_unused()
    for name, text in changed.items():
        write_whole(folder / name, text)
    folder.touch()
    return folder


def remove_files() -> Iterator[str]:
    """For `setup --remove`. Yields what it did."""
    for folder in filter(Path.is_dir, (files_folder(), extension_folder())):
        shutil.rmtree(folder)
        yield f"Removed {folder}"


def _remove_unused() -> None:
    with suppress(OSError):
        for folder in files_folder().iterdir():
            if time.time() - folder.stat().st_mtime > KEEP_SECONDS:
                shutil.rmtree(folder)
