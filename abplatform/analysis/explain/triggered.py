"""The effect among the units that the change could reach, from the moment that it could."""

from collections.abc import Sequence

from abplatform.analysis.comparison import Comparison
from abplatform.analysis.results import Triggered
from abplatform.analysis.snapshot import Snapshot
from abplatform.stats.ratio import arms_differ
from abplatform.store.db.database import Database
from abplatform.store.totals.loading import load_totals

BALANCE_ALPHA = 0.001


def triggered(
    database: Database, comparison: Comparison, trigger: str, metrics: Sequence[str], *, now: int
) -> Triggered:
    everyone, run, variant = comparison.snapshot, comparison.run, comparison.variant
    snapshot = Snapshot(
        run,
        load_totals(
            database, run, everyone.cutoff, now=now, metrics=(*metrics, *run.plan.margins), trigger=trigger
        ),
        everyone.cutoff,
        now=now,
    )
    fired, reason = set(snapshot.totals.units), None
    if not snapshot.size(snapshot.control):
        reason = (
            f"control has never sent the signal {trigger}. It must send it wherever the change "
            "would have acted, or unlike units would be compared"
        )
    elif arms_differ(
        everyone.marked(variant, [unit in fired for unit in everyone.totals.units]), BALANCE_ALPHA
    ):
        reason = f"{trigger} fires for a different share of each arm, so the variant affects who is compared"
    among = Comparison(snapshot, variant)
    return Triggered(
        signal=trigger,
        units=snapshot.size(variant),
        control_units=snapshot.size(snapshot.control),
        metrics={} if reason else {metric: among.result(metric) for metric in metrics},
        reason=reason,
    )
