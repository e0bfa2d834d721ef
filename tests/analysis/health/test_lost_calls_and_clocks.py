"""Cost that went missing, or that a slow clock hid, is no saving."""

import random

import pytest
from support import at, call, event, exposure, instant, shared

from abplatform.store.events.ingest import ingest


def work(*, calls=3, tools=1, lost=0.0, names_tasks=True, task_first=False):
    """Five tasks, in each of which every model call but the last asks for some tools."""

    def usage(user, n):
        chance = random.Random(user)
        for k in range(5):
            named = {"session": "s", "task": f"t{k}" if names_tasks else None}
            yield event("task", user, 1 + k + (0 if task_first else 0.9), **named)
            for step in range(calls):
                if chance.random() >= lost:
                    yield call(user, 1.1 + k + step / 10, credits=5 + n % 3, **named)
                for tool in range(tools * (step < calls - 1)):
                    yield event("tool_call", user, 1.11 + k + step / 10 + tool / 100, **named)

    return usage


@pytest.mark.parametrize("style", [{}, {"names_tasks": False}, {"names_tasks": False, "task_first": True}])
@pytest.mark.parametrize(
    ("variant", "alarm"),
    [
        ({"lost": 1 / 3}, "no model call"),
        ({"calls": 2}, None),
        ({"calls": 2, "tools": 2}, None),
        ({"calls": 1}, None),
    ],
)
def test_lost_calls_raise_an_alarm_and_fewer_calls_ship(lab, style, variant, alarm):
    lab.define(end="2025-09-02")
    lab.enrol("control", 50, work(**style))
    lab.enrol("new", 50, work(**style, **variant))
    results = lab.results()
    check = next(check for check in results.health if check.check == "lost_calls")
    assert (check.ok, results.variants["new"].verdict == "ship") == (not alarm, not alarm)
    assert not alarm or (alarm in check.message and "make new look cheaper" in check.message)


def test_half_of_the_variants_tasks_have_no_model_call(lab):
    lab.write("test.yaml", shared("cases/usage-stops.yaml").read_text() + "min_days: 0\n")
    lab.apply()
    lab.import_file(shared("cases/usage-stops.csv"), experiment="test")
    assert "Tasks that have no model call: 50% in new and 0% in control" in lab.health()["lost_calls"].message
    assert lab.results().variants["new"].verdict != "ship"


def faster_on_slow_clocks(lab, minutes_slow):
    """Both arms make ten equal calls, and the variant in half the time. Three clocks in ten are slow."""
    lab.define(end="2025-09-02")
    users = [(arm, f"{arm}-{n}", n) for arm in ("control", "new") for n in range(150)]
    ingest(
        lab.database, [exposure(user, arm, 5) for arm, user, _ in users], now=instant(5), assigned_here=True
    )
    calls = [
        call(
            user,
            5
            + ((k + 0.5) * minutes_slow / (5 if arm == "new" else 2.5) / 2 - minutes_slow * (n % 10 < 3))
            / 60,
            credits=1,
        )
        for arm, user, n in users
        for k in range(10)
    ]
    ingest(lab.database, calls, now=instant(7))
    return lab.results()


def test_clocks_ten_minutes_slow_lose_no_cost_and_add_no_history(lab):
    results = faster_on_slow_clocks(lab, 10)
    cost = results.variants["new"].metrics["credits_per_user_day"]
    assert (cost.numerator, cost.control_numerator) == (1500, 1500)
    assert results.variants["new"].verdict != "ship"
    assert lab.health()["clocks"].ok


def test_clocks_that_are_further_off_block_a_saving_that_they_made(lab):
    results = faster_on_slow_clocks(lab, 60)
    cost, check = results.variants["new"].metrics["credits_per_user_day"], lab.health()["clocks"]
    assert cost.numerator < 0.95 * cost.control_numerator
    assert (check.consequence, results.variants["new"].verdict) == ("blocks_ship", "inconclusive")
    assert "clocks of the 90 users" in check.message


def test_usage_that_arrived_before_an_exposure_is_history_and_no_slow_clock(lab):
    lab.define()
    ingest(lab.database, [call(hours=4, credits=9)], now=instant(4))
    ingest(
        lab.database,
        [exposure("u", "new", 5), call(hours=5.1, credits=1)],
        now=instant(5.1),
        assigned_here=True,
    )
    assert (lab.value("credits_per_user_day"), lab.health()["clocks"].ok) == (1, True)


@pytest.mark.parametrize(("unit", "stamp"), [("user", at(1)), ("session", at(1)), ("session", at(-2))])
def test_a_call_in_whole_seconds_or_of_the_exposed_session_counts(lab, unit, stamp):
    lab.define(unit=unit, primary="credits_per_session")
    lab.send(
        exposure("u", "new", time="2025-09-01T01:00:00.6Z", session="s"),
        call(time=stamp, session="s", credits=3),
    )
    assert lab.value("credits_per_session") == 3
