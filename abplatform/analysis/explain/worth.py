"""What a change is worth in dollars a month."""

from typing import NamedTuple

import numpy as np

from abplatform import clock
from abplatform.analysis.comparison import Comparison
from abplatform.analysis.decide.duration import is_untimed
from abplatform.analysis.results import Worth
from abplatform.analysis.snapshot import Snapshot
from abplatform.analysis.wording import estimated_dollars, in_sentence, percent
from abplatform.events import CREDITS_PER_DOLLAR
from abplatform.stats.sequential import Floats
from abplatform.store.totals.measures import CREDITS

DAYS_PER_MONTH = 365.25 / 12
# The data may begin or stop within its first or last day. Below this share of a like day, it is taken to.
WHOLE_DAY = 0.9
WHOLE_DAY_AT_A_BOUND = 0.5  # the run itself began or ended with that day, so a dip is more likely chance


class _Day(NamedTuple):
    start: int
    end: int
    is_weekend: bool
    covered: float  # the share of it that lies within the run
    credits: float


class MonthlyBill(NamedTuple):
    dollars: float
    days: int  # that it was scaled from


def worth(comparison: Comparison) -> Worth | None:
    estimate = comparison.estimate(comparison.run.plan.unit.cost_metric)
    if estimate.effect is None or not (bill := monthly_bill(comparison, estimate.effect)):
        return None
    low, high = (None if end is None else bill.dollars * end for end in (estimate.low, estimate.high))
    return Worth(
        dollars_per_month=bill.dollars * estimate.effect,
        low=low,
        high=high,
        monthly_bill=bill.dollars,
        days=bill.days,
    )


def worth_sentence(worth: Worth, comparison: Comparison | None = None) -> str:
    """It gives its own share of the bill, and names its metric where the verdict goes by another."""

    def moved(dollars: float) -> str:
        return f"{estimated_dollars(dollars)} {'less' if dollars < 0 else 'more'}"

    best, low, high = worth.dollars_per_month, worth.low, worth.high
    bill = estimated_dollars(worth.monthly_bill)
    who = "Having all the changes" if comparison and comparison.run.plan.holdout else "At full rollout it"
    basis = _basis(comparison) if comparison else ""
    if low is not None and high is not None and low * high <= 0:
        ends = f"between {moved(low)} and {moved(high)} a month"
        return f"{who} could cost {ends}, on a bill of {bill} (the best estimate is {moved(best)}){basis}."
    if low is not None and high is not None:
        ends = " to ".join(map(estimated_dollars, sorted((low, high), key=abs)))
    elif (low or 0) > 0 or (high or 0) < 0:
        ends = f"at least {estimated_dollars(low or high or 0)}"
    else:
        return f"There is too little data to say what it does to a bill of about {bill} a month."
    share = percent(best / worth.monthly_bill) if worth.monthly_bill else "0%"
    does = f"saves about {estimated_dollars(best)}" if best < 0 else f"costs about {moved(best)}"
    return f"{who} {does} a month ({ends}), which is {share} of a bill of {bill}{basis}."


def _basis(comparison: Comparison) -> str:
    run, plan = comparison.run, comparison.run.plan
    if plan.primary != plan.unit.cost_metric:
        other = f" and not by {in_sentence(run, plan.primary)}" * run.metrics[plan.primary].uses_credits
        return f", going by {in_sentence(run, plan.unit.cost_metric)}{other}"
    return ", going by total cost and not by the average user's" * (plan.judge != "bill")


def monthly_bill(comparison: Comparison, effect: float) -> MonthlyBill | None:
    """What everybody who is targeted would spend on the control, given the variant's effect on cost."""
    snapshot, run = comparison.snapshot, comparison.run
    if not run.rollout or run.plan.is_same_as_control(comparison.variant):
        return None
    # What each unit's credit stands for. A variant that costs nothing says nothing of control's bill.
    weights, share = snapshot.arm(snapshot.control).astype(float), snapshot.shares[snapshot.control]
    if not comparison.zero_cost:
        weights += snapshot.arm(comparison.variant) / (1 + effect)
        share += snapshot.shares[comparison.variant]
    share *= run.rollout * (run.plan.layer.width if run.plan.layer else 1)
    if is_untimed(snapshot):  # only a run that is over says what time such rows cover
        days = (snapshot.as_of - (run.starts_at or 0)) / clock.DAY * (snapshot.as_of == run.ends_at)
        per_day = float(snapshot.totals.at_latest_prices(CREDITS) @ weights) / (days or 1)
    else:
        per_day, days = _credits_per_day(snapshot, _days(snapshot, weights))
    if not days:
        return None
    return MonthlyBill(per_day / share * DAYS_PER_MONTH / CREDITS_PER_DOLLAR, max(round(days), 1))


def _since(snapshot: Snapshot) -> int:
    """Only the time since the rollout last rose shows how much the present share spends."""
    run = snapshot.run
    return max(run.starts_at or 0, run.ramped_at or 0, run.reads_from)


def _days(snapshot: Snapshot, weights: Floats) -> list[_Day]:
    """From the first with usage to the last, and a weekend without any at either end of the run."""
    run, totals, since, until = snapshot.run, snapshot.totals, _since(snapshot), snapshot.as_of
    spent = {
        int(end): float(totals.at_latest_prices(CREDITS, days=totals.day_ends_at == end) @ weights)
        for end in np.unique(totals.day_ends_at[totals.day_ends_at > since])
    }
    if not (ends := [end for end, credits in spent.items() if credits]):
        return []

    def between(begin: int, stop: int) -> list[_Day]:
        days = []
        while begin < stop:
            start, begin = clock.day_around(begin, run.zone)
            covered = (min(begin, until) - max(start, since)) / (begin - start)
            is_weekend = clock.to_datetime(start, run.zone).weekday() >= 5
            days.append(_Day(start, begin, is_weekend, covered, spent.get(begin, 0.0)))
        return days

    days = between(ends[0] - 1, ends[-1])
    for begin, stop in ((since, days[0].start), (days[-1].end, until)):
        empty = [day for day in between(begin, min(stop, begin + 4 * clock.DAY)) if day.covered == 1]
        days += empty if all(day.is_weekend for day in empty) else []
    return sorted(day for day in days if day.covered > 0 and (day.start, day.end) not in run.excluded_days)


def _credits_per_day(snapshot: Snapshot, days: list[_Day]) -> tuple[float, float]:
    """The rate, and how many days it rests on. It prefers whole days, as nights are unlike office hours."""
    bounds = (_since(snapshot), snapshot.as_of)
    for edge in dict.fromkeys(days[-1:] + days[:1]):
        others = [day for day in days if day != edge and day.is_weekend == edge.is_weekend]
        others = others or [day for day in days if day != edge and not edge.is_weekend]
        others = [day for day in others if day.covered == 1] or others
        is_at_bound = edge.start == bounds[0] if edge == days[0] else edge.end == bounds[1]
        least = WHOLE_DAY_AT_A_BOUND if is_at_bound else WHOLE_DAY
        if others and edge.covered == 1 and 0 < edge.credits < least * _rate(others):
            days = [day for day in days if day != edge]
    days = [day for day in days if day.covered == 1] or days
    if not days:
        return 0.0, 0.0
    weekend, working = ([day for day in days if day.is_weekend == kind] for kind in (True, False))
    rate = (2 * _rate(weekend) + 5 * _rate(working)) / 7 if weekend and working else _rate(days)
    return rate, sum(day.covered for day in days)


def _rate(days: list[_Day]) -> float:
    return sum(day.credits for day in days) / sum(day.covered for day in days)
