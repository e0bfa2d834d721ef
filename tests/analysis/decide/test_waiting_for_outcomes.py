"""With a guardrail that waits, the one look at the planned end comes at `end + wait`."""

import pytest
from alerting import alerts_of
from support import both, call, event, instant

from abplatform import clock

REVERTS = "{sum: value, where: {type: signal, name: pr_reverted}}"


def run_with(lab, cost=0.5, reverts_every=5, **keys):
    def work(cost, every):
        def usage_of(user, n):
            for day in range(7):
                yield call(user, 24 * day + 1, credits=cost * (4 + n % 3), task=f"t{day}")
                yield event("task", user, 24 * day + 1, task=f"t{day}")
                if (n + day) % every == 0:
                    yield event("signal", user, 24 * (day + 3), name="pr_reverted", task=f"t{day}")

        return usage_of

    lab.write(
        "metrics.yaml", f"reverts: {{numerator: {REVERTS}, denominator: tasks, better: lower, wait: 7d}}"
    )
    lab.define(now=instant(0), **{"end": "2025-09-08", "guardrails": "{reverts: 50%}"} | keys)
    both(lab, 50, work(1, 5), work(cost, reverts_every))


def on_day(lab, day):
    return lab.results(now=instant(24 * day))


@pytest.mark.parametrize("margin", ["50%", "watch"])
def test_the_verdict_says_what_it_waits_for_and_until_when(lab, margin):
    run_with(lab, guardrails=f"{{reverts: {margin}}}")
    for day in (3, 13.9):
        waiting = on_day(lab, day)
        assert (waiting.variants["new"].verdict, waiting.final_look) == ("continue", False)
        assert "waiting for reverts until 2025-09-15 00:00 UTC" in waiting.variants["new"].summary
    assert (on_day(lab, 14).variants["new"].verdict, on_day(lab, 14).final_look) == ("ship", True)


def test_harm_is_said_while_it_waits(lab):
    run_with(lab, reverts_every=1)
    assert on_day(lab, 12).variants["new"].verdict == "do_not_ship"


def test_without_an_end_the_mature_tasks_must_cover_min_days(lab):
    run_with(lab, end=None)
    assert [on_day(lab, day).variants["new"].verdict for day in (13, 14)] == ["continue", "ship"]


@pytest.mark.parametrize(
    "keys", [{}, {"guardrails": None, "metrics": "[reverts]"}], ids=["guardrail", "listed"]
)
def test_a_metric_with_no_mature_task_says_so_and_is_no_fault(lab, keys):
    run_with(lab, **keys)
    results = on_day(lab, 6.5)
    reason = results.variants["new"].metrics["reverts"].reason
    assert reason == "it is waiting for tasks to mature, from 2025-09-08 00:00 UTC on"
    assert [check.check for check in results.health if not check.ok] == []


def test_the_verdict_is_recorded_and_announced_once_the_wait_is_over(lab, monkeypatch):
    run_with(lab)
    for day, kinds in ((8, []), (14, ["finished"]), (15, ["finished"])):
        monkeypatch.setattr(clock, "now", lambda day=day: instant(24 * day))
        lab.check()
        assert [alert.kind for alert, _ in alerts_of(lab)] == kinds
    assert "new: Ship" in alerts_of(lab)[0][0].message
