"""The direct saving of a variant, from the ledger of its run or of the time before it."""

from dataclasses import replace

import numpy as np

from abplatform.analysis.comparison import Comparison
from abplatform.analysis.direct_saving import DirectSaving
from abplatform.analysis.explain.direct import ArmSavings, direct_saving
from abplatform.analysis.explain.worth import DAYS_PER_MONTH, monthly_bill
from abplatform.analysis.results import Why
from abplatform.config.run import Run
from abplatform.events import CREDITS_PER_DOLLAR, SAVING
from abplatform.ledger.savings import RECOVERY, State, detail_of, states_of
from abplatform.stats.ratio import RatioTest
from abplatform.stats.sequential import Mask
from abplatform.store.db.database import Database
from abplatform.store.queries.ledger import reported_savings
from abplatform.store.totals.ledger.owners import OwnerLedger
from abplatform.store.totals.measures import CALLS


def in_run(comparison: Comparison, why: Why | None) -> DirectSaving | None:
    snapshot, run, variant = comparison.snapshot, comparison.run, comparison.variant
    if not (ledger := snapshot.totals.ledger).details(SAVING):
        return None
    arms, metric = (snapshot.control, variant), run.plan.unit.cost_metric
    control, treated = (_arm(ledger, snapshot.arm(arm), run, variant, is_own=arm == variant) for arm in arms)
    whole = comparison.estimate(metric)
    # Until the whole can be measured, the variant is taken to cost what is left of the control's.
    plain = float(treated.cost.sum() / (treated.full_cost.sum() or 1)) or 1
    bill = monthly_bill(comparison, plain - 1 if whole.effect is None else whole.effect)
    return direct_saving(
        control,
        treated,
        whole=whole,
        monthly_bill=bill.dollars if bill else None,
        calls=None if whole.effect is None else _more_calls(comparison, metric),
        parts=_shifts(why) if why else {},
    )


def _more_calls(comparison: Comparison, metric: str) -> float | None:
    """Adjusted for history as the cost is."""
    calls = comparison.snapshot.sample_of(
        CALLS, comparison.snapshot.totals.ratios[metric].denominator, comparison.variant
    )
    sample = replace(comparison.test(metric).sample, y=calls.y, history_y=calls.history_y)
    return RatioTest(sample).estimate(comparison.boundary()).effect


def _shifts(why: Why) -> dict[str, float]:
    """The change in each part's share of the cost. More work of the same kind would raise every part."""
    before, after = sum(part.control for part in why.ledger), sum(part.variant for part in why.ledger)
    return {
        part.name: part.variant / after - part.control / before for part in why.ledger if before and after
    }


def forecasts(database: Database, run: Run) -> dict[str, DirectSaving | None]:
    """For each treatment of a run that has not begun. All who use an agent stand in for the control."""
    since = run.created_at or 0 if run.number > 1 else 0
    if (reported := reported_savings(database, run.key, since=since)) is None:
        return {}
    days, everyone = (reported.last_day - reported.first_day).days + 1, np.ones(reported.ledger.owners, bool)
    found = {}
    for variant in run.plan.treatments:
        arm = _arm(reported.ledger, everyone, run, variant, is_own=False)
        bill = float(arm.full_cost.sum()) / days * DAYS_PER_MONTH / CREDITS_PER_DOLLAR
        found[variant] = direct_saving(arm, monthly_bill=bill, days=days)
    return found


def _arm(ledger: OwnerLedger, units: Mask, run: Run, variant: str, *, is_own: bool) -> ArmSavings:
    """A saving that names no variant is its sender's own, or that of the only treatment."""
    names = [variant, *[None] * (is_own or len(run.plan.treatments) == 1)]

    applied, unapplied = states_of(in_variant=is_own)

    def details(*states: State) -> list[str]:
        return [detail_of(run.key, state, name) for state in states for name in names]

    return ArmSavings(
        cost=ledger.bill()[units],
        applied=ledger.credits(SAVING, *details(*applied))[units],
        unapplied=ledger.credits(SAVING, *details(*unapplied))[units],
        recoveries=ledger.credits(RECOVERY.part)[units],
        covered=float(ledger.bill(ledger.clients(SAVING))[units].sum()),
        tokens=float(ledger.amount(SAVING, *details(*applied, *unapplied))[units].sum()),
        unpriced_tokens=float(ledger.amount(SAVING, *details("unpriced"))[units].sum()),
    )
