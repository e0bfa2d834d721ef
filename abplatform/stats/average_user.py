"""Test and estimate θ in "the variant costs the average user θ times what control does".

Each unit's cost is divided by what its user usually spends, so users count by their activity and not by
their spend. That takes most of the tail away. It is not the bill, which the heaviest users decide.
"""

import math
from functools import cache, cached_property

import numpy as np

from abplatform.stats.ratio import NO_CHANGE_FITS, THETA_LIMIT, Estimate, too_little_data, with_ends
from abplatform.stats.sequential import Floats, Sample, z_of_residuals
from abplatform.stats.usual_rates import UsualRates, usual_rates

_LOG_LIMIT = math.log(THETA_LIMIT)
_CLOSE_ENOUGH = 1e-4  # in z, and so some 0.003% of an interval's width
_MOST_STEPS = 60


class AverageUserTest:
    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        self._z_at_log = cache(lambda log_theta: self._z(math.exp(log_theta)))

    def z(self, theta: float) -> float:
        """Positive where the variant is above θ times the control."""
        return self._z_at_log(math.log(theta))

    def estimate(self, boundary: float, *, units: str = "units") -> Estimate:
        """The θ where z is 0, and those on each side of it where z reaches the boundary."""
        if reason := too_little_data(self.sample, units):
            return Estimate(reason=reason)
        if (middle := self._crossing(0.0, 0.0)) is None:
            return Estimate(reason=NO_CHANGE_FITS)
        low, high = (self._crossing(level, middle) for level in (boundary, -boundary))
        return with_ends(_change(middle), low and _change(low), high and _change(high), units)

    def relative_costs(self, theta: float) -> Floats:
        """Each unit's y, the variant's divided by θ, over its user's usual rate."""
        usual, y = self._rates.at(theta), self.sample.divided(theta)
        relative: Floats = np.divide(y, usual, out=np.zeros(len(y)), where=usual > 0)
        return relative

    @cached_property
    def _rates(self) -> UsualRates:
        return usual_rates(self.sample)

    def _z(self, theta: float) -> float:
        if not self.sample.has_both_arms:
            return 0.0
        relative = self.relative_costs(theta)
        return z_of_residuals(self.sample, residuals(relative, self.sample.x), float(relative @ relative))

    def _crossing(self, level: float, start: float) -> float | None:
        """The log θ at which z falls through a level. z is nearly straight in it, so secants are quick."""
        above, below, last = -math.inf, math.inf, start
        gap = self._z_at_log(start) - level
        at = start + math.copysign(0.01, gap)
        for _ in range(_MOST_STEPS):
            above, below = (last, below) if gap > 0 else (above, last)
            if abs(gap) < _CLOSE_ENOUGH or below - above < 1e-9:
                break
            if abs(last) == _LOG_LIMIT and math.isinf(below - above):
                return None
            if not above < at < below:  # the secant has led the wrong way
                at = (above + below) / 2
            at = min(max(at, last - 1, -_LOG_LIMIT), last + 1, _LOG_LIMIT)
            fall = gap - (gap := self._z_at_log(at) - level)
            last, at = at, at + gap * (at - last) / fall if fall else math.nan
        return last


def _change(log_theta: float) -> float:
    return round(math.expm1(log_theta), 6)


def residuals(y: Floats, x: Floats) -> Floats:
    """They add up to 0."""
    left: Floats = y - y.sum() / (x.sum() or 1) * x
    return left
