"""Test and estimate θ in "the variant's Σy/Σx is θ times the control's", adjusted for history."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq

from abplatform.stats.sequential import ROUNDING, Floats, Sample, boundary, residuals, z_score

MIN_UNITS = 10
HEAVIEST_SHARING_A_CAP = 5
THETA_LIMIT = 1000
_THETAS = np.geomspace(1 / THETA_LIMIT, THETA_LIMIT, 601)


@dataclass(frozen=True)
class Estimate:
    """A change relative to control. What is None cannot be told, and `reason` says why."""

    effect: float | None = None
    low: float | None = None
    high: float | None = None
    reason: str | None = None


def with_ends(effect: float, low: float | None, high: float | None, units: str) -> Estimate:
    if low is not None and high is not None:
        return Estimate(effect, low, high)
    ends = "either end" if low is high else "the lower end" if low is None else "the upper end"
    return Estimate(effect, low, high, f"too few {units} yet to find {ends} of the interval")


class RatioTest:
    def __init__(self, sample: Sample, *, trust_heavy_history: bool = True) -> None:
        self.sample = sample
        variant = sample.in_variant
        # A unit's residual is linear in these three rows, so one regression serves every θ.
        parts = np.array([sample.y * variant, sample.y * ~variant, sample.x])
        covariates = _history_covariates(sample, trust_heavy_history)
        adjusted = residuals(parts, covariates) if sample.has_both_arms else 0 * parts
        ours, theirs = adjusted * variant, adjusted * ~variant
        self._totals, self._sizes = parts.sum(axis=1), np.einsum("ij,ij->i", parts, parts)
        self._variant_sums = ours.sum(axis=1)
        self._variant_products, self._control_products = ours @ ours.T, theirs @ theirs.T

    def z(self, theta: float) -> float:
        """Positive where the variant is above θ times the control."""
        return float(self.z_of(np.array([theta]))[0])

    def estimate(self, boundary: float, *, units: str = "units") -> Estimate:
        """The θ where z is 0, and the span of all θ that z does not reject at the boundary."""
        if reason := self.too_little_data(units):
            return Estimate(reason=reason)
        z = self.z_of(_THETAS)
        if not z[0] > 0 > z[-1]:
            return Estimate(reason="the data fit no change between a thousandth and a thousand times")
        effect = self._crossing(int(np.argmax(z < 0)) - 1, 0.0)
        low = None if z[0] < boundary else self._crossing(int(np.argmax(z < boundary)) - 1, boundary)
        last_kept = len(z) - 1 - int(np.argmax(z[::-1] > -boundary))
        high = None if z[-1] > -boundary else self._crossing(last_kept, -boundary)
        return with_ends(effect, low, high, units)

    def too_little_data(self, units: str = "units") -> str | None:
        sample = self.sample
        if min(sample.count_in_arms(sample.y > 0)) < MIN_UNITS or not sample.has_both_arms:
            return f"needs {MIN_UNITS} {units} in each arm with a value above 0"
        if sample.is_proportion and min(sample.count_in_arms(sample.y < sample.x)) < MIN_UNITS:
            return f"needs {MIN_UNITS} {units} in each arm with a rate below 100%"
        if min(self._totals[:2]) <= 0:
            return "a relative change needs a total above 0 in each arm"
        return None

    def z_of(self, thetas: Floats) -> Floats:
        variant_y, control_y, x = self._totals
        pooled_ratio = (variant_y / thetas + control_y) / (x or 1)
        mix = np.column_stack([1 / thetas, np.ones_like(thetas), -pooled_ratio])
        return z_score(
            mix @ self._variant_sums,
            ((mix @ self._variant_products) * mix).sum(axis=1),
            ((mix @ self._control_products) * mix).sum(axis=1),
            self.sample.share,
            floor=ROUNDING * (mix**2 @ self._sizes),
        )

    def _crossing(self, index: int, level: float) -> float:
        """The relative change at which z passes a level, just after a point of the grid."""
        theta: float = brentq(lambda t: self.z(t) - level, _THETAS[index] * 0.999, _THETAS[index + 1] * 1.001)
        return round(theta - 1, 9)


def arms_differ(sample: Sample, alpha: float) -> bool:
    """Two-sided, and valid at any number of looks."""
    return abs(RatioTest(sample).z(1)) > boundary(alpha / 2, sample.information)


def _history_covariates(sample: Sample, trust_heavy_history: bool) -> list[Floats]:
    has_history = (sample.history_x > 0) | (sample.history_y != 0)
    # Uncapped, one absurd history would steer the whole regression.
    histories = [(values, _usual_cap(values)) for values in (sample.history_y, sample.history_x)]
    # In a large team most of the variance lies above that cap, with users who were heavy before too.
    if trust_heavy_history and len(sizes := np.abs(sample.history_y)) > HEAVIEST_SHARING_A_CAP:
        high_cap = np.partition(sizes, -HEAVIEST_SHARING_A_CAP)[-HEAVIEST_SHARING_A_CAP]
        histories += [(sample.history_y, high_cap)] * bool(high_cap > histories[0][1])
    capped = [sample.history_weight * np.clip(values, -cap, cap) for values, cap in histories]
    return [has_history.astype(float), *capped]


def _usual_cap(history: Floats) -> float:
    """The 99th percentile of the sizes that are not 0."""
    if not (count := np.count_nonzero(history)):
        return 0.0
    place = len(history) - count + int(0.99 * (count - 1))
    return float(np.partition(np.abs(history), place)[place])
