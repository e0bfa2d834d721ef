"""Day units and the average user, from events to the verdict."""

import re
from random import Random

import pytest
from support import call, event, exposure, instant, on_both_databases

from abplatform.analysis.analyse import analyse
from abplatform.store.queries.sessions import variant_sessions

PLAN = {"unit": "day", "end": "2025-09-11", "assignment": "external"}


def work(lab, costs=lambda arm, previous, user: 1.0, *, users=60, tasks=lambda arm: 2, goes_on=lambda arm: 0):
    """Ten days of a team in which one user in ten is a hundred times heavier, and far less steady."""
    random, sent = Random(3), []
    for n in range(users):
        user, previous = f"u{n}", None
        for day in range(10):
            arm, place = random.choice(["control", "new"]), {"session": f"s{day}"}
            size = 100 * random.lognormvariate(0, 0.8) if n % 10 == 0 else random.lognormvariate(0, 0.15)
            sent += [exposure(user, arm, 24 * day + 9, **place)]
            sent += [call(user, 24 * day + 10, credits=size * costs(arm, previous, n), **place)]
            sent += [event("task", user, 24 * day + 10, **place) for _ in range(tasks(arm))]
            sent += [call(user, 24 * day + 33, credits=0.01, **place)] * (random.random() < goes_on(arm))
            previous = arm
    lab.send(*sent)
    return lab.results().variants["new"]


def saving(share):
    return lambda arm, previous, user: 1 - share * (arm == "new")


@on_both_databases
def test_a_conversation_stays_whole_in_the_day_on_which_it_began(lab):
    run = lab.define(**PLAN)
    lab.send(
        exposure("u", "new", 23.9, session="late"),
        call(hours=24.1, session="late", credits=1),  # its first call comes after midnight
        call(hours=80, session="late", credits=2),
        exposure("u", "new", 80, session="late", day="2025-09-01"),
        exposure("u", "control", 30),
        call(hours=31, credits=10),
        call(hours=47, session="unexposed", credits=20),
        call(hours=49, session="unexposed", credits=40),
        call(hours=-2, session="from before the run", credits=100),
        call(hours=31, session="from before the run", credits=200),
        call(hours=50, credits=400),  # on a day that has no exposure
    )
    arms = lab.results().variants
    assert [arm.units for arm in arms.values()] == [1, 1]
    assert [arm.metrics["credits_per_user_day"].value for arm in arms.values()] == [70, 3]
    assert lab.health()["two_variants"].ok
    dearest = {arm: found.dearest for arm, found in variant_sessions(lab.database, run, 5).items()}
    assert {arm: [(s.session, s.credits) for s in theirs] for arm, theirs in dearest.items()} == {
        "control": [("unexposed", 60)],
        "new": [("late", 3)],
    }


def test_a_conversation_that_changes_its_variant_at_midnight_is_pointed_out(lab):
    lab.define(**PLAN)
    lab.send(exposure("u", "new", 23, session="s"), exposure("u", "control", 25, session="s"))
    assert lab.units() == {"control": 0, "new": 1}
    assert not lab.health()["two_variants"].ok


def test_today_is_in_the_values_and_the_kill_switch_but_in_no_estimate(lab):
    run = lab.define(**PLAN)
    lab.enrol("control", 60, lambda user, n: [call(user, 1, credits=1 + n % 5)])
    lab.enrol("new", 60, lambda user, n: [call(user, 1, credits=1.9 * (1 + n % 5))])
    at_noon, next_day = (analyse(lab.database, run, now=instant(h)).variants["new"] for h in (12, 24))
    cost = at_noon.metrics["credits_per_user_day"]
    assert (cost.value, cost.effect) == (pytest.approx(5.7), None)
    assert "finished user-days" in cost.reason
    assert at_noon.verdict == "do_not_ship"
    assert next_day.metrics["credits_per_user_day"].effect == pytest.approx(0.9)


def test_the_bill_judges_unless_the_file_says_otherwise_and_the_verdict_gives_both(lab):
    lab.define(now=instant(0), **PLAN, guardrails="{credits_per_user_day: 60%}")
    by_the_bill = work(lab, saving(0.15))
    cost = by_the_bill.metrics["credits_per_user_day"]
    assert (cost.direction, cost.average_user.direction) == (None, "better")
    assert cost.low < cost.average_user.low < -0.15 < cost.average_user.high < 0 < cost.high
    assert by_the_bill.verdict == "inconclusive"
    assert "only the average user's saving is shown" in by_the_bill.summary
    assert by_the_bill.metrics["tasks_per_user_day"].average_user is None

    lab.define(**PLAN, guardrails="{credits_per_user_day: 60%}", judge="average_user")
    assert not lab.results().final_look  # the judge was chosen once there was data


