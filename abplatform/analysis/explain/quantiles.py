"""The middle and the tail of session cost and task time."""

from collections.abc import Iterator

import numpy as np

from abplatform.analysis.comparison import Comparison
from abplatform.analysis.metric_result import MetricResult
from abplatform.analysis.snapshot import Snapshot
from abplatform.stats.quantile import Ordered, quantile_estimate
from abplatform.store.totals.unit_totals import Items

LEVELS = (0.5, 0.9)
PERCENTILES = (*range(5, 100, 5), 98, 99)


def quantiles(comparison: Comparison) -> dict[str, MetricResult]:
    totals = comparison.snapshot.totals
    # Sessions of equal cost must tie, in whatever order their calls were summed.
    credits = Items(totals.session_credits.unit, totals.session_credits.values.round(9))
    things = {"session_credits": credits, "task_seconds": totals.task_seconds}
    if comparison.why_unknown("credits_per_session"):
        del things["session_credits"]
    return {
        f"{name}_p{level * 100:.0f}": result
        for name, items in things.items()
        for level, result in _quantiles(comparison, items)
    }


def session_percentiles(snapshot: Snapshot, variant: str) -> dict[int, float]:
    if snapshot.why_unknown("credits_per_session", variant):
        return {}
    unit, credits = snapshot.totals.session_credits
    in_arm = np.sort(credits.compress(snapshot.arm(variant).take(unit)))
    return dict(zip(PERCENTILES, np.percentile(in_arm, PERCENTILES).tolist(), strict=True))


def _quantiles(comparison: Comparison, items: Items) -> Iterator[tuple[float, MetricResult]]:
    snapshot = comparison.snapshot
    kept = [
        (snapshot.arm(arm) & snapshot.tested()).take(items.unit)
        for arm in (comparison.variant, snapshot.control)
    ]
    if not all(rows.any() for rows in kept):
        return
    variant, control = (Ordered(items.values.compress(rows), items.unit.compress(rows)) for rows in kept)
    share, boundary = snapshot.share_of(comparison.variant), comparison.boundary()
    for level in LEVELS:
        estimate = quantile_estimate(
            variant, control, level=level, share=share, boundary=boundary, units=snapshot.tested_units
        )
        direction = "worse" if (estimate.low or 0) > 0 else "better" if (estimate.high or 0) < 0 else None
        values = {"value": variant.quantile(level), "control_value": control.quantile(level)}
        yield level, MetricResult.model_validate(vars(estimate) | values | {"direction": direction})
