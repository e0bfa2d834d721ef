"""Three ways in which one day can reach into another, so that day units no longer measure a rollout."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from abplatform import clock
from abplatform.analysis.comparison import Comparison
from abplatform.analysis.decide.traps import MOVED, Trap
from abplatform.analysis.wording import change, percent
from abplatform.stats.carry_over import carry_over_z, successions
from abplatform.stats.ratio import RatioTest
from abplatform.store.totals.measures import SESSIONS, TASKS, UNITS
from abplatform.units import Unit

NEXT_DAY_WITHIN = 3 * clock.DAY + 12 * clock.HOUR  # so that Monday follows Friday
_WAY_OUT = "days cannot measure this variant, but `unit: user` can"
_BY_USER = "Set `unit: user` and raise `run` in the experiment's file, to test it again by user."


def day_hazards(comparison: Comparison) -> Iterator[Trap]:
    if comparison.run.plan.unit is Unit.DAY:
        for find in (_carry_over, _continued_conversations, _moved_use):
            if finding := find(comparison):
                yield Trap(f"{finding}, so {_WAY_OUT}", blocks_ship=True, next_step=_BY_USER)


def _carry_over(comparison: Comparison) -> str | None:
    """Into the next day's cost, or into whether there is a next day at all."""
    snapshot, variant = comparison.snapshot, comparison.variant
    if (
        comparison.why_unknown(Unit.DAY.cost_metric)
        or comparison.test(Unit.DAY.cost_metric).too_little_data()
    ):
        return None
    day_ends_at = snapshot.totals.own_day_ends_at[snapshot.compared(variant)]
    days = replace(comparison.test(Unit.DAY.cost_metric).sample, began_at=day_ends_at)
    if abs(z := carry_over_z(days, NEXT_DAY_WITHIN)) > MOVED:
        moved = "dearer" if z > 0 else "cheaper"
        return f"a day on {variant} carries over, and makes the user's next day {moved}"
    returned = np.bincount(successions(days, NEXT_DAY_WITHIN)[0], minlength=len(days.y)).astype(float)
    if RatioTest(replace(snapshot.sample_of(UNITS, UNITS, variant), y=returned)).z(1) < -MOVED:
        return f"a day on {variant} carries over, and fewer users come back in the next three days"
    return None


def _continued_conversations(comparison: Comparison) -> str | None:
    """Work that is abandoned and begun again tomorrow leaves its arm, and looks like a saving."""
    snapshot, variant = comparison.snapshot, comparison.variant
    continued = snapshot.totals.continued_conversations[snapshot.compared(variant)]
    sample = replace(snapshot.sample_of(SESSIONS, SESSIONS, variant), y=continued)
    if abs(RatioTest(sample).z(1)) <= MOVED:
        return None
    ours, theirs = map(percent, sample.plain_ratios())
    return f"{ours} of conversations are continued on a later day in {variant}, and {theirs} in control"


def _moved_use(comparison: Comparison) -> str | None:
    """People who notice the variant can keep their work for the days that they like."""
    snapshot, variant = comparison.snapshot, comparison.variant
    has_tasks = snapshot.total(TASKS, snapshot.control) > 0
    what, use = ("tasks", TASKS) if has_tasks else ("sessions", SESSIONS)
    test = RatioTest(snapshot.within_users(snapshot.sample_of(use, UNITS, variant), variant))
    if test.too_little_data() or abs(test.z(1)) <= MOVED:
        return None
    moved = change(f"the count of {what} on a day of {variant}", test.estimate(MOVED), with_interval=False)
    return f"{moved}, and use may have moved between the arms' days"
