"""The file of a new experiment, in the design that the planner recommends."""

import json
import textwrap
import unicodedata
from collections.abc import Collection, Iterator
from datetime import date, timedelta
from itertools import count
from pathlib import Path
from typing import NamedTuple

from abplatform import clock
from abplatform.analysis.planning.changes import Variants
from abplatform.analysis.planning.designs import (
    DEFAULT_EFFECT,
    USUAL_DAYS,
    Design,
    Recommendation,
    assumption_of,
    name_of,
)
from abplatform.analysis.planning.power import NoHistoryError, power
from abplatform.config.fields import format_percent
from abplatform.config.folder import EXPERIMENT_KEY, find_definitions
from abplatform.config.metric import METRICS, builtin_metrics
from abplatform.config.settings import Settings
from abplatform.config.starter import write_profile
from abplatform.errors import InputError, quote
from abplatform.store.db import shared_settings
from abplatform.store.db.database import Database
from abplatform.store.runs.definitions import latest_runs
from abplatform.units import Unit

_SCHEMA = "schemas/experiment.json"


class Written(NamedTuple):
    path: Path
    start: date
    end: date
    advice: Recommendation
    simulated: bool
    profile: Path | None  # the folder that each laptop needs


def write_experiment(
    database: Database,
    settings: Settings,
    key: str | None,
    *,
    variants: Variants | None = None,
    metric: str | None,
    effect: float | None,
    share: float,
    now: int,
) -> Written:
    folder = settings.experiments
    with database.read() as connection:
        stored = latest_runs(connection)
        key = _free_key(variants, folder, stored) if key is None else unicodedata.normalize("NFC", key)
        _check_key(key, folder, is_stored=key in stored)
        zone = settings.timezone or shared_settings.time_zone(connection)
        simulated = shared_settings.is_simulated(connection)
        metrics = {
            **builtin_metrics(),
            **METRICS.validate_json(shared_settings.read(connection, "metrics", "{}")),
        }
    try:
        advice = power(
            database, metric=metric, effect=effect, share=share, with_horizons=False
        ).recommendation
    except NoHistoryError:
        advice = None
    if advice is None:
        name = metric or Unit.DAY.cost_metric
        advice = _without_history(Unit.DAY if metrics[name].fits(Unit.DAY) else Unit.USER, name, effect)
    start = clock.to_datetime(now, zone).date() + timedelta(days=1)
    folder.mkdir(parents=True, exist_ok=True)
    profile = write_profile(variants.profile, folder) if variants and variants.profile else None
    end = start + timedelta(days=advice.days)
    written = Written(folder / f"{key}.yaml", start, end, advice, simulated, profile)
    with written.path.open("x", encoding="utf-8") as file:
        file.write(_text(written, share, variants))
    return written


def _free_key(variants: Variants | None, folder: Path, stored: Collection[str]) -> str:
    if variants is None:
        raise InputError("Give the experiment a key, as in `abplatform new short-prompt`, or pass --change.")
    taken = {
        key.lower() for key in (*stored, *(find_definitions(folder).experiments if folder.exists() else ()))
    }
    keys = (variants.change + f"-{n}" * (n > 1) for n in count(1))
    return next(key for key in keys if key not in taken)


def _check_key(key: str, folder: Path, *, is_stored: bool) -> None:
    if not EXPERIMENT_KEY.fullmatch(key):
        raise InputError(
            f"The key {quote(key)} can hold only letters, digits, dots, dashes and underscores, 100 at most."
        )
    if key.lower() in ("metrics", "prices"):
        raise InputError(f"{key}.yaml is the file of your {key.lower()}. Choose another key.")
    if folder.exists() and (paths := find_definitions(folder).experiments.get(key)):
        raise InputError(f"{paths[0]} exists already, and was left as it is. Choose another key.")
    if is_stored:
        raise InputError(f"The database already has an experiment named {quote(key)}. Choose another key.")


def _without_history(unit: Unit, metric: str, effect: float | None) -> Recommendation:
    reason = f"No stored usage measures {metric}"
    design = Design(
        unit=unit, judge="bill", metric=metric, assumption=assumption_of(unit, "bill"), reason=reason
    )
    summary = (
        f"{reason}, so this is the default: {name_of(design)}, for {USUAL_DAYS} days. "
        "To learn whether that is long enough, import some usage and run `abplatform power`."
    )
    return Recommendation(
        design=design, effect=effect or DEFAULT_EFFECT, can_finish=False, days=USUAL_DAYS, summary=summary
    )


def _text(written: Written, share: float, variants: Variants | None) -> str:
    advice, design = written.advice, written.advice.design
    notes = ["This was planned on simulated data."] * written.simulated
    notes += [advice.summary, design.assumption, *advice.ways_out]
    # A team's own metric can have any name.
    primary = design.metric if design.metric.isidentifier() else json.dumps(design.metric, ensure_ascii=False)
    lines = [
        *[f"# yaml-language-server: $schema={_SCHEMA}"] * (written.path.parent / _SCHEMA).exists(),
        *(f"# {line}" for note in notes for line in textwrap.wrap(note, 100)),
        f"hypothesis: {json.dumps(variants.hypothesis)}"
        if variants
        else 'hypothesis: ""   # what you expect, in a sentence',
        f"start: {written.start}",
        f"end: {written.end}   # if you move the start, move this as far",
        f"unit: {design.unit}",
        "",
        "variants:   # each value is what the flag returns",
        *_variant_lines(variants, share),
        "",
        f"primary: {primary}",
        f"judge: {design.judge}",
        *([f"metrics: [{', '.join(variants.metrics)}]"] if variants else []),
    ]
    return "\n".join(lines) + "\n"


def _variant_lines(variants: Variants | None, share: float) -> Iterator[str]:
    values = {"control": "control", "new": "new"}
    if variants:
        values = {"control": json.dumps(variants.control), variants.name: json.dumps(variants.value)}
    for (name, value), weight in zip(values.items(), (1 - share, share), strict=True):
        yield f"  {name}: {{value: {value}{f', weight: {format_percent(weight)}' * (share != 0.5)}}}"
