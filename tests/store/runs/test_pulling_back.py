"""A file that asks for less than a ramp has reached takes effect, or is refused with the way to pull back."""

import pytest
from support import RAMP, exposure, on_both_databases

from abplatform import clock
from abplatform.store.runs.ramps import take_step

LESS = [
    {"rollout": "10%"},
    {"rollout": "60%"},
    {"rollout": "10%", "ramp": "[{after: 1d, rollout: 50%}]"},
    RAMP | {"rollout": "5%"},
]


def ramp_to_everybody(lab):
    lab.define(**RAMP)
    for _ in range(2):
        take_step(lab.database, lab.run(), actor="test", now=clock.now())
    assert lab.run().rollout == 1


@on_both_databases
def test_with_exposures_it_is_refused_and_the_advice_works(lab):
    ramp_to_everybody(lab)
    lab.send(exposure("u", "new"))
    for edit in LESS:
        refusal = lab.errors_of(**edit)
        assert "cannot fall below 100%. Set `run: 2`" in refusal
        assert f"new run then starts at {edit['rollout']}" in refusal
    assert lab.define(rollout="100%").rollout == 1
    assert lab.define(rollout="10%", run=2).rollout == 0.1


@pytest.mark.parametrize("edit", LESS, ids=str)
def test_with_no_exposures_it_takes_effect(lab, edit):
    ramp_to_everybody(lab)
    run = lab.define(**edit)
    assert run.rollout == run.plan.rollout < 1


@pytest.mark.parametrize(
    "edit", [RAMP | {"owner": "us"}, {"rollout": "10%", "ship": "new", "conclusion": "Fine."}], ids=str
)
def test_other_edits_keep_what_the_ramp_reached(lab, edit):
    ramp_to_everybody(lab)
    lab.send(exposure("u", "new"))
    assert lab.define(**edit).rollout == 1
