"""Ramps, hard limits, and what one user can do."""

from random import Random

import pytest
from support import RAMP, both, call, event, exposure, instant, on_both_databases, steady

from abplatform.flags.publishing import flag_of
from abplatform.monitor.kill_switch import check_run


def check(lab, hours):
    return [finding.message for finding in check_run(lab.database, lab.run(), now=instant(hours))]


@on_both_databases
def test_a_ramp_takes_each_step_once_when_its_time_has_passed(lab, cli):
    def served():
        flag = flag_of(lab.run())
        return sum(flag.evaluate(f"u{n}", {}, instant(99)).reason == "SPLIT" for n in range(2000)) / 2000

    stale = lab.define(**RAMP)
    both(lab)
    assert (check(lab, 23), served()) == (["no harm shown in 120 users."], pytest.approx(0.1, abs=0.03))
    assert (check(lab, 100), served()) == (["ramped to 50%."], pytest.approx(0.5, abs=0.04))
    assert [finding.kind for finding in check_run(lab.database, stale, now=instant(100))] == ["fine"]
    assert lab.define(**RAMP, owner="us").rollout == 0.5
    assert "ramped" not in check(lab, 147)[0]
    assert (check(lab, 148), served()) == (["ramped to 100%."], 1)
    assert cli("history", "test").out.count("ramped, kill switch: The rollout rose") == 2
    assert cli("alerts", "list").out.count("test: ramped to") == 2


@pytest.mark.parametrize(
    ("keys", "users", "variant", "reason"),
    [
        ({}, 0, steady(), "has no users yet"),
        ({}, 9, steady(), "needs 10 users in each arm"),
        ({"guardrails": "{edit_failure_rate: 10%}"}, 60, steady(), "edit failure rate is unknown"),
        ({}, 60, lambda user, n: [call(user, model="nobody-knows")], "the health check unpriced_calls fails"),
        ({"on_harm": "alert"}, 60, steady(4), "worse by more than its 5% margin"),
    ],
)
def test_a_ramp_holds_and_says_why(lab, cli, keys, users, variant, reason):
    lab.define(**RAMP, **keys)
    both(lab, users, variant=variant)
    assert reason in check(lab, 100)[-1]
    assert lab.run().rollout == 0.1
    assert "The ramp to 50% is held" in cli("results", "test").out


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"ramp": "[{after: 1d, rollout: 50%}]"}, "needs a `rollout` to start from"),
        ({"rollout": "5%", "ramp": "[{rollout: 50%}]"}, "either `after`"),
        ({"rollout": "5%", "ramp": "[{after: 3, rollout: 50%}]"}, "is not a length of time"),
        ({"rollout": "5%", "ramp": "[{after: 2 months, rollout: 50%}]"}, "is not a length of time"),
        (
            {"rollout": "5%", "ramp": "[{after: 1h, rollout: 50%}, {at: 2025-10-01, rollout: 20%}]"},
            "above the one before",
        ),
        ({"limits": "{session_credit: 5}"}, 'Did you mean "session_credits"?'),
    ],
)
def test_mistakes_in_ramps_and_limits(lab, keys, message):
    assert message in lab.errors_of(**keys)


@on_both_databases
@pytest.mark.parametrize("unit", ["user", "session"])
def test_a_hard_limit_counts_users_and_whole_sessions(lab, unit):
    def runaway(variant, user, session):
        place = {"user": user, "session": session}
        lab.send(
            exposure(variant=variant, **place),
            *(call(hours=hours, credits=300, **place) for hours in (23, 25)),
        )

    lab.define(unit=unit, primary="credits_per_session", limits="{session_credits: 500, users: 2}")
    for user, session in (("a", "1"), ("a", "2"), ("a", "3"), ("b", "4")):
        runaway("new", user, session)
    lab.send(
        exposure("c", "new", session="5"),
        call("c", session="5", credits=400),
        call("c", session="6", credits=400),
    )
    runaway("control", "z", "7")
    assert "stopped" not in check(lab, 26)[0]
    runaway("new", "d", "8")
    assert (
        "3 users had a session that cost over $5.00, which is past the limit of 2 users (control has 1)"
        in check(lab, 26)[0]
    )
    assert lab.results().variants["new"].verdict == "do_not_ship"


