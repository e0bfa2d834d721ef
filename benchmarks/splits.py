"""Split a population at random, give the variant a known effect, and take a snapshot at every look."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from abplatform import clock
from abplatform.analysis.snapshot import Snapshot
from abplatform.config.experiment import Experiment
from abplatform.config.run import Run
from abplatform.stats.sequential import Floats, Ints, Mask
from abplatform.store.totals.latest_prices import LatestPrices
from abplatform.store.totals.measures import (
    CREDITS,
    DAYS,
    LAST_TIME,
    LAST_USAGE_TIME,
    SESSIONS,
    TASK_SECONDS,
    TASKS,
    UNITS,
    UNPRICED_ROWS,
    USAGE_ROWS,
    Measure,
)
from abplatform.store.totals.ratios import Ratio
from abplatform.store.totals.unit_totals import Totals
from benchmarks.populations import Events, Population, firsts

SUCCESSES = Measure("count", "events", (("outcome", ("true",)),))
FIELDS = {
    CREDITS: "credits",
    USAGE_ROWS: "calls",
    TASKS: "tasks",
    SUCCESSES: "successes",
    TASK_SECONDS: "seconds",
}


@dataclass(frozen=True)
class Effect:
    cost: float = 1.0
    success: float = 1.0
    seconds: float = 1.0
    credits_per_session: float = 0.0  # a fixed cost on top
    speed: float = 1.0  # all of a session happens this many times sooner


AT_THE_MARGINS = Effect(cost=1.05, success=0.95, seconds=1.10)


@dataclass(frozen=True)
class TotalsAtALook:
    """As much of Totals as `find_harm` reads. The store would take too long over millions of looks."""

    user: Ints
    variant: Ints
    exposed_at: Ints
    hash_agreement: Ints
    sums: dict[Measure, Floats]
    earlier: dict[Measure, Floats]
    prices = LatestPrices()
    ratios = {  # noqa: RUF012
        "credits_per_user_day": Ratio(CREDITS, DAYS, None),
        "credits_per_session": Ratio(CREDITS, SESSIONS, None),
        "task_success_rate": Ratio(SUCCESSES, TASKS, None),
        "seconds_per_task": Ratio(TASK_SECONDS, TASKS, None),
    }

    def per_unit(self, measure: Measure, *, days: None = None) -> Floats:
        return self.sums[measure][: len(self.user)]

    def history(self, measure: Measure) -> Floats:
        return self.earlier[measure][: len(self.user)]

    at_latest_prices = per_unit


def looks_at(
    population: Population,
    effect: Effect,
    looks: Sequence[int],
    *,
    share: float,
    cost_only: bool,
    random: np.random.Generator,
) -> Iterator[Snapshot]:
    """A snapshot holds until the next is taken."""
    began = firsts(population.ids, population.events["session_began"])
    ids = np.flatnonzero(np.bincount(population.ids))
    ids = ids[np.argsort(began[ids])]  # so that the units of an earlier look are the first of a later one's
    number, user = np.zeros(len(began), dtype=int), np.zeros(len(ids), dtype=int)
    number[ids] = np.arange(len(ids))
    unit, exposed_at, in_variant = number[population.ids], began[ids], random.random(len(ids)) < share
    user[unit] = population.events["user"]

    events = _with_effect(population.events, effect, in_variant[unit], random)
    order = np.flatnonzero(events["time"] < looks[-1])
    order = order[np.argsort(events["time"][order])]
    events, unit = events.take(order), unit[order]
    times, amounts = events["time"].astype(float), _amounts(events)
    amounts[CREDITS] += amounts[SESSIONS] * in_variant[unit] * effect.credits_per_session
    latest = {LAST_TIME: times, LAST_USAGE_TIME: times * events["calls"]}
    earlier = {
        measure: np.bincount(population.history["user"], values, user.max() + 1).astype(float)[user]
        for measure, values in _amounts(population.history).items()
    }
    earlier[UNITS] = np.sign(earlier[DAYS])
    sums = {measure: np.zeros(len(ids)) for measure in (*amounts, *latest, UNPRICED_ROWS)}
    sums[UNITS] = np.ones(len(ids))
    run, variant, done = _run(population, share, cost_only), in_variant.astype(int), 0
    user = np.unique(user, return_inverse=True)[1]
    for look in looks:
        new = slice(done, done := int(np.searchsorted(times, look)))
        for combine, columns in ((np.add, amounts), (np.maximum, latest)):
            for measure, values in columns.items():
                combine.at(sums[measure], unit[new], values[new])
        n = int(np.searchsorted(exposed_at, look))
        totals = TotalsAtALook(user[:n], variant[:n], exposed_at[:n], np.ones(n, dtype=int), sums, earlier)
        yield Snapshot(run, cast(Totals, totals), None, now=look)


def _run(population: Population, share: float, cost_only: bool) -> Run:
    plan = {
        "unit": population.unit,
        "variants": {"control": {"weight": 1 - share}, "new": {"weight": share}},
        "primary": population.unit.cost_metric,
        "guardrails": {"task_success_rate": "off", "seconds_per_task": "off"} if cost_only else {},
    }
    return Run("test", Experiment.model_validate(plan), starts_at=population.starts_at)


def _with_effect(events: Events, effect: Effect, in_variant: Mask, random: np.random.Generator) -> Events:
    changed, events = events.compress(in_variant), events.copy()
    changed["credits"] *= effect.cost
    changed["seconds"] *= effect.seconds / effect.speed
    changed["successes"] *= random.random(len(changed)) < effect.success
    changed["time"] -= ((changed["time"] - changed["session_began"]) * (1 - 1 / effect.speed)).astype(int)
    events[in_variant] = changed
    return events


def _amounts(events: Events) -> dict[Measure, Floats]:
    """What each event adds to each total. A session or a day counts at its first event."""
    amounts = {measure: events[field].copy() for measure, field in FIELDS.items()}
    day = events["time"] // clock.DAY
    day -= day.min(initial=2**62)
    for measure, ids in (
        (SESSIONS, events["session"]),
        (DAYS, events["user"] * (day.max(initial=0) + 1) + day),
    ):
        amounts[measure] = np.zeros(len(events))
        if len(events):
            amounts[measure][firsts(ids, np.arange(len(events)))[ids]] = 1
    return amounts
