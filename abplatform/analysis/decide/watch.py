"""Regressions that nobody predicted: every quality metric is watched, with or without a margin."""

from typing import NamedTuple

from abplatform.analysis.decide.guardrail import Guardrail
from abplatform.analysis.snapshot import Snapshot
from abplatform.analysis.wording import change, figure, in_sentence, percent
from abplatform.config.metric import Total, builtin_metrics
from abplatform.config.run import Run
from abplatform.stats.ratio import RatioTest
from abplatform.stats.sequential import boundary, single_look_boundary

TOLERATED = 0.10


class Regression(NamedTuple):
    finding: str
    blocks_ship: bool


def find_regressions(
    snapshot: Snapshot, variant: str, alpha: float, *, is_final_look: bool = False
) -> dict[str, Regression]:
    """The watched metrics that are shown to be worse. Metrics and variants share one level equally."""
    run, arms = snapshot.run, (variant, snapshot.control)
    known = [m for m in run.watched_metrics if not any(snapshot.why_unknown(m, arm) for arm in arms)]
    found = {}
    for metric in known:
        test, sign = RatioTest(snapshot.sample(metric, variant)), snapshot.harm_sign(metric)
        corrected, plain = (
            single_look_boundary(level) if is_final_look else boundary(level, test.sample.information)
            for level in (alpha / (len(known) * len(run.plan.treatments)), alpha)
        )
        # z needs no estimate, so it also shows a rate that has risen from 0.
        if sign * test.z(1) <= corrected or Guardrail(snapshot, metric, variant).may_be_speed(0, alpha):
            continue
        estimate = test.estimate(plain)
        numerator, denominator, _ = snapshot.totals.ratios[metric]
        ours, theirs = (snapshot.total(numerator, arm) / snapshot.total(denominator, arm) for arm in arms)
        finding = change(in_sentence(run, metric), estimate)
        if estimate.effect is None:
            shown = (figure(value, is_proportion=test.sample.is_proportion) for value in (ours, theirs))
            finding = "{} is worse ({}, against control's {})".format(in_sentence(run, metric), *shown)
        worse_by = TOLERATED * (-1 if theirs < 0 else 1)
        if metric in run.plan.watched_guardrails:
            found[metric] = Regression(f"{finding}, and the file says to watch it", blocks_ship=True)
        elif _may_block(run, metric) and sign * test.z(1 + sign * worse_by) > corrected:
            way_out = f"to accept that, give {metric} a margin or `off` under `guardrails`"
            found[metric] = Regression(
                f"{finding}, which is over {percent(TOLERATED)} worse ({way_out})", True
            )
        else:
            found[metric] = Regression(finding, blocks_ship=False)
    return found


def _may_block(run: Run, metric: str) -> bool:
    """Not where the file has ruled. Nor recoveries: a good compressor has a few where control has none."""

    def signals(term: object) -> set[str]:
        return set(term.where.get("name", ())) if isinstance(term, Total) else set()

    counted = signals(run.metrics[metric].numerator)
    is_recovery = counted and counted <= signals(builtin_metrics()["recoveries_per_task"].numerator)
    return not (is_recovery or metric in run.plan.guardrails or metric in run.plan.margins)
