"""A month is scaled by the time that the data covers."""

from dataclasses import replace

import pytest
from support import at, call, instant

from abplatform.analysis.analyse import analyse

DAYS = 365.25 / 12


def spend(lab, hours, credits=lambda hour: 10, exposed=0, **keys):
    """100 users, of whom the variant's spend a fifth less."""
    lab.define(now=instant(0), **keys)
    for arm, cost in (("control", 1), ("new", 0.8)):
        lab.enrol(
            arm,
            50,
            lambda user, n, cost=cost: [
                call(user, hour, credits=cost * credits(hour) * (0.9, 1.1)[n % 2]) for hour in hours
            ],
            hours=exposed,
        )


def bill(lab, hours=10_000):
    return lab.results(now=instant(hours)).variants["new"].worth.monthly_bill


def office(days):
    return [24 * day + hour for day in days for hour in (9, 16)]


@pytest.mark.parametrize("first", [0, 10, 22])
@pytest.mark.parametrize("state", ["ended", "running", "stale"])
def test_28_hours_at_10_an_hour(lab, first, state):
    end = at(first + 28) if state == "ended" else None
    spend(lab, range(first, first + 28), exposed=first, start=at(first), end=end)
    worth = lab.results(now=instant(first + 28 if state == "running" else 10_000)).variants["new"].worth
    assert (worth.monthly_bill, worth.dollars_per_month) == pytest.approx((7305, -1461))


@pytest.mark.parametrize("now", [24 * 2 + 12, 24 * 3, 10_000])
def test_office_hours_count_as_whole_days(lab, now):
    spend(lab, [hour for hour in office(range(3)) if hour < now], exposed=9)
    assert bill(lab, now) == pytest.approx(20 * DAYS)


@pytest.mark.parametrize(("days", "end"), [(5, "2025-09-08"), (10, None), (14, "2025-09-15")])
def test_a_month_has_two_days_of_weekend_in_seven(lab, days, end):
    spend(lab, office(day for day in range(days) if day % 7 < 5), end=end)
    assert bill(lab) == pytest.approx(20 * DAYS * 5 / 7)


def test_an_excluded_day_is_not_a_day_without_cost(lab):
    spend(lab, office([0, 2, 3]), exclude="{days: [2025-09-02]}")
    assert bill(lab) == pytest.approx(20 * DAYS)


def test_a_date_range_is_scaled_by_its_own_days(lab):
    spend(lab, office(range(4)), lambda hour: 10 if hour < 48 else 30)
    later = analyse(lab.database, replace(lab.run(), reads_from=instant(48)), now=instant(96))
    assert later.variants["new"].worth.monthly_bill == pytest.approx(60 * DAYS)


@pytest.mark.parametrize(
    ("column", "end", "daily"), [(True, None, 10), (False, "2025-09-05", 10), (False, None, None)]
)
def test_daily_totals_and_rows_without_times(lab, column, end, daily):
    lab.define(now=instant(0), end=end)
    rows = [
        f"{arm}{n},{arm},{cost * (9, 11)[n % 2]}" + f",2025-09-0{day}" * column
        for arm, cost in (("control", 1), ("new", 0.8))
        for n in range(50)
        for day in range(1, 5)
    ]
    lab.import_text("\n".join(["user,variant,credits" + ",date" * column, *rows]), experiment="test")
    worth = lab.results().variants["new"].worth
    assert (worth and worth.monthly_bill) == (daily and pytest.approx(daily * DAYS))


def test_a_month_is_at_the_latest_prices(lab):
    prices = "[{input: 7, output: 7}, {since: 2025-09-12, input: 14, output: 14}]"
    lab.write("prices.yaml", f"control: {{input: 10, output: 10}}\nnew: {prices}")
    lab.define(now=instant(0), end="2025-09-15")
    for arm in ("control", "new"):
        lab.enrol(
            arm,
            30,
            lambda user, n, arm=arm: [
                call(user, 24 * day + 9, model=arm, input_tokens=(380_000, 470_000)[n % 2], output_tokens=0)
                for day in range(14)
            ],
        )
    new = lab.results().variants["new"]
    monthly = 60 * 4.25 * DAYS  # $4.25 a user-day on control's model, and now 40% more on the other
    assert (new.worth.monthly_bill, new.worth.dollars_per_month) == pytest.approx((monthly, 0.4 * monthly))
    assert (new.verdict, round(new.worth.dollars_per_month, -2)) == ("do_not_ship", 3100)
    assert new.headline == "Do not ship: cost per user-day is 40% higher"
    assert "40% of a bill" in new.money and "compared at the latest prices" in new.summary
