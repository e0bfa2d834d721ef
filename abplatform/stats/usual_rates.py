"""What each unit's user usually has of y for each x, going by their history and their other units.

A unit is never in its own usual rate. If it were, a variant that changes only the spread would seem to save.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from abplatform.stats.sequential import Floats, Sample

# So much of the mean unit is added to every user, which tames the rates of those with little else.
SHRINKAGE = 0.5
MEAN_UNIT_CAP_QUANTILE = 0.95  # so that a few absurd units do not become everybody's usual rate
# The extra weight of the nearest units on each side. People keep to a model for a while, so these say most
# about the price of an hour or a task. They say no more than the others about the size of a day.
NEAREST_WEIGHTS = (8.0, 4.0, 2.0)


class UsualRates(NamedTuple):
    """In two parts, since a test divides the variant's y by θ."""

    of_variant: Floats
    of_control: Floats

    def at(self, theta: float) -> Floats:
        return self.of_variant / theta + self.of_control


def usual_rates(sample: Sample, *, without_previous: bool = False) -> UsualRates:
    """`without_previous` leaves out the user's unit before each, too."""
    before: Sequence[float] = NEAREST_WEIGHTS if sample.favours_nearest else ()
    after = before
    if without_previous:
        before, after = (-1.0,), ()
    order = sample.in_turn if before else None

    def of_others(values: Floats, history: Floats | float) -> Floats:
        found: Floats = np.zeros(len(values)) + history + SHRINKAGE * _capped_mean(values)
        if sample.user is not None:
            found += np.bincount(sample.user, values).take(sample.user) - values
        if sample.user is not None and order is not None:
            user, values, near = sample.user.take(order), values.take(order), np.zeros(len(values))
            for gap, weight in enumerate(before, 1):
                near[gap:] += weight * values[:-gap] * (user[gap:] == user[:-gap])
            for gap, weight in enumerate(after, 1):
                near[:-gap] += weight * values[gap:] * (user[gap:] == user[:-gap])
            found[order] += near
        return found

    ours, x = sample.y * sample.in_variant, of_others(sample.x, sample.history_x)
    x[x == 0] = 1
    return UsualRates(of_others(ours, 0.0) / x, of_others(sample.y - ours, sample.history_y) / x)


def _capped_mean(values: Floats) -> float:
    if not len(sizes := np.abs(values.compress(values != 0))):
        return 0.0
    sizes.partition(place := int(MEAN_UNIT_CAP_QUANTILE * (len(sizes) - 1)))
    return float(values.clip(-sizes[place], sizes[place]).mean())
