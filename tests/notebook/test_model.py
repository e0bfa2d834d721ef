"""The regression behind a result."""

import subprocess
import sys

import numpy as np
import pytest
from support import both, call, event, exposure, steady

import abplatform
from abplatform.errors import InputError
from abplatform.store.db import shared_settings

CODE = "__import__('pathlib').Path('evaluated').touch()"


def fill(lab, unit, *, saving=lambda team: 0.2, users=240, **keys):
    """Users differ a little and have history. A third of them are in the team named like code."""
    lab.define(unit=unit, primary="credits_per_task", end="2025-09-05", **keys)
    random, events = np.random.default_rng(0), []
    for n in range(users):
        user, rate, team = f"u{n}", random.lognormal(2, 0.3), ("core", "core", CODE)[n % 3]
        arms = random.choice(["control", "new"], 1 if unit == "user" else 4).repeat(
            4 if unit == "user" else 1
        )
        attributes = {"team": team, CODE: team, "Intercept": "ab"[n % 2]}
        for day, arm in enumerate(["control", *arms], -1):
            place = {"user": user, "hours": 24 * day + 2, "session": f"s{day}"}
            cost = rate * random.lognormal(0, 0.3) * (1 - saving(team) * (arm == "new"))
            events += [exposure(variant=str(arm), attributes=attributes, **place)] * (day >= 0)
            for _ in range(random.integers(1, 3)):
                events += [call(credits=cost, **place), event("task", ok=random.random() < 0.7, **place)]
    lab.send(*events)
    return abplatform.open()


@pytest.mark.parametrize(
    ("unit", "covariate"), [("user", "history_1"), ("day", "usual"), ("session", "usual")]
)
def test_the_variants_coefficient_is_our_effect_and_its_interval_is_near_ours(lab, unit, covariate):
    store = fill(lab, unit)
    results = store.results("test")
    ours = results.variants["new"].metrics
    for metric, judge, result in (
        ("credits_per_task", "bill", ours["credits_per_task"]),
        ("credits_per_task", "average_user", ours["credits_per_task"].average_user),
        ("credits_per_session", "bill", ours["credits_per_session"]),
        ("credits_per_session", "average_user", ours["credits_per_session"].average_user),
        ("task_success_rate", None, ours["task_success_rate"]),
    ):
        model = store.model("test", metric, judge=judge)
        assert model.params["variant"] == pytest.approx(result.effect, abs=1e-5), (metric, judge)
        # Our variance is that with no effect, and the larger of two, so ours is a little wider.
        near = 0.15 * (result.high - result.low)
        assert list(model.conf_int().loc["variant"]) == pytest.approx([result.low, result.high], abs=near)
    model = store.model("test")
    assert covariate in model.params
    assert (model.nobs, model.n_groups) == (sum(arm.units for arm in results.variants.values()), 240)
    assert model.model.data.orig_exog.index.names == list(dict.fromkeys(["user", unit]))


def test_a_crossed_term_finds_the_team_that_saves_and_names_stay_data(lab, tmp_path):
    store = fill(lab, "day", saving=lambda team: 0.3 * (team == CODE), judge="average_user")
    model = store.model("test", terms=f"Intercept + variant * {CODE}")
    crossed = f"variant:{CODE}[{CODE}]"
    assert list(model.params.index) == ["Intercept", "variant", "Intercept[b]", f"{CODE}[{CODE}]", crossed]
    assert list(model.params[["variant", crossed]]) == pytest.approx([0, -0.3], abs=0.06)
    assert model.pvalues[crossed] < 1e-6
    assert not (tmp_path / "evaluated").exists()

    with pytest.raises(InputError, match="cannot be told apart"):
        store.model("test", terms=f"team + {CODE}")
    with pytest.raises(InputError, match='has the attribute "variant:team"'):
        store.model("test", terms="variant:team")
    with lab.database.write() as connection:
        shared_settings.write(connection, "simulated", "yes")
    assert "credits_per_task, average_user (simulated)" in str(store.model("test").summary())


def test_there_is_no_model_where_there_is_no_estimate(lab):
    lab.define()
    store = abplatform.open()

    def refused(reason, *arguments, **options):
        with pytest.raises(InputError, match=reason):
            store.model("test", *arguments, **options)

    refused("new has no users yet")
    both(lab, users=5)
    refused("needs 10 users in each arm")
    refused('Did you mean "credits_per_task"', "credits_per_tsak")
    refused('unknown variant "old"', variant="old")
    refused('Did you mean "average_user"', judge="average-user")
    refused("is not a cost", "task_success_rate", judge="average_user")
    lab.enrol("new", 200, steady(), hours=0.5)
    refused("the arms cannot be compared")


def test_only_a_model_imports_statsmodels(lab):
    lab.define()
    both(lab)
    script = """
import sys, abplatform, abplatform.cli.app, abplatform.server.app
store = abplatform.open()
store.results("test")._repr_html_()
print("statsmodels" in sys.modules, store.model("test").nobs, "statsmodels" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False 120.0 True\n"
