"""Every state has a headline, reasons and a next step."""

import json

import pytest
from support import both, call, instant, steady

from abplatform.analysis.results import Results

LONG = "a-" + "very-long-" * 5 + "name"


def verdict(lab, name="new"):
    found = lab.results().variants[name]
    assert len(found.headline) <= 120 and found.reasons and found.summary.endswith(found.next_step)
    assert all(reason.endswith(".") and not reason[0].islower() for reason in found.reasons)
    assert ";" not in found.summary
    return found


def statuses(found):
    return [(check.kind, check.status) for check in found.checklist if check.status]


@pytest.mark.parametrize(
    ("keys", "headline", "next_step"),
    [
        ({"start": None}, "No data yet: the file has no start", "add `start: 20"),
        ({"start": "2099-01-01"}, "No data yet: it starts on 2099-01-01", "Wait for the start"),
        ({}, "No data yet: no user has been exposed", "ask for the flag test"),
    ],
)
def test_without_data_the_next_step_is_how_to_get_some(lab, keys, headline, next_step):
    lab.define(**keys)
    found = verdict(lab)
    assert found.headline.startswith(headline) and next_step in found.next_step


def test_a_winner_gives_its_dollars_and_the_line_that_ships_it(lab):
    lab.define(min_days=0)
    both(lab, 60, steady(100), steady(50))
    found = verdict(lab)
    assert (found.headline, found.line_to_add) == ("Ship: cost per user-day is 50% lower", "ship: new")
    assert statuses(found) == [(kind, "met") for kind in ("primary", "guardrail", "health", "time")]
    assert (
        found.reasons[0] == found.money
        and "it saves about $" in found.money
        and "50% of a bill" in found.money
    )

    lab.define(min_days=0, ship="new")
    found = verdict(lab)
    assert (found.headline, found.line_to_add) == ("Shipped: cost per user-day is 50% lower", None)


def test_a_saving_that_is_too_young_says_that_only_time_is_open(lab):
    lab.define()
    both(lab, 60, steady(100), steady(50))
    found = verdict(lab)
    assert found.headline == "Keep going: cost per user-day is 50% lower, but the run is too short to ship on"
    assert [kind for kind, status in statuses(found) if status != "met"] == ["time"]


def test_noise_leads_with_the_range_in_percent_and_in_dollars(lab):
    lab.define(now=instant(0), end="2025-09-03")
    both(lab, 60, steady(100), steady(101))
    found = verdict(lab)
    metric = found.metrics["credits_per_user_day"]
    ends = f"{-metric.low:.0%} lower and {metric.high:.0%} higher"
    assert found.headline == f"Too noisy to tell: cost per user-day is between {ends}"
    assert "could cost between $" in found.money and found.next_step.startswith("Keep the control")


def test_a_holdout_is_never_told_to_ship(lab):
    lab.define(holdout="true", min_days=0)
    both(lab, 60, steady(100), steady(50))
    found = verdict(lab)
    assert found.headline == "Holdout: with all changes together, cost per user-day is 50% lower"
    assert (found.verdict, found.line_to_add) == ("ship", None)


def test_long_names_leave_room_for_the_figure(lab):
    lab.write(
        "metrics.yaml",
        f"spend: {{label: {'Spend ' * 12}, numerator: credits, denominator: users, better: lower}}",
    )
    lab.define(variants=f"[control, {LONG}]", primary="spend", min_days=0)
    lab.enrol("control", 60, steady(100))
    lab.enrol(LONG, 60, steady(50))
    found = verdict(lab, LONG)
    assert found.headline.endswith("… is 50% lower") and found.line_to_add == f"ship: {LONG}"


@pytest.mark.parametrize("rise", [0.5, 2])
def test_a_stop_gives_the_size_of_the_harm(lab, rise):
    lab.define()
    both(lab, 200, steady(100), steady(100 * (1 + rise)))
    lab.check()
    found = verdict(lab)
    assert found.stop.evidence["effect"] == pytest.approx(rise, abs=0.03)
    assert found.headline.startswith("Stopped automatically: cost per user-day is ")
    assert found.money.startswith("It was costing $") and statuses(found)[0] == ("guardrail", "failed")


def test_results_that_were_stored_with_only_a_summary_open_with_a_headline(lab):
    lab.define()
    both(lab, 3, lambda user, n: [call(user, credits=1)])
    stored = json.loads(lab.results().model_dump_json())
    for key in ("headline", "money", "checklist", "reasons", "next_step", "line_to_add"):
        del stored["variants"]["new"][key]
    stored["variants"]["new"]["summary"] = "Ship: cost is 9% lower (-12% to -6%); quality not measured."
    found = Results.model_validate_json(json.dumps(stored)).treatments["new"]
    assert found.headline == "Ship: cost is 9% lower"
    assert found.reasons == ["Ship: cost is 9% lower (-12% to -6%).", "Quality not measured."]
