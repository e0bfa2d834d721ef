import json
import re
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pytest
from senders import exposed
from support import Server, arm_of, instant, shared, wait_for

from abplatform import clock
from abplatform.simulation.agent import PRICE_FILE, Harness, session_events
from abplatform.simulation.team import Team
from abplatform.simulation.traffic import traffic


def tail(costs):
    costs = np.sort(list(costs))[::-1]
    top_shares = np.interp(
        [0.01 * len(costs), 0.1 * len(costs)], range(len(costs) + 1), np.cumsum([0, *costs]) / costs.sum()
    )
    return [costs.std(ddof=1) / costs.mean(), np.log(costs).std(ddof=1), *top_shares]


def test_a_team_of_the_same_size_has_the_tails_of_the_real_copilot_users():
    expected = json.loads(shared("data/copilot_requests/expected.json").read_text())[
        "computed_independently"
    ]["tail"]
    tails = defaultdict(list)
    for seed in range(100, 130):
        team, costs = Team(240, seed=seed), defaultdict(Counter)
        for day in range(15):
            for session in team.sessions(day, instant(24 * day)):
                tokens = sum(event.get("input_tokens", 0) for event in session_events(session, Harness()))
                for level, key in (
                    ("user", session.user),
                    ("user_day", (session.user, day)),
                    ("session_30min_gap", session.id),
                ):
                    costs[level][key] += tokens
        for level, by_key in costs.items():
            tails[level].append(tail(by_key.values()))
    for level, found in tails.items():
        real = [
            expected[level][name] for name in ("cv", "lognormal_sigma", "top1pct_share", "top10pct_share")
        ]
        assert np.median(found, axis=0) == pytest.approx(real, rel=0.25), level


def test_a_seed_fixes_every_event():
    def events(seed):
        return list(traffic(Team(30, seed=seed).sessions(0, instant()), [], {}))

    assert events(1) == events(1) != events(2)


def test_the_analysis_finds_the_simulated_truth(lab):
    lab.write("prices.yaml", PRICE_FILE)
    run, team = lab.define(), Team(1200, seed=3)
    sessions = [session for day in range(-2, 3) for session in team.sessions(day + 2, instant(24 * day))]
    lab.send(*traffic(sessions, [run], {"test": {"new": Harness(calls_per_task=1.3, task_success=0.9)}}))
    metrics = lab.results().variants["new"].metrics
    for name, truth in (("model_calls_per_task", 0.3), ("task_success_rate", -0.1), ("seconds_per_task", 0)):
        assert metrics[name].low < truth < metrics[name].high < metrics[name].low + 0.6


def test_the_demo_has_finished_experiments_and_stops_a_variant_in_a_database_of_its_own(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("ABPLATFORM_DATABASE_URL", "sqlite:///real.db")
    with Server(tmp_path, "demo") as demo:
        demo.http.post("/sign-in", data={"token": demo.link.partition("token=")[2]})

        def results(key):
            return demo.http.get(f"/api/experiments/{key}").json()

        assert results("cheaper-model")["variants"]["small-model"]["verdict"] == "ship"
        assert results("short-subagent-prompt")["variants"]["short"]["verdict"] == "do_not_ship"
        assert results("cheaper-model")["simulated"]
        for key, variant in (
            ("view-line-numbers", "no-numbers"),
            ("batch-background-results", "batched"),
            ("short-subagent-prompt", "short"),
            ("fewer-mcp-tools", "fewer"),
        ):
            direct = results(key)["variants"][variant]["direct"]
            assert 0.01 < direct["share"] < 0.05
            assert direct["is_forecast"] == (key == "fewer-mcp-tools")
        for path in ("/", *re.findall(r'href="(/experiments/[^"]+)', demo.http.get("/").text)):
            assert "Simulated data" in demo.http.get(path).text
        wait_for(lambda: "stopped over-eager" in demo.output, 180)
        assert demo.output.index("Watch compress-output") < demo.output.index("stopped over-eager")
        assert results("compress-output")["variants"]["over-eager"]["stopped"]
        assert not results("compress-output")["variants"]["selective"]["stopped"]
        assert all(
            results("compress-output")["variants"][name]["direct"] for name in ("selective", "over-eager")
        )
    assert not list(Path().glob("*.db"))


def test_where_days_are_the_unit_each_session_is_exposed_for_the_day_on_which_it_begins(lab):
    team = Team(20, seed=1)
    sessions = [session for day in range(3) for session in team.sessions(day, instant(24 * day))]
    lab.send(*traffic(sessions, [lab.define(unit="day")], {}))
    days = [clock.to_datetime(session.starts_at).date() for session in sessions]
    assert len(set(days)) >= 3
    assert exposed(lab) == sorted(
        (each.user, f"{day}/{each.id}", arm_of(f"{each.user}:{day}"))
        for each, day in zip(sessions, days, strict=True)
    )
