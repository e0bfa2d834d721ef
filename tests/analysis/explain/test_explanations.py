"""Why, what it is worth and for whom, on simulations with a known truth."""

import json
from itertools import islice
from random import Random

import numpy as np
import pandas as pd
import pytest
import tea_tasting
from scipy.stats import binom
from support import call, event, exposure, instant, on_both_databases

import abplatform
from abplatform.simulation.agent import PRICE_FILE, Harness
from abplatform.simulation.team import Team
from abplatform.simulation.traffic import traffic
from abplatform.stats.quantile import Ordered, quantile_estimate
from abplatform.store.runs.definitions import latest_runs


def simulate(lab, truth, users=1500, days=5, seed=1):
    lab.write("prices.yaml", PRICE_FILE)
    lab.apply()
    with lab.database.read() as connection:
        runs = list(latest_runs(connection).values())
    team = Team(users, seed=seed)
    events = traffic(
        (s for day in range(-4, days) for s in team.sessions(day + 7, instant(24 * day))), runs, truth
    )
    while batch := list(islice(events, 10_000)):
        lab.send(*batch)


def test_shorter_output_that_causes_re_runs_is_not_shipped_and_the_trap_is_named(lab):
    lab.define(end="2025-09-06")
    simulate(lab, {"test": {"new": Harness(tokens_per_call=0.8, calls_per_task=1.6, reruns=4)}}, users=2500)
    new = lab.results().variants["new"]
    assert (new.verdict, new.metrics["recoveries_per_task"].direction) == ("do_not_ship", "worse")
    assert "cheaper, but tasks take" in new.summary
    for parts in (new.why.factors, new.why.models, new.why.token_kinds):
        assert sum(part.part for part in parts) == pytest.approx(new.why.change)
    cost = new.metrics["credits_per_user_day"]
    assert new.why.change == pytest.approx(cost.value / cost.control_value - 1)
    assert max(new.why.factors, key=lambda factor: factor.part).name == "model calls per task"


def test_sub_agents_that_run_in_turn_in_three_percent_of_tasks_are_stopped(lab):
    lab.define(guardrails="{subagent_overlap: 5%}")
    simulate(lab, {"test": {"new": Harness(parallel_subagents=0.7)}})  # a tenth of tasks have sub-agents
    assert "sub-agent overlap" in lab.check()[0].message
    assert list(lab.run().stops) == ["new"]


def test_a_change_that_helps_code_review_and_hurts_the_cli_shows_both_and_is_not_shipped(lab, cli):
    lab.define(end="2025-09-06", guardrails="{credits_per_user_day: off}")
    change = {
        "code-review": Harness(tokens_per_call=0.3),
        "app": Harness(tokens_per_call=0.3),
        "cli": Harness(tokens_per_call=1.5),
    }
    simulate(lab, {"test": {"new": change}}, users=3000)
    new = json.loads(cli("results", "test", "--by", "surface", "--json").out)["variants"]["new"]
    split = new["splits"]["surface"]
    directions = {s["name"]: s["metrics"]["credits_per_user_day"]["direction"] for s in split["segments"]}
    assert (directions["code-review"], directions["cli"], split["differ"]) == ("better", "worse", True)
    assert new["summary"].startswith("Do not ship to everybody: on cli, cost per user-day is")
    assert "The change in cost per user-day differs" in cli("results", "test").out


@on_both_databases
def test_the_parts_of_a_small_change_by_hand(lab, cli):
    lab.write("prices.yaml", "big: {input: 1000, cache_read: 100, output: 2000}")
    lab.define()
    tokens = {
        "model": "big",
        "input_tokens": 110,
        "cache_read_tokens": 100,
        "output_tokens": 10,
    }  # 1 + 1 + 2 credits
    lab.send(
        exposure("a", "control"), event("task", "a"), call("a", **tokens), call("a", **tokens, credits=8)
    )
    lab.send(
        exposure("b", "new"),
        event("task", "b"),
        event("task", "b"),
        call("b", **tokens),
        call("b", model="small", credits=2),
    )
    why = lab.results().variants["new"].why
    assert {p.name: (p.control, p.variant) for p in why.factors} == {
        "tasks per user-day": (1, 2),
        "model calls per task": (2, 1),
        "cost per call": (6, 3),
    }
    assert [p.part for p in why.factors] == pytest.approx([0.5, -0.5, -0.5])
    assert {p.name: p.part for p in why.models} == pytest.approx({"big": -8 / 12, "small": 2 / 12})
    assert {p.name: p.variant for p in why.token_kinds} == pytest.approx(
        {"fresh input": 1, "cache read": 1, "output": 2, "not split by tokens": 2}
    )
    assert "Breakdown by model. Where the money went" in cli("results", "test", "--by", "model").out


