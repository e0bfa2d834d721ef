"""Every quality metric is watched, whether or not the file names it."""

from random import Random

import numpy as np
import pytest
from alerting import alerts_of
from support import both, call, event, on_both_databases

from abplatform.analysis.decide.watch import find_regressions
from abplatform.analysis.snapshot import Snapshot
from abplatform.store.totals.loading import load_totals


def work(cost, also):
    """Ten tasks on one day. `also` gives the other events of a task."""

    def usage_of(user, n):
        random = Random(user)
        yield call(user, credits=cost * (5 + n % 3))
        for task in range(10):
            yield event("task", user, 1 + task, session="s")
            yield from also(user, task, random)

    return usage_of


def subagents(in_turn):
    def also(user, task, random):
        for second in (0, 1) if task == 0 else ():
            hours = 1 + second * in_turn / 60
            yield event("tool_call", user, hours, name="subagent", duration_ms=60_000, session="s")

    return also


def edits(failing):
    return lambda user, task, random: [event("tool_call", user, name="edit", ok=random.random() >= failing)]


def signal(name, share=1.0, value=1.0):
    def also(user, task, random):
        sent = event("signal", user, name=name, value=value + (value != 1) * random.gauss(0, 0.05))
        return [sent] * (random.random() < share)

    return also


def compare(lab, control, variant, users=60, **keys):
    lab.define(min_days=0, **keys)
    both(lab, users, work(1, control), work(0.6, variant))
    return lab.results().variants["new"]


@on_both_databases
def test_subagents_that_start_to_run_in_turn_are_named_block_ship_and_alert_once(lab):
    new = compare(lab, subagents(in_turn=False), subagents(in_turn=True))
    overlap = new.metrics["subagent_overlap"]
    assert (overlap.control_value, overlap.value) == pytest.approx((2, 1))
    assert (new.verdict, overlap.watched) == ("do_not_ship", "blocks_ship")
    assert "sub-agent overlap is 50% lower" in new.summary
    assert [(each.kind, each.is_new) for each in lab.check() + lab.check()] == [
        ("alert", True),
        ("alert", False),
    ]
    assert [(alert.kind, alert.title) for alert, _ in alerts_of(lab)] == [
        ("worse", "test: subagent_overlap is worse in new")
    ]
    assert lab.run().stops == {}


@pytest.mark.parametrize(("margin", "alerts"), [("60%", 1), ("off", 0)])
def test_a_margin_or_off_lets_it_ship_and_it_is_still_named(lab, margin, alerts):
    keys = {"guardrails": f"{{subagent_overlap: {margin}}}"}
    new = compare(lab, subagents(in_turn=False), subagents(in_turn=True), **keys)
    assert (new.verdict, "sub-agent overlap is 50% lower" in new.summary) == ("ship", True)
    assert sum(finding.kind == "alert" for finding in lab.check()) == alerts


def test_a_rate_that_rises_from_0_blocks_ship(lab):
    new = compare(lab, edits(0), edits(0.2))
    assert new.verdict == "do_not_ship"
    assert "edit failure rate is worse (" in new.summary
    assert "against control's 0.0%" in new.summary


@pytest.mark.parametrize("name", ["recoveries_per_task", "reruns"])
def test_recoveries_are_only_named(lab, name):
    reruns = "{sum: value, where: {type: signal, name: command_rerun}}"
    lab.write("metrics.yaml", f"reruns: {{numerator: {reruns}, denominator: tasks, better: lower}}")
    new = compare(lab, signal("command_rerun", 0), signal("command_rerun", 0.2), metrics="[reruns]")
    assert (new.verdict, new.metrics[name].watched) == ("ship", "worse")
    assert f"{name.replace('_', ' ')} is worse" in new.summary


@pytest.mark.parametrize(
    ("guardrails", "control", "variant", "verdict", "watched"),
    [
        (None, 0.8, 0.76, "ship", "worse"),
        (None, 0.8, 0.6, "do_not_ship", "blocks_ship"),
        (None, -0.8, -0.84, "ship", "worse"),
        (None, -0.8, -0.99, "do_not_ship", "blocks_ship"),
        ("{satisfaction: watch}", 0.8, 0.76, "do_not_ship", "blocks_ship"),
    ],
)
def test_harm_blocks_above_a_tenth_or_under_watch(lab, guardrails, control, variant, verdict, watched):
    ratings = (signal("satisfaction", value=value) for value in (control, variant))
    new = compare(lab, *ratings, guardrails=guardrails)
    assert (new.verdict, new.metrics["satisfaction"].watched) == (verdict, watched)


@pytest.mark.parametrize("share", [0, 0.01])
def test_a_sparse_guardrail_under_watch_does_not_hold_a_ship(lab, share):
    rare = signal("satisfaction", share, 0.8)
    assert compare(lab, rare, rare, guardrails="{satisfaction: watch}").verdict == "ship"


@pytest.mark.parametrize("listed", ["[score]", None])
def test_a_teams_own_quality_metric_is_watched_whether_or_not_the_run_lists_it(lab, listed):
    score = "value, where: {type: signal, name: judge}"
    lab.write(
        "metrics.yaml",
        f"score: {{numerator: {{sum: {score}}}, denominator: {{count: {score}}}, better: higher}}",
    )
    new = compare(lab, signal("judge", value=0.8), signal("judge", value=0.5), metrics=listed)
    assert (new.verdict, new.metrics["score"].watched) == ("do_not_ship", "blocks_ship")


def test_without_any_effect_few_random_splits_name_anything(lab):
    def also(user, task, random):
        for each in (edits(0.1), signal("satisfaction", 0.3, 0.7), signal("command_rerun", 0.1)):
            yield from each(user, task, random)

    run = lab.define()
    both(lab, 100, work(1, also), work(1, also))
    totals, random, named = load_totals(lab.database, run, None), np.random.default_rng(0), 0
    for _ in range(400):
        totals.variant[:] = random.integers(2, size=200)
        snapshot = Snapshot(run, totals, None, now=2**62)
        named += bool(find_regressions(snapshot, "new", 0.025, is_final_look=True))
    assert named <= 18  # uncorrected, about 30 are expected
