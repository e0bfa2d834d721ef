"""What it would take to settle a verdict that is open. z grows with the root of the units."""

import math
from typing import NamedTuple

import numpy as np

from abplatform import clock
from abplatform.analysis.comparison import ALPHA, Comparison
from abplatform.analysis.decide.duration import STRAY_SHARE, is_untimed
from abplatform.analysis.wording import counted, percent
from abplatform.stats.ratio import RatioTest
from abplatform.stats.sequential import single_look_boundary

POWER_Z = single_look_boundary(0.20)  # for an 80% chance of settling what is open
ROUND_GAINS = (0.10, 0.05, 0.02, 0.01)
LONGEST_RUN = 365 * clock.DAY


class Settling(NamedTuple):
    clause: str
    days: float | None = None  # whole days more; infinite where it is over a year
    is_after_the_end: bool = False
    is_ruled_out: bool = False  # there is no gain left to find


def possible_gain(comparison: Comparison) -> float | None:
    """The largest round gain in the primary that the data does not rule out."""
    primary = comparison.run.plan.primary
    if comparison.why_unknown(primary) or comparison.test(primary).too_little_data():
        return None
    return next((g for g in ROUND_GAINS if comparison.judged_gain(-g) > -comparison.boundary()), None)


def units_to_settle(comparison: Comparison, *, needs_primary: bool) -> Settling | None:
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
        seen = comparison.judged_gain()
        if not (gain := possible_gain(comparison)):
            return (
                Settling(f"any gain is under {percent(ROUND_GAINS[-1])}", is_ruled_out=True) if seen else None
            )
        if seen <= (at_gain := seen - comparison.judged_gain(-gain)) / 2:
            seen, condition = at_gain, f"the variant is truly {percent(gain)} better"
        # A bill that is shown to be better is inside any margin too, which the average user does not say.
        scores[primary if comparison.run.plan.judge == "bill" else "average user"] = seen
    if not scores or min(scores.values()) <= 0:
        return None
    needed = single_look_boundary(ALPHA / len(comparison.run.plan.treatments)) + POWER_Z
    growth = max([(needed / min(scores.values())) ** 2, *map(comparison.units_short, unsettled)])
    more = (growth - 1) * (snapshot.size(comparison.variant) + snapshot.size(snapshot.control))
    if more < 1:
        enough = (
            f"if {condition}, this many {snapshot.units} would settle it in the one look at a planned `end`"
        )
        return None if comparison.is_final_look else Settling(enough)
    units = "about " + counted(round(float(f"{more:.2g}")), f"more {comparison.run.plan.unit.noun}")
    return _with_days(f"if {condition}, {units} would settle it", comparison, growth)


def _with_days(clause: str, comparison: Comparison, growth: float) -> Settling:
    """The time in which the evidence would grow that many times, going by how it has grown so far."""
    snapshot, run = comparison.snapshot, comparison.run
    began = int(np.quantile(snapshot.totals.exposed_at, STRAY_SHARE, method="lower"))
    reached = min(snapshot.as_of, snapshot.last_event or 0)
    if reached - began < clock.DAY or is_untimed(snapshot):
        return Settling(clause)
    power = _power_of_time(comparison, began, reached) if run.plan.unit.is_whole_user else 1.0
    if math.log(growth) >= power * math.log1p(LONGEST_RUN / (reached - began)):
        return Settling(clause, math.inf)
    left = (growth ** (1 / power) - 1) * (reached - began)
    is_late = run.ends_at is not None and reached + left > run.ends_at
    return Settling(clause, math.ceil(left / clock.DAY), is_late)


def _power_of_time(comparison: Comparison, began: int, reached: int) -> float:
    """Evidence grows as time to this power. New users run out, but each user's totals get steadier."""
    snapshot, primary = comparison.snapshot, comparison.run.plan.primary
    half = clock.day_around((began + reached) // 2 - clock.DAY // 2, comparison.run.zone)[1]
    if not began < half < reached:
        return 1.0
    now, then = (np.count_nonzero(snapshot.compared(comparison.variant, until)) for until in (None, half))
    grown = float(now / (then or 1))
    if "days" in snapshot.totals.slices and not comparison.why_unknown(primary):
        tests = (
            comparison.test(primary),
            RatioTest(snapshot.sample(primary, comparison.variant, until=half)),
        )
        sharp_now, sharp_then = (test.z(0.95) - test.z(1.05) for test in tests)
        grown = max(grown, (sharp_now / sharp_then) ** 2 if sharp_then > 0 else 0)
    return min(math.log(grown) / math.log((reached - began) / (half - began)), 1.0)
