"""Each kind of messy data again, with three variants, in another time zone, imported, and on session units."""

import csv
import json
from random import Random
from typing import NamedTuple

import pytest
from support import at, experiment_text, instant

COLUMNS = "type time user session task variant surface credits model input_tokens output_tokens ok"
COLUMNS += " duration_ms name kind value attributes.actor"
PRIMARY = {"user": "credits_per_user_day", "session": "credits_per_session"}
on_both_units = pytest.mark.parametrize("judge", list(PRIMARY), indirect=True)


class Task(NamedTuple):
    """The only one of its user's day. The variant `odd` has the fault, and `good` only saves 20%."""

    person: int
    day: int
    arm: str
    hours: float
    credits: float
    luck: float

    def row(self, kind, later=0.0, **fields):
        where = {"user": f"u{self.person}", "session": f"s{self.day}", "task": f"t{self.day}"}
        return {"type": kind, "time": at(self.hours + later), "variant": self.arm} | where | fields

    def call(self, times=1.0, **fields):
        return self.row("model_call", **{"credits": round(self.credits * times, 3)} | fields)

    def end(self, **fields):
        return self.row("task", 0.05, **{"duration_ms": 60_000 + 100 * self.person} | fields)

    def signal(self, name, value, days):
        return self.row("signal", 24 * days, name=name, value=value, session=None, variant=None)


@pytest.fixture(autouse=True)
def _far_from_utc(monkeypatch):
    monkeypatch.setenv("ABPLATFORM_TIMEZONE", "America/Los_Angeles")


@pytest.fixture
def judge(request, lab, cli):
    def results_of(rows_of, **keys):
        unit, random, arms = getattr(request, "param", "session"), Random(1), ("control", "good", "odd")
        plan = {"unit": unit, "primary": PRIMARY[unit], "variants": list(arms), "end": "2025-09-08"}
        lab.write("test.yaml", experiment_text(**plan, **keys))
        assert (applied := cli("apply")).code == 0, applied.err
        with (lab.root / "usage.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, COLUMNS.split())
            writer.writeheader()
            for person in range(120):
                for day in range(7):
                    arm = arms[(person + day * (unit == "session")) % 3]
                    credits = random.uniform(8, 12) * (1 if arm == "control" else 0.8)
                    # Afternoons there, which midnight in UTC cuts in two.
                    hours = 24 * day + random.uniform(20, 28)
                    writer.writerows(rows_of(Task(person, day, arm, hours, credits, random.random())))
        assert (imported := cli("import", "usage.csv", "--experiment", "test")).code == 0, imported.err
        found = json.loads(cli("results", "test", "--json").out)
        assert found["variants"]["good"]["verdict"] == "ship"
        assert found["variants"]["good"]["metrics"][PRIMARY[unit]]["effect"] == pytest.approx(-0.2, abs=0.03)
        return found["variants"]["odd"]

    return results_of


def test_a_judges_late_score_that_is_worse_blocks_ship_and_costs_nothing(lab, judge):
    score = "{%s: value, where: {type: signal, name: judge}}"
    lab.write(
        "metrics.yaml",
        f"judge: {{numerator: {score % 'sum'}, denominator: {score % 'count'}, better: higher}}",
    )

    def rows(task):
        value = (0.6 + 0.4 * task.luck) * (0.7 if task.arm == "odd" else 1)
        return [task.call(), task.end(), task.signal("judge", round(value, 3), days=3)]

    odd = judge(rows, metrics="[judge]")
    assert odd["verdict"] == "do_not_ship"
    assert odd["metrics"]["judge"]["effect"] == pytest.approx(-0.3, abs=0.03)
    assert odd["metrics"]["credits_per_session"]["denominator"] == 280


def test_lost_calls_hold_back_only_the_variant_that_loses_them(judge):
    def rows(task):
        second = task.row("model_call", 0.1, task="second", credits=task.credits)
        is_lost = task.arm == "odd" and task.luck < 0.5
        return [task.call(), task.end(), *[second] * (not is_lost), task.row("task", 0.2, task="second")]

    odd = judge(rows)
    assert odd["verdict"] == "inconclusive"
    assert "lost model calls" in odd["summary"]


def test_a_second_surface_that_is_dearer_blocks_ship(judge):
    def rows(task):
        if task.day in (2, 4) and task.person % 5 < 3:
            return [task.call(1.3 / 0.8 if task.arm == "odd" else 1, surface="review")]
        return [task.call(surface="cli")]

    odd = judge(rows)
    assert odd["verdict"] == "do_not_ship"
    assert "on review" in odd["summary"]


def test_a_price_that_doubles_on_the_last_day_blocks_ship(lab, judge):
    price = "{input: 1, output: 1}"
    doubles = "[{since: 2025-08-01, input: 1, output: 1}, {since: 2025-09-07, input: 2, output: 2}]"
    lab.write("prices.yaml", f"usual: {price}\nnovel: {doubles}\n")

    def rows(task):
        tokens = {"input_tokens": int(task.credits * 10_000), "output_tokens": 0}
        return [task.call(credits=None, model="novel" if task.arm == "odd" else "usual", **tokens)]

    odd = judge(rows)
    assert odd["verdict"] == "do_not_ship"
    assert odd["worth"]["dollars_per_month"] / odd["worth"]["monthly_bill"] == pytest.approx(0.6, abs=0.06)


@on_both_units
def test_bots_and_a_local_day_are_left_out(judge):
    def rows(task):
        is_bot = task.person < 6
        is_dear = task.arm == "odd" and (is_bot or task.day == 2)
        return [task.call(100 if is_dear else 1, **{"attributes.actor": "bot" if is_bot else "person"})]

    odd = judge(rows, exclude="{where: {actor: bot}, days: [2025-09-03]}")
    assert odd["verdict"] == "ship"
    assert odd["metrics"]["credits_per_session"]["value"] == pytest.approx(8, abs=0.2)


def test_outcomes_that_come_after_a_stop_count_for_the_tasks_before_it(lab, judge):
    def rows(task):
        fails = task.luck < (0.5 if task.arm == "odd" else 0.01)
        return [task.call(), task.end(ok=True), *[task.signal("task_success", 0, days=5)] * fails]

    judge(rows, guardrails="{task_success_rate: 10%}")
    lab.stop("odd", now=instant(24 * 3 + 12))
    odd = lab.results().variants["odd"]
    assert odd.verdict == "do_not_ship"
    assert odd.metrics["task_success_rate"].denominator == 120
    assert odd.metrics["task_success_rate"].value == pytest.approx(0.5, abs=0.1)


def test_a_guardrail_that_waits_reads_reverts_that_come_after_the_end(lab, judge):
    reverted = "{sum: value, where: {type: signal, name: pr_reverted}}"
    lab.write(
        "metrics.yaml", f"reverts: {{numerator: {reverted}, denominator: tasks, better: lower, wait: 7d}}"
    )

    def rows(task):
        # Those after ten days come too late to count.
        soon = [task.signal("pr_reverted", 1, days=6)] * (task.luck < (0.6 if task.arm == "odd" else 0.3))
        return [task.call(), task.end(), *soon, task.signal("pr_reverted", 1, days=10)]

    odd = judge(rows, guardrails="{reverts: watch}")
    assert odd["verdict"] == "do_not_ship"
    assert odd["metrics"]["reverts"]["value"] == pytest.approx(0.6, abs=0.08)
