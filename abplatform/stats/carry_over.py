"""Whether a unit's arm changes the cost of its user's next unit."""

import math

import numpy as np

from abplatform.stats.average_user import residuals
from abplatform.stats.sequential import ROUNDING, Ints, Mask, Sample
from abplatform.stats.usual_rates import usual_rates


def successions(sample: Sample, within: int) -> tuple[Ints, Ints]:
    """The places of units, and of their users' next units, where those began at most `within` later."""
    assert sample.user is not None and sample.began_at is not None
    earlier, later = sample.in_turn[:-1], sample.in_turn[1:]
    follows: Mask = (sample.user[earlier] == sample.user[later]) & (
        sample.began_at[later] - sample.began_at[earlier] <= within
    )
    return earlier[follows], later[follows]


def carry_over_z(sample: Sample, within: int) -> float:
    """Positive where units cost more after one of the variant's. The variance is clustered by user.

    The earlier unit is left out of the usual rate, or its own effect would look like carry-over.
    """
    assert sample.user is not None
    earlier, later = successions(sample, within)
    usual = usual_rates(sample, without_previous=True).at(1)[later]
    relative = np.divide(sample.y[later], usual, out=np.zeros(len(later)), where=usual > 0)
    scores = residuals(relative, sample.x[later]) * (sample.in_variant[earlier] - sample.share)
    by_user = np.bincount(sample.user[later], scores)
    variance = float(by_user @ by_user)
    return float(scores.sum()) / math.sqrt(variance) if variance > ROUNDING * (relative @ relative) else 0.0