@pytest.mark.parametrize(
    ("weights", "in_control", "is_stopped"),
    [((1, 1), 3, False), ((9, 1), 9, True), ((1, 9), 2, False), ((1, 9), 1, True)],
)
def test_a_hard_limit_allows_for_what_control_does_at_its_size(lab, weights, in_control, is_stopped):
    variants = "{{control: {{weight: {}}}, new: {{weight: {}}}}}".format(*weights)
    lab.define(variants=variants, limits="{session_credits: 500}")
    for variant, users in (("control", in_control), ("new", 3)):
        lab.enrol(variant, users, steady(600, session="s"))
    lab.check()
    assert bool(lab.run().stops) == is_stopped


ODD_EVENTS = {
    "huge cost": lambda user: [call(user, credits=1e9)],
    "huge history": lambda user: [call(user, -5, credits=1e9), call(user, credits=0)],
    "many days": lambda user: [call(user, 24 * day, credits=0) for day in range(300)],
    "failures": lambda user: [event("task", user, ok=False, duration_ms=2e9) for _ in range(2000)],
    "successes": lambda user: [event("task", user, ok=True, duration_ms=0) for _ in range(2000)],
    "unpriced": lambda user: [call(user, model="nobody-knows") for _ in range(2000)],
    "far below zero": lambda user: [event("signal", user, name="satisfaction", value=-1e12)],
}


def working(harmed=None):
    def usage_of(user, n):
        random = Random(user)
        yield call(user, -5, credits=random.uniform(5, 15))
        yield call(user, credits=random.uniform(5, 15) * (2 if harmed == "cost" else 1))
        yield event(
            "task",
            user,
            ok=random.random() < (0.3 if harmed == "success" else 0.9),
            duration_ms=random.uniform(5, 9),
        )
        yield event(
            "signal",
            user,
            name="satisfaction",
            value=random.uniform(3, 5) * (0.5 if harmed == "satisfaction" else 1),
        )

    return usage_of


@pytest.mark.parametrize("arm", ["control", "new"])
@pytest.mark.parametrize("harmed", [None, "cost", "success", "satisfaction"])
def test_one_user_can_neither_stop_a_variant_nor_hide_harm(lab, arm, harmed):
    lab.define(guardrails="{satisfaction: 5%}", on_harm="alert")
    both(lab, 80, working(), working(harmed))
    for odd in ODD_EVENTS.values():
        lab.send(*odd(f"{arm}-0-0"))
        assert any("does harm" in message for message in check(lab, 48)) == bool(harmed)


@pytest.mark.parametrize(
    ("broad_harm", "odd_sessions", "odd_cost"), [(1, 2000, 9), (1, 70, 9), (2, 2000, 0.01)]
)
def test_nor_can_one_user_with_any_number_of_sessions(lab, broad_harm, odd_sessions, odd_cost):
    lab.define(unit="session", primary="credits_per_session")
    sessions = [
        (f"u{n % 12}" if n % 5 else "busy", n % 2, (1 + n % 3) * (broad_harm if n % 2 else 1))
        for n in range(400)
    ]
    sessions += [("odd", 1, odd_cost)] * odd_sessions
    for n, (user, is_new, credits) in enumerate(sessions):
        sessions[n] = (
            exposure(user, "new" if is_new else "control", session=n),
            call(user, session=n, credits=credits),
        )
    lab.send(*(sent for pair in sessions for sent in pair))
    lab.check()
    assert bool(lab.run().stops) == (broad_harm > 1)


def test_the_history_says_who_and_why(lab, cli, monkeypatch):
    monkeypatch.setenv("LOGNAME", "release-bot")
    lab.write("test.yaml", "variants: [a, b]\nprimary: credits_per_task")
    cli("apply", "--reason", "approved in review")
    cli("stop", "test", "--reason", "edits fail")
    lines = [line.partition("  ")[2] for line in cli("history", "test").out.splitlines()]
    assert lines == [
        "applied, release-bot: run 1 added (draft). Why: approved in review",
        "stopped, release-bot: b: edits fail",
    ]


def test_one_users_unpriced_sessions_do_not_switch_the_cost_guardrail_off(lab):
    lab.define(unit="session", primary="credits_per_session")
    for n in range(208):
        place, is_new = {"user": f"u{n % 25}" if n < 200 else "odd", "session": n}, n % 2
        cost = {"credits": (1 + n % 3) * (1 + 2 * is_new)} if n < 200 else {"model": "nobody-knows"}
        lab.send(exposure(variant="new" if is_new else "control", **place), call(**place, **cost))
    lab.check()
    assert list(lab.run().stops) == ["new"]
