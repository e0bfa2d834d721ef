"""Small cells of the benchmark of designs."""

import numpy as np
import pytest
from support import shared

from abplatform.units import Unit
from benchmarks import designs
from benchmarks.effects import Effect
from benchmarks.populations import REAL, SIMULATED, TEAMS, copilot_export, simulated


def repeat(run, count):
    return np.array([run(seed) for seed in range(count)])


@pytest.fixture(scope="module")
def team():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(TEAMS, SIMULATED, simulated(600, seed=1))
        yield designs.Team(SIMULATED)


def test_a_saving_ships_and_abandoned_conversations_do_not(team):
    assert repeat(lambda seed: designs.ships(team, Effect(cost=0.6), seed), 10).mean() >= 0.6
    assert not repeat(lambda seed: designs.ships(team, Effect(abandoned=1), seed), 10).any()


@pytest.mark.parametrize("unit", Unit)
def test_the_true_values_are_the_effect_where_it_is_the_same_for_all(team, unit):
    split = team.split(unit, Effect(cost=0.8), 0)
    snapshot = next(split.looks_at([split.population.ends_at])).with_young_units()
    assert designs.true_ratios(split, snapshot.sample(unit.cost_metric, "new")) == pytest.approx((0.8, 0.8))


def test_on_real_usage_days_and_the_average_user_find_smaller_savings(monkeypatch):
    monkeypatch.setattr(
        designs, "TEAMS", {REAL: copilot_export(shared("data/copilot_requests/data_example.csv"))}
    )
    rows = [line.split(" | ") for line in designs.sensitivity(repeat, 40)][2:]
    smallest = {
        (per, unit): [float(cell.partition("%")[0]) for cell in cells[:2]] for _, per, unit, *cells in rows
    }
    assert smallest["user-day", "user"][0] > 45
    assert smallest["user-day", "day"][0] < 35 and smallest["user-day", "day"][1] < 25
    assert smallest["active hour", "session"][0] < 18 and smallest["active hour", "session"][1] < 9
