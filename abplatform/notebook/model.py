"""The regression behind a result, fitted by statsmodels and clustered by user."""

from itertools import product
from typing import TYPE_CHECKING, get_args

import numpy as np
import pandas as pd

from abplatform.analysis.comparison import Comparison
from abplatform.analysis.explain.segments import within_segments
from abplatform.analysis.health import check_health
from abplatform.config.experiment import Judge
from abplatform.errors import InputError, quote, unknown
from abplatform.notebook import frames
from abplatform.stats.linearised import linearised
from abplatform.stats.sequential import Floats

if TYPE_CHECKING:
    from statsmodels.regression.linear_model import RegressionResultsWrapper

VARIANT = "variant"


def fit(
    comparison: Comparison, metric: str, judge: Judge, terms: str, *, simulated: bool
) -> "RegressionResultsWrapper":
    from statsmodels.regression.linear_model import OLS  # slow to import, and most notebooks never get here

    snapshot, effect = comparison.snapshot, _effect(comparison, metric, judge)
    found = linearised(comparison.test_of(metric, judge), effect)
    tested = snapshot.compared(comparison.variant)
    ids = frames.unit_ids(snapshot.run, snapshot.totals)[tested]
    index = ids.set_index(list(ids.columns)).index
    columns = {"Intercept": np.ones(len(index)), **_factor(comparison, VARIANT), **found.covariates}
    for term in filter(str.strip, terms.split("+")):
        columns |= _crossed(comparison, term)
    design = pd.DataFrame(columns, index=index)
    # statsmodels would share one coefficient out among such columns, the variant's too, and say nothing.
    if np.linalg.matrix_rank(design / np.linalg.norm(design, axis=0).clip(min=1e-300)) < len(columns):
        raise InputError(
            "terms: these cannot be told apart. One attribute follows from the others, "
            "or a value that is crossed with another term occurs with only one of its values."
        )
    outcome = pd.Series(found.outcome, index, name=f"{metric}, {judge}{' (simulated)' * simulated}")
    users = np.unique(snapshot.totals.user[tested], return_inverse=True)[1]
    if users.max() == 0:
        raise InputError("There is no model: clustering by user needs more than one user.")
    return OLS(outcome, design).fit(cov_type="cluster", cov_kwds={"groups": users}, use_t=True)


def _effect(comparison: Comparison, metric: str, judge: Judge) -> float:
    snapshot = comparison.snapshot
    if judge not in get_args(Judge):
        raise InputError(unknown("judge", judge, get_args(Judge)))
    if judge != "bill" and not snapshot.run.metrics[metric].is_cost:
        raise InputError(f"judge: {metric} is not a cost, so it has no estimate for the average user.")
    if any(check.consequence == "invalid" for check in check_health(snapshot, [comparison.variant])):
        raise InputError("There is no model: the arms cannot be compared. The results say why.")
    estimate = comparison.estimate(metric, judge)
    # A variant that costs nothing has an effect that no test gave.
    if estimate.effect is None or comparison.test(metric).too_little_data():
        raise InputError(f"There is no model of {metric}: {estimate.reason}.")
    return estimate.effect


def _crossed(comparison: Comparison, term: str) -> dict[str, Floats]:
    """The columns of `a * b`, which are those of a, of b, and their products.

    No formula library reads a term, since those evaluate names as Python and clients choose the names.
    """
    columns: dict[str, Floats] = {}
    for name in dict.fromkeys(map(str.strip, term.split("*"))):
        factor = _factor(comparison, name)
        pairs = product(columns.items(), factor.items())
        columns |= factor | {f"{first}:{second}": a * b for (first, a), (second, b) in pairs}
    return columns


def _factor(comparison: Comparison, name: str) -> dict[str, Floats]:
    """A column for each of an attribute's segments but the commonest."""
    snapshot, variant = comparison.snapshot, comparison.variant
    tested = snapshot.compared(variant)
    if name == VARIANT:
        return {VARIANT: snapshot.arm(variant)[tested].astype(float)}
    known = snapshot.totals.known_at_exposure(name)
    if known.among([""]).all():
        raise InputError(
            f"terms: no exposure of the run has the attribute {quote(name)}. "
            "Join attributes with +, and cross them with *, as in `team + variant * surface`."
        )
    _, *others = within_segments(comparison, known).items()
    return {
        f"{name}[{value}]": part.snapshot.compared(variant)[tested].astype(float) for value, part in others
    }
