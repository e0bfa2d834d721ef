"""Against a known truth: 120 users spend $10 a day each on the control, which is $36,525 a month."""

from functools import partial

import pytest
from support import call, experiment_text, exposure, instant

from abplatform.analysis.shipped.savings import Shipping, shipped_savings
from abplatform.config.decision import Standing
from abplatform.render.front_page import shipped
from abplatform.store.runs.apply import apply

BILL = 120 * 10 * 365.25 / 12
HOLDOUT = {"holdout": "true", "variants": "{control: {weight: 25}, new: {weight: 75}}"}


def date(day):
    return f"2025-09-{day + 1:02}"


def half(n, bits):
    return (n & bits).bit_count() % 2


class Team:
    """Arms are split by the bits of a user's number, so any two experiments are exactly balanced."""

    def __init__(self, lab):
        self.lab, self.plans, self.verdict = lab, {}, "ship"

    def edit(self, key, day, **keys):
        self.plans[key] = self.plans.get(key, {"start": date(day), "conclusion": "We want it."}) | keys
        self.lab.write(f"{key}.yaml", experiment_text(**self.plans[key]))
        options = {"actor": "test", "now": instant(24 * day), "judge": lambda *_: Standing(self.verdict, "")}
        assert apply(self.lab.database, self.lab.folder, **options).errors == []

    def start(self, key, day, is_new, users=range(120), **keys):
        self.edit(key, day, **keys)
        arms = ("control", "new")
        self.lab.send(*(exposure(f"u{n}", arms[is_new(n)], 24 * day, experiment=key) for n in users))

    def spend(self, days, factor=lambda n: 1, users=range(120)):
        self.lab.send(
            *(
                call(f"u{n}", 24 * day + 12, credits=(980 + 10 * (n // 8 % 5)) * factor(n))
                for day in days
                for n in users
            )
        )

    def ships(self, key="a", day=0, factor=0.8, before=1, bit=1, **keys):
        """Tested for two days."""
        self.start(key, day, lambda n: half(n, bit), **keys)
        self.spend((day, day + 1), lambda n: before * factor ** half(n, bit))
        self.edit(key, day + 2, ship="new")

    def savings(self, day=20):
        shipping = Shipping.read(self.lab.database, instant(24 * day))
        results = {run: self.lab.results(*run, now=shipping.now) for run in shipping.needed}
        return shipped_savings(shipping, results)


@pytest.fixture
def team(lab):
    return Team(lab)


def is_about(total, dollars, basis="experiments"):
    assert (total.dollars, total.basis) == (pytest.approx(dollars, rel=0.005), basis)
    assert total.low < dollars < total.high
    return True


def test_the_total_so_far_runs_from_shipping_to_the_last_usage(team):
    team.ships()
    assert team.savings().so_far is None
    team.spend((2, 3, 4), lambda n: 0.8)
    assert is_about((savings := team.savings()).per_month, 0.2 * BILL)
    assert is_about(savings.so_far, 3 * 240)
    assert [figure.label for figure in shipped.figures(savings)][
        1
    ] == "In total, from Sep 3, 2025 to Sep 5, 2025"


def test_a_change_that_was_tested_on_some_users_is_shipped_to_all(team):
    team.start("a", 0, lambda n: half(n, 1), users=range(40), rollout="33.33%")
    team.spend((0, 1), lambda n: 0.8 ** (half(n, 1) and n < 40))
    team.edit("a", 2, ship="new")
    assert is_about(team.savings().per_month, 0.2 * BILL)


@pytest.mark.parametrize(
    "tested", ["after the first shipped", "before the first shipped", "at the same time"]
)
def test_two_savings_of_20_percent_make_36(team, tested):
    if tested == "after the first shipped":
        team.ships()
        team.ships("b", 2, before=0.8, bit=2)
    elif tested == "before the first shipped":
        for key, day, bit in (("a", 0, 1), ("b", 2, 2)):
            team.start(key, day, partial(half, bits=bit), end=date(day + 2))
            team.spend((day, day + 1), lambda n, bit=bit: 0.8 ** half(n, bit))
    else:
        team.start("a", 0, lambda n: half(n, 1))
        team.start("b", 0, lambda n: half(n, 2))
        team.spend((0, 1), lambda n: 0.8 ** (half(n, 1) + half(n, 2)))
    for key in "ab":
        team.edit(key, 4, ship="new")
    assert is_about(team.savings().per_month, 0.36 * BILL)


def test_changes_for_different_users_simply_add_up(team):
    for key, users in (("cli", range(40)), ("app", range(40, 120))):
        team.start(key, 0, lambda n: half(n, 1), users, targeting=f"{{surface: {key}}}")
    team.spend((0, 1), lambda n: 0.8 ** half(n, 1))
    for key in ("cli", "app"):
        team.edit(key, 2, ship="new")
    assert is_about(team.savings().per_month, 0.2 * BILL)


@pytest.mark.parametrize(
    "how", [{"ship": "control"}, {"ship": None}, {"run": 2, "ship": None}, "stop", "prune"]
)
def test_a_change_that_is_pulled_back_counts_only_for_its_days(team, lab, how):
    team.ships("test")
    team.edit("test", 3, hypothesis="It says, ship to control (shipped)")
    if how == "stop":
        lab.stop(now=instant(24 * 4))
    elif how == "prune":
        (lab.folder / "test.yaml").unlink()
        lab.apply(instant(24 * 4), prune=True)
    else:
        team.edit("test", 4, **how)
    team.spend((2, 3, 8))
    assert is_about((savings := team.savings()).so_far, 2 * 240)
    assert (savings.per_month, shipped.how_counted(savings.changes[0])) == (
        None,
        "Pulled back on Sep 5, 2025",
    )


@pytest.mark.parametrize(
    "later", [{"ship": "new"}, {"ship": None, "variants": "{control: {value: new}, newer: {value: newer}}"}]
)
def test_a_change_that_a_later_run_keeps_is_counted_once(team, later):
    team.ships()
    team.edit("a", 4, run=2, start=date(4), **later)
    team.spend((7,))
    assert is_about((savings := team.savings()).per_month, 0.2 * BILL)
    assert is_about(savings.so_far, 6 * 240)


def test_a_dearer_change_that_ships_against_the_verdict_counts_as_a_cost(team):
    team.verdict = "do_not_ship"
    team.ships(factor=1.5)
    assert is_about((savings := team.savings()).per_month, -0.5 * BILL)
    assert savings.changes[0].against_verdict
    assert next(shipped.figures(savings)).value.endswith("more spent")


def test_what_is_unknown_is_never_zero(team):
    team.edit("flag", 0, ship="new")
    assert next(shipped.figures(team.savings())).value == "Unknown"
    team.ships("narrowed")
    team.edit("narrowed", 3, targeting="{surface: cli}")
    assert team.savings().per_month is None
    team.ships("a", 3, bit=2)
    assert [*shipped.warnings(team.savings())] == [
        "This leaves out 2 shipped changes whose effect on cost is unknown."
    ]


def test_an_estimate_with_no_range_is_left_out(team):
    team.start("a", 0, lambda n: half(n, 1), users=range(24))
    team.spend((0, 1), lambda n: 200 if n == 0 else 1, users=range(24))
    team.edit("a", 2, ship="new")
    assert (savings := team.savings()).per_month is None
    assert savings.changes[0].unknown_because == "Its experiment had too little data for a range."


def test_a_holdout_replaces_the_estimates_that_it_covers(team):
    """The change has faded from 20% to 10%, and a quarter of the users are held out of it."""
    team.ships()
    team.spend((2,), lambda n: 0.8)
    team.start("holdout", 3, lambda n: n // 2 % 4 > 0, **HOLDOUT)
    team.spend(range(3, 7), lambda n: 0.9 ** (n // 2 % 4 > 0))
    assert is_about((savings := team.savings()).per_month, 0.75 * 0.1 * BILL, "holdout")
    assert is_about(savings.so_far, 240 + 4 * 90, "both")
    assert savings.changes[0].counted_by == "holdout"

    team.edit("holdout", 6, end=date(7))
    team.ships("b", 7, factor=0.5, before=0.9, bit=3)
    assert is_about((savings := team.savings()).per_month, 0.55 * BILL, "both")
    assert is_about(savings.so_far, 240 + 4 * 90 + 2 * 120, "both")
    assert savings.holdouts[0].is_carried_forward


def test_an_invalid_holdout_is_not_used_and_its_users_still_save_nothing(team):
    team.ships()
    team.start("holdout", 2, lambda n: n < 20, **HOLDOUT)
    team.spend((2, 3))
    assert is_about((savings := team.savings()).per_month, 0.75 * 0.2 * BILL)
    assert [*shipped.warnings(savings)] == ["The holdout holdout is invalid, so it is not used."]


@pytest.mark.parametrize(
    ("targeting", "dollars", "basis"),
    [
        ({}, 0.75 * 0.2 * BILL, "experiments"),
        ({"targeting": "{surface: cli}"}, 0.75 * 0.2 * BILL / 2, "holdout"),
    ],
)
def test_a_holdout_of_some_users_does_not_stand_for_a_change_that_others_have(
    team, targeting, dollars, basis
):
    """The holdout sees half of the team. Every user is taken to have its chance of being held out."""
    team.ships(**targeting)
    team.start("holdout", 2, lambda n: n // 2 % 4 > 0, range(60), targeting="{surface: cli}", **HOLDOUT)
    team.spend(range(2, 6), lambda n: 0.8 ** (n // 2 % 4 > 0 or n >= 60))
    savings = team.savings()
    assert (savings.per_month.dollars, savings.per_month.basis) == (pytest.approx(dollars, rel=0.02), basis)
    assert bool(savings.unused_holdouts) == (basis == "experiments")


def test_a_holdout_whose_rollout_rose_keeps_its_earlier_days(team):
    team.ships()
    team.edit("holdout", 0, rollout="99.9%", **HOLDOUT)  # two days before anybody is exposed
    team.start("holdout", 2, lambda n: n // 2 % 4 > 0)
    team.spend(range(2, 8), lambda n: 0.9 ** (n // 2 % 4 > 0))
    team.edit("holdout", 6, rollout="100%")
    assert is_about(team.savings().so_far, 6 * 90, "holdout")
