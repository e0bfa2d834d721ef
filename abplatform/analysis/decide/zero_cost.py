"""A variant that costs nothing has no interval, but it is a finding: a free model, or lost telemetry."""

from typing import NamedTuple

import numpy as np

from abplatform.analysis.snapshot import Snapshot
from abplatform.analysis.wording import listed
from abplatform.stats.ratio import MIN_UNITS, arms_differ
from abplatform.store.totals.measures import CALLS, CREDITS, USAGE_ROWS


class ZeroCost(NamedTuple):
    finding: str
    is_real: bool


def zero_cost(snapshot: Snapshot, variant: str, alpha: float) -> ZeroCost | None:
    """It is real if most of the variant's calls go to named models for which control pays nothing either."""
    totals, ours, theirs = snapshot.totals, snapshot.arm(variant), snapshot.arm(snapshot.control)
    pays = totals.per_unit(CREDITS) > 0
    paying = np.count_nonzero(pays & ours)
    if not paying < MIN_UNITS <= min(np.count_nonzero(pays & theirs), snapshot.size(variant) - paying):
        return None
    if not snapshot.total(USAGE_ROWS, variant):
        lost = f"{variant} costs nothing and has no model calls, which looks like lost telemetry"
        return ZeroCost(lost, is_real=False) if arms_differ(snapshot.marked(variant, pays), alpha) else None
    used = totals.per_unit(USAGE_ROWS) > 0
    if snapshot.why_unknown(snapshot.run.plan.unit.cost_metric, variant) or not arms_differ(
        snapshot.marked(variant, pays, among=used), alpha
    ):
        return None
    said = f"{variant} costs nothing" + (f" for all but {paying} of its {snapshot.units}" if paying else "")
    if "models" not in totals.slices:
        return ZeroCost(said, is_real=False)
    paid_for = totals.by_model(CREDITS, ours | theirs)
    calls = totals.by_model(CALLS, ours)
    free = {model: count for model, count in calls.items() if model and count and not paid_for[model]}
    if 2 * sum(free.values()) > sum(calls.values()):
        return ZeroCost(f"{said}, which looks like a free model ({listed(free)})", is_real=True)
    why = "its calls name no model, or one that costs money elsewhere"
    return ZeroCost(f"{said}, which looks like lost telemetry and not a free model: {why}", is_real=False)
