"""What `apply` says about guardrails that could never let a variant ship."""

from dataclasses import replace

import numpy as np

from abplatform import clock
from abplatform.analysis.comparison import units_to_judge_a_proportion
from abplatform.analysis.planning.aa_splits import AASplits
from abplatform.analysis.planning.power import WEEKS
from abplatform.analysis.wording import percent
from abplatform.config.run import Run
from abplatform.store.db.database import Database
from abplatform.store.queries.past_usage import PastUsage, mature_span


def guardrail_warnings(database: Database, run: Run) -> list[str]:
    """The guardrails that usage like the stored usage could not measure, or would hardly ever settle."""
    with database.read() as connection:
        starts_at, ends_at = mature_span(connection, run.wait)
    if ends_at - starts_at < 7 * clock.DAY:
        return []
    planned = round((run.ends_at - run.starts_at) / clock.DAY) if run.starts_at and run.ends_at else 14
    days = max(min(planned, round((ends_at - starts_at) / clock.DAY), 7 * WEEKS[-1]), 1)
    final_rollout = max([run.rollout, *(step.rollout for step in run.plan.ramp)])
    usage = PastUsage(
        database, run, [run.metrics[name] for name in run.plan.margins], ends_at=ends_at, days=days
    )
    past = AASplits(
        usage, replace(run, plan=run.plan.model_copy(update={"rollout": final_rollout}), ramped_to=0), days
    )
    warnings = []
    for metric, margin in run.plan.margins.items():
        if reason := past.why_unknown(metric):
            then = (
                "it will block `ship`" if metric in past.snapshot.margins else "this default will be dropped"
            )
            warnings.append(f"{metric} cannot be measured ({reason}), so {then}.")
            continue
        chance = float(
            past.chances(metric, np.array([1 / (1 + past.snapshot.harm_sign(metric) * margin)]))[0]
        )
        split = next(past.splits(past.snapshot.sample(metric, past.variant), 1))
        if split.is_proportion and split.smaller_arm < units_to_judge_a_proportion(margin):
            chance = 0.0
        if chance < 0.5:
            warnings.append(
                f"{metric} is hard to settle: on {days} days of usage like yours, a variant that leaves it "
                f"unchanged is shown to be inside {percent(margin)} in {percent(chance)} of runs. "
                "See `abplatform power`."
            )
    return warnings
