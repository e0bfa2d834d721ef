import json
import re
from random import Random

import numpy as np
import pytest
from scipy.stats import norm
from support import call, event, instant, on_both_databases, shared

from abplatform import clock
from abplatform.analysis.analyse import take_snapshot
from abplatform.analysis.comparison import Comparison
from abplatform.analysis.planning import aa_splits
from abplatform.analysis.planning.guardrail_warnings import guardrail_warnings
from abplatform.analysis.planning.power import power
from abplatform.analysis.snapshot import Snapshot
from abplatform.flags.hashing import bucket
from abplatform.store.queries.past_usage import PastUsage
from benchmarks.drawn_totals import drawn
from benchmarks.intervals import with_saving


def a_steady_team(lab, users=200, days=14):
    """Each session's cost is independent of all else, with a standard deviation of 0.289 of its mean."""
    for n in range(users):
        random = Random(n)
        place = [{"user": f"u{n}", "hours": 1 + 24 * day, "session": f"s{day}"} for day in range(days)]
        lab.send(
            *(call(credits=random.uniform(5, 15), **where) for where in place),
            *(event("task", ok=random.random() < 0.8, **where) for where in place),
        )


@on_both_databases
def test_power_matches_the_textbook_where_the_textbook_holds(lab, cli):
    a_steady_team(lab)
    found = json.loads(cli("power", "--effect", "3%", "--json").out)
    for unit in found["units"].values():
        for horizon in unit["horizons"]:
            error = 0.289 * 2 / np.sqrt(200 * 7 * horizon["weeks"])
            assert -horizon["smallest_effect"] == pytest.approx(2.8 * error, rel=0.2)
            assert horizon["chance_of_finding"] == pytest.approx(norm.cdf(0.03 / error - 1.96), abs=0.15)
            assert 0.05 + 3 * error < horizon["harm_stopped"] < 0.05 + 7 * error
        assert [horizon["extrapolated"] for horizon in unit["horizons"]] == [False, False, True]
        assert 10 <= unit["days_needed"] <= 20
    # Task success has a standard deviation of half its mean, so its margin needs about as long as the cost.
    error = np.array([0.289, 0.5]) * 2 / np.sqrt(200 * np.arange(1, 99)[:, None])
    days = 1 + np.argmax(norm.cdf(-np.log([0.97, 0.95]) / error - 1.96).prod(axis=1) >= 0.8)
    for design in (each for each in found["designs"] if each["judge"] == "bill"):
        assert design["days"] == pytest.approx(days, rel=0.35 if design["unit"] == "user" else 0.1)
        assert design["days"] > found["units"][design["unit"]]["days_needed"]


@pytest.mark.parametrize("saving", [0.3, 0.5, 0.65])
def test_power_predicts_how_often_an_effect_injected_into_real_usage_is_found(lab, saving):
    run = lab.define(start="2025-06-05", end="2025-06-19")
    lab.import_file(
        shared("data/copilot_requests/data_example.csv"), experiment="test", constants={"variant": "control"}
    )
    predicted = power(lab.database, effect=saving).units["user"].horizons[1].chance_of_finding
    totals = take_snapshot(lab.database, run, run.cutoff(), now=clock.now()).totals

    def is_found(number):
        variant = np.array([bucket(f"real:{number}:", user) >= 5000 for user, _ in totals.units])
        split = with_saving(drawn(totals, variant.astype(int)), 1 - saving)
        snapshot = Snapshot(run, split, run.cutoff(), now=clock.now())
        return Comparison(snapshot, "new").result("credits_per_user_day").direction == "better"

    found = np.mean([is_found(number) for number in range(400)])
    print(f"saving {saving:.0%}: predicted {predicted:.1%}, found {found:.1%}")
    assert found == pytest.approx(predicted, abs=0.1)


def test_with_no_history_it_takes_a_team_size_and_says_that_it_is_simulated(cli):
    assert "pass --users N" in cli("power").err
    shown = cli("power", "--users", "150", "--effect", "5%").out
    assert shown.startswith("Simulated data")
    assert "Session units, on credits_per_session alone" in shown


def test_apply_warns_of_guardrails_that_cannot_be_measured_or_settled(lab, cli):
    a_steady_team(lab)
    lab.write(
        "test.yaml",
        "variants: [a, b]\nprimary: credits_per_task\nguardrails: {edit_failure_rate: 10%, task_success_rate: 1%}",
    )
    done = cli("apply", "--check")
    warned = {line.split()[2]: line for line in done.err.splitlines() if line.startswith("test:")}
    assert (done.code, set(warned)) == (0, {"edit_failure_rate", "task_success_rate", "seconds_per_task"})
    assert "will block `ship`" in warned["edit_failure_rate"]
    assert "too little data to allow a `ship`" in warned["task_success_rate"]


