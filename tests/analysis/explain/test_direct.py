"""The direct saving in results: from both arms, from a draft, and never as a reason to ship."""

import csv
import io

import numpy as np
import pytest
from rich.console import Console
from support import call, event, on_both_databases, saving

from abplatform.analysis.explain.direct import ArmSavings, direct_saving, share_of_cost
from abplatform.analysis.explain.worth import DAYS_PER_MONTH
from abplatform.render.downloads import report, scorecard_csv
from abplatform.render.terminal import results_report
from abplatform.stats.ratio import Estimate

SECOND = 1 / 3600


def work(applied, *, days=(0,), reports=True, reopens=False, client="mine", **fields):
    """Each day has a session whose second call takes in a result, of which 3,000 tokens can go."""

    def events(user, n):
        for day in days:
            of, size, hours = {"session": f"s{day}", "thread": "main", "client": client}, 0, 24 * day + 1
            growth = [20_000, 1000 + 3000 * (not applied), *[4000] * reopens, *[500] * (3 + n % 3)]
            for number, more in enumerate(growth):
                hours += 10 * SECOND
                if number:
                    yield event(
                        "tool_call", user, hours - SECOND, name="shell", result_tokens=more - 50, **of
                    )
                if number == 1 and reports:
                    yield saving(user, hours - SECOND, tokens=3000, applied=applied, **of | fields)
                if number == 2 and reopens:
                    yield event("signal", user, hours - SECOND, name="output_reopened", **of)
                counts = {"input_tokens": size + more, "cache_read_tokens": size, "cache_write_tokens": more}
                yield call(user, hours, model="claude-sonnet-4-5", output_tokens=50, **counts, **of)
                size += more

    return events


def run(lab, control, variant, users=6, **keys):
    lab.define(**keys)
    lab.enrol("control", users, control)
    lab.enrol("new", users, variant)
    return lab.results().treatments["new"]


@on_both_databases
@pytest.mark.parametrize("reporting", [(True, True), (False, True), (True, False)])
def test_either_arm_gives_the_real_difference_where_nothing_else_changes(lab, reporting):
    new = run(lab, work(False, reports=reporting[0]), work(True, reports=reporting[1]))
    direct, daily = new.direct, lab.usage()["credits"] / 100
    assert direct.share == pytest.approx(-new.why.change) and direct.low < direct.share < direct.high
    assert (direct.is_forecast, direct.covered, direct.lost) == (not reporting[1], 1, None)
    assert sum(part.part for part in new.why.ledger) == pytest.approx(new.why.change)
    assert {part.name: part.part for part in new.why.ledger}["tool results"] == pytest.approx(-direct.share)
    if reporting[1]:
        on_control = 2 * daily / (2 - direct.share)
        assert direct.dollars_per_month == pytest.approx(direct.share * on_control * DAYS_PER_MONTH)


def test_a_saving_that_does_not_say_is_applied_in_its_own_arm_alone(lab):
    def unstated(applied):
        return lambda user, n: (
            {name: value for name, value in sent.items() if name != "applied"}
            for sent in work(applied)(user, n)
        )

    new = run(lab, unstated(False), unstated(True))
    assert new.direct.share == pytest.approx(-new.why.change) and new.direct.applied == 1


def test_a_variant_that_falls_back_removes_only_what_it_applies(lab):
    new = run(lab, work(False), lambda user, n: work(n < 3)(user, n))
    assert new.direct.share == pytest.approx(-new.why.change)
    assert "The variant applied only 50% of the savings" in new.direct.summary


def test_each_treatment_has_its_own_saving_and_silent_clients_are_named(lab):
    def control(user, n):
        return (
            work(False, variant="new")(user, n)
            if n < 3
            else work(False, reports=False, client="old")(user, n)
        )

    lab.define(variants="[control, new, other]")
    lab.enrol("control", 6, control)
    lab.enrol("other", 6, work(False, reports=False))
    found = lab.results().treatments
    assert found["other"].direct is None and found["new"].direct.covered == pytest.approx(0.5)
    assert "Clients that report this saving have 50% of the cost." in found["new"].direct.summary


