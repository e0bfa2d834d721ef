"""Test and estimate θ in "the variant's Σy/Σx is θ times the control's", adjusted for history.

The interval is every θ that the test keeps (Fieller 1954, "Some problems in interval estimation"). The
adjustment is CUPED (Deng, Xu, Kohavi and Walker 2013, "Improving the sensitivity of online controlled
experiments by utilizing pre-experiment data"). Where a user has many units, their usual rate is one more
covariate.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from abplatform.stats.sequential import ROUNDING, Floats, Sample, boundary, z_score
from abplatform.stats.usual_rates import usual_rates

MIN_UNITS = 10  # the usual rule of thumb for taking a count's distribution as normal
HEAVIEST_SHARING_A_CAP = 5  # so that up to four absurd histories cannot set it
THETA_LIMIT = 1000  # an end beyond this says nothing, and is reported as not found
_THETAS = np.geomspace(1 / THETA_LIMIT, THETA_LIMIT, 601)
_STEPS = np.linspace(0, 1, 65)
_SPLITS_AT_ONCE = 20  # 160 bytes a unit
NO_CHANGE_FITS = "the data fit no change between a thousandth and a thousand times"
_Y, _X = range(2)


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
    """Every θ's residuals are linear in a few rows, so each arm's sums of their products serve all θ."""

    def __init__(
        self, sample: Sample, *, trust_heavy_history: bool = True, moments: Sequence[Floats] | None = None
    ) -> None:
        self.sample = sample
        if moments is None:
            rows = regression_rows(sample, trust_heavy_history)
            moments = [
                _moments(rows.compress(arm, axis=1)) for arm in (sample.in_variant, ~sample.in_variant)
            ]
        ours, theirs = moments
        # The parts, in terms of the rows: the variant's y, control's y, and each further row before the 1.
        one = row_of_ones(sample)
        in_ours, in_theirs = np.zeros((2, one + 1, len(ours)))
        in_ours[0, _Y] = in_theirs[1, _Y] = 1
        in_ours[2:, _X:one] = in_theirs[2:, _X:one] = np.eye(one - 1)
        with_rows = in_ours @ ours + in_theirs @ theirs
        self._totals, self._sizes = with_rows[:, one], with_rows[range(one + 1), [_Y, *range(one)]]
        if sample.has_both_arms:
            slopes = np.linalg.solve((ours + theirs)[one:, one:], with_rows[:, one:].T).T
            in_ours[:, one:] = in_theirs[:, one:] = -slopes
        else:
            in_ours[:] = in_theirs[:] = 0
        self._variant_sums = in_ours @ ours[one]
        self._variant_products = in_ours @ ours @ in_ours.T
        self._control_products = in_theirs @ theirs @ in_theirs.T

    def z(self, theta: float) -> float:
        """Positive where the variant is above θ times the control."""
        return float(self.z_of(np.array([theta]))[0])

    def estimate(self, boundary: float, *, units: str = "units") -> Estimate:
        """The θ where z is 0, and the span of all θ that z does not reject at the boundary."""
        if reason := self.too_little_data(units):
            return Estimate(reason=reason)
        z = self.z_of(_THETAS)
        if not z[0] > 0 > z[-1]:
            return Estimate(reason=NO_CHANGE_FITS)
        effect = self._crossing(int(np.argmax(z < 0)) - 1, 0.0)
        low = None if z[0] < boundary else self._crossing(int(np.argmax(z < boundary)) - 1, boundary)
        last_kept = len(z) - 1 - int(np.argmax(z[::-1] > -boundary))
        high = None if z[-1] > -boundary else self._crossing(last_kept, -boundary)
        return with_ends(effect, low, high, units)

    def too_little_data(self, units: str = "units") -> str | None:
        return too_little_data(self.sample, units)

    def z_of(self, thetas: Floats) -> Floats:
        mix = self._less_its_ratio_to_x(thetas, 0)
        if self.sample.began_at is not None:
            usual, both = (
                self._less_its_ratio_to_x(thetas, 3),
                self._variant_products + self._control_products,
            )
            shared, size = (((usual @ both) * other).sum(axis=1) for other in (mix, usual))
            # Never below 0: among a few users who are alike, the others' total gives a unit's own y away.
            is_known = (shared > 0) & (size > ROUNDING * (usual**2 @ self._sizes))
            mix -= np.divide(shared, size, out=np.zeros_like(size), where=is_known)[:, None] * usual
        return z_score(
            mix @ self._variant_sums,
            ((mix @ self._variant_products) * mix).sum(axis=1),
            ((mix @ self._control_products) * mix).sum(axis=1),
            self.sample.share,
            floor=ROUNDING * (mix**2 @ self._sizes),
        )

    def _less_its_ratio_to_x(self, thetas: Floats, part: int) -> Floats:
        """For each θ, the mix of parts that is this part over θ, plus the next, less their pooled ratio."""
        mix = np.zeros((len(thetas), len(self._totals)))
        mix[:, part], mix[:, part + 1] = 1 / thetas, 1
        mix[:, 2] = -(mix @ self._totals) / (self._totals[2] or 1)
        return mix

    def _crossing(self, index: int, level: float) -> float:
        """The relative change at which z passes a level, just after a point of the grid."""
        low, high = _THETAS[index] * 0.999, _THETAS[index + 1] * 1.001
        for _ in range(3):  # which leaves a span of 1e-7, over which z is straight
            thetas = low + (high - low) * _STEPS
            above = self.z_of(thetas) - level
            after = int(np.argmax(above < 0)) or len(thetas) - 1
            before = max(int(np.count_nonzero(above[:after] > 0)) - 1, 0)
            low, high = thetas[before], thetas[after]
        return round(float(np.interp(0, -above[[before, after]], [low, high])) - 1, 9)


def too_little_data(sample: Sample, units: str = "units") -> str | None:
    if min(sample.count_in_arms(sample.y > 0)) < MIN_UNITS or not sample.has_both_arms:
        return f"needs {MIN_UNITS} {units} in each arm with a value above 0"
    if sample.is_proportion and min(sample.count_in_arms(sample.y < sample.x)) < MIN_UNITS:
        return f"needs {MIN_UNITS} {units} in each arm with a rate below 100%"
    if sample.y.min() < 0 and min(sample.y @ sample.in_variant, sample.y @ ~sample.in_variant) <= 0:
        return "a relative change needs a total above 0 in each arm"
    return None


def tests_of_splits(sample: Sample, splits: Iterable[Sample]) -> Iterator[RatioTest]:
    """For samples that differ from this one only in their arms. One product of matrices serves many."""
    if sample.began_at is not None:  # usual rates depend on the arms
        yield from map(RatioTest, splits)
        return
    rows, splits = regression_rows(sample, trust_heavy_history=True), iter(splits)
    first, second = np.triu_indices(len(rows))
    products, whole = rows[first] * rows[second], rows @ rows.T
    while batch := list(islice(splits, _SPLITS_AT_ONCE)):
        moments = np.empty((len(batch), *whole.shape))
        in_variant = np.array([split.in_variant for split in batch], dtype=float)
        moments[:, first, second] = moments[:, second, first] = in_variant @ products.T
        for split, ours in zip(batch, moments, strict=True):
            yield RatioTest(split, moments=(ours, whole - ours))


def arms_differ(sample: Sample, alpha: float) -> bool:
    """Two-sided, and valid at any number of looks."""
    return abs(RatioTest(sample).z(1)) > boundary(alpha / 2, sample.information)


def _moments(rows: Floats) -> Floats:
    """rows @ rows.T, for which BLAS is slower when the rows are so few and so long."""
    moments = np.empty((len(rows), len(rows)))
    for n, row in enumerate(rows):
        moments[n, n:] = moments[n:, n] = rows[n:] @ row
    return moments


def row_of_ones(sample: Sample) -> int:
    """Its place among the `regression_rows`."""
    return 2 if sample.began_at is None else 4


def regression_rows(sample: Sample, trust_heavy_history: bool) -> Floats:
    """y, x, any usual y in its two parts, 1, and an orthonormal basis of what history says about a unit.

    Where histories are nearly alike, a plain inverse would turn rounding into evidence.
    """
    covariates = _history_covariates(sample, trust_heavy_history)
    for row in covariates:
        row /= max(row.max(), -row.min()) or 1
        row -= row.mean()
    sizes, directions = np.linalg.eigh(_moments(covariates))
    varies = sizes > 1e-10 * sizes.max(initial=1)
    usual = [] if sample.began_at is None else [rate * sample.x for rate in usual_rates(sample)]
    first: list[Floats | float] = [sample.y, sample.x, *usual, 1.0]
    rows = np.empty((len(first) + np.count_nonzero(varies), len(sample.y)))
    for row, values in zip(rows, first, strict=False):
        row[:] = values
    np.matmul((directions[:, varies] / np.sqrt(sizes[varies])).T, covariates, out=rows[len(first) :])
    return rows


def _history_covariates(sample: Sample, trust_heavy_history: bool) -> Floats:
    has_history = (sample.history_x > 0) | (sample.history_y != 0)
    if not has_history.any():
        return np.empty((0, len(has_history)))
    # Uncapped, one absurd history would steer the whole regression.
    histories = [(values, _usual_cap(values)) for values in (sample.history_y, sample.history_x)]
    # In a large team most of the variance lies above that cap, with users who were heavy before too.
    if trust_heavy_history and len(sizes := np.abs(sample.history_y)) > HEAVIEST_SHARING_A_CAP:
        high_cap = np.partition(sizes, -HEAVIEST_SHARING_A_CAP)[-HEAVIEST_SHARING_A_CAP]
        histories += [(sample.history_y, high_cap)] * bool(high_cap > histories[0][1])
    covariates = np.empty((1 + len(histories), len(has_history)))
    covariates[0] = has_history
    for row, (values, cap) in zip(covariates[1:], histories, strict=True):
        np.multiply(values.clip(-cap, cap, out=row), sample.history_weight, out=row)
    return covariates


def _usual_cap(history: Floats) -> float:
    """The 99th percentile of the sizes that are not 0."""
    if not (count := np.count_nonzero(sizes := np.abs(history))):
        return 0.0
    sizes.partition(place := len(history) - count + int(0.99 * (count - 1)))
    return float(sizes[place])