def test_apply_counts_the_planned_days_and_keeps_the_cost_guardrail_on_the_bill(lab):
    a_steady_team(lab, users=20)

    def warned(key, **keys):
        run = lab.define(key, unit="day", guardrails="{seconds_per_task: off}", **keys)
        return {warning.split()[0]: warning for warning in guardrail_warnings(lab.database, run)}

    short = warned("short", end="2025-09-08", judge="average_user")["credits_per_user_day"]
    assert "After 7 days" in short and "stays on the bill" in short
    needed = float(re.search(r"improve by about (\d+)", short)[1]) / 100
    assert needed == pytest.approx(1 - np.exp(-2.8 * 0.289 * 2 / np.sqrt(20 * 7)), abs=0.025)
    # In 56 days the cost's margin is 2.8 standard errors wide, and that of task success is 1.7.
    assert set(warned("long", end="2025-10-27")) == {"task_success_rate"}


def test_the_harm_that_a_part_of_a_large_team_gives_is_that_of_the_whole(lab, monkeypatch):
    a_steady_team(lab, users=600, days=7)
    run = lab.define(unit="day")
    usage = PastUsage(lab.database, run, run.metrics.values(), ends_at=instant(7 * 24), days=7)
    past = aa_splits.AASplits(usage, run, 7)
    of_part = past.log_harm_stopped("credits_per_user_day")
    monkeypatch.setattr(aa_splits, "NORMAL_FROM", np.inf)
    assert of_part == pytest.approx(past.log_harm_stopped("credits_per_user_day"), rel=0.08)


def test_copilots_daily_billing_export(lab):
    lab.import_text(
        "date,username,product,sku,model,quantity,unit_type,applied_cost_per_quantity,gross_amount,discount_amount,net_amount,aic_quantity,input,output,cache_read,cache_write\n"
        "2026-06-01,a,copilot,copilot_ai_credit,Auto: Claude Haiku 4.5,21.5,ai-credits,0.01,0.215,0.215,0,0,100,50,1000,10\n"
        "2026-05-31,a,copilot,copilot_premium_request,GPT-5,3,requests,0.04,0.12,0.12,0,77,,,,\n"
        "2026-06-01,a,copilot,copilot_for_business,,0.03,user-months,19,0.63,0,0.63,0,,,,\n"
    )
    assert [lab.usage()[name] for name in ("credits", "input_tokens", "user_days", "model_calls")] == [
        33.5,
        1110,
        2,
        None,
    ]


def test_cursors_usage_events(lab):
    lab.import_text(
        "Date,User,Kind,Model,Max Mode,Input (w/ Cache Write),Input (w/o Cache Write),Cache Read,Output Tokens,Total Tokens,Cost\n"
        '"2026-06-25T11:13:12.544Z","a","On-Demand","auto","No","300","20","5000","70","5390","0.10"\n'
        '"2026-06-25T11:14:12.544Z","a","Included","gpt-4o","No","0","4000","0","0","4000","Included"\n'
        '"2026-06-25T11:15:12.544Z","a","Errored, No Charge","auto","No","0","0","0","0","0","Free"\n'
    )
    assert [
        lab.usage()[name] for name in ("credits", "input_tokens", "cache_write_tokens", "unpriced_calls")
    ] == [11, 9320, 300, 0]


def test_the_anthropic_consoles_token_export_is_totals_even_by_the_hour(lab):
    lab.import_text(
        "usage_date_utc,model_version,api_key,workspace,usage_type,usage_input_tokens_no_cache,usage_input_tokens_cache_write_5m,"
        "usage_input_tokens_cache_write_1h,usage_input_tokens_cache_read,usage_output_tokens,web_search_count\n"
        + "".join(
            f"2026-01-02 {hour}:00,claude-sonnet-4-5-20250929,key-a,Default,standard,100000,200000,100000,1000000,10000,0\n"
            for hour in (12, 13)
        )
    )
    assert [lab.usage()[name] for name in ("credits", "users", "active_hours")] == [
        pytest.approx(2 * (30 + 75 + 60 + 30 + 15)),
        1,
        None,
    ]
