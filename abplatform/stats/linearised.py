"""An estimate as the variant's coefficient in least squares, to which an analyst can add terms.

At the estimate of θ, the variant's residuals add up to 0, so a regression of them on the variant and the
test's covariates gives the variant a coefficient of 0. They fall by about the mean y over θ for each step
in θ. Divided by that, and with the effect put back, they are the outcome of a regression whose sandwich
variance is the delta method's (Stefanski and Boos 2002, "The calculus of M-estimation").
"""

from typing import NamedTuple

import numpy as np

from abplatform.stats.average_user import AverageUserTest, residuals
from abplatform.stats.ratio import RatioTest, regression_rows, row_of_ones
from abplatform.stats.sequential import ROUNDING, Floats, Sample


class Linearised(NamedTuple):
    outcome: Floats
    covariates: dict[str, Floats]


def linearised(test: RatioTest | AverageUserTest, effect: float) -> Linearised:
    """`effect` is the test's own estimate."""
    sample, theta = test.sample, 1 + effect
    if isinstance(test, AverageUserTest):  # which has divided by all that it knows of a user
        y, covariates = test.relative_costs(theta), {}
    else:
        y = sample.divided(theta)
        covariates = _covariates(sample, theta, residuals(y, sample.x))
    return Linearised(effect * sample.in_variant + theta * residuals(y, sample.x) / y.mean(), covariates)


def _covariates(sample: Sample, theta: float, left: Floats) -> dict[str, Floats]:
    rows = regression_rows(sample, trust_heavy_history=True)
    one = row_of_ones(sample)
    history = {f"history_{n}": row for n, row in enumerate(rows[one + 1 :], 1)}
    if sample.began_at is None:
        return history
    usual_y = rows[2] / theta + rows[3]
    usual = residuals(usual_y, sample.x)
    unexplained = usual - np.linalg.lstsq(rows[one:].T, usual)[0] @ rows[one:]
    # As in the test, it is used only where it varies and its slope is above 0.
    is_used = unexplained @ left > 0 and unexplained @ unexplained > ROUNDING * (usual_y @ usual_y)
    return history | {"usual": usual} if is_used else history
