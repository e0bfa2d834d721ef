"""The kill switch's two tests of "the variant is worse than its margin"."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from abplatform.stats.average_user import AverageUserTest, residuals
from abplatform.stats.ratio import HEAVIEST_SHARING_A_CAP, RatioTest
from abplatform.stats.sequential import (
    TYPICAL_TEST_TUNING,
    Floats,
    Ints,
    Sample,
    boundary,
    z_of_residuals,
)

TESTS_PER_GUARDRAIL = 2
USERS_LEFT_OUT = 2  # at most: the largest, and the one who adds most to the evidence
# Low enough to tame the tail in a team of 200. Ranks would go further, but they stop a variant that
# cuts the bill and adds a tiny fixed cost.
TYPICAL_CAP_QUANTILE = 0.8
AVERAGE_USER_CAP_QUANTILE = 0.99
# A variant can cut the bill and cost light users more, so they stop it only where the total's z agrees.
TOTAL_AGREES_Z = 1.0
# The typical unit's cap also makes less spread look like harm, once a team is large. So the more the total
# can see (its reach: what a doubling does to its z), the more it must agree.
SHARE_OF_REACH, TOTAL_IS_SURE_Z = 0.3, 2.0
FAR_BEYOND = 1.25  # times the margin. The total need not agree with harm that large, only not disagree
LARGEST_RATIO, HALVINGS = 1024.0, 13  # which find a size to within 0.05%

Whose = Literal["total", "typical_unit", "average_user"]


@dataclass(frozen=True)
class HarmTest:
    name: Whose
    z: float  # positive towards harm
    boundary: float

    @property
    def shows_harm(self) -> bool:
        return self.z > self.boundary


def harm_tests(sample: Sample, *, margin: float, harm_sign: int, alpha: float) -> list[HarmTest]:
    """Run both tests, each at level `alpha`. `harm_sign` is +1 where a rise is harm, else −1."""
    return list(each_harm_test(sample, margin=margin, harm_sign=harm_sign, alpha=alpha))[::-1]


def each_harm_test(sample: Sample, *, margin: float, harm_sign: int, alpha: float) -> Iterator[HarmTest]:
    """The total's comes last. The other is left out where the total speaks against it."""
    if sample.user is not None and len(sample.y):
        sample = sample.only(sample.user != _largest(sample, sample.user))
    if not sample.has_both_arms:
        return
    theta, kept = 1 + harm_sign * margin, np.ones(len(sample.y), dtype=bool)
    kept[_largest(sample)] = False
    if sample.y @ (kept & ~sample.in_variant) < 0:  # a relative change from below 0 means nothing
        return
    total = _total_test(sample.only(kept), theta, harm_sign)
    far_theta = theta * FAR_BEYOND**harm_sign
    z, far_z, doubled_z = (harm_sign * total.z(at) for at in (theta, far_theta, theta * 2.0**harm_sign))
    reach, agrees_at = z - doubled_z, TOTAL_AGREES_Z
    if sample.is_cost and sample.began_at is not None and harm_sign > 0:
        second = _average_user_test
    else:
        second = _typical_test
        agrees_at = min(max(SHARE_OF_REACH * reach, agrees_at), TOTAL_IS_SURE_Z)
    # A few absurd units can blind the total. It then cannot tell the margin from twice that, and has no say.
    has_no_say = reach < TOTAL_AGREES_Z or sample.is_proportion
    if (
        has_no_say
        or z > agrees_at
        or (far_z > -TOTAL_AGREES_Z and second(sample, far_theta, harm_sign, alpha).shows_harm)
    ):
        yield second(sample, theta, harm_sign, alpha)
    yield HarmTest("total", z, boundary(alpha, total.sample.information))


def size_of_harm(
    sample: Sample, whose: Whose, *, margin: float, harm_sign: int, alpha: float
) -> float | None:
    """The relative change that a test sees, which is where its z is 0. None if that is out of all scale."""
    if sample.user is not None:
        sample = sample.only(sample.user != _largest(sample, sample.user))
    second, total = _average_user_test if whose == "average_user" else _typical_test, None
    if whose == "total":
        kept = np.arange(len(sample.y)) != _largest(sample)
        total = _total_test(sample.only(kept), 1 + harm_sign * margin, harm_sign)

    def is_beyond(log_theta: float) -> bool:
        theta = math.exp(log_theta)
        return (harm_sign * total.z(theta) if total else second(sample, theta, harm_sign, alpha).z) > 0

    near, far = 0.0, harm_sign * math.log(LARGEST_RATIO)
    if is_beyond(far) or not is_beyond(near):
        return None
    for _ in range(HALVINGS):
        middle = (near + far) / 2
        near, far = (middle, far) if is_beyond(middle) else (near, middle)
    return math.expm1((near + far) / 2)


