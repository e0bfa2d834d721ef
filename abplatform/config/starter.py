"""What `init` writes: example files, and JSON Schemas for editors."""

import json
from importlib.resources import files
from pathlib import Path
from typing import Any

from abplatform.config.folder import EXPERIMENT
from abplatform.config.metric import METRICS
from abplatform.config.prices import PRICES

STARTER_FILES = ("view-line-numbers.yaml", "metrics.yaml", "prices.yaml")


def example_text(name: str) -> str:
    return files("abplatform.experiments").joinpath(name).read_text(encoding="utf-8")


def write_profile(name: str, directory: Path) -> Path:
    """Copy a ready profile into the folder `profiles`, unless the team has its own copy there."""
    if not (folder := directory / "profiles" / name).exists():
        folder.mkdir(parents=True)
        for file in files("abplatform.examples").joinpath("profiles", name).iterdir():
            if file.is_file():
                (folder / file.name).write_bytes(file.read_bytes())
    return folder


def json_schemas() -> dict[str, dict[str, Any]]:
    experiment = EXPERIMENT.json_schema()
    variants = experiment["properties"]["variants"]
    variants["type"] = ["object", "array"]
    experiment["$defs"]["Variant"]["type"] = ["object", "null"]
    # A file of comments alone is an empty definition.
    metrics, prices = ({**adapter.json_schema(), "type": ["object", "null"]} for adapter in (METRICS, PRICES))
    return {"experiment": experiment, "metrics": metrics, "prices": prices}


def write_starter(directory: Path) -> dict[Path, bool]:
    """Return each file, and whether it was written. Definitions are never overwritten; schemas are."""
    (directory / "schemas").mkdir(parents=True, exist_ok=True)
    written = {directory / name: not (directory / name).exists() for name in STARTER_FILES}
    for path, is_new in written.items():
        if is_new:
            path.write_text(example_text(path.name), encoding="utf-8")
    for name, schema in json_schemas().items():
        path = directory / "schemas" / f"{name}.json"
        path.write_text(json.dumps(schema, indent=2) + "\n", encoding="utf-8")
        written[path] = True
    return written