def test_worth_scales_to_everybody_for_a_month(lab):
    lab.define(rollout="10%")
    for variant, cost in (("control", 100), ("new", 80)):
        lab.enrol(
            variant,
            200,
            lambda user, n, cost=cost: [
                call(user, 1 + 24 * day, credits=cost * (0.9, 1.1)[n % 2]) for day in range(3)
            ],
        )
    worth = lab.results().variants["new"].worth
    bill = 4000 * 365.25 / 12  # 4,000 users at a dollar a day
    assert (worth.monthly_bill, worth.dollars_per_month) == pytest.approx((bill, -0.2 * bill))
    assert worth.low < worth.dollars_per_month < worth.high < 0


def test_segments_are_corrected_for_their_number(lab, server, cli):
    lab.define(segments="[team]")
    events = []
    for n in range(800):
        user, is_new = f"u{n}", n % 2
        events += [
            exposure(user, "new" if is_new else "control", attributes={"team": f"t{n // 2 % 4}", "all": 1})
        ]
        events += [
            call(user, surface="cli", credits=Random(n).uniform(5, 15)),
            call(user, 2, surface=f"after-{is_new}", credits=1),
        ]
    lab.send(*events)
    splits = server.http.get("/api/experiments/test?by=all&by=surface", headers=lab.bearer("viewer")).json()[
        "variants"
    ]["new"]["splits"]
    assert [segment["name"] for segment in splits["surface"]["segments"]] == ["cli", "after-0", "after-1"]
    assert (len(splits["team"]["segments"]), splits["team"]["differ"]) == (4, False)
    whole, part = (splits[name]["segments"][0]["metrics"]["credits_per_user_day"] for name in ("all", "team"))
    assert (part["high"] - part["low"]) > 2.2 * (whole["high"] - whole["low"])
    assert (
        'No exposure or event of the run has the attribute "taem"'
        in cli("results", "test", "--by", "taem").err
    )
    server.evaluate(lab.bearer("client"), "live", team="t9", email="x@example.com")
    assert "t9" in server.http.get("/api/experiments/test", headers=lab.bearer("viewer")).text


def with_trigger(cost_after, fires=lambda n: n % 5 == 0):
    def usage_of(user, n):
        random = Random(user)
        yield call(user, 1, credits=random.uniform(5, 15))
        if fires(n):
            yield event("signal", user, 2, name="long_output")
        yield call(user, 3, credits=random.uniform(5, 15) * (cost_after if n % 5 == 0 else 1))

    return usage_of


@on_both_databases
def test_a_trigger_finds_the_undiluted_effect(lab):
    lab.define(trigger="long_output")
    lab.enrol("control", 1000, with_trigger(1))
    lab.enrol("new", 1000, with_trigger(0.7))
    new = lab.results().variants["new"]
    among = new.triggered.metrics["credits_per_user_day"]
    assert (new.triggered.units, among.low < -0.3 < among.high < -0.15) == (200, True)
    assert among.control_value == pytest.approx(10, rel=0.1)
    assert new.metrics["credits_per_user_day"].effect == pytest.approx(-0.03, abs=0.02)


@pytest.mark.parametrize(
    ("in_control", "reason"),
    [(lambda n: False, "control has never sent"), (lambda n: n % 50 == 0, "a different share")],
)
def test_a_trigger_that_control_does_not_log_alike_is_refused(lab, cli, in_control, reason):
    lab.define()
    lab.enrol("control", 500, with_trigger(1, in_control))
    lab.enrol("new", 500, with_trigger(1))
    assert reason in cli("results", "test", "--trigger", "long_output").out


