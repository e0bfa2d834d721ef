"""`abplatform setup --managed`: the files that IT puts on every machine, in place of shims."""

from __future__ import annotations

from collections.abc import Mapping

from abplatform.agents.dialects import PACKAGES, dialect_of
from abplatform.agents.hooks import json_text
from abplatform.agents.systems import SYSTEMS
from abplatform.client.hooks.install import table_for
from abplatform.client.laptop import MACHINE_FOLDER

_CLIENT = MACHINE_FOLDER / "abplatform.pyz"


def managed_files(settings: Mapping[str, str], system: str) -> dict[str, str]:
    """Each file's text by its path. `settings` has the URL, the key and whatever else `setup` would save."""
    # With -IS, neither a project's virtual environment nor its variables choose what runs.
    python = ("py", "-3", "-IS") if system == "windows" else ("/usr/bin/python3", "-IS")
    url, key = settings["url"].rstrip("/"), settings["key"].strip()
    chosen = {name: value for name, value in settings.items() if value} | {"url": url, "key": key}
    files = {(MACHINE_FOLDER / "settings.json").on(system): json_text(chosen)}
    for command in PACKAGES:
        table = table_for(command, [*python, _CLIENT.on(system), "hook", command], system)
        for file in dialect_of(command).managed_files:
            files[file.path.on(system)] = file.text(url, key, table)
    return files


def managed_text(settings: Mapping[str, str], system: str | None = None) -> str:
    """For one system, or for all. Each file stands under a line `==> PATH <==`."""
    parts = []
    for each in [system] if system else SYSTEMS:
        parts.append(
            f"# {each}: save {settings['url'].rstrip('/')}/client/abplatform.pyz as {_CLIENT.on(each)},\n"
            "# and add each text below to its file. Make these files writable by administrators alone."
        )
        parts += [f"==> {path} <==\n{text}" for path, text in managed_files(settings, each).items()]
    return "\n\n".join(parts)
