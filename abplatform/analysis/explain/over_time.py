"""The primary metric's effect up to each day, on each day, and by days since exposure."""

from collections.abc import Iterator
from datetime import date

import numpy as np

from abplatform import clock
from abplatform.analysis.comparison import ALPHA, Comparison
from abplatform.analysis.metric_result import AverageUser
from abplatform.analysis.results import PriceChange, TrendPoint
from abplatform.analysis.snapshot import Snapshot
from abplatform.stats.average_user import AverageUserTest
from abplatform.stats.ratio import RatioTest
from abplatform.stats.sequential import Sample, boundary

MAX_POINTS = 60


def up_to_each_day(comparison: Comparison) -> list[TrendPoint]:
    snapshot, primary = comparison.snapshot, comparison.run.plan.primary
    return [
        _point(comparison, snapshot.sample(primary, comparison.variant, until=end), end)
        for end in _days(comparison)
    ]


def on_each_day(comparison: Comparison) -> list[TrendPoint]:
    snapshot, primary = comparison.snapshot, comparison.run.plan.primary
    return [
        _point(
            comparison,
            snapshot.sample(primary, comparison.variant, until=end, days=snapshot.totals.day_ends_at == end),
            end,
        )
        for end in _days(comparison)
    ]


def by_days_since_exposure(comparison: Comparison) -> list[TrendPoint]:
    """An effect that fades here was novelty; one that grows is learning. Day 0 is the day of exposure."""
    snapshot, plan = comparison.snapshot, comparison.run.plan
    if not plan.unit.is_whole_user or comparison.why_unknown(plan.primary):
        return []
    totals = snapshot.totals
    age = np.maximum(totals.day_ends_at - 1 - totals.exposed_at[totals.day_unit], 0) // clock.DAY
    points = []
    for days in map(int, np.unique(age)[:MAX_POINTS]):
        # Only those who were exposed long enough ago to have had such a day.
        sample = snapshot.sample(plan.primary, comparison.variant, days=age == days)
        exposed_at = totals.exposed_at[snapshot.compared(comparison.variant)]
        points.append(
            _point(
                comparison, sample.only(exposed_at < totals.day_ends_at.max() - days * clock.DAY), None, days
            )
        )
    return points


def enrolment(snapshot: Snapshot, variant: str) -> dict[date, int]:
    exposed_at, zone = np.sort(snapshot.totals.exposed_at[snapshot.arm(variant)]), snapshot.run.zone
    quarters = np.unique(snapshot.totals.exposed_at // clock.QUARTER_HOUR) * clock.QUARTER_HOUR
    ends = sorted({clock.day_around(int(quarter), zone)[1] for quarter in quarters})
    return {clock.to_datetime(end - 1, zone).date(): int(np.searchsorted(exposed_at, end)) for end in ends}


def price_changes(snapshot: Snapshot) -> list[PriceChange]:
    """Only the prices of models that the run has used."""
    totals, zone = snapshot.totals, snapshot.run.zone
    changed = totals.prices.changed_models(set(totals.slices["models"].label("model").names))
    return [PriceChange(at=clock.to_datetime(at, zone), models=models) for at, models in changed.items()]


def _days(comparison: Comparison) -> Iterator[int]:
    if not comparison.why_unknown(comparison.run.plan.primary):
        ends = np.unique(comparison.snapshot.totals.day_ends_at)
        yield from map(int, ends[::-1][:: len(ends) // MAX_POINTS + 1][::-1])


def _point(
    comparison: Comparison, sample: Sample, day_end: int | None, days_since: int | None = None
) -> TrendPoint:
    run, level = comparison.run, boundary(ALPHA, sample.information)
    estimate, average_user = RatioTest(sample).estimate(level), None
    if run.metrics[run.plan.primary].is_cost:
        average_user = AverageUser(**vars(AverageUserTest(sample).estimate(level)))
    day = None if day_end is None else clock.to_datetime(day_end - 1, run.zone).date()
    return TrendPoint(
        day=day,
        days_since_exposure=days_since,
        units=len(sample.y),
        effect=estimate.effect,
        low=estimate.low,
        high=estimate.high,
        average_user=average_user,
    )
