"""Small cells of the calibration benchmark, in which every unit's totals grow between looks."""

import math

import numpy as np
import pytest
from scipy.stats import binom

from abplatform import clock
from abplatform.analysis.analyse import take_snapshot
from abplatform.analysis.decide.guardrail import FALSE_STOP_RATE
from abplatform.simulation.agent import PRICE_FILE
from abplatform.simulation.traffic import traffic
from abplatform.units import Unit
from benchmarks.calibration import Cell, times_to_stop
from benchmarks.effects import AT_THE_MARGINS, Effect
from benchmarks.populations import SIMULATED, SIMULATED_START, simulated, simulated_sessions
from benchmarks.splits import Split


@pytest.fixture(scope="module")
def team():
    return simulated(500, seed=1)


@pytest.mark.parametrize(
    ("cell", "runs"),
    [
        (Cell(SIMULATED, 200, AT_THE_MARGINS, "at every margin"), 20),
        (Cell(SIMULATED, 200, AT_THE_MARGINS, "days at every margin", unit=Unit.DAY), 10),
        (Cell(SIMULATED, 300, Effect(speed=2), "faster days", unit=Unit.DAY, is_launch=True), 10),
        (Cell(SIMULATED, 300, Effect(speed=2), "faster", is_launch=True), 10),
        (Cell(SIMULATED, 300, Effect(speed=2), "faster sessions", unit=Unit.SESSION, is_launch=True), 10),
    ],
    ids=lambda given: getattr(given, "words", ""),
)
def test_looking_all_the_time_keeps_false_stops_rare(team, cell, runs):
    stops = sum(math.isfinite(times_to_stop(cell, team, seed)[0]) for seed in range(runs))
    assert stops <= binom.ppf(0.99, runs, FALSE_STOP_RATE)


@pytest.mark.parametrize("unit", Unit)
@pytest.mark.parametrize("effect", [Effect(cost=5), Effect(success=0.3)], ids=["cost", "failures"])
def test_gross_harm_is_stopped_in_five_minutes(team, unit, effect):
    cell = Cell(SIMULATED, 400, effect, "gross", unit=unit, is_launch=True)
    assert max(times_to_stop(cell, team, seed)[0] for seed in range(2)) <= 5 * clock.MINUTE


@pytest.mark.parametrize("unit", Unit)
def test_the_benchmarks_totals_are_those_of_the_store(lab, unit):
    lab.write("prices.yaml", PRICE_FILE)
    run, look = (
        lab.define(start="2025-09-15", unit=unit, primary=unit.cost_metric),
        SIMULATED_START + 3 * clock.DAY + 13 * clock.HOUR,
    )
    lab.send(*traffic(simulated_sessions(30, seed=1), [run], {}))
    stored = take_snapshot(lab.database, run, look, now=look)
    (computed,) = Split(simulated(30, seed=1).by(unit), Effect(), np.random.default_rng(0)).looks_at([look])
    assert len(stored.margins) == 3
    for metric in stored.margins:
        ours, theirs = computed.sample(metric, "new"), stored.sample(metric, "new")
        order = slice(None) if unit.is_whole_user else theirs.in_turn
        # A day unit's history ends at midnight, and the benchmark's with the user's first session.
        for column in ("y", "x", "history_y", "history_x")[: 2 if unit is Unit.DAY else 4]:
            assert getattr(ours, column) == pytest.approx(getattr(theirs, column)[order])
