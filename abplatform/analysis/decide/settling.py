"""What it would take to settle a verdict that is open. z grows with the root of the units."""

from abplatform.analysis.comparison import ALPHA, Comparison
from abplatform.analysis.wording import percent
from abplatform.stats.sequential import single_look_boundary

POWER_Z = single_look_boundary(0.20)  # for an 80% chance of settling what is open
ROUND_GAINS = (0.10, 0.05, 0.02, 0.01)


def possible_gain(comparison: Comparison) -> float | None:
    """The largest round gain in the primary that the data does not rule out."""
    primary = comparison.run.plan.primary
    if comparison.why_unknown(primary) or comparison.test(primary).too_little_data():
        return None
    return next((g for g in ROUND_GAINS if comparison.gain(primary, -g) > -comparison.boundary()), None)


def units_to_settle(comparison: Comparison, *, needs_primary: bool) -> str | None:
    """From the estimates where they point to a ship, and otherwise from a truth that they still allow."""
    snapshot, primary = comparison.snapshot, comparison.run.plan.primary
    unsettled = [metric for metric in snapshot.margins if comparison.guardrail(metric) != "inside"]
    if any(map(comparison.why_unknown, unsettled)):
        return None
    scores, condition = {metric: comparison.slack(metric) for metric in unsettled}, "these estimates hold"
    for metric in [name for name, slack in scores.items() if slack <= 0]:
        scores[metric] -= comparison.test(metric).z(1) * -snapshot.harm_sign(metric)
        condition = "the variant truly does no harm"
    if needs_primary:
        seen = comparison.gain(primary)
        if not (gain := possible_gain(comparison)):
            return f"any gain is under {percent(ROUND_GAINS[-1])}" if seen else None
        if seen <= (at_gain := seen - comparison.gain(primary, -gain)) / 2:
            seen, condition = at_gain, f"the variant is truly {percent(gain)} better"
        scores[primary] = seen  # a primary that is shown to be better is inside any margin too
    if not scores or min(scores.values()) <= 0:
        return None
    needed = single_look_boundary(ALPHA / len(comparison.run.plan.treatments)) + POWER_Z
    growth = max([(needed / min(scores.values())) ** 2, *map(comparison.units_short, unsettled)])
    more = (growth - 1) * (snapshot.size(comparison.variant) + snapshot.size(snapshot.control))
    if more < 1:
        enough = (
            f"if {condition}, this many {snapshot.units} would settle it in the one look at a planned `end`"
        )
        return None if comparison.is_final_look else enough
    return f"if {condition}, about {float(f'{more:.2g}'):,.0f} more {snapshot.units} would settle it"
