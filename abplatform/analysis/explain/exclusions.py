"""What a run leaves out, and its result without the edits to that, which could have been chosen to suit."""

from collections.abc import Sequence, Set

from abplatform.analysis.comparison import Comparison
from abplatform.analysis.explained import Outline
from abplatform.analysis.results import AsPlanned, Excluded
from abplatform.config.edit_wording import describe_exclusion, some_of
from abplatform.config.exclusion import Exclusion


def excluded(exclusion: Exclusion, never_exposed: Set[str]) -> Excluded:
    """A mistyped name leaves nobody out, so the summary must not say that it did."""
    unexposed = [user for user in exclusion.users if user in never_exposed]
    found = exclusion.model_copy(update={"users": [u for u in exclusion.users if u not in never_exposed]})
    note = f" (`exclude` also lists {some_of(unexposed)}, but no such user was exposed)" if unexposed else ""
    return Excluded(
        users=exclusion.users,
        unexposed=unexposed,
        where={key: list(values) for key, values in exclusion.where.items()},
        days=[day.date() for day in exclusion.days],
        summary=describe_exclusion(found) + (note if found else note.replace(" also", "", 1)),
    )


def as_planned(comparison: Comparison, outline: Outline, metrics: Sequence[str]) -> AsPlanned:
    snapshot, verdict = comparison.snapshot, outline.verdict
    results = {name: comparison.result(name) for name in (*metrics, *comparison.regressions)}
    return AsPlanned(
        verdict=verdict,
        summary=outline.explained().in_short(),
        units=snapshot.size(comparison.variant),
        control_units=snapshot.size(snapshot.control),
        metrics={
            name: each.without_estimate() if verdict == "invalid" else each for name, each in results.items()
        },
    )
