"""The buckets that each variant owns."""

import math
from fractions import Fraction
from functools import lru_cache

from abplatform.config.experiment import BUCKETS, Experiment


def bucket_ranges(plan: Experiment, rollout: float) -> dict[str, range]:
    """Each variant grows from its own fixed start, so a higher rollout moves nobody."""
    weights = tuple(variant.weight or 1 for variant in plan.variants.values())
    return dict(zip(plan.variants, _ranges(weights, rollout), strict=True))


@lru_cache(maxsize=4096)
def _ranges(weights: tuple[float, ...], rollout: float) -> list[range]:
    # Exact fractions: rounding would leave a bucket with no owner, or with two.
    exact = [Fraction(str(weight)) for weight in weights]
    ranges, start = [], Fraction(0)
    for weight in exact:
        width = BUCKETS * weight / sum(exact)
        ranges.append(range(math.ceil(start), math.ceil(start + width * Fraction(str(rollout)))))
        start += width
    return ranges


def planned_shares(plan: Experiment, rollout: float) -> dict[str, float]:
    """Each variant's share of enrolled units. At a small rollout, whole buckets bend the weights."""
    sizes = {name: len(buckets) for name, buckets in bucket_ranges(plan, rollout).items()}
    if not all(sizes.values()):
        return plan.shares
    return {name: size / sum(sizes.values()) for name, size in sizes.items()}
