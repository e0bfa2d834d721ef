"""The middle and the tail of session cost and task time."""

import numpy as np

from abplatform.analysis.comparison import Comparison
from abplatform.analysis.results import MetricResult
from abplatform.analysis.snapshot import Snapshot
from abplatform.stats.quantile import quantile_estimate
from abplatform.store.totals import Items

LEVELS = (0.5, 0.9)
PERCENTILES = (*range(5, 100, 5), 98, 99)


def quantiles(comparison: Comparison) -> dict[str, MetricResult]:
    totals = comparison.snapshot.totals
    things = {"session_credits": totals.session_credits, "task_seconds": totals.task_seconds}
    if comparison.why_unknown("credits_per_session"):
        del things["session_credits"]
    found = {
        f"{name}_p{level * 100:.0f}": _quantile(comparison, items, level)
        for name, items in things.items()
        for level in LEVELS
    }
    return {name: result for name, result in found.items() if result}


def session_percentiles(snapshot: Snapshot, variant: str) -> dict[int, float]:
    if snapshot.why_unknown("credits_per_session", variant):
        return {}
    unit, credits = snapshot.totals.session_credits
    return dict(
        zip(
            PERCENTILES,
            map(float, np.percentile(credits[snapshot.arm(variant)[unit]], PERCENTILES)),
            strict=True,
        )
    )


def _quantile(comparison: Comparison, items: Items, level: float) -> MetricResult | None:
    snapshot, variant = comparison.snapshot, comparison.variant
    kept = snapshot.compared(variant)[items.unit]
    unit, values, in_variant = items.unit[kept], items.values[kept].astype(float), snapshot.arm(variant)
    arms = (values[in_variant[unit]], values[~in_variant[unit]])
    if not all(map(len, arms)):
        return None
    share, boundary = snapshot.share_of(variant), comparison.boundary()
    estimate = quantile_estimate(
        values, unit, in_variant, level=level, share=share, boundary=boundary, units=snapshot.units
    )
    value, control_value = (float(np.quantile(arm, level)) for arm in arms)
    direction = "worse" if (estimate.low or 0) > 0 else "better" if (estimate.high or 0) < 0 else None
    return MetricResult.model_validate(
        vars(estimate) | {"value": value, "control_value": control_value, "direction": direction}
    )
