"""A run over some of its days. Days can be picked to show anything, so they never give a verdict."""

from dataclasses import replace

from abplatform import clock
from abplatform.analysis.comparison import Comparison
from abplatform.analysis.explained import Outline, check, note
from abplatform.analysis.metric_result import MetricResult
from abplatform.config.date_range import DateRange
from abplatform.config.run import Run
from abplatform.errors import InputError


def narrowed(run: Run, days: DateRange) -> Run:
    begins_at, ends_at = days.begins_at(run.zone), days.ends_at(run.zone)
    if run.starts_at and ends_at and ends_at <= run.starts_at:
        raise InputError(
            f"until: is before the start of {run.key}, {clock.describe(run.starts_at, run.zone)}."
        )
    if (cutoff := run.cutoff()) and begins_at >= cutoff:
        raise InputError(f"since: is after the end of {run.key}, {clock.describe(cutoff, run.zone)}.")
    return replace(
        run,
        reads_from=begins_at if begins_at > (run.starts_at or 0) else 0,
        ends_at=min(filter(None, (run.ends_at, ends_at)), default=None),
        plan_edited=True,  # nobody planned this end, so it gets no planned end's intervals
    )


def without_consequence(result: MetricResult) -> MetricResult:
    """A metric can be worse on some days, but only the whole run can block a `ship`."""
    return result.model_copy(update={"watched": "worse"}) if result.watched else result


def in_place_of_a_verdict(comparison: Comparison, days: DateRange) -> Outline:
    plan, primary = comparison.run.plan, f"{days}, {comparison.primary_in_words()}"
    return Outline(
        "inconclusive",
        f"Exploratory, not a verdict: on these days, {comparison.gist(plan.primary, plan.judge)}",
        [
            check("primary", None, primary, plan.primary),
            note("some days can be picked to show almost anything"),
        ],
        "For the verdict, look at the whole run.",
        opening=f"Exploratory, not a verdict: {primary}",
    )
