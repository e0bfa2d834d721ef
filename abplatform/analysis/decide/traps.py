"""Savings that are not real: a denominator that moved, or use that was lost."""

from typing import NamedTuple

from abplatform.analysis.comparison import Comparison
from abplatform.analysis.wording import change, in_sentence
from abplatform.stats.ratio import RatioTest
from abplatform.stats.sequential import single_look_boundary
from abplatform.store.totals.measures import TASKS, UNITS
from abplatform.units import Unit

MOVED = single_look_boundary(0.01 / 2)
USE_METRICS = ("active_days_per_user", "tasks_per_user_day")


class Trap(NamedTuple):
    finding: str
    blocks_ship: bool
    next_step: str = "Look into the check that failed before you trust this result. Waiting may not clear it."


def lost_use(comparison: Comparison) -> Trap | None:
    """For user and session units. With day units, `day_hazards` looks for it."""
    run = comparison.run
    tests = {
        in_sentence(run, m): comparison.test(m)
        for m in USE_METRICS
        if run.plan.unit.is_whole_user and not comparison.why_unknown(m)
    }
    if run.plan.unit is Unit.SESSION:
        tests["the count of tasks per session"] = RatioTest(
            comparison.snapshot.sample_of(TASKS, UNITS, comparison.variant)
        )
    for subject, test in tests.items():
        if not test.too_little_data() and test.z(1) < -MOVED:
            fall = change(subject, test.estimate(MOVED), with_interval=False)
            return Trap(f"{fall}, so any saving may be lost use", blocks_ship=True)
    return None


def moved_denominator(comparison: Comparison) -> Trap | None:
    """A slower variant "saves" per hour. If the denominator moved, the numerator must be better by itself."""
    snapshot, variant, plan = comparison.snapshot, comparison.variant, comparison.run.plan
    numerator, denominator, _ = snapshot.totals.ratios[plan.primary]
    per_unit = RatioTest(snapshot.sample_of(denominator, UNITS, variant))
    if per_unit.too_little_data() or abs(per_unit.z(1)) <= MOVED:
        return None

    metric = comparison.run.metrics[plan.primary]
    below = metric.denominator.replace("_", " ") if isinstance(metric.denominator, str) else "its denominator"
    above = "cost" if metric.numerator == "credits" else "its numerator"
    if above == "cost" and not comparison.why_unknown("credits_per_task"):
        basis, own = "task", comparison.test_of("credits_per_task", plan.judge)
    elif above != "cost" and all(snapshot.total(TASKS, arm) for arm in (variant, snapshot.control)):
        basis, own = "task", RatioTest(snapshot.sample_of(numerator, TASKS, variant))
    else:
        basis, own = plan.unit.noun, RatioTest(snapshot.sample_of(numerator, UNITS, variant))
    is_better = -snapshot.harm_sign(plan.primary) * own.z(1) > comparison.boundary()
    moved = change(
        f"the count of {below} per {plan.unit.noun}", per_unit.estimate(MOVED), with_interval=False
    )
    itself = change(f"{above} per {basis}", own.estimate(comparison.boundary(), units=snapshot.tested_units))
    return Trap(f"{moved}, while {itself}", blocks_ship=not is_better)
