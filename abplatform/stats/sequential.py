"""The z statistic that every test shares, and the boundary that stays valid at any number of looks."""

import math
from dataclasses import dataclass, fields, replace
from functools import cached_property
from statistics import NormalDist
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

# The boundary is tightest at some ten times this much information, n·p·(1 − p): at 50/50, about
# 1,000 units for the total, and 200 for the typical unit, whose test serves small teams.
TOTAL_TEST_TUNING = 25
TYPICAL_TEST_TUNING = 5
# Variation below this share of the data's own size is rounding error: some 500 times a double's precision.
ROUNDING = 1e-13


@dataclass(frozen=True)
class Sample:
    """One row per unit of a variant and of its control, for the metric Σy / Σx."""

    y: Floats
    x: Floats
    in_variant: Mask
    history_y: Floats
    history_x: Floats
    history_weight: Floats  # how much usage to expect per unit of history
    share: float  # the variant's planned share of the two arms
    is_proportion: bool = False
    user: Ints | None = None  # where one user can have many units
    began_at: Ints | None = None  # where a unit is to be compared with its user's others
    favours_nearest: bool = False  # see `usual_rates`
    is_cost: bool = False
    history_rank: Ints | None = None  # see `ranked`

    @cached_property
    def in_turn(self) -> Ints:
        """The units' places, by user and then by time."""
        assert self.user is not None and self.began_at is not None
        return np.lexsort((self.began_at, self.user))

    def ranked(self) -> Self:
        """With the order of the earlier rates, from 1; 0 is no history. Its parts need no sorting again."""
        if self.history_rank is not None:
            return self
        known, rank = np.flatnonzero(self.history_x > 0), np.zeros(len(self.y), dtype=np.int64)
        rank[known] = 1 + np.unique(self.history_y[known] / self.history_x[known], return_inverse=True)[1]
        return replace(self, history_rank=rank)

    def only(self, keep: Mask) -> Self:
        if keep.all():
            return self
        rows = np.flatnonzero(keep)
        columns = {field.name: getattr(self, field.name) for field in fields(self)}
        kept: dict[str, Any] = {
            name: v.take(rows) for name, v in columns.items() if isinstance(v, np.ndarray)
        }
        return replace(self, **kept)

    def divided(self, theta: float) -> Floats:
        """y, with the variant's divided by θ."""
        y: Floats = self.y / np.array([1, theta]).take(self.in_variant)
        return y

    def plain_ratios(self) -> list[float]:
        """The variant's Σy / Σx, and then control's."""
        return [float(self.y @ arm / (self.x @ arm or 1)) for arm in (self.in_variant, ~self.in_variant)]

    def count_in_arms(self, which: Mask) -> tuple[int, int]:
        in_variant = int(np.count_nonzero(which & self.in_variant))
        return in_variant, int(np.count_nonzero(which)) - in_variant

    @property
    def smaller_arm(self) -> int:
        """In units that measure the metric."""
        return min(self.count_in_arms(self.x != 0))

    @property
    def has_both_arms(self) -> bool:
        return self.smaller_arm > 0

    @property
    def information(self) -> float:
        return len(self.y) * self.share * (1 - self.share)


def z_score(
    total: Floats, variant_squares: Floats, control_squares: Floats, share: float, floor: Floats | float
) -> Floats:
    """Scale the variant's summed residuals by the larger of two variances; 0 where nothing varies.

    The first keeps one huge unit in a small arm from raising an alarm. The second keeps a small arm
    that has not yet met one from looking precise.
    """
    variance = np.maximum(
        (1 - share) ** 2 * variant_squares + share**2 * control_squares,
        share * (1 - share) * (variant_squares + control_squares),
    )
    varies = variant_squares + control_squares > floor
    return np.where(varies, total / np.sqrt(np.where(varies, variance, 1.0)), 0.0)


def z_of_residuals(sample: Sample, left: Floats, squares: float) -> float:
    """`squares` is the sum of squares of what they are the residuals of."""
    ours = left * sample.in_variant
    theirs = left - ours
    return float(z_score(ours.sum(), ours @ ours, theirs @ theirs, sample.share, ROUNDING * squares))


def boundary(alpha: float, information: float, *, tuning: float = TOTAL_TEST_TUNING) -> float:
    """The level that z passes, on one side, with probability `alpha` however often it is read.

    This is a one-sided normal mixture (Howard, Ramdas, McAuliffe and Sekhon 2021, "Time-uniform,
    nonparametric, nonasymptotic confidence sequences"). With an estimated variance it holds for many units
    (Waudby-Smith et al. 2024, "Time-uniform central limit theory and asymptotic confidence sequences").
    """
    if information <= 0:
        return math.inf
    ratio = information / tuning
    return math.sqrt(2 * (1 + 1 / ratio) * math.log(1 + math.sqrt(1 + ratio) / (2 * alpha)))


def single_look_boundary(alpha: float) -> float:
    return NormalDist().inv_cdf(1 - alpha)
