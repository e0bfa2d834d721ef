"""How the kill switch, the intervals and the verdict treat a variant whose true effect is known."""

import argparse
import math
import multiprocessing
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from abplatform import clock
from abplatform.analysis.decide.harm import find_harm
from abplatform.units import Unit
from benchmarks import designs
from benchmarks.baselines import first_gbstats_stop, guardrail_sums, z_test_stops
from benchmarks.effects import AT_THE_MARGINS, Effect
from benchmarks.populations import (
    CLAUDE_CODE,
    REAL,
    SIMULATED,
    TEAMS,
    WITH_HISTORY,
    Population,
    claude_code_calls,
    copilot_export,
    simulated,
)
from benchmarks.splits import COST_ONLY, Split

SIMULATED_TEAM = 24_000  # of whom over 20,000 are exposed in two weeks
LOOKS = 110
# Every 5 seconds for 5 minutes, then ever less often until the day has turned.
LAUNCH_LOOKS = [*range(5, 300, 5), *np.geomspace(300, 26 * 3600, 51)]


class Cell(NamedTuple):
    population: str
    units: int | None  # drawn afresh for each run; None for all
    effect: Effect
    words: str
    share: float = 0.5
    unit: Unit = Unit.USER
    cost_only: bool = False
    is_launch: bool = False  # all units begin in the first minute


def _launches(effects: Mapping[str, Effect], *teams: tuple[str, int | None, Unit]) -> list[Cell]:
    return [
        Cell(population, units, effect, words, unit=unit, is_launch=True)
        for population, units, unit in teams
        for words, effect in effects.items()
        if population == SIMULATED or effect.success == 1  # the export has no tasks
    ]


TABLES = {
    "faster": _launches(
        {"twice as fast": Effect(speed=2), "ten times as fast": Effect(speed=10)},
        *((SIMULATED, units, unit) for unit in Unit for units in (400, 2000)),
        (REAL, None, Unit.USER),
        (REAL, 2000, Unit.SESSION),
    ),
    "gross": _launches(
        {"cost ×5": Effect(cost=5), "success ×0.4": Effect(success=0.4)},
        *((SIMULATED, units, unit) for unit in Unit for units in (100, 400)),
        (REAL, None, Unit.USER),
        (REAL, 400, Unit.SESSION),
    ),
    "sessions": [
        *(Cell(REAL, None, Effect(cost=c), f"cost ×{c}", unit=Unit.SESSION) for c in (1, 1.05, 1.5, 5)),
        Cell(REAL, None, Effect(speed=2), "twice as fast", unit=Unit.SESSION),
        Cell(SIMULATED, 2000, AT_THE_MARGINS, "at every margin", unit=Unit.SESSION),
    ],
    "days": [
        *(Cell(REAL, None, Effect(cost=c), f"cost ×{c}", unit=Unit.DAY) for c in (1.05, 1.3, 1.5)),
        *(Cell(REAL, None, Effect(cost=c), f"cost ×{c}", 0.1, Unit.DAY) for c in (1.05, 1.5, 2)),
        *(Cell(SIMULATED, 2000, AT_THE_MARGINS, "at every margin", share, Unit.DAY) for share in (0.5, 0.1)),
    ],
    "power": [
        *(Cell(REAL, None, Effect(cost=cost), f"cost ×{cost}") for cost in (1.5, 2, 3)),
        Cell(REAL, None, Effect(cost=3), "cost ×3", share=0.1),
        Cell(SIMULATED, 2000, Effect(cost=1.3), "cost ×1.3", cost_only=True),
        *(
            Cell(
                SIMULATED,
                2000,
                Effect(0.8, credits_per_session=c),
                f"cost ×0.8, +{c} credits a session",
                cost_only=True,
            )
            for c in (0.5, 2)
        ),
    ],
    "false-stops": [
        Cell(population, users, AT_THE_MARGINS, "at every margin", share)
        for population, users in ((REAL, None), (SIMULATED, 200), (SIMULATED, 2000), (SIMULATED, 20_000))
        for share in (0.5, 0.1, 0.01)
    ],
}


