"""A/A tests, noise, narrow passes, several variants, and a variant that costs nothing."""

import math
from statistics import NormalDist

import pytest
from support import both, call, event, instant, steady

ENDED = {"now": instant(0), "end": "2025-09-03"}
SAME = "{control: {value: {a: 1, b: 2}}, new: {value: {b: 2, a: 1}}}"


def spread(cost, users, sigma):
    """Lognormal costs at even quantiles, so that the arms differ by exactly `cost`."""
    return lambda user, n: [
        call(user, credits=cost * math.exp(sigma * NormalDist().inv_cdf((n + 0.5) / users)))
    ]


def compare(lab, cost, users, sigma, **keys):
    lab.define(**keys)
    both(lab, users, spread(1, users, sigma), spread(cost, users, sigma))
    return lab.results().variants["new"]


def test_a_rise_whose_interval_holds_a_saving_is_too_noisy_and_says_what_would_settle_it(lab):
    new = compare(lab, 1.13, 190, 0.8, **ENDED)
    assert new.verdict == "inconclusive"
    assert "Too noisy to tell: cost per user-day is 13% higher (-6.1% to +36%)" in new.summary
    # A 5% saving is 0.53 of this standard error of 0.096, and needs 2.8: 28 times the 380 users.
    assert "if the variant is truly 5% better, about 10,000 more users would settle it" in new.summary


def test_a_tight_interval_around_0_is_not_called_noisy(lab):
    summary = compare(lab, 1.001, 100, 0.02, **ENDED).summary
    assert ("noisy" in summary, "any gain is under 1%" in summary) == (False, True)


@pytest.mark.parametrize(("cost", "is_warned"), [(0.937, True), (0.8, False)])
def test_an_estimate_that_only_just_passed_is_called_too_large(lab, cost, is_warned):
    new = compare(lab, cost, 200, 0.28, **ENDED)
    assert (new.verdict, "only just passed is likely too large" in new.summary) == ("ship", is_warned)


@pytest.mark.parametrize(
    ("cost", "goal", "words"),
    [
        (1.13, "improve", "the arms agree, as they should"),
        (1, "no_harm", "the arms agree, as they should"),
        (0.5, "improve", "the arms should agree, but cost per user-day is 50% lower"),
    ],
)
def test_identical_variants_are_read_as_an_aa_test_and_never_ship(lab, cost, goal, words):
    new = compare(lab, cost, 190, 0.8 if cost != 1 else 0.01, variants=SAME, goal=goal, **ENDED)
    assert (new.verdict, new.worth) == ("inconclusive", None)
    assert new.summary.startswith("A/A test")
    assert words in new.summary


def test_variants_that_only_have_names_or_differ_in_type_are_not_identical(lab):
    assert not lab.define().plan.is_same_as_control("new")
    run = lab.define("other", variants="{control: {value: {a: 1}}, new: {value: {a: true}}}")
    assert not run.plan.is_same_as_control("new")


@pytest.mark.parametrize(
    ("saving", "other", "verdict", "direction"),
    [(0.3, 0, "inconclusive", None), (0.3, 2, "ship", "better"), (-0.3, 0, "inconclusive", None)],
)
def test_with_three_variants_the_row_and_the_verdict_agree(lab, saving, other, verdict, direction):
    lab.define(variants="[control, new, other]", **ENDED)
    for name, less in (("control", 0), ("new", saving), ("other", other)):
        lab.enrol(name, 100, lambda user, n, less=less: [call(user, credits=(9 if n % 2 else 11) - less)])
    new = lab.results().variants["new"]
    assert (new.verdict, new.metrics["credits_per_user_day"].direction) == (verdict, direction)
    assert ("may be chance with this many variants" in new.summary) == (direction is None)


@pytest.mark.parametrize(
    ("usage", "verdict", "words"),
    [
        (steady(0, model="included"), "ship", "looks like a free model (included)"),
        (steady(0, model="large"), "continue", "looks like lost telemetry"),
        (steady(0), "continue", "looks like lost telemetry"),
        (lambda user, n: [event("task", user)], "invalid", "looks like lost telemetry"),
    ],
)
def test_a_variant_that_costs_nothing_is_a_finding(lab, usage, verdict, words):
    lab.define(min_days=0)
    both(lab, 50, steady(model="large"), usage)
    new = lab.results().variants["new"]
    assert (new.verdict, "too early" in new.summary) == (verdict, False)
    assert "new costs nothing" in new.summary
    assert words in new.summary
    assert (new.worth and new.worth.dollars_per_month / new.worth.monthly_bill) == (
        -1 if verdict == "ship" else None
    )
