"""Users, days and sessions as the unit, and the bill and the average user as the estimate, side by side."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import tea_tasting
from scipy.optimize import brentq

from abplatform import clock
from abplatform.analysis.comparison import Comparison, primaries_shown_better
from abplatform.analysis.decide.harm import find_harm
from abplatform.analysis.decide.verdict import decide
from abplatform.analysis.health import check_health
from abplatform.analysis.snapshot import Snapshot
from abplatform.config.experiment import Judge
from abplatform.stats.ratio import Estimate, RatioTest
from abplatform.stats.sequential import Sample
from abplatform.stats.usual_rates import usual_rates
from abplatform.units import Unit
from benchmarks.effects import Effect
from benchmarks.populations import CLAUDE_CODE, REAL, SIMULATED, TEAMS, WITH_HISTORY
from benchmarks.splits import Split

# Runs a function of a seed so many times, and gives a row of its numbers for each.
Repeat = Callable[[Callable[[int], list[float]], int], np.ndarray]
JUDGES: tuple[Judge, ...] = ("bill", "average_user")
PER_DAY, PER_HOUR = "credits_per_user_day", "credits_per_active_hour"
LOOKS = 30
LARGE_TEAM = 20_000  # whose cells get fewer runs

HARD_TO_MEASURE = {
    "users' effects differ, −10% on average": Effect(cost=0.9, between_users=0.3),
    "twice as fast at the same cost": Effect(speed=2),
    "more spread": Effect(spread=0.7),
    "less spread": Effect(spread=-0.7),
    "bill −20%, light users +30%": Effect(cost=0.8, light_users=1.3),
}
NOT_TO_SHIP = {
    "Nothing changes": Effect(),
    "Only the spread changes": Effect(spread=0.7),
    "Bill +7%: most days −15%, 2% of them ×12": Effect(cost=0.85, runaways=(0.02, 12)),
    "Bill +8%: most days −15%, 0.5% of them ×47": Effect(cost=0.85, runaways=(0.005, 47)),
    "Bill +8%: most users −15%, heavy users more": Effect(cost=1.08, most_users=0.85),
    "Half of overnight conversations are abandoned": Effect(abandoned=0.5),
}


class Team(NamedTuple):
    name: str
    users: int | None = None  # drawn afresh for each run; None for all

    def __str__(self) -> str:
        return f"{self.users:,} {self.name}" if self.users else self.name

    def split(self, unit: Unit, effect: Effect, seed: int) -> Split:
        random, team = np.random.default_rng(seed), TEAMS[self.name].by_whole_sessions
        return Split((team.drawn(self.users, random) if self.users else team).by(unit), effect, random)


def sensitivity(repeat: Repeat, runs: int) -> Iterator[str]:
    """The smallest saving that 80% of splits find at the planned end, and how often no change is found."""
    yield "| Data | Cost per | Unit | The bill | The average user | Without other units | tea-tasting |"
    yield "|---|---|---|--:|--:|--:|--:|"
    teams = [name for name in (REAL, WITH_HISTORY, CLAUDE_CODE) if name in TEAMS]
    for name in teams:
        for metric in (PER_DAY, PER_HOUR):
            for unit in (unit for unit in Unit if (metric, unit) != (PER_DAY, Unit.SESSION)):
                if (name, unit) != (CLAUDE_CODE, Unit.USER):  # it has 8
                    ends = repeat(partial(_interval_ends, Team(name), unit, metric), runs)
                    cells = [_smallest_saving(*ends.T[n : n + 2]) for n in range(0, ends.shape[1], 2)]
                    cells.insert(2, "") if unit.is_whole_user else cells.append("")
                    per = "user-day" if metric == PER_DAY else "active hour"
                    yield _row(name, per, unit, *cells)


def coverage(repeat: Repeat, runs: int) -> Iterator[str]:
    """False stops take many looks, so they get a fifth of the runs."""
    yield "| Users | Unit | True effect | False stops | The bill is covered | The average user is |"
    yield "|---|---|---|--:|--:|--:|"
    for team in (team for team in (Team(REAL), Team(SIMULATED, 2000)) if team.name in TEAMS):
        for unit in Unit:
            for words, effect in HARD_TO_MEASURE.items():
                stopped = repeat(partial(_is_stopped, team, unit, effect), runs // 5).mean()
                covered = repeat(partial(_is_covered, team, unit, effect), runs).mean(axis=0)
                yield _row(team, unit, words, *(f"{rate:.1%}" for rate in (stopped, *covered)))


def verdicts(repeat: Repeat, runs: int) -> Iterator[str]:
    """With day units, as judge bill / judge average user."""
    savings = {Team(REAL): 0.2, Team(SIMULATED, 2000): 0.1, Team(SIMULATED, LARGE_TEAM): 0.03}
    teams = {team: runs // 2 if team.users == LARGE_TEAM else runs for team in savings if team.name in TEAMS}
    yield _row("Truth", *(f"{team}, {count} runs" for team, count in teams.items()))
    yield f"|---|{'--:|' * len(teams)}"
    saving = "Everybody saves " + ", ".join(f"{savings[team]:.0%}" for team in teams)
    for words, effect in {saving: None, **NOT_TO_SHIP}.items():
        shipped = (
            repeat(partial(ships, team, effect or Effect(cost=1 - savings[team])), count).mean(axis=0)
            for team, count in teams.items()
        )
        yield _row(words, *(" / ".join(f"{rate:.1%}" for rate in rates) for rates in shipped))


TABLES: Mapping[str, Callable[[Repeat, int], Iterator[str]]] = {
    "sensitivity": sensitivity,
    "coverage": coverage,
    "verdicts": verdicts,
}


def ships(team: Team, effect: Effect, seed: int) -> list[float]:
    """Under each judge, by the whole verdict at the planned end."""
    snapshot, shipped = _at_the_end(team.split(Unit.DAY, effect, seed)), []
    for judge in JUDGES:
        run = replace(snapshot.run, plan=snapshot.run.plan.model_copy(update={"judge": judge}))
        comparison = _compared(Snapshot(run, snapshot.totals, snapshot.cutoff, now=snapshot.now))
        shipped.append(
            bool(primaries_shown_better([comparison]))
            and decide(comparison, check_health(comparison.snapshot), is_better=True).verdict == "ship"
        )
    return list(map(float, shipped))


def true_ratios(split: Split, sample: Sample) -> tuple[float, float]:
    """The bill's is what all units would cost in the variant, over what they would in control.

    The average user's is the θ at which those two agree once the variant's is divided by θ, and each unit
    by its user's usual rate. `sample` has the units' x and history.
    """
    control = split.control_credits
    variant, everyone = control * split.mean_costs, np.ones(len(control), dtype=bool)
    ours = usual_rates(replace(sample, y=variant * split.share, in_variant=everyone)).of_variant
    theirs = usual_rates(replace(sample, y=control * (1 - split.share), in_variant=~everyone)).of_control
    average_user = brentq(
        lambda theta: ((variant / theta - control) / (ours / theta + theirs)).sum(), 0.1, 10
    )
    return variant.sum() / control.sum(), average_user


def _is_stopped(team: Team, unit: Unit, effect: Effect, seed: int) -> list[float]:
    split = team.split(unit, effect, seed)
    first, ends_at = split.population.span[0], split.population.ends_at
    looks = first + np.geomspace(clock.HOUR, ends_at - first, LOOKS).astype(int)
    return [any(find_harm(snapshot, "new") for snapshot in split.looks_at(looks.tolist()))]


def _is_covered(team: Team, unit: Unit, effect: Effect, seed: int) -> list[float]:
    """No estimate counts as a miss; an end that was not found leaves that side open."""
    comparison = _compared(snapshot := _at_the_end(split := team.split(unit, effect, seed)))
    truths = true_ratios(split, snapshot.with_young_units().sample(unit.cost_metric, "new"))
    estimates = [comparison.estimate(unit.cost_metric, judge) for judge in JUDGES]
    return [
        found.effect is not None and _ends(found)[0] <= truth - 1 <= _ends(found)[1]
        for truth, found in zip(truths, estimates, strict=True)
    ]


def _interval_ends(team: Team, unit: Unit, metric: str, seed: int) -> list[float]:
    comparison = _compared(_at_the_end(team.split(unit, Effect(), seed)))
    estimates, sample = (
        [comparison.estimate(metric, judge) for judge in JUDGES],
        comparison.test(metric).sample,
    )
    if unit.is_whole_user:
        estimates.append(_by_tea_tasting(sample))
    else:
        estimates.append(RatioTest(replace(sample, began_at=None)).estimate(comparison.boundary()))
    return [end for estimate in estimates for end in _ends(estimate)]


def _by_tea_tasting(sample: Sample) -> Estimate:
    """With CUPED wherever there is history."""
    names = ["y", "x", *["history_y", "history_x"] * bool(sample.history_x.any())]
    table = pa.table({"variant": sample.in_variant.astype(int), **{n: getattr(sample, n) for n in names}})
    found: Any = tea_tasting.Experiment(cost=tea_tasting.RatioOfMeans(*names)).analyze(table)["cost"]
    return Estimate(found.rel_effect_size, found.rel_effect_size_ci_lower, found.rel_effect_size_ci_upper)


def _smallest_saving(lows: np.ndarray, highs: np.ndarray) -> str:
    """A saving is found if it would bring the upper end below 0. In brackets, false findings."""
    saving = 1 - 1 / (1 + np.quantile(highs, 0.8, method="higher"))
    return f"{saving:.1%} ({np.mean((lows > 0) | (highs < 0)):.1%})"


def _ends(estimate: Estimate) -> tuple[float, float]:
    return -1 if estimate.low is None else estimate.low, math.inf if estimate.high is None else estimate.high


def _at_the_end(split: Split) -> Snapshot:
    return next(split.looks_at([split.population.ends_at]))


def _compared(snapshot: Snapshot) -> Comparison:
    return Comparison(snapshot, "new")


def _row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"
