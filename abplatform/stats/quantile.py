"""The relative change in a quantile of things, such as sessions, of which a unit can have many."""

import math
from bisect import bisect_left, bisect_right

import numpy as np

from abplatform.stats.ratio import MIN_UNITS, THETA_LIMIT, Estimate, with_ends
from abplatform.stats.sequential import Floats, Ints, z_score

_STEPS = 16  # halvings of log θ, which leaves it within 0.03%


class Ordered:
    """One arm's values in rising order, each with its unit."""

    def __init__(self, values: Floats, unit: Ints) -> None:
        present = np.bincount(unit)
        self.values, self.counts = np.sort(values).astype(float), present[present > 0].astype(float)
        # Five times quicker than argsort: floats of one sign sort as their bits do, and the last few bits
        # can carry the unit. Only values that are equal to some ten digits may change places.
        last_bits = (1 << len(self.counts).bit_length()) - 1
        keys = np.subtract(values, self.values[0], dtype=float).view(np.int64)
        keys &= ~last_bits
        keys |= (np.cumsum(present > 0) - 1).take(unit)
        keys.sort()
        self._unit = keys & last_bits
        self._start = 0
        self._counts_from: Floats = self.counts

    def quantile(self, level: float) -> float:
        place = level * (len(self.values) - 1)
        return float(np.interp(place % 1, [0, 1], self.values[[math.floor(place), math.ceil(place)]]))

    def counts_from(self, start: int) -> Floats:
        """How many of each unit's values come at or after a place. A search asks for ever nearer places."""
        passed = np.bincount(
            self._unit[min(start, self._start) : max(start, self._start)], minlength=len(self.counts)
        )
        self._counts_from = self._counts_from + (passed if start < self._start else -passed)
        self._start = start
        return self._counts_from


def quantile_estimate(
    variant: Ordered, control: Ordered, *, level: float, share: float, boundary: float, units: str
) -> Estimate:
    """If the variant's quantile is θ times control's, then with its values divided by θ both arms have
    the same share above their joint quantile. That is a ratio of totals per unit, so the usual z applies.
    """
    arms = (variant, control)
    quantiles = [arm.quantile(level) for arm in arms]
    for arm, quantile in zip(arms, quantiles, strict=True):
        if np.count_nonzero(arm.counts_from(int(np.searchsorted(arm.values, quantile)))) < MIN_UNITS:
            return Estimate(reason=f"needs {MIN_UNITS} {units} in each arm that reach it")
    if min(quantiles) <= 0:
        return Estimate(reason="a relative change needs a value above 0 in each arm")
    size = len(variant.values) + len(control.values)

    def z(theta: float) -> float:
        places = _past_the_joint(variant.values, control.values, theta, math.floor(level * (size - 1)))
        rate = (size - sum(places)) / size
        ours, theirs = (
            arm.counts_from(place) - rate * arm.counts for arm, place in zip(arms, places, strict=True)
        )
        return float(z_score(ours.sum(), ours @ ours, theirs @ theirs, share, 0.0))

    def end(inside: float, outside: float, sign: int) -> float | None:
        if sign * z(outside) < boundary:
            return None
        for _ in range(_STEPS):
            middle = (inside * outside) ** 0.5
            inside, outside = (middle, outside) if sign * z(middle) < boundary else (inside, middle)
        return round(outside - 1, 4)

    theta = quantiles[0] / quantiles[1]
    return with_ends(theta - 1, end(theta, 1 / THETA_LIMIT, 1), end(theta, THETA_LIMIT, -1), units)


def _past_the_joint(variant: Floats, control: Floats, theta: float, rank: int) -> tuple[int, int]:
    """How many of each arm's values are up to this rank among both, once the variant's are divided by θ."""
    # The lowest rank + 1 values are the first so many of the variant's, and the rest are control's.
    counts = range(max(rank + 1 - len(control), 0), min(rank + 1, len(variant)))
    ours = counts.start + bisect_left(counts, True, key=lambda n: variant[n] / theta >= control[rank - n])
    limit = max(
        *variant[max(ours - 1, 0) : ours] / theta, *control[max(rank - ours, 0) : rank + 1 - ours], -math.inf
    )
    in_variant = bisect_right(variant, limit, key=lambda value: value / theta)
    return in_variant, int(control.searchsorted(limit, "right"))
