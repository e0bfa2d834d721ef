"""The verdict on a variant that the kill switch stopped. It leads with the one figure that caused that."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from abplatform.analysis.comparison import Comparison
from abplatform.analysis.decide import checklist
from abplatform.analysis.explained import Check, Outline, check, note
from abplatform.analysis.results import Health
from abplatform.analysis.wording import AFTER_A_STOP, sentence, signed_percent, value_of
from abplatform.config.run import Stop


def stopped_automatically(comparison: Comparison, stop: Stop, health: Sequence[Health]) -> Outline:
    evidence, next_step = stop.evidence or {}, AFTER_A_STOP
    metric = evidence.get("metric")
    caveat = "the harm is shown, but its size at a stop is likely too large"
    if comparison.run.plan.is_same_as_control(comparison.variant):
        caveat = "this is an A/A test, so the stop was a false alarm or a fault in the set-up"
        next_step = "Check that both arms send the same telemetry, then raise `run` to repeat the test."
    checks = [
        check("guardrail", "failed", stop.reason, metric),
        *other_figures(comparison, evidence),
        *[note(caveat)] * bool(metric or next_step != AFTER_A_STOP),
        *(
            each
            for each in checklist.guardrail_checks(comparison, with_figures=False)
            if each.metric != metric
        ),
        *checklist.remarks(comparison, but=metric),
        *checklist.health_checks(health),
    ]
    return Outline(
        "do_not_ship",
        f"Stopped automatically: {evidence.get('headline') or stop.reason.partition(' (')[0]}",
        checks,
        next_step,
        opening=f"Stopped automatically: {stop.reason}",
        money=sentence(evidence["cost"].partition(". ")[0]) if evidence.get("cost") else None,
    )


def other_figures(comparison: Comparison, evidence: Mapping[str, Any]) -> Iterator[Check]:
    """Why the scorecard has other figures than the kill switch for the metric that shows harm."""
    metric = evidence.get("metric")
    if metric not in comparison.snapshot.margins:
        return
    overall = comparison.estimate(metric).effect
    ours, theirs = (value_of(comparison.run, metric, evidence[key]) for key in ("value", "control_value"))
    prices = " at the latest prices" * evidence.get("is_repriced", False)
    values = f"{ours} overall{prices}, against control's {theirs}"
    fired = evidence.get("effect")
    by_total = any(test["name"] == "total" and test["z"] > test["boundary"] for test in evidence["tests"])
    if "whose" not in evidence:  # a stop that was stored without its figure has the values in its reason
        values = "overall"
    if overall is not None and not by_total:
        yield note(
            f"the scorecard has {signed_percent(overall)} ({values}) and a wider interval, "
            "because it measures the total, which a few heavy users can swing"
        )
    elif overall is not None and fired is not None and signed_percent(overall) != signed_percent(fired):
        yield note(
            f"the scorecard has {signed_percent(overall)} ({values}), because the kill switch "
            "leaves out the heaviest user, and uses the data as it stands when it checks"
        )
    elif fired is not None:  # otherwise the stop's reason gives these values
        yield note(f"the plain value, with no allowance for users' earlier usage, was {values}")
