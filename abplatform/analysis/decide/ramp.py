"""Whether a run's next ramp step may be taken."""

from collections.abc import Sequence

from abplatform.analysis.comparison import Comparison
from abplatform.analysis.decide.harm import find_harm
from abplatform.analysis.results import Health
from abplatform.analysis.snapshot import Snapshot
from abplatform.analysis.wording import in_sentence
from abplatform.stats.ratio import MIN_UNITS


def why_held(snapshot: Snapshot, health: Sequence[Health]) -> str | None:
    """More users are let in only while the kill switch can protect them."""
    for check in health:
        if check.consequence or (check.check == "telemetry_quiet" and not check.ok):
            return f"the health check {check.check} fails"
    run, snapshot = snapshot.run, snapshot.with_unfinished_days()
    for variant in run.live_treatments:
        for metric in dict.fromkeys((*snapshot.margins, run.plan.primary)):
            if reason := Comparison(snapshot, variant).why_unknown(metric):
                return f"{in_sentence(run, metric)} is unknown: {reason}"
            if snapshot.sample(metric, variant).smaller_arm < MIN_UNITS:
                return f"{in_sentence(run, metric)} needs {MIN_UNITS} {snapshot.tested_units} in each arm"
        if harms := find_harm(snapshot, variant):
            return f"in {variant}, {harms[0].reason}"
    suspended = any(check.check == "guardrail_tests" and not check.ok for check in health)
    return "the health check guardrail_tests fails" if suspended else None