def _total_test(sample: Sample, theta: float, harm_sign: int) -> RatioTest:
    if sample.user is not None:
        sample = _without_top_user(sample, harm_sign, residuals(sample.divided(theta), sample.x))
    return RatioTest(sample, trust_heavy_history=False)  # a stop must not rest on a handful of users


def _average_user_test(sample: Sample, theta: float, harm_sign: int, alpha: float) -> HarmTest:
    """The largest relative costs are capped, so that a few units can neither raise an alarm nor hide one."""

    def capped(sample: Sample) -> Floats:
        relative = AverageUserTest(sample).relative_costs(theta)
        top = max(HEAVIEST_SHARING_A_CAP, round((1 - AVERAGE_USER_CAP_QUANTILE) * len(relative)))
        has_more = np.count_nonzero(relative) > top
        return relative.clip(max=np.partition(relative, -top)[-top]) if has_more else np.sign(relative)

    sample = _without_top_user(sample, harm_sign, residuals(capped(sample), sample.x))
    relative = capped(sample)
    z = z_of_residuals(sample, residuals(relative, sample.x), float(relative @ relative))
    level = boundary(alpha, sample.information, tuning=TYPICAL_TEST_TUNING)
    return HarmTest("average_user", z * sample.has_both_arms, level)


def _typical_test(sample: Sample, theta: float, harm_sign: int, alpha: float) -> HarmTest:
    sample = sample.only(sample.x > 0).ranked()
    if sample.user is not None and len(sample.y):
        sample = _without_top_user(sample, harm_sign, _typical_residuals(sample, theta)[0])
    z = 0.0
    if sample.has_both_arms:
        left, size = _typical_residuals(sample, theta)
        z = z_of_residuals(sample, left, size)
    return HarmTest(
        "typical_unit", harm_sign * z, boundary(alpha, sample.information, tuning=TYPICAL_TEST_TUNING)
    )


def _largest(sample: Sample, owners: Ints | None = None) -> int:
    """The unit, or the owner of units, with the largest share of y, of x or of the units."""
    sizes = [np.abs(sample.y), sample.x]
    if owners is not None:
        sizes = [np.bincount(owners, size).astype(float) for size in (*sizes, None)]
    return min((-size.max() / (size.sum() or 1), int(size.argmax())) for size in sizes)[1]


def _without_top_user(sample: Sample, harm_sign: int, left: Floats) -> Sample:
    """One user can have any number of sessions, so harm must show without the one who adds most to it."""
    if sample.user is None or not len(left):
        return sample
    towards_harm = harm_sign * np.bincount(sample.user, left * (sample.in_variant - sample.share))
    return sample.only(sample.user != towards_harm.argmax())


def _typical_residuals(sample: Sample, theta: float) -> tuple[Floats, float]:
    """Units' own rates are capped, so that no single unit can raise an alarm or hide one.

    Gives what their earlier rates leave unexplained, and the rates' sum of squares.
    """
    rates = sample.divided(theta) / sample.x
    if not sample.is_proportion and (positive := np.count_nonzero(rates > 0)):
        # As np.quantile of the positive rates, in a fifth of its time.
        place, between = divmod(TYPICAL_CAP_QUANTILE * (positive - 1), 1)
        first = len(rates) - positive + int(place)
        top = np.partition(rates, first)[first:]
        cap = top[0] + between * (top[1:].min() - top[0]) if between else top[0]
        rates.clip(-cap, cap, out=rates)
    size, earlier = float(rates @ rates), _history_percentiles(sample)
    rates -= rates.mean()
    earlier *= (rates @ earlier) / (earlier @ earlier or 1)
    return rates - earlier, size


def _history_percentiles(sample: Sample) -> Floats:
    """Each unit's place among the earlier rates, from −½ to ½; 0 without history. Their mean is 0."""
    assert sample.history_rank is not None
    ties = np.bincount(sample.history_rank)
    ties[0] = 0
    places = (np.cumsum(ties) - ties / 2) / (ties.sum() or 1) - 0.5
    places[0] = 0
    return places.take(sample.history_rank)
