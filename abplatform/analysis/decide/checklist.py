"""The reasons for a verdict: the primary metric, each guardrail, health, and what else a reader must know."""

from collections.abc import Iterator, Sequence

from abplatform.analysis.comparison import Comparison
from abplatform.analysis.decide import duration
from abplatform.analysis.decide.harm import Breach, Harm, is_repriced
from abplatform.analysis.decide.settling import possible_gain
from abplatform.analysis.explain.why import local_metric_trap
from abplatform.analysis.explained import NO_QUALITY, Check, Status, check, note
from abplatform.analysis.results import Health
from abplatform.analysis.wording import change, counted, higher_or_lower, in_sentence, percent

_QUALITY_BY_DEFAULT = {"interrupts_per_task", "recoveries_per_task", "edit_failure_rate"}
_HEALTH_PROBLEMS = {
    "sample_ratio": "the arms did not fill or report as planned",
    "unpriced_calls": "too many calls have no known price",
    "uncounted_cost": "some cost is not counted",
    "incomplete_cost": "the arms differ in compactions whose cost is missing",
    "quiet_arm": "telemetry from one arm is missing",
    "client_versions": "the arms run different client versions",
    "two_variants": "too many units were seen in two variants",
    "unknown_variants": "too many exposures name an unknown variant",
    "hash_mismatch": "too many exposures do not match the hash",
    "clocks": "some clients' clocks are too far off to place their usage",
    "lost_calls": "one arm seems to have lost model calls, so any saving may be lost telemetry",
    "telemetry_quiet": "usage has stopped arriving",
    "guardrail_tests": "the kill switch cannot test a guardrail",
    "dominant_user": "one user outweighs the others",
    "machine_accounts": "some accounts look like machines",
}


def health_problem(failed: Health) -> str:
    if failed.check == "incomplete_cost" and not failed.consequence:
        return "cost is incomplete, since some model calls were not reported"
    problem = _HEALTH_PROBLEMS[failed.check]
    return problem if failed.consequence else problem.replace("too many", "some")  # a few strays only warn


def health_checks(health: Sequence[Health]) -> list[Check]:
    failing = [each for each in health if not each.ok]
    blocking = [
        check("health", "failed", f"the result cannot be trusted, because {health_problem(each)}")
        for each in failing
        if each.consequence
    ]
    warnings = [
        check("health", None, f"a health check warns that {health_problem(each)}")
        for each in failing
        if not each.consequence
    ]
    passed = f"the other {counted(len(health) - len(failing), 'health check')} pass"
    return [*blocking, *warnings] + (
        [] if blocking else [check("health", "met", passed if failing else "every health check passes")]
    )


def primary_clause(comparison: Comparison, *, is_better: bool) -> tuple[Status | None, str]:
    plan, zero_cost = comparison.run.plan, comparison.zero_cost
    if zero_cost and comparison.run.metrics[plan.primary].uses_credits:
        return "met" if zero_cost.is_real else "unknown", f"the variant {zero_cost.finding}"
    said = comparison.primary_in_words()
    if comparison.why_unknown(plan.primary):
        return "unknown", said
    if plan.goal != "improve":
        return None, said
    if is_better:
        return "met", said
    gain = comparison.judged_gain()
    if comparison.direction(plan.primary, plan.judge) == "worse":
        if comparison.may_be_speed(plan.primary):
            return "open", f"{said}, which may only be because the variant gets through its work sooner"
        return "failed", said
    if abs(gain) > comparison.boundary():
        return "open", f"{said}, which may be chance with this many variants"
    return "open", said + ", which may be chance" * bool(gain or possible_gain(comparison))


def primary_checks(comparison: Comparison, *, is_better: bool) -> Iterator[Check]:
    plan, zero_cost = comparison.run.plan, comparison.zero_cost
    yield check("primary", *primary_clause(comparison, is_better=is_better), plan.primary)
    if zero_cost and not comparison.run.metrics[plan.primary].uses_credits:
        yield check("note", None if zero_cost.is_real else "failed", f"the variant {zero_cost.finding}")
    if other := _other_estimate(comparison):
        yield note(other)


