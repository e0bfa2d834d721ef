import csv
from dataclasses import replace
from datetime import datetime
from itertools import permutations
from random import Random

import numpy as np
from support import call, event, shared

from abplatform import clock
from abplatform.analysis.analyse import take_snapshot
from abplatform.analysis.comparison import Comparison
from abplatform.analysis.planning.designs import LONGEST_PLAN
from abplatform.analysis.planning.forecast import Forecast, Goal
from abplatform.analysis.planning.power import power
from abplatform.analysis.snapshot import Snapshot
from abplatform.events import Exposure
from abplatform.store.db.dialects import write_rows
from abplatform.store.db.schema.events import exposures
from abplatform.store.queries.past_usage import PastUsage
from benchmarks.intervals import with_saving

COPILOT, COST = "data/copilot_requests/data_example.csv", "credits_per_user_day"


def planned(lab, effect=None, **options):
    return power(lab.database, effect=effect, with_horizons=False, **options)


def design(found, unit, judge="bill"):
    return next(each for each in found.designs if (each.unit, each.judge) == (unit, judge))


def an_uneven_team(lab, users, *, fails=None):
    """Users differ tenfold. A day has one session, whose cost varies by 0.289 of its user's mean."""
    random = Random(0)
    for n in range(users):
        places = [{"user": f"u{n}", "hours": 1 + 24 * day, "session": f"s{day}"} for day in range(14)]
        lab.send(
            *(call(credits=(1 + n % 10) * random.uniform(5, 15), **where) for where in places),
            *(event("task", ok=random.random() >= fails, **where) for where in places if fails is not None),
        )


def test_a_day_more_of_real_history_moves_the_answer_only_within_its_range(lab):
    header, *rows = shared(COPILOT).read_text(encoding="utf-8-sig").splitlines()
    answers, stored = [], ""
    for last in ("2025-06-16", "2025-06-17", "2025-06-18"):
        lab.import_text(
            "\n".join([header, *(row for row in rows if stored < row[:10] <= last)]), f"{last}.csv"
        )
        answers.append([planned(lab, effect) for effect in (0.1, 0.2, 0.3)])
        stored = last
    assert [found[0].history_days for found in answers] == [16, 16, 18]  # only 9 users worked on the 17th
    for cuts in zip(*answers, strict=True):
        assert {cut.recommendation.design.unit for cut in cuts} == {"day"}
        for one, other in permutations(cuts, 2):
            for ours, theirs in zip(one.designs, other.designs, strict=True):
                assert (ours.days_low or np.inf) <= (theirs.days or np.inf) <= (ours.days_high or np.inf)


def test_the_chance_of_shipping_day_units_is_that_of_real_splits(lab):
    run = lab.define(unit="day", start="2025-06-05", end="2025-06-19")
    lab.import_file(shared(COPILOT))
    with shared(COPILOT).open(encoding="utf-8-sig") as file:
        days = {(row["User"], row["Timestamp"][:10]) for row in csv.DictReader(file)}
    exposed = [
        Exposure("test", 1, user, day, "control", clock.to_instant(datetime.fromisoformat(day)))
        for user, day in sorted(days)
        if day >= "2025-06-05"
    ]
    with lab.database.write() as connection:
        write_rows(connection, exposures, exposed, columns=Exposure._fields)
    totals = take_snapshot(lab.database, run, run.cutoff(), now=clock.now()).totals
    usage = PastUsage(lab.database, run, [run.metrics[COST]], ends_at=run.ends_at, days=14)
    forecast, random = Forecast(usage, replace(run, ends_at=None), COST, [7, 14]), np.random.default_rng(1)
    assert forecast.longest.units == len(totals.units) == len(exposed)

    def ships(saving):
        split = with_saving(replace(totals, variant=random.integers(2, size=len(exposed))), 1 - saving)
        comparison = Comparison(Snapshot(run, split, run.cutoff(), now=clock.now()), "new")
        inside = comparison.slack(COST) > comparison.boundary()
        return [
            inside and comparison.direction(COST, judge) == "better" for judge in ("bill", "average_user")
        ]

    for saving in (0.2, 0.3, 0.35):
        found = np.mean([ships(saving) for _ in range(300)], axis=0)
        promised = [
            forecast.chance(Goal(judge, saving, {COST: 0.05}), 14) for judge in ("bill", "average_user")
        ]
        print(f"saving {saving:.0%}: promised {np.round(promised, 2)}, shipped {found.round(2)}")
        # Two standard errors below. More above, since the product of the tests' chances is a little low.
        assert (found - promised).min() > -0.06 and (found - promised).max() < 0.15


def test_it_names_the_design_that_assumes_least_unless_another_is_much_faster(lab):
    an_uneven_team(lab, 60)
    large, small = planned(lab, 0.5), planned(lab, 0.05)
    assert (large.recommendation.design, large.recommendation.days) == (design(large, "user"), 7)
    assert design(large, "day").held_back_by == "min_days"
    chosen = small.recommendation.design
    assert (chosen.unit, chosen.judge, small.recommendation.ways_out) == ("day", "bill", [])
    assert "one day does not affect the next" in chosen.assumption
    assert chosen.days_low < chosen.days < chosen.days_high <= small.recommendation.days
    assert planned(lab).designs == small.designs


def test_a_proportion_that_never_varies_still_needs_four_units_for_each_margin(lab):
    an_uneven_team(lab, 8, fails=0)
    found = planned(lab, 0.5)
    by_day = design(found, "day")
    assert (by_day.held_back_by, by_day.held_back_metric) == ("units", "task_success_rate")
    assert 2 * 80 / 8 < by_day.days < 2 * 100 / 8
    assert design(found, "user").days is None


def test_where_no_design_can_finish_more_users_or_a_larger_effect_would(lab):
    an_uneven_team(lab, 20)
    advice = planned(lab, 0.02).recommendation
    more_users, larger, no_harm, benchmark = advice.ways_out
    assert (advice.can_finish, advice.days) == (False, LONGEST_PLAN)
    assert "no_harm" in no_harm and "abplatform bench" in benchmark
    more = int(more_users.partition("about ")[2].split()[0])
    assert [
        planned(lab, 0.02, scale=1 + part * more / 20).recommendation.can_finish for part in (0.5, 1.05)
    ] == [False, True]
    assert planned(
        lab, float(larger.partition("improvement of ")[2].partition("%")[0]) / 100
    ).recommendation.can_finish


def test_where_a_guardrail_holds_every_design_back_it_names_the_margin_that_would_do(lab):
    an_uneven_team(lab, 20, fails=0.5)
    found = planned(lab, 0.2)
    assert design(found, "day").held_back_metric == "task_success_rate"
    # Its standard deviation equals its mean: 1 - exp(-2.8 * 2 / sqrt(20 * 84)) is 12.8%.
    assert found.recommendation.design.unit == "day"
    assert any(
        f"a margin of {n}% on task_success_rate" in " ".join(found.recommendation.ways_out) for n in (13, 14)
    )


def test_only_a_cost_has_an_average_user_and_an_unmeasured_metric_has_no_recommendation(lab):
    an_uneven_team(lab, 5)
    found = planned(lab, metric="task_success_rate")
    assert ([each.judge for each in found.designs], found.recommendation) == (["bill"] * 3, None)
    assert all(each.reason for each in found.designs)
