"""The verdict on a variant, and the sentence that explains it."""

from collections.abc import Sequence

from abplatform.analysis.comparison import ALPHA, Comparison
from abplatform.analysis.decide import duration, traps
from abplatform.analysis.explain.segments import harmed_surface
from abplatform.analysis.explain.why import local_metric_trap
from abplatform.analysis.results import Health, Verdict
from abplatform.analysis.wording import change, in_sentence, listed, percent
from abplatform.stats.sequential import single_look_boundary

POWER_Z = single_look_boundary(0.20)  # for an 80% chance of settling what is open
_HEALTH_PROBLEMS = {
    "unpriced_calls": "too many calls have no known price",
    "uncounted_cost": "some cost is not counted",
    "quiet_arm": "telemetry from one arm is missing",
    "client_versions": "the arms run different client versions",
    "two_variants": "too many units were seen in two variants",
    "unknown_variants": "too many exposures name an unknown variant",
    "hash_mismatch": "too many exposures do not match the hash",
    "clocks": "some clients' clocks are too far off to place their usage",
    "lost_calls": "one arm seems to have lost model calls, so any saving may be lost telemetry",
}


def decide(comparison: Comparison, health: Sequence[Health], *, is_better: bool) -> tuple[Verdict, str]:
    """`is_better` says whether the primary passed, corrected across the variants."""
    verdict, clauses = _decide(comparison, health, is_better=is_better)
    if verdict != "invalid" and (trap := local_metric_trap(comparison)):
        clauses.append(trap)
    measures_quality = any(comparison.run.metrics[name].is_quality for name in comparison.snapshot.margins)
    if (
        not measures_quality
        and verdict != "invalid"
        and comparison.snapshot.size(comparison.snapshot.control)
    ):
        clauses.append("quality not measured")
    return verdict, "; ".join(clauses) + "."


def _decide(
    comparison: Comparison, health: Sequence[Health], *, is_better: bool
) -> tuple[Verdict, list[str]]:
    run, snapshot = comparison.run, comparison.snapshot
    stop = run.stops.get(comparison.variant)
    if any(check.consequence == "invalid" for check in health):
        clause = "Invalid: the arms did not fill or report as planned, so they cannot be compared"
        return "invalid", [clause, *([f"it was stopped: {stop.reason}"] if stop else [])]
    if stop and stop.evidence:
        return "do_not_ship", [
            f"Stopped automatically: {stop.reason}",
            "an estimate at a stop is likely too large",
        ]

    by_hand = [f"it was stopped by hand ({stop.reason})"] if stop else []
    if harm := _shown_harm(comparison):
        return "do_not_ship", [f"Do not ship: {harm}", *by_hand]
    if harm := harmed_surface(comparison):
        return "do_not_ship", [f"Do not ship to everybody: {harm}", *by_hand]
    if not (snapshot.size(comparison.variant) or snapshot.size(snapshot.control)):
        if stop or comparison.is_over:
            return "inconclusive", [f"Inconclusive: no {run.plan.unit} was exposed", *by_hand]
        why = "the file has no start" if run.starts_at is None else f"no {run.plan.unit} has been exposed"
        return "continue", [f"No data yet: {why}"]

    primary = change(in_sentence(run, run.plan.primary), comparison.estimate(run.plan.primary))
    if stop:
        return "inconclusive", [f"Stopped by hand ({stop.reason}): {primary}"]
    claims_saving = run.plan.goal == "improve"
    found = [
        traps.lost_use(comparison),
        traps.moved_denominator(comparison) if claims_saving and is_better else None,
    ]
    findings = [trap.finding for trap in found if trap]
    problems = [
        _HEALTH_PROBLEMS.get(check.check, f"the health check {check.check} fails")
        for check in health
        if check.consequence == "blocks_ship"
    ]
    unsettled = _open_guardrails(comparison)
    waits = [
        duration.waiting_for(snapshot, now=comparison.now) or duration.too_short(snapshot, now=comparison.now)
    ]
    problems += filter(None, waits)
    blocked = problems or unsettled or any(trap and trap.blocks_ship for trap in found)
    if not claims_saving and not blocked and snapshot.margins:
        return "ship", ["Ship: every guardrail is inside its margin", "no saving is claimed"]
    if claims_saving and not blocked and is_better:
        guarded = ", and every guardrail is inside its margin" if snapshot.margins else ""
        return "ship", [f"Ship: {primary}{guarded}", *findings]

    if claims_saving and not is_better and comparison.gain(run.plan.primary):
        primary += (
            ", which may be chance"
            if abs(comparison.gain(run.plan.primary)) <= comparison.boundary()
            else (", which may be chance with this many variants")
        )
    clauses = [*findings, *problems, *unsettled]
    if (
        not comparison.is_over
        and not comparison.why_unknown(run.plan.primary)
        and claims_saving
        and (too_few := comparison.test(run.plan.primary).too_little_data(snapshot.tested_units))
    ):
        return "continue", [
            f"Keep going: it is too early to tell, as an estimate {too_few}",
            *findings,
            *problems,
        ]
    if not comparison.is_over:
        return "continue", [f"Keep going: {primary}", *clauses]
    more = (
        []
        if problems or findings
        else _units_to_settle(comparison, needs_primary=claims_saving and not is_better)
    )
    return "inconclusive", [f"Inconclusive: {primary}", *clauses, *more]


