"""Problems with the folder of definition files."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from abplatform.config.folder import Folder, find_definitions
from abplatform.config.run import Run
from abplatform.errors import InputError
from abplatform.server.status.record import Problem
from abplatform.store.db import shared_settings

if TYPE_CHECKING:
    from sqlalchemy import Connection


def of_files(connection: "Connection", runs: Mapping[str, Run], path: Path | None, now: int) -> list[Problem]:
    """`path` is the folder that this server watches, if any."""
    errors = shared_settings.file_errors(connection)
    if path is None:
        return [_unapplied(error, Folder(), runs) for error in errors]
    try:
        folder = find_definitions(path)
    except (InputError, OSError):
        return [
            Problem(
                topic="files",
                level="attention",
                title=f"The folder {path} is missing, or cannot be read.",
                details=["The experiments that were applied before go on as they were."] * bool(runs),
                fix="Restore the folder, create it with `abplatform init`, or set `ABPLATFORM_EXPERIMENTS` "
                "and restart the server.",
            )
        ]
    shared: Mapping[shared_settings.Name, Path | None] = {"metrics": folder.metrics, "prices": folder.prices}
    lost = [n for n, file in shared.items() if not file and shared_settings.read(connection, n, "{}") != "{}"]
    return [*(_unapplied(error, folder, runs) for error in errors), *_deleted(folder, runs, lost, now)]


def _unapplied(error: str, folder: Folder, runs: Mapping[str, Run]) -> Problem:
    key = next((key for key, paths in folder.experiments.items() if error.startswith(f"{paths[0]}:")), None)
    file = folder.experiments[key][0].name if key else ""
    if key is None:
        title = "A file cannot be applied. Its last good version stays in force, if it had one."
    elif key in runs:
        title = f"The latest edit of {file} cannot be applied, so its experiment goes on as it was."
    else:
        title = f"The file {file} has never been valid, so its experiment is not served."
    fix = "Correct the file. The server applies it as soon as you save it."
    return Problem(topic="files", level="attention", title=title, details=[error], fix=fix)


def _deleted(folder: Folder, runs: Mapping[str, Run], shared: Sequence[str], now: int) -> Iterator[Problem]:
    for key, run in runs.items():
        if key not in folder.experiments and (state := run.state(now)) in ("scheduled", "running", "shipped"):
            yield Problem(
                topic="files",
                level="attention",
                title=f"The file {key}.yaml is gone, but its experiment is still {state}.",
                fix="Restore the file. To end the experiment and give everybody the control, "
                "run `abplatform apply --prune`.",
                link=f"/experiments/{quote(key)}",
            )
    for name in shared:
        yield Problem(
            topic="files",
            level="attention",
            title=f"The file {name}.yaml is gone, but its {name} are still in force.",
            fix=f"Restore the file, or run `abplatform apply --prune` to drop those {name}.",
        )
