"""Layers, holdouts and interactions."""

import json
from collections import Counter
from random import Random

import pytest
from scipy.stats import binomtest
from support import Server, at, call, exposure, instant

from abplatform import Client, clock
from abplatform.flags.publishing import flags_of
from abplatform.flags.serving import serve
from abplatform.store.runs.definitions import latest_runs

HOLDOUT = {"holdout": "true", "variants": "{held-out: {weight: 30}, everything: {weight: 70}}"}
USERS = [f"u{n}" for n in range(6000)]


def flags(lab):
    with lab.database.read() as connection:
        return flags_of(latest_runs(connection).values())


def enrolled(flag):
    return {user for user in USERS if serve(flag, user, None, {}, clock.now())[0].reason == "SPLIT"}


def test_members_of_a_layer_share_no_user(lab):
    lab.define("one", layer="{name: tools, share: [0%, 10%]}")
    lab.define("two", layer="{name: tools, share: [10%, 50%]}", rollout="25%")
    one, two = (enrolled(flags(lab)[key]) for key in ("one", "two"))
    assert not one & two
    assert min(binomtest(len(users), len(USERS), 0.1).pvalue for users in (one, two)) > 0.001


def test_an_overlap_in_a_layer_is_refused_until_the_other_has_ended(lab):
    half = "{name: tools, share: [0%, 50%]}"
    lab.define("one", layer=half)
    assert "one already has 0% to 50%" in lab.errors_of("two", layer="{name: tools, share: [49%, 100%]}")
    assert "same unit" in lab.errors_of(
        "two", layer="{name: tools, share: [50%, 100%]}", unit="session", primary="credits_per_task"
    )
    assert "a start and an end" in lab.errors_of("two", layer="{name: tools, share: 50%}")
    lab.define("two", layer="{name: prompts, share: [0%, 50%]}")
    lab.define("one", layer=half, ship="new")
    lab.define("two", layer=half)
    lab.send(exposure("u", "new", experiment="two"))
    assert "its `layer` and `holdout` cannot change" in lab.errors_of(
        "two", layer="{name: tools, share: [0%, 60%]}"
    )


def test_a_holdout_is_kept_out_of_experiments_and_ships_but_not_of_a_run_that_began_before_it(lab):
    lab.define("earlier", start="2025-08-01")
    lab.define("holdout", **HOLDOUT)
    lab.define()
    lab.define("shipped", start="2025-08-01", ship="new")
    served = flags(lab)
    held = {user for user in USERS if served["holdout"].evaluate(user, {}, clock.now()).variant == "held-out"}
    assert (enrolled(served["test"]), enrolled(served["earlier"])) == (set(USERS) - held, set(USERS))
    assert {
        user
        for user in USERS
        if serve(served["shipped"], user, None, {}, clock.now())[0].variant == "control"
    } == held


def test_both_arms_of_a_holdout_are_exposed_at_any_evaluation(lab):
    lab.define("holdout", **HOLDOUT)
    lab.define(end="2025-09-02")
    with Server(lab.root) as server, Client(server.url, lab.key("client"), startup_seconds=30) as client:
        key = lab.bearer("client")
        for n in range(30):
            server.evaluate(key, USERS[n])
            client.flag("test", USERS[30 + n])
    holdout = flags(lab)["holdout"]
    assert lab.units("holdout") == Counter(
        holdout.evaluate(user, {}, clock.now()).variant for user in USERS[:60]
    )


@pytest.mark.parametrize(("together", "interacts"), [(0.88, True), (0.81, False)])
def test_two_savings_of_a_tenth_and_what_they_save_together(lab, cli, together, interacts):
    """They overlap for a week and are then shipped. The holdout measures the week after."""

    def week(first_hour):
        served, events = flags(lab), []
        for user in USERS:
            random, on = Random(f"{user} {first_hour}"), 0
            for key in ("one", "two"):
                answer, exposures = serve(served[key], user, None, {}, instant(first_hour))
                events += [
                    to.exposure(arm, user, None, {}) | {"id": "x", "time": at(first_hour)}
                    for to, arm in exposures
                ]
                on += answer.variant == "new"
            level = Random(user).lognormvariate(0, 0.3)
            events.append(
                call(
                    user,
                    first_hour + 1,
                    credits=level * random.lognormvariate(0, 0.2) * (1, 0.9, together)[on],
                )
            )
        lab.send(*events)

    for key in ("one", "two"):
        lab.define(key, now=instant(0), end="2025-09-08")
    week(0)
    for key in ("one", "two"):
        lab.define(key, now=instant(168), end="2025-09-08", ship="new", conclusion="Both go out.")
    lab.define("holdout", start="2025-09-08", **HOLDOUT)
    week(168)

    (found,) = lab.results("one").variants["new"].interactions
    assert (found.experiment, found.interacts) == ("two", interacts)
    assert ("It interacts with two" in cli("results", "one").out) == interacts
    combined = lab.results("holdout").variants["everything"].metrics["credits_per_user_day"]
    assert combined.low < together - 1 < combined.high < combined.low + 0.07
    rows = json.loads(cli("side-by-side", "--json").out)
    assert [row["experiment"] for row in rows] == ["holdout", "one", "two"]
    assert "need not add up" in cli("side-by-side", "one", "two").out


def test_the_kill_switch_alerts_on_a_holdout_and_does_not_end_it(lab):
    lab.define(holdout="true")
    for variant, cost in (("control", 1), ("new", 4)):
        lab.enrol(variant, 60, lambda user, n, cost=cost: [call(user, credits=cost * (1 + n % 3))])
    assert ([finding.kind for finding in lab.check()], lab.run().stops) == (["alert"], {})
