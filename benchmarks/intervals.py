"""How often intervals cover a known effect at the planned end, and how often a true saving ships."""

import multiprocessing
from collections import Counter
from dataclasses import replace
from itertools import islice

import numpy as np

from abplatform import clock
from abplatform.analysis.comparison import Comparison, primaries_shown_better
from abplatform.analysis.decide.verdict import decide
from abplatform.analysis.explain.quantiles import quantiles
from abplatform.analysis.health import check_health
from abplatform.analysis.metric_result import MetricResult
from abplatform.analysis.snapshot import Snapshot
from abplatform.config.metric import Metric
from abplatform.config.run import Run
from abplatform.simulation.agent import PRICE_FILE
from abplatform.simulation.traffic import traffic
from abplatform.store.events.ingest import ingest
from abplatform.store.totals.loading import load_totals
from abplatform.store.totals.unit_totals import Totals
from benchmarks.drawn_totals import drawn
from benchmarks.populations import DAYS, SIMULATED_START, simulated_sessions
from benchmarks.workspace import workspace

TEAM = 48_000
PRIMARY = "credits_per_user_day"
COST = 0.9  # the variant's true cost, relative to control
COVERAGE_USERS, COVERAGE_RUNS = 2000, 1000
SHIP_USERS, SHIP_RUNS = 20_000, 200
TRIGGER = "command_rerun"  # the simulated agent sends it in 7% of tasks
# Set before the workers are forked, which then share them.
_runs: list[Run] = []
_totals: dict[str, Totals] = {}


def with_saving(totals: Totals, cost: float) -> Totals:
    scale, slices = np.where(totals.variant == 1, cost, 1), dict(totals.slices)
    for name in slices.keys() & {"outcome", "days", "models", "sessions"}:
        rows = slices[name]
        costs = {m: v * scale[rows.owner] for m, v in rows.values.items() if m.field.endswith("credits")}
        slices[name] = replace(rows, values={**rows.values, **costs})
    return replace(totals, slices=slices)


def compared(name: str, users: int, seed: int) -> Comparison:
    """A team drawn at random from the large one, split in two, with the variant's cost scaled."""
    run, now, team, random = _runs[0], clock.now(), _totals[name], np.random.default_rng(seed)
    variant = np.full(len(team.variant), -1)
    variant[random.choice(len(variant), users, replace=False)] = random.integers(2, size=users)
    return Comparison(Snapshot(run, with_saving(drawn(team, variant), COST), run.ends_at, now=now), "new")


def covers(result: MetricResult, truth: float) -> bool:
    """No estimate counts as a miss; an end that was not found leaves that side open."""
    low, high = (-1 if result.low is None else result.low), (np.inf if result.high is None else result.high)
    return result.effect is not None and low <= truth - 1 <= high


def coverage(seed: int) -> dict[str, bool]:
    everyone, fired = compared("all", COVERAGE_USERS, seed), compared("triggered", COVERAGE_USERS // 2, seed)
    found = {
        name: everyone.result(name)
        for name in ("credits_per_user", "credits_per_user_day", "credits_per_task", "task_success_rate")
    }
    found |= quantiles(everyone) | {"credits_per_user_day, triggered": fired.result("credits_per_user_day")}
    return {name: covers(result, COST if "credits" in name else 1) for name, result in found.items()}


def outcome(seed: int) -> str:
    comparison = compared("all", SHIP_USERS, seed)
    is_better = bool(primaries_shown_better([comparison]))
    if decide(comparison, check_health(comparison.snapshot), is_better=is_better).verdict == "ship":
        return "ships"
    return "is held back by something else" if is_better else "is not shown to save"


def main() -> None:
    with workspace() as space:
        (space.folder / "prices.yaml").write_text(PRICE_FILE)
        start = clock.to_datetime(SIMULATED_START).isoformat()
        run = space.define(
            "test", f"{{start: {start}, variants: [control, new], primary: credits_per_user_day}}"
        )
        events = traffic(simulated_sessions(TEAM, seed=5), [run], {})
        while batch := list(islice(events, 10_000)):
            if rejected := ingest(space.database, batch, now=clock.now()):
                raise rejected[0].error
        mean = {"credits_per_user": Metric(numerator="credits", denominator="users", better="lower")}
        _runs.append(run := replace(run, own_metrics=mean, ends_at=SIMULATED_START + DAYS * clock.DAY))
        _totals["all"] = load_totals(space.database, run, run.ends_at)
        _totals["triggered"] = load_totals(space.database, run, run.ends_at, trigger=TRIGGER)
    with multiprocessing.get_context("fork").Pool() as pool:
        for what, count in Counter(pool.map(outcome, range(SHIP_RUNS))).most_common():
            print(
                f"{COST - 1:.0%} on {SHIP_USERS:,} simulated users {what} in {count} of {SHIP_RUNS}",
                flush=True,
            )
        runs = pool.map(coverage, range(COVERAGE_RUNS))
    print(f"\n| Simulated, {COVERAGE_RUNS:,} runs | Covered |\n|---|--:|")
    for name in runs[0]:
        print(f"| `{name}` | {np.mean([run[name] for run in runs]):.1%} |")


if __name__ == "__main__":
    main()
