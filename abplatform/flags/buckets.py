"""The hash that places a unit in a bucket, and the buckets that each variant owns."""

import math
import struct
from fractions import Fraction
from functools import lru_cache

from abplatform.config.experiment import BUCKETS, Experiment


def bucket(seed: str, unit_id: str) -> int:
    """GrowthBook's hash version 2, so that its SDKs agree with ours. Changing it moves real users."""
    return _fnv1a32(str(_fnv1a32(seed + unit_id))) % BUCKETS


def _fnv1a32(text: str) -> int:
    # JavaScript hashes UTF-16 code units, which for ASCII are the bytes.
    wide = b"" if text.isascii() else text.encode("utf-16-le")
    code_units = struct.unpack(f"<{len(wide) // 2}H", wide) if wide else text.encode()
    state = 0x811C9DC5
    for code_unit in code_units:
        state = ((state ^ code_unit) * 0x01000193) & 0xFFFFFFFF
    return state


def bucket_ranges(plan: Experiment) -> dict[str, range]:
    """Each variant grows from its own fixed start, so a higher rollout moves nobody."""
    weights = tuple(variant.weight or 1 for variant in plan.variants.values())
    return dict(zip(plan.variants, _ranges(weights, plan.rollout), strict=True))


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


def planned_shares(plan: Experiment) -> dict[str, float]:
    """Each variant's share of enrolled units. At a small rollout, whole buckets bend the weights."""
    sizes = {name: len(buckets) for name, buckets in bucket_ranges(plan).items()}
    if not all(sizes.values()):
        return plan.shares
    return {name: size / sum(sizes.values()) for name, size in sizes.items()}
