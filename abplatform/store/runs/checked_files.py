"""Read and check definition files. That takes long, so it is done before any writer is kept waiting."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from abplatform.client.gateway.changes import SettingError, part_of, read_change
from abplatform.config.experiment import Experiment
from abplatform.config.fields import PlacedError
from abplatform.config.folder import find_definitions, read_experiment
from abplatform.config.metric import METRICS, read_metrics
from abplatform.config.prices import PRICES
from abplatform.config.profiles import check_profile_names
from abplatform.config.yaml_file import YamlFile
from abplatform.errors import InputError
from abplatform.events import GATEWAY
from abplatform.store.db import shared_settings


class PlanFile(NamedTuple):
    plan: Experiment
    file: YamlFile


@dataclass
class CheckedFiles:
    keys: set[str]  # of all experiments that have a file, even a broken one
    plans: dict[str, PlanFile] = field(default_factory=dict)
    shared: dict[shared_settings.Name, str] = field(default_factory=dict)  # metrics and prices, as JSON
    errors: list[str] = field(default_factory=list)


def read_files(path: Path, *, prune: bool) -> CheckedFiles:
    """With `prune`, a missing file of metrics or prices counts as an empty one."""
    folder = find_definitions(path)
    found = CheckedFiles(set(folder.experiments))
    if folder.metrics or prune:
        with collecting(found.errors):
            metrics = read_metrics(folder.metrics) if folder.metrics else {}
            found.shared["metrics"] = METRICS.dump_json(metrics).decode()
    if folder.prices or prune:
        with collecting(found.errors):
            prices = YamlFile(folder.prices).parse(PRICES) if folder.prices else {}
            found.shared["prices"] = PRICES.dump_json(prices).decode()
    for key, paths in folder.experiments.items():
        with collecting(found.errors):
            plan, file = read_experiment(key, paths)
            with file.placing_errors():
                check_profile_names(plan)
                _check_gateway_values(plan)
            found.plans[key] = PlanFile(plan, file)
    return found


@contextmanager
def collecting(errors: list[str]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        errors.append(str(error))


def _check_gateway_values(plan: Experiment) -> None:
    """Refuse a file that asks of the gateway what its plug-in would not do."""
    for variant, value in plan.values.items():
        try:
            read_change(part_of(value))
        except SettingError as error:
            place = ("variants", variant, "value", GATEWAY, *filter(None, [error.name]))
            raise PlacedError(f"{GATEWAY}: {error}", *place) from None
