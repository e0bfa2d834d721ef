"""A small cell of the simulated messy team. So few people need a large saving and a wide margin."""

import pytest
from scipy.stats import binom

from abplatform.analysis.health import check_health
from abplatform.analysis.snapshot import Snapshot
from benchmarks import intervals
from benchmarks.messy_team.team import CONTROL, NO_CHANGE, SAVING, SimulatedTeam
from benchmarks.messy_team.trials import LOOKS, Rates, from_events, from_totals, store

RUNS = 40
TEAM = SimulatedTeam(120, is_messy=True, guardrails={"task_success_rate": "15%"})
LARGE_SAVING = SAVING._replace(cost=0.3)


def test_a_messy_team_ships_a_saving_and_neither_ships_nor_stops_no_change():
    stored = store(TEAM, [CONTROL, NO_CHANGE, LARGE_SAVING])
    whole, excluding = stored[False], stored[True]
    sizes = [len(totals.units) for totals in whole.totals]
    assert sizes == sorted(sizes)
    assert sizes[0] < sizes[-1] / 2
    health = check_health(Snapshot(whole.run, whole.totals[-1], LOOKS[-1], now=LOOKS[-1]))
    assert TEAM.bots[0] in next(check.message for check in health if check.check == "machine_accounts")

    no_change = Rates.of([from_totals(excluding, NO_CHANGE, seed) for seed in range(RUNS)])
    assert no_change.ships_at_some_look <= binom.ppf(0.99, RUNS, 0.025) / RUNS
    assert no_change.stopped <= 0.05
    outcomes = [from_totals(excluding, LARGE_SAVING, seed) for seed in range(RUNS)]
    assert Rates.of(outcomes).ships_at_the_end >= 0.6
    assert Rates.of(outcomes).stopped == 0

    seed = next(seed for seed, outcome in enumerate(outcomes) if outcome.last_reasons)
    assert "a price changed" in outcomes[seed].last_reasons
    assert from_events(TEAM, LARGE_SAVING, seed, excludes=True) == outcomes[seed]


def test_the_benchmark_of_intervals_gives_its_variant_the_saving_and_a_verdict(monkeypatch, capsys):
    sizes = {"TEAM": 100, "COVERAGE_USERS": 20, "SHIP_USERS": 60, "COVERAGE_RUNS": 1, "SHIP_RUNS": 1}
    for name, size in sizes.items():
        monkeypatch.setattr(intervals, name, size)
    intervals.main()
    assert "in 1 of 1" in capsys.readouterr().out
    saving = intervals.compared("all", 60, seed=0).result(intervals.PRIMARY)
    monkeypatch.setattr(intervals, "COST", 1)
    unchanged = intervals.compared("all", 60, seed=0).result(intervals.PRIMARY)
    assert saving.value == pytest.approx(0.9 * unchanged.value)
    assert saving.control_value == unchanged.control_value