def test_a_direct_saving_is_no_reason_to_ship(lab):
    before = run(lab, work(False, reports=False), work(False, reports=False), users=30, min_days=0)
    claim = {"session": "s0", "thread": "main", "scope": "every_call", "tokens": 10_000, "applied": True}
    lab.send(*(saving(f"new-0-{n}", 1, **claim) for n in range(30)))
    after = lab.results().treatments["new"]
    assert before.direct is None and after.direct.low > 0.2
    assert (after.verdict, after.metrics) == (before.verdict, before.metrics) and after.verdict != "ship"
    assert (after.headline, after.reasons[-1].lower()) == (before.headline, f"{after.direct.lost}.")
    assert after.direct.lost.endswith("is being lost, and the data does not show why")


def test_the_verdict_says_why_a_saving_is_lost_and_every_view_shows_it(lab):
    new = run(lab, work(False), work(True, reopens=True), users=30)
    direct = new.direct
    assert new.verdict == "do_not_ship" and direct.share > 0.1 and direct.whole > 0
    assert direct.recoveries > direct.share and direct.cancelling_calls is None
    assert "is being lost: recoveries give back" in new.summary and "17% more model calls" in new.summary

    results, console = lab.results(), Console(file=io.StringIO(), width=500)
    for part in results_report(results, all_metrics=False):
        console.print(part)
    for text in (console.file.getvalue(), report(results, now=0)):
        assert direct.summary in text and "Why cost moved, by cause" in text
    rows = csv.DictReader(io.StringIO(scorecard_csv(results)))
    assert [float(row["direct_share"]) for row in rows if row["direct_share"]] == [direct.share]


@on_both_databases
def test_a_draft_forecasts_from_its_whole_days_with_nobody_exposed(lab):
    lab.define(start=None)
    assert lab.results().treatments["new"].direct is None
    for n in range(6):
        lab.send(*work(False, days=(0, 9), reports=False)(f"u{n}", n), *work(False, days=(3, 4))(f"u{n}", n))
        lab.send(*work(False, days=(2, 5), reports=n == 0)(f"u{n}", n))
    forecast = lab.results().treatments["new"]
    assert (forecast.units, forecast.verdict, forecast.direct.days) == (0, "continue", 2)
    assert forecast.direct.summary.startswith("It would remove")

    daily = lab.usage()["credits"] / 6 / 100
    real = -run(lab, work(False), work(True)).why.change
    assert forecast.direct.share == pytest.approx(real)
    assert forecast.direct.dollars_per_month == pytest.approx(real * daily * DAYS_PER_MONTH)


def test_the_sentence_sets_the_saving_beside_what_could_undo_it():
    def arm(cost, applied=0, unapplied=0, recoveries=0):
        return ArmSavings(*(np.array([each], float) for each in (cost, applied, unapplied, recoveries)))

    variant = arm(97.3, applied=3.1, recoveries=0.4)
    direct = direct_saving(arm(100, unapplied=3.1), variant, whole=Estimate(-0.02, -0.09, 0.05))
    assert direct.lost is None and direct.summary == (
        "It removes 3.1% of cost directly. Recoveries give back 0.4%. "
        "It would take 2.8% more calls to cancel the rest. The measured whole is -2% (-9% to +5%)."
    )
    unpriced = direct_saving(arm(100)._replace(unpriced_tokens=500))
    assert unpriced.share is None and "is unknown" in unpriced.summary


def test_the_interval_holds_the_share_in_about_95_of_100_teams():
    draw, held = np.random.default_rng(1), 0
    for _ in range(1000):
        cost = draw.lognormal(0, 1, 100)
        share = share_of_cost(cost * draw.uniform(0, 0.06, 100), cost)
        held += abs(share.value - 0.03) <= share.margin
    assert 920 <= held <= 975
