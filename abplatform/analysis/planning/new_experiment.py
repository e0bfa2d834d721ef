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
from abplatform.analysis.planning.designs import Recommendation, default_advice
from abplatform.analysis.planning.power import Power, known_metrics
from abplatform.config.fields import format_percent
from abplatform.config.folder import check_new_key, find_definitions
from abplatform.config.metric import builtin_metrics
from abplatform.config.settings import Settings
from abplatform.config.starter import write_profile
from abplatform.errors import InputError, quote
from abplatform.store.db import shared_settings
from abplatform.store.db.database import Database
from abplatform.store.runs.definitions import latest_runs
from abplatform.units import Unit

_SCHEMA = "schemas/experiment.json"


class Wish(NamedTuple):
    """What to test. None leaves the choice to the planner."""

    variants: Variants | None
    metric: str | None
    effect: float | None
    share: float
    is_draft: bool


class NewFile(NamedTuple):
    path: Path
    wish: Wish
    start: date
    end: date
    advice: Recommendation
    simulated: bool

    @property
    def text(self) -> str:
        return "".join(f"{line}\n" for line in _lines(self))


def free_key(database: Database, folder: Path, name: str) -> str:
    """With a number, if the name is taken."""
    with database.read() as connection:
        stored = latest_runs(connection)
    taken = {key.lower() for key in (*stored, *_files_in(folder))}
    return next(key for n in count(1) if (key := name + f"-{n}" * (n > 1)) not in taken)


def checked_key(database: Database, folder: Path, key: str) -> str:
    check_new_key(key := unicodedata.normalize("NFC", key))
    if key in _files_in(folder):
        raise InputError(
            f"A file for {quote(key)} exists already, and was left as it is. Choose another key."
        )
    with database.read() as connection:
        if key in latest_runs(connection):
            raise InputError(
                f"The database already has an experiment named {quote(key)}. Choose another key."
            )
    return key


def new_file(
    database: Database, settings: Settings, key: str, wish: Wish, power: Power | None, *, now: int
) -> NewFile:
    """`power` is None where no usage is stored."""
    with database.read() as connection:
        zone = settings.timezone or shared_settings.time_zone(connection)
        simulated = shared_settings.is_simulated(connection)
    if not (advice := power and power.recommendation):
        name = wish.metric or Unit.DAY.cost_metric
        unit = Unit.DAY if known_metrics(database)[name].fits(Unit.DAY) else Unit.USER
        advice = default_advice(unit, name, wish.effect)
    start = clock.to_datetime(now, zone).date() + timedelta(days=1)
    end = start + timedelta(days=advice.days)
    return NewFile(settings.experiments / f"{key}.yaml", wish, start, end, advice, simulated)


def write(new: NewFile) -> Path | None:
    """Returns the folder of the profile that each laptop needs, if any."""
    folder, variants = new.path.parent, new.wish.variants
    folder.mkdir(parents=True, exist_ok=True)
    profile = write_profile(variants.profile, folder) if variants and variants.profile else None
    with new.path.open("x", encoding="utf-8") as file:
        file.write(new.text)
    return profile


def _files_in(folder: Path) -> Collection[str]:
    return find_definitions(folder).experiments if folder.exists() else ()


def _lines(new: NewFile) -> Iterator[str]:
    advice, design, variants = new.advice, new.advice.design, new.wish.variants
    if (new.path.parent / _SCHEMA).exists():
        yield f"# yaml-language-server: $schema={_SCHEMA}"
    for note in ["This was planned on simulated data."] * new.simulated + [advice.summary, design.assumption]:
        # A team's own metric can have any name and label, which must not end a comment.
        printable = "".join(letter if letter.isprintable() else " " for letter in note)
        yield from (f"# {line}" for line in textwrap.wrap(printable, 100))
    if variants:
        yield f"hypothesis: {json.dumps(variants.hypothesis)}"
    else:
        yield 'hypothesis: ""   # what you expect, in a sentence'
    if new.wish.is_draft:
        yield f"# To start this draft, uncomment these two dates. Keep them {advice.days} days apart."
        yield from (f"# start: {new.start}", f"# end: {new.end}")
    else:
        yield from (f"start: {new.start}", f"end: {new.end}   # if you move the start, move this as far")
    yield from (f"unit: {design.unit}", "", "variants:   # each value is what the flag returns")
    yield from _variant_lines(variants, new.wish.share)
    is_plain = design.metric in builtin_metrics()
    yield from (
        "",
        f"primary: {design.metric if is_plain else json.dumps(design.metric, ensure_ascii=False)}",
    )
    yield f"judge: {design.judge}"
    if variants:
        yield f"metrics: [{', '.join(variants.metrics)}]"


def _variant_lines(variants: Variants | None, share: float) -> Iterator[str]:
    values = {"control": "control", "new": "new"}
    if variants:
        values = {"control": json.dumps(variants.control), variants.name: json.dumps(variants.value)}
    for (name, value), weight in zip(values.items(), (1 - share, share), strict=True):
        yield f"  {name}: {{value: {value}{f', weight: {format_percent(weight)}' * (share != 0.5)}}}"