def _shown_harm(comparison: Comparison) -> str | None:
    run = comparison.run
    if comparison.harms:
        return comparison.harms[0].reason
    for metric, margin in comparison.snapshot.margins.items():
        if comparison.guardrail(metric) == "breached":
            moved = change(in_sentence(run, metric), comparison.estimate(metric))
            return f"{moved}, beyond its {percent(margin)} margin"
    worse = comparison.gain(run.plan.primary) < -comparison.boundary(ALPHA / len(run.plan.treatments))
    if worse and run.plan.goal == "improve" and not comparison.may_be_speed(run.plan.primary):
        return change(in_sentence(run, run.plan.primary), comparison.estimate(run.plan.primary))
    return None


def _open_guardrails(comparison: Comparison) -> list[str]:
    statuses = {metric: comparison.guardrail(metric) for metric in comparison.snapshot.margins}
    clauses = []
    if still_open := [
        in_sentence(comparison.run, name) for name, status in statuses.items() if status == "open"
    ]:
        verb = (
            "is not shown to be inside its margin"
            if len(still_open) == 1
            else "are not shown to be inside their margins"
        )
        clauses.append(f"{listed(still_open)} {verb}")
    if unknown := [
        in_sentence(comparison.run, name) for name, status in statuses.items() if status == "unknown"
    ]:
        clauses.append(f"{listed(unknown)} {'is' if len(unknown) == 1 else 'are'} unknown")
    return clauses


def _units_to_settle(comparison: Comparison, *, needs_primary: bool) -> list[str]:
    """z grows with the root of the units, if the estimates hold."""
    snapshot, primary = comparison.snapshot, comparison.run.plan.primary
    unsettled = [metric for metric in snapshot.margins if comparison.guardrail(metric) != "inside"]
    if any(map(comparison.why_unknown, unsettled)) or not (comparison.gain(primary) or not needs_primary):
        return []
    scores = [comparison.slack(metric) for metric in unsettled] + [comparison.gain(primary)] * needs_primary
    if not scores:
        return []
    if min(scores) <= 0:
        return [f"if these estimates hold, no number of {snapshot.units} would make it ship"]
    needed = single_look_boundary(ALPHA / len(comparison.run.plan.treatments)) + POWER_Z
    growth = max([(needed / min(scores)) ** 2, *map(comparison.units_short, unsettled)])
    more = (growth - 1) * (snapshot.size(comparison.variant) + snapshot.size(snapshot.control))
    if more < 1:
        return []
    return [
        f"if these estimates hold, about {float(f'{more:.2g}'):,.0f} more {snapshot.units} would settle it"
    ]