def _other_estimate(comparison: Comparison) -> str | None:
    """Where the average user's saving is shown, a reader must also learn what is known of the bill."""
    plan = comparison.run.plan
    if not comparison.run.metrics[plan.primary].is_cost or comparison.zero_cost or plan.goal != "improve":
        return None
    if comparison.direction(plan.primary, "average_user") != "better":
        return None
    other = f"on the bill, {comparison.primary_in_words('bill')}"
    if comparison.direction(plan.primary) == "better":
        return None if plan.judge == "bill" else f"heavy users weigh more {other.replace(',', ', where', 1)}"
    other = comparison.primary_in_words("average_user") if plan.judge == "bill" else other
    return f"heavy users make the bill noisier, so only the average user's saving is shown: {other}"


def guardrail_checks(comparison: Comparison, *, with_figures: bool = True) -> Iterator[Check]:
    run, snapshot = comparison.run, comparison.snapshot
    when = "in this run" if comparison.has_ended else "so far"
    for metric, margin in snapshot.margins.items():
        name, its_margin = in_sentence(run, metric), f"its margin of {percent(margin)}"
        match comparison.guardrail(metric):
            case "inside":
                yield check("guardrail", "met", f"{name} is inside {its_margin}", metric)
            case "breached":
                said = breach(comparison, metric) if with_figures else f"{name} is beyond {its_margin} too"
                yield check("guardrail", "failed", said, metric)
            case "unknown":
                why = duration.immature(snapshot, metric) or comparison.why_unknown(metric)
                yield check("guardrail", "unknown", f"the guardrail on {name} is unknown ({why})", metric)
            case "open":
                said = f"{when}, {name} is not shown to be inside {its_margin}"
                yield check("guardrail", "open", said + _at_worst(comparison, metric) * with_figures, metric)


def is_on_the_scorecard(comparison: Comparison, harm: Harm) -> bool:
    """Whether the scorecard's estimate shows the harm too, so that the reader needs no second figure."""
    if not isinstance(found := harm.finding, Breach) or found.whose != "total":
        return False
    effect = comparison.estimate(found.metric).effect or 0
    return comparison.snapshot.harm_sign(found.metric) * effect > found.margin


def breach(comparison: Comparison, metric: str) -> str:
    harm = next((harm for harm in comparison.harms if harm.metric == metric), None)
    if harm and not is_on_the_scorecard(comparison, harm):
        return harm.reason
    moved = change(in_sentence(comparison.run, metric), comparison.estimate(metric))
    return f"{moved}, beyond its {percent(comparison.snapshot.margins[metric])} margin"


def _at_worst(comparison: Comparison, metric: str) -> str:
    estimate, sign = comparison.estimate(metric), comparison.snapshot.harm_sign(metric)
    worst = estimate.high if sign > 0 else estimate.low
    if worst is None or sign * worst <= comparison.snapshot.margins[metric]:
        return ""
    return f", as it could still be {higher_or_lower(worst)}"


def remarks(comparison: Comparison, *, but: str | None = None) -> Iterator[Check]:
    """What is said under any verdict that compares the arms. `but` is a metric that is dealt with."""
    run, snapshot = comparison.run, comparison.snapshot
    if not snapshot.size(snapshot.control):
        return
    for metric, regression in comparison.regressions.items():
        if metric != but and comparison.standing(metric) != "breached":
            said = f"among the watched metrics, {regression.finding}"
            yield check("guardrail", "failed" if regression.blocks_ship else None, said, metric)
    if trap := local_metric_trap(comparison):
        yield note(f"note that {trap}")
    if any(
        is_repriced(snapshot, run.plan.unit.cost_metric, arm)
        for arm in (comparison.variant, snapshot.control)
    ):
        yield note("since a price changed during the run, cost is compared at the latest prices")
    chosen = [
        *run.plan.watched_guardrails,
        *run.plan.metrics,
        *_QUALITY_BY_DEFAULT & snapshot.totals.ratios.keys(),
    ]
    measured = [*snapshot.margins, *(name for name in chosen if not comparison.why_unknown(name))]
    if not any(run.metrics[name].is_quality for name in (*measured, *comparison.regressions)):
        yield note(NO_QUALITY)
