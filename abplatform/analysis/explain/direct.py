"""A direct saving, from the credits that each unit reported. It needs no comparison, and decides nothing."""

import math
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from abplatform.analysis.direct_saving import DirectSaving
from abplatform.analysis.explain.direct_wording import WORTH_NAMING, direct_sentences, lost_clause
from abplatform.stats.ratio import Estimate
from abplatform.stats.sequential import Floats

FEWEST_UNITS = 5  # with a cost, for an interval


class ArmSavings(NamedTuple):
    """Each array has credits, with a place for each unit."""

    cost: Floats
    applied: Floats  # of tokens that were left out, so not in the cost
    unapplied: Floats  # of tokens that are in the cost
    recoveries: Floats
    covered: float | None = None  # the cost of clients that report the saving, unless all do
    tokens: float = 0  # that were priced
    unpriced_tokens: float = 0

    @property
    def saved(self) -> Floats:
        saved: Floats = self.applied + np.minimum(self.unapplied, self.cost)
        return saved

    @property
    def full_cost(self) -> Floats:
        return self.cost + self.applied


NO_ARM = ArmSavings(*np.zeros((4, 0)))


class Share(NamedTuple):
    value: float
    margin: float | None  # of its 95% interval


def share_of_cost(part: Floats, cost: Floats) -> Share:
    """The margin is the delta method's for a ratio of sums, with Student's t."""
    if not (units := int(np.count_nonzero(cost))):
        return Share(0.0, None)
    value = float(part.sum() / cost.sum())
    if units < FEWEST_UNITS:
        return Share(value, None)
    from scipy.special import stdtrit  # slow to import, and most commands never get here

    error = math.sqrt(((part - value * cost) ** 2).sum() * units / (units - 1)) / cost.sum()
    return Share(value, float(stdtrit(units - 1, 0.975) * error))


def direct_saving(
    control: ArmSavings,
    variant: ArmSavings = NO_ARM,
    *,
    whole: Estimate | None = None,
    monthly_bill: float | None = None,
    days: int | None = None,
    calls: float | None = None,
    parts: Mapping[str, float] = {},
    paired: bool = False,
) -> DirectSaving | None:
    """None where nothing was reported. A draft has only a control.

    `calls` is the change in model calls, and `parts` that in each part of the ledger, as a share of
    control's cost. They only explain a saving that is lost. `paired` arms have the same units.
    """
    if not (arms := [arm for arm in (control, variant) if arm.saved.any() or arm.unpriced_tokens]):
        return None
    pooled = partial(np.sum, axis=0) if paired else np.concatenate
    possible = share_of_cost(pooled([arm.saved for arm in arms]), pooled([arm.full_cost for arm in arms]))
    # Units that fell back to the control show what could be removed, but had nothing removed.
    applied = float(variant.applied.sum() / variant.saved.sum()) if variant.saved.any() else None
    scale = 1.0 if applied is None else applied
    share, margin = possible.value * scale, possible.margin and possible.margin * scale
    is_known, whole = possible.value > 0, whole or Estimate()
    recoveries = _more_recoveries(control, variant)
    left = share - max(recoveries.value if recoveries else 0, 0)
    cost, unpriced = sum(arm.cost.sum() for arm in arms), sum(arm.unpriced_tokens for arm in arms)
    covered = sum(arm.cost.sum() if arm.covered is None else arm.covered for arm in arms)
    direct = DirectSaving(
        share=share if is_known else None,
        low=None if margin is None or not is_known else max(share - margin, 0),
        high=None if margin is None or not is_known else min(share + margin, 1),
        dollars_per_month=monthly_bill * share if monthly_bill and is_known else None,
        days=days,
        recoveries=recoveries.value if recoveries else None,
        cancelling_calls=left / (1 - left) if 0 < left < 1 else None,
        whole=whole.effect,
        whole_low=whole.low,
        whole_high=whole.high,
        covered=min(covered / cost, 1) if cost else 1,
        applied=applied,
        unpriced=unpriced and unpriced / (unpriced + sum(arm.tokens for arm in arms)),
        is_forecast=not (variant.saved.any() or variant.unpriced_tokens),
    )
    lost = lost_clause(direct, calls, parts) if _is_lost(direct, recoveries) else None
    if paired and not lost and (direct.whole or 0) > 0 and (direct.recoveries or 0) > share > 0:
        lost = f"in these runs, {lost_clause(direct, calls, parts)}"  # counted, though too few to generalise
    return direct.model_copy(update={"lost": lost, "summary": " ".join(direct_sentences(direct))})


def _more_recoveries(control: ArmSavings, variant: ArmSavings) -> Share | None:
    if not (control.cost.any() and variant.cost.any()):
        return None
    if not (control.recoveries.any() or variant.recoveries.any()):
        return None
    # Each is a share of the other work, which the arms have in common.
    theirs, ours = (
        share_of_cost(arm.recoveries, np.maximum(arm.full_cost - arm.recoveries, 0))
        for arm in (control, variant)
    )
    margin = None if ours.margin is None or theirs.margin is None else math.hypot(ours.margin, theirs.margin)
    return Share((ours.value - theirs.value) / (1 + theirs.value), margin and margin / (1 + theirs.value))


def _is_lost(direct: DirectSaving, recoveries: Share | None) -> bool:
    """The whole is shown to save much less than is removed, or recoveries are shown to make it dearer."""
    if not direct.share or direct.whole is None:
        return False
    falls_short = direct.whole > -(1 - WORTH_NAMING) * direct.share
    if falls_short and direct.whole_low is not None and direct.whole_low > -(direct.low or 0):
        return True
    if recoveries is None or recoveries.margin is None:
        return False
    return direct.whole > 0 and recoveries.value - recoveries.margin > direct.share
