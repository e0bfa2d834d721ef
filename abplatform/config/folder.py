"""The folder of definition files."""

import re
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import TypeAdapter

from abplatform.config.experiment import Experiment
from abplatform.config.yaml_file import YamlFile
from abplatform.errors import InputError, quote

EXPERIMENT = TypeAdapter(Experiment)
EXPERIMENT_KEY = re.compile(r"\w[\w.-]{0,99}")


@dataclass
class Folder:
    """The definition files at a path. For one file, that is itself and the metrics and prices beside it."""

    experiments: dict[str, list[Path]] = field(default_factory=dict)
    metrics: Path | None = None
    prices: Path | None = None


def check_new_key(key: str) -> None:
    if not EXPERIMENT_KEY.fullmatch(key):
        raise InputError(
            f"The key {quote(key)} can hold only letters, digits, dots, dashes and underscores, 100 at most."
        )
    if key.lower() in ("metrics", "prices"):
        raise InputError(f"{key}.yaml is the file of your {key.lower()}. Choose another key.")


def definition_files(directory: Path) -> list[Path]:
    return sorted(
        path
        for path in directory.iterdir()
        if path.suffix.lower() in (".yaml", ".yml") and not path.name.startswith((".", "#", "~"))
    )


def find_definitions(path: Path) -> Folder:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder. `abplatform init` creates one.")
    files = definition_files(path if path.is_dir() else path.parent)
    if path.is_file() and path not in files:
        raise InputError(f"{path}: the name of a definition file ends in .yaml or .yml.")
    folder = Folder()
    for file in files:
        if file.stem.lower() == "metrics":
            folder.metrics = file
        elif file.stem.lower() == "prices":
            folder.prices = file
        elif path.is_dir() or file == path:
            folder.experiments.setdefault(unicodedata.normalize("NFC", file.stem), []).append(file)
    return folder


def read_experiment(key: str, paths: list[Path]) -> tuple[Experiment, YamlFile]:
    if len(paths) > 1:
        raise InputError(f"{paths[0]}: {paths[1].name} defines the same experiment. Keep one.")
    if not EXPERIMENT_KEY.fullmatch(key):
        raise InputError(
            f"{paths[0]}: the name {quote(key)} is the flag's key, so it can hold only "
            "letters, digits, dots, dashes and underscores, 100 at most. Rename the file."
        )
    file = YamlFile(paths[0])
    if file.data is None:
        raise InputError(f"{paths[0]}:1: is empty. An experiment needs `variants` and `primary`.")
    return file.parse(EXPERIMENT), file
