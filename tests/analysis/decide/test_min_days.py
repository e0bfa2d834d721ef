"""No variant ships before the data covers `min_days`, unless the planned end is sooner."""

from dataclasses import replace

import pytest
from support import both, call, exposure, instant, steady

from abplatform.analysis.analyse import analyse


def saving(lab, days, **keys):
    lab.define(now=instant(0), **keys)
    both(lab, 100, steady(days=days), steady(0.5, days=days))


def new(lab, day):
    return lab.results(now=instant(24 * day)).variants["new"]


def test_a_weekday_saving_that_the_weekend_undoes_does_not_ship_on_day_3_of_14(lab):
    lab.define(now=instant(0), end="2025-09-15")
    both(lab, 400, steady(days=3), steady(0.85, days=3))
    early = new(lab, 3)
    assert (early.verdict, early.metrics["credits_per_user_day"].direction) == ("continue", "better")
    assert (
        "covers 3 of the 7 days that `min_days` asks for, so it cannot ship before 2025-09-08"
        in early.summary
    )
    for arm, weekday, weekend in (("control", 1, 1), ("new", 0.85, 1.6)):
        costs = {3: weekday, 4: weekday, 5: weekend, 6: weekend}
        users = [(f"{arm}-0-{n}", 1 + n % 5) for n in range(400)]
        lab.send(*(call(u, 24 * day + 1, credits=size * c) for u, size in users for day, c in costs.items()))
    assert new(lab, 7).verdict == "continue"


@pytest.mark.parametrize("goal", ["improve", "no_harm"])
def test_it_ships_once_the_seventh_day_is_over(lab, goal):
    saving(lab, 7, goal=goal)
    assert [new(lab, day).verdict for day in (6.9, 7)] == ["continue", "ship"]


@pytest.mark.parametrize(
    ("keys", "verdict"),
    [
        ({}, "continue"),
        ({"end": "2025-09-15"}, "inconclusive"),
        ({"end": "2025-09-04"}, "ship"),
        ({"min_days": 3}, "ship"),
        ({"min_days": 3, "exclude": "{days: [2025-09-02]}"}, "continue"),
        ({"start": "2025-08-01"}, "continue"),
        ({"start": "2025-08-01", "end": "2025-09-04"}, "ship"),
    ],
    ids=str,
)
def test_three_days_of_data_are_three_days_however_long_ago_they_were(lab, keys, verdict):
    saving(lab, 3, **keys)
    assert new(lab, 100).verdict == verdict


def test_an_early_tester_and_a_late_stray_event_do_not_make_a_week(lab):
    saving(lab, 3, start="2025-08-01")
    lab.send(
        exposure("tester", "new", -240), call("tester", -239, credits=1), call("new-0-0", 240, credits=1)
    )
    assert "covers 3 of the 7 days" in new(lab, 100).summary


def test_a_run_that_is_closed_early_is_inconclusive(lab):
    saving(lab, 3, end="2025-09-05")
    closed = replace(lab.run(), closed_at=instant(72))
    assert analyse(lab.database, closed, now=instant(2400)).variants["new"].verdict == "inconclusive"


def test_harm_is_said_at_once(lab):
    lab.define()
    both(lab, 100, steady(), steady(2))
    assert new(lab, 1).verdict == "do_not_ship"


def test_an_import_without_times_has_no_days_to_count(lab):
    lab.define()
    rows = (
        f"{arm}{n},{arm},{cost + n % 3}\n" for arm, cost in (("control", 9), ("new", 4)) for n in range(99)
    )
    lab.import_text("user,variant,credits\n" + "".join(rows), experiment="test")
    assert new(lab, 0.5).verdict == "ship"