def times_to_stop(cell: Cell, population: Population, seed: int, gbstats: str | None = None) -> list[float]:
    """From the start, for our kill switch, the z-test and gbstats. Infinite where one never stops."""
    random, (first, last) = np.random.default_rng(seed), population.span
    # Spaced by a constant factor: minutes apart at first, and about a day at the end.
    offsets = first - population.starts_at + np.geomspace(15 * clock.MINUTE, last + clock.HOUR - first, LOOKS)
    if cell.units:  # whole users for day units, which are compared with their user's others
        population = population.by(Unit.USER if cell.unit is Unit.DAY and not cell.is_launch else cell.unit)
        population = population.drawn(cell.units, random)
    population = population.by(cell.unit)
    if cell.is_launch:
        population, offsets = population.launched(random), np.array(LAUNCH_LOOKS) * clock.SECOND
    looks = [population.starts_at + int(offset) for offset in offsets]
    ours, z_test, sums = None, None, []
    split = Split(population, cell.effect, random, cell.share)
    for index, snapshot in enumerate(split.looks_at(looks, guardrails=COST_ONLY if cell.cost_only else {})):
        if ours is None and find_harm(snapshot, "new"):
            ours = index
        if z_test is None or gbstats:
            sums.append(guardrail_sums(snapshot))
            z_test = index if z_test is None and z_test_stops(sums[-1]) else z_test
        if not gbstats and None not in (ours, z_test):
            break
    stops = [ours, z_test, *([first_gbstats_stop(gbstats, sums)] if gbstats else [])]
    return [math.inf if n is None else float(offsets[n]) for n in stops]


def _one_run(cell: Cell, gbstats: str | None, seed: int) -> list[float]:
    return times_to_stop(cell, TEAMS[cell.population], seed, gbstats)


def row(cell: Cell, times: np.ndarray) -> str:
    def outcome(column: np.ndarray) -> str:
        median, (name, size) = (
            np.median(column),
            ("min", clock.MINUTE) if cell.is_launch else ("d", clock.DAY),
        )
        return f"{np.isfinite(column).mean():.1%}" + f" ({median / size:.1f} {name})" * math.isfinite(median)

    who = f"{cell.units:,} " if cell.units else ""
    what = "users' days" if cell.unit is Unit.DAY and not cell.is_launch else f"{cell.unit.noun}s"
    cells = [f"{who}{cell.population} {what}", f"{cell.share:.0%}", cell.words, f"{len(times):,}"]
    return f"| {' | '.join([*cells, *map(outcome, times.T)])} |"


def main() -> None:
    parser, every = argparse.ArgumentParser(description=__doc__), [*TABLES, *designs.TABLES]
    parser.add_argument("tables", nargs="*", default=every, help=f"any of {', '.join(every)}")
    parser.add_argument(
        "--copilot", type=Path, help="a premium-request export; without it, simulated users only"
    )
    parser.add_argument("--claude-code", type=Path, help="a table of API calls")
    parser.add_argument("--gbstats", help="the Python of an environment that has gbstats")
    parser.add_argument("--runs", type=int, default=500, help="for each cell")
    parser.add_argument("--seed", type=int, default=2026, help="of the simulated team")
    options = parser.parse_args()
    TEAMS[SIMULATED] = simulated(SIMULATED_TEAM, seed=options.seed)
    if options.copilot:
        TEAMS[REAL] = copilot_export(options.copilot)
        TEAMS[WITH_HISTORY] = TEAMS[REAL].after(8 * clock.DAY)
    if options.claude_code:
        TEAMS[CLAUDE_CODE] = claude_code_calls(options.claude_code)
    rules = ["Kill switch", "Repeated z-test", *["gbstats"] * bool(options.gbstats)]
    with multiprocessing.get_context("fork").Pool() as pool:
        for name in options.tables:
            if table := designs.TABLES.get(name):
                print(f"\n{name}")
                for line in table(lambda run, count: np.array(pool.map(run, range(count))), options.runs):
                    print(line, flush=True)
                continue
            print(f"\n{name}\n| Units | Share | True effect | Runs | {' | '.join(rules)} |")
            print(f"|---|--:|---|{'--:|' * (len(rules) + 1)}")
            for cell in (cell for cell in TABLES[name] if cell.population in TEAMS):
                times = pool.map(partial(_one_run, cell, options.gbstats), range(options.runs))
                print(row(cell, np.array(times)), flush=True)


if __name__ == "__main__":
    main()