def test_the_average_user_ships_a_saving_only_while_the_bill_is_inside_its_margin(lab):
    for key, margin in (("test", "60%"), ("strict", "1%")):
        lab.define(
            key, instant(0), **PLAN, judge="average_user", guardrails=f"{{credits_per_user_day: {margin}}}"
        )
    send = lab.send
    lab.send = lambda *sent: send(*sent, *(e | {"experiment": "strict"} for e in sent if "variant" in e))
    shipped, held = work(lab, saving(0.15)), lab.results("strict").variants["new"]
    assert shipped.verdict == "ship"
    assert shipped.summary.startswith("Ship: the average user's cost per user-day is")
    assert "only the average user's saving is shown: on the bill, cost per user-day is" in shipped.summary
    bill = shipped.metrics["credits_per_user_day"].effect
    assert shipped.worth.dollars_per_month == pytest.approx(shipped.worth.monthly_bill * bill)
    assert held.verdict == "inconclusive"
    assert "cost per user-day is not shown to be inside its margin" in held.summary


def test_the_average_user_cannot_judge_without_a_cost_and_a_guardrail_on_the_bill(lab):
    assert "needs a cost as the primary" in lab.errors_of(judge="average_user", primary="task_success_rate")
    assert "needs a margin on credits_per_user_day" in lab.errors_of(
        judge="average_user", guardrails="{credits_per_user_day: off}"
    )
    assert "does not work with `unit: day`" in lab.errors_of(unit="day", primary="active_days_per_user")


@pytest.mark.parametrize(
    ("hazard", "finding"),
    [
        ({}, None),
        (
            {
                "costs": lambda arm, previous, user: (
                    (0.5 if arm == "new" else 1) * (1.5 if previous == "new" else 1)
                )
            },
            "carries over, and makes the user's next day dearer",
        ),
        (
            {"goes_on": lambda arm: 0.1 if arm == "new" else 0.3},
            "of conversations are continued on a later day",
        ),
        ({"tasks": lambda arm: 2 if arm == "new" else 3}, "use may have moved between the arms' days"),
        ({"tasks": lambda arm: 3 if arm == "new" else 2}, "use may have moved between the arms' days"),
    ],
)
def test_days_that_reach_into_each_other_block_a_ship(lab, hazard, finding):
    lab.define(now=instant(0), **PLAN, judge="average_user")
    found = work(lab, **{"costs": saving(0.5)} | hazard)
    assert found.verdict == ("inconclusive" if finding else "ship")
    assert finding is None or finding in found.summary


def test_users_who_stay_away_after_the_variant_block_a_ship(lab):
    lab.define(now=instant(0), **PLAN)
    random, sent = Random(0), []
    for user in map(str, range(300)):
        for day in range(10):
            arm = random.choice(["control", "new"])
            sent += [exposure(user, arm, 24 * day), call(user, 24 * day + 1, credits=1 + (arm == "control"))]
            if arm == "new" and random.random() < 0.3:
                break
    lab.send(*sent)
    found = lab.results().variants["new"]
    assert found.verdict == "inconclusive" and "fewer users come back" in found.summary


def test_the_kill_switch_stops_days_that_cost_the_average_user_more(lab):
    lab.define(unit="day", assignment="external")
    work(lab, saving(-0.7))
    assert "stopped" in [finding.kind for finding in lab.check()]
    assert re.match(
        r"cost per user-day is [67]\d% higher for the average user", lab.run().stops["new"].reason
    )


def test_a_running_experiment_says_when_it_will_settle_or_that_it_will_not(lab):
    run = lab.define(unit="day", assignment="external")
    work(lab, saving(0.1))
    summary = analyse(lab.database, run, now=instant(240)).variants["new"].summary
    days, more = re.search(r"running for about (\d+) more days: .* ([\d,]+) more user-days", summary).groups()
    assert int(days) == pytest.approx(int(more.replace(",", "")) / 60, rel=0.15)

    run = lab.define("by-user", assignment="external")
    lab.send(*(exposure(f"u{n}", ["control", "new"][n % 20 < 10], experiment="by-user") for n in range(60)))
    assert (
        "it will not settle within a year"
        in analyse(lab.database, run, now=instant(240)).variants["new"].summary
    )


def test_days_are_split_triggered_and_left_out_whole(lab):
    run = lab.define(**PLAN, exclude="{days: [2025-09-02]}")
    for day, surface in enumerate(["cli", "cli", "app"]):
        place = {"session": f"s{day}", "surface": surface}
        for user, arm in (("a", "control"), ("b", "new")):
            lab.send(
                exposure(user, arm, 24 * day, **place),
                call(user, 24 * day + 1, credits=2**day, **place),
                call(user, 24 * day + 49, credits=10 * 2**day, **place),
                *[event("signal", user, 24 * day + 49, name="fired", **place)] * (day == 2),
            )
    found = analyse(lab.database, run, now=instant(240), trigger="fired").variants["new"]
    assert (found.units, found.metrics["credits_per_user_day"].value) == (2, 27.5)
    by_surface = {s.name: s.metrics["credits_per_user_day"].value for s in found.splits["surface"].segments}
    assert by_surface == {"cli": 11, "app": 44}
    assert (found.triggered.units, found.triggered.metrics["credits_per_user_day"].value) == (1, 44)
