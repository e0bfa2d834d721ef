"""The kill switch's two tests of "the variant is worse than its margin"."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from abplatform.stats.ratio import RatioTest
from abplatform.stats.sequential import (
    ROUNDING,
    TYPICAL_TEST_TUNING,
    Floats,
    Sample,
    boundary,
    residuals,
    z_score,
)

TESTS_PER_GUARDRAIL = 2
TYPICAL_CAP_QUANTILE = 0.8


@dataclass(frozen=True)
class HarmTest:
    name: Literal["total", "typical_unit"]
    z: float  # positive towards harm
    boundary: float

    @property
    def shows_harm(self) -> bool:
        return self.z > self.boundary


def harm_tests(sample: Sample, *, margin: float, harm_sign: int, alpha: float) -> list[HarmTest]:
    """Run both tests, each at level `alpha`. `harm_sign` is +1 where a rise is harm, else −1."""
    if not sample.has_both_arms or sample.y[~sample.in_variant].sum() < 0:
        return []
    theta = 1 + harm_sign * margin
    trimmed, active = _without_largest_unit(sample), sample.only(sample.x > 0)
    return [
        HarmTest("total", harm_sign * RatioTest(trimmed).z(theta), boundary(alpha, trimmed.information)),
        HarmTest(
            "typical_unit",
            harm_sign * _typical_z(active, theta),
            boundary(alpha, active.information, tuning=TYPICAL_TEST_TUNING),
        ),
    ]


def _without_largest_unit(sample: Sample) -> Sample:
    y_size = np.abs(sample.y)
    largest = np.argmax(np.maximum(y_size / (y_size.sum() or 1), sample.x / sample.x.sum()))
    return sample.only(np.arange(len(sample.y)) != largest)


def _typical_z(sample: Sample, theta: float) -> float:
    """Compare units' own rates, capped, so that no single unit can raise an alarm or hide one."""
    variant = sample.in_variant
    rates = sample.y / sample.x / np.where(variant, theta, 1.0)
    if not sample.is_proportion and (rates > 0).any():
        cap = np.quantile(rates[rates > 0], TYPICAL_CAP_QUANTILE)
        rates = np.clip(rates, -cap, cap)
    left = residuals(rates, _history_percentiles(sample)[:, None])
    squares = left**2
    floor = ROUNDING * (rates**2).sum()
    return float(
        z_score(left[variant].sum(), squares[variant].sum(), squares[~variant].sum(), sample.share, floor)
    )


def _history_percentiles(sample: Sample) -> Floats:
    """Each unit's place among the earlier rates, from −½ to ½; 0 without history. Ties share a place."""
    known = sample.history_x > 0
    rates = sample.history_y[known] / sample.history_x[known]
    ordered = np.sort(rates)
    places = np.zeros(len(sample.y))
    below, up_to = np.searchsorted(ordered, rates, "left"), np.searchsorted(ordered, rates, "right")
    places[known] = (below + up_to) / (2 * len(rates) or 1) - 0.5
    return places
