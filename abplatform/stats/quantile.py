"""The relative change in a quantile of things, such as sessions, of which a unit can have many."""

import numpy as np
from numpy.typing import NDArray

from abplatform.stats.ratio import MIN_UNITS, THETA_LIMIT, Estimate, with_ends
from abplatform.stats.sequential import Floats, Mask, z_score

_STEPS = 16  # halvings of log θ, which leaves it within 0.03%


def quantile_estimate(
    values: Floats,
    unit: NDArray[np.int64],
    in_variant: Mask,
    *,
    level: float,
    share: float,
    boundary: float,
    units: str,
) -> Estimate:
    """`unit` indexes `in_variant` for each value.

    If the variant's quantile is θ times control's, then with its values divided by θ both arms have the same
    share above their joint quantile. That share is a ratio of totals per unit, so the usual z applies.
    """
    counts = np.bincount(unit, minlength=len(in_variant)).astype(float)
    arms = [values[in_variant[unit]], values[~in_variant[unit]]]
    quantiles = [float(np.quantile(arm, level)) if len(arm) else 0.0 for arm in arms]
    for arm, quantile in zip((in_variant, ~in_variant), quantiles, strict=True):
        if len(np.unique(unit[arm[unit] & (values >= quantile)])) < MIN_UNITS:
            return Estimate(reason=f"needs {MIN_UNITS} {units} in each arm that reach it")
    if min(quantiles) <= 0:
        return Estimate(reason="a relative change needs a value above 0 in each arm")
    is_variant = in_variant[unit]

    def z(theta: float) -> float:
        scaled = np.where(is_variant, values / theta, values)
        above = np.bincount(unit, scaled > np.quantile(scaled, level), len(in_variant))
        left = above - above.sum() / counts.sum() * counts
        squares = left**2
        return float(
            z_score(
                left[in_variant].sum(),
                squares[in_variant].sum(),
                squares[~in_variant].sum(),
                share,
                np.array(0.0),
            )
        )

    def end(inside: float, outside: float, sign: int) -> float | None:
        if sign * z(outside) < boundary:
            return None
        for _ in range(_STEPS):
            middle = (inside * outside) ** 0.5
            inside, outside = (middle, outside) if sign * z(middle) < boundary else (inside, middle)
        return round(outside - 1, 4)

    theta = quantiles[0] / quantiles[1]
    return with_ends(theta - 1, end(theta, 1 / THETA_LIMIT, 1), end(theta, THETA_LIMIT, -1), units)
