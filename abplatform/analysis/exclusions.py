"""What a run leaves out, and its result without the edits to that, which could have been chosen to suit."""

from collections.abc import Sequence

from abplatform.analysis.comparison import Comparison
from abplatform.analysis.results import AsPlanned, Excluded, Verdict
from abplatform.config.edit_wording import describe_exclusion
from abplatform.config.exclusion import Exclusion


def excluded(exclusion: Exclusion) -> Excluded:
    return Excluded(
        users=exclusion.users,
        where={key: list(values) for key, values in exclusion.where.items()},
        days=[day.date() for day in exclusion.days],
        summary=describe_exclusion(exclusion),
    )


def as_planned(comparison: Comparison, verdict: Verdict, summary: str, metrics: Sequence[str]) -> AsPlanned:
    snapshot = comparison.snapshot
    results = {name: comparison.result(name) for name in (*metrics, *comparison.regressions)}
    return AsPlanned(
        verdict=verdict,
        summary=summary,
        units=snapshot.size(comparison.variant),
        control_units=snapshot.size(snapshot.control),
        metrics={
            name: each.without_estimate() if verdict == "invalid" else each for name, each in results.items()
        },
    )