@on_both_databases
def test_quantiles_take_whole_sessions_and_single_tasks(lab):
    def usage_of(scale):
        return lambda user, n: [
            *(call(user, hours, session="s", credits=scale * (n + 1) / 2) for hours in (23, 25)),
            *(event("task", user, duration_ms=1000 * (n + 1 + k / 4)) for k in range(3)),
        ]

    lab.define()
    lab.enrol("control", 401, usage_of(1))
    lab.enrol("new", 401, usage_of(0.5))
    quantiles = lab.results().variants["new"].quantiles
    assert [
        (q.control_value, q.effect, q.direction)
        for q in map(quantiles.get, ("session_credits_p50", "session_credits_p90"))
    ] == [(201, -0.5, "better"), (361, -0.5, "better")]
    assert (quantiles["task_seconds_p50"].value, quantiles["task_seconds_p50"].direction) == (201.25, None)


def test_quantile_intervals_respect_that_one_users_sessions_are_alike():
    def misses(seed):
        random = np.random.default_rng(seed)
        in_variant, unit = random.random(150) < 0.5, np.repeat(np.arange(150), 1 + random.poisson(15, 150))
        values = (
            random.lognormal(0, 1, 150)[unit]
            * random.lognormal(0, 0.2, len(unit))
            * np.where(in_variant[unit], 0.8, 1)
        )
        found = quantile_estimate(
            *(Ordered(values[arm[unit]], unit[arm[unit]]) for arm in (in_variant, ~in_variant)),
            level=0.5,
            share=0.5,
            boundary=1.96,
            units="users",
        )
        return not found.low <= -0.2 <= found.high

    assert 1 <= sum(map(misses, range(200))) <= binom.ppf(0.999, 200, 0.05)


def test_the_effect_by_day_and_by_days_since_exposure(lab):
    def usage_of(novelty, first_day):
        return lambda user, n: [
            call(user, 1 + 24 * day, credits=(9 + n % 3) * (novelty if day == first_day else 1))
            for day in range(first_day, 3)
        ]

    lab.define()
    for first_day in (0, 1):
        lab.enrol("control", 60, usage_of(1, first_day), hours=24 * first_day)
        lab.enrol("new", 60, usage_of(0.5, first_day), hours=24 * first_day)
    new = lab.results().variants["new"]
    assert [(p.day.day, p.effect) for p in new.by_day] == [(1, -0.5), (2, -0.25), (3, 0)]
    assert [(p.days_since_exposure, p.units, p.effect) for p in new.by_days_since_exposure] == [
        (0, 240, -0.5),
        (1, 240, 0),
        (2, 120, 0),
    ]


def test_intervals_agree_with_tea_tasting_on_large_light_tailed_data():
    """Within 0.1 percentage points at the estimate and at each end."""
    random, users = np.random.default_rng(5), 6000
    variant, days = np.arange(users) % 2, random.integers(1, 4, users)
    user = np.repeat(np.arange(users), days)
    day = np.concatenate([np.arange(count) for count in days])
    credits = (
        random.gamma(9, 1, users)[user] * random.gamma(9, 1, len(user)) * np.where(variant[user], 0.95, 1)
    )
    calls = pd.DataFrame(
        {
            "user": user,
            "time": pd.Timestamp("2025-09-01 10:00") + pd.to_timedelta(day, "D"),
            "credits": credits,
            "variant": variant[user],
        }
    )
    per_user = {"numerator": "credits", "denominator": "users", "better": "lower"}
    ours = abplatform.from_frame(
        calls, variants=["0", "1"], end="2025-09-08", metrics=["mean"], own_metrics={"mean": per_user}
    ).results()
    metrics = {
        "mean": tea_tasting.Mean("credits"),
        "credits_per_user_day": tea_tasting.RatioOfMeans("credits", "days"),
    }
    theirs = tea_tasting.Experiment(metrics).analyze(
        pd.DataFrame({"variant": variant, "credits": np.bincount(user, credits), "days": days})
    )
    for name in metrics:
        found, expected = ours.variants["1"].metrics[name], theirs[name]
        assert (found.effect, found.low, found.high) == pytest.approx(
            (expected.rel_effect_size, expected.rel_effect_size_ci_lower, expected.rel_effect_size_ci_upper),
            abs=0.001,
        )
