"""The verdict on a variant, with its headline, its reasons and the next step."""

from collections.abc import Sequence
from dataclasses import replace

from abplatform import clock
from abplatform.analysis.comparison import ALPHA, Comparison
from abplatform.analysis.decide import checklist, duration, next_steps, traps
from abplatform.analysis.decide.day_hazards import day_hazards
from abplatform.analysis.decide.hidden_cost import hidden_compactions
from abplatform.analysis.decide.settling import ROUND_GAINS, possible_gain, units_to_settle
from abplatform.analysis.decide.stopped import other_figures, stopped_automatically
from abplatform.analysis.explain.segments import harmed_surface
from abplatform.analysis.explained import Check, Outline, check, note
from abplatform.analysis.metric_result import Verdict
from abplatform.analysis.results import Health
from abplatform.analysis.wording import between, change, in_headline, in_sentence, listed, percent
from abplatform.config.experiment import Judge

# Below this many times the boundary, the interval's near end is under a third of the estimate.
ONLY_JUST = 1.5


def decide(comparison: Comparison, health: Sequence[Health], *, is_better: bool) -> Outline:
    """`is_better` says whether the primary passed, corrected across the variants."""
    run, snapshot = comparison.run, comparison.snapshot
    stop = run.stops.get(comparison.variant)
    if any(each.consequence == "invalid" for each in health):
        return _invalid(comparison, health)
    if stop and stop.evidence:
        return stopped_automatically(comparison, stop, health)
    by_hand = [note(f"it was stopped by hand ({stop.reason})")] if stop else []
    if not (snapshot.size(comparison.variant) or snapshot.size(snapshot.control)):
        return _without_data(comparison, by_hand)
    closing = [*checklist.remarks(comparison), *checklist.health_checks(health)]
    if run.plan.is_same_as_control(comparison.variant):
        return _as_aa_test(comparison, [*closing, *by_hand])
    checks = [
        *checklist.primary_checks(comparison, is_better=is_better),
        *checklist.guardrail_checks(comparison),
        *closing,
    ]
    if found := _with_harm(comparison, [*checks, *by_hand]):
        return found
    if stop:
        primary = checklist.primary_clause(comparison, is_better=is_better)[1]
        return Outline(
            "inconclusive",
            f"Stopped by hand: {stop.reason.removesuffix('.')}",
            checks,
            "Its users get the control. To test it again, raise `run` in the experiment's file.",
            opening=f"Stopped by hand ({stop.reason}): {primary}",
        )
    return _without_harm(
        comparison, checks, [each for each in health if each.consequence], is_better=is_better
    )


def _invalid(comparison: Comparison, health: Sequence[Health]) -> Outline:
    checks = checklist.health_checks(health)
    if comparison.zero_cost:
        checks.append(note(f"the variant {comparison.zero_cost.finding}"))
    if stop := comparison.run.stops.get(comparison.variant):
        checks.append(note(f"it was stopped: {stop.reason}"))
    return Outline(
        "invalid",
        "Invalid: the arms did not fill or report as planned, so they cannot be compared",
        checks,
        "Find the exposures or events that one arm fails to send, then raise `run` in the experiment's file.",
    )


def _without_data(comparison: Comparison, by_hand: list[Check]) -> Outline:
    run, now, noun = comparison.run, comparison.snapshot.now, comparison.run.plan.unit.noun
    if by_hand or comparison.has_ended:
        checks = [check("primary", "unknown", "there is nothing to compare", run.plan.primary), *by_hand]
        again = (
            "To test it, check that your clients ask for the flag, then raise `run` in the experiment's file."
        )
        return Outline("inconclusive", f"Inconclusive: no {noun} was exposed", checks, again)
    if run.starts_at is None:
        line = f"start: {clock.to_datetime(now + clock.DAY, run.zone):%Y-%m-%d}"
        return Outline(
            "continue",
            "No data yet: the file has no start",
            [check("time", "open", "this is a draft, so nobody gets the variant")],
            f"To begin tomorrow, add `{line}` to the experiment's file.",
            line_to_add=line,
        )
    start, nobody = clock.describe(run.starts_at, run.zone), f"No data yet: no {noun} has been exposed"
    if now < run.starts_at:
        checks = [check("time", "open", f"nobody gets the variant before {start}")]
        wait = "Wait for the start, and meanwhile have your clients ask for the flag."
        return Outline("continue", f"No data yet: it starts on {start}", checks, wait, opening=nobody)
    checks = [check("time", "open", f"it has been running since {start}")]
    look = f"Check that your clients ask for the flag {run.key}, and that they match its `targeting`."
    return Outline("continue", nobody, checks, look)


def _as_aa_test(comparison: Comparison, closing: list[Check]) -> Outline:
    """All that would decide a real experiment shares 5% here."""
    run, snapshot = comparison.run, comparison.snapshot
    is_over = comparison.variant in run.stops or comparison.is_over
    verdict: Verdict = "inconclusive" if is_over else "continue"
    metrics = dict.fromkeys((run.plan.primary, *snapshot.margins))
    level = comparison.boundary(ALPHA / (len(metrics) * len(run.plan.treatments)))
    opening = f"A/A test, since {comparison.variant} and {snapshot.control} have the same value"
    primary = comparison.primary_in_words()
    if differing := [metric for metric in metrics if abs(comparison.gain(metric)) > level]:
        seen = listed(change(in_sentence(run, name), comparison.estimate(name)) for name in differing)
        found, first = "the arms differ, though they should agree", f"the arms should agree, but {seen}"
        checks = [check("primary", "failed", first), note("chance does that in at most 1 run of 20")]
        next_step = "Check the telemetry of both arms, then raise `run` to repeat the test."
    elif comparison.estimate(run.plan.primary).effect is None:
        found, first = "there is too little data to compare the arms", primary
        checks = [check("primary", "unknown", primary, run.plan.primary)]
        next_step = "Raise `run` to repeat it with more data." if is_over else "Keep it running."
    else:
        found = first = "the arms agree, as they should"
        noise = f"{primary}, and a change of that size is too noisy to tell with this many {snapshot.units}"
        checks = [check("primary", "met", noise, run.plan.primary)]
        next_step = "Go on to a real experiment, whose variants have different values."
    if any(each.kind == "health" and each.status == "failed" for each in closing):
        next_step = next_steps.FIX_HEALTH
    return Outline(verdict, f"A/A test: {found}", [*checks, *closing], next_step, f"{opening}: {first}")


def _with_harm(comparison: Comparison, checks: list[Check]) -> Outline | None:
    lead, next_step = "Do not ship", next_steps.after_harm(comparison)
    if not (found := _shown_harm(comparison)):
        if not (harm := harmed_surface(comparison)):
            return None
        lead, found = "Do not ship to everybody", (harm.partition(" (")[0], harm)
        next_step = "Narrow its `targeting` to leave that surface out, then raise `run` to test it again."
    headline, harm = found
    if not any(harm.lower() in each.text.lower() for each in checks):
        checks = [check("guardrail", "failed", harm), *checks]
    checks = sorted(checks, key=lambda each: each.status != "failed")
    if comparison.harms and not checklist.is_on_the_scorecard(comparison, comparison.harms[0]):
        checks[1:1] = other_figures(comparison, comparison.harms[0].evidence)
    return Outline("do_not_ship", f"{lead}: {headline}", checks, next_step, opening=f"{lead}: {harm}")


def _shown_harm(comparison: Comparison) -> tuple[str, str] | None:
    """For the headline, and in full."""
    run = comparison.run
    if (harms := comparison.harms) and not checklist.is_on_the_scorecard(comparison, harms[0]):
        return harms[0].finding.headline, harms[0].reason
    for metric in (*(harm.metric for harm in harms[:1]), *comparison.snapshot.margins):
        if metric and comparison.guardrail(metric) == "breached":
            return comparison.gist(metric), checklist.breach(comparison, metric)
    judges: tuple[Judge, ...] = ("bill", run.plan.judge) if run.plan.goal == "improve" else ()
    for judge in judges:
        is_worse = comparison.direction(run.plan.primary, judge) == "worse"
        if is_worse and not comparison.may_be_speed(run.plan.primary):
            return comparison.gist(run.plan.primary, judge), comparison.primary_in_words(judge)
    for metric, regression in comparison.regressions.items():
        if regression.blocks_ship:
            if comparison.estimate(metric).effect is None:
                return f"{in_headline(run, metric)} is worse", regression.finding
            return comparison.gist(metric), regression.finding
    return None


def _without_harm(
    comparison: Comparison, checks: list[Check], problems: list[Health], *, is_better: bool
) -> Outline:
    snapshot, plan, zero_cost = comparison.snapshot, comparison.run.plan, comparison.zero_cost
    claims_saving = plan.goal == "improve"
    primary = checklist.primary_clause(comparison, is_better=is_better)[1]
    looked_for = [
        traps.lost_use(comparison),
        traps.moved_denominator(comparison) if claims_saving and is_better else None,
        hidden_compactions(comparison),
        *day_hazards(comparison),
    ]
    found = [trap for trap in looked_for if trap]
    doubts = [trap for trap in found if trap.blocks_ship]
    checks = checks + [check("note", "failed", f"the result is in doubt: {trap.finding}") for trap in doubts]
    checks += [note(f"note that {trap.finding}") for trap in found if not trap.blocks_ship]
    if wait := duration.waiting_for(snapshot) or duration.too_short(snapshot):
        checks.append(check("time", "failed" if comparison.is_over else "open", wait.clause))
    elif snapshot.last_event:
        checks.append(check("time", "met", "it has run for the minimum time"))
    unsettled = [metric for metric in snapshot.margins if comparison.guardrail(metric) != "inside"]
    is_suspect = doubts or (zero_cost and not zero_cost.is_real)
    gist = comparison.gist(plan.primary, plan.judge)
    if not (problems or wait or unsettled or is_suspect):
        if not claims_saving and snapshot.margins:
            checks.append(note("its goal is only to do no harm, so no saving is claimed"))
            return next_steps.to_ship(comparison, "Ship: every guardrail is inside its margin", checks)
        if claims_saving and is_better:
            if not zero_cost and comparison.judged_gain() < ONLY_JUST * comparison.boundary():
                checks.append(note("an estimate that only just passed is likely too large"))
            guarded = ", and every guardrail is inside its margin" * bool(snapshot.margins)
            return replace(
                next_steps.to_ship(comparison, f"Ship: {gist}", checks), opening=f"Ship: {primary}{guarded}"
            )

    verdict: Verdict = "inconclusive" if comparison.is_over else "continue"
    lead = "Inconclusive" if comparison.is_over else "Waiting" if comparison.has_ended else "Keep going"
    needs_primary = claims_saving and not is_better and not zero_cost
    is_known = not comparison.why_unknown(plan.primary)
    too_few = is_known and comparison.test(plan.primary).too_little_data(snapshot.tested_units)
    is_noisy = (
        needs_primary and abs(comparison.judged_gain()) <= comparison.boundary() and possible_gain(comparison)
    )
    opening = f"{lead}. Too noisy to tell: {primary}" if is_noisy else f"{lead}: {primary}"
    if is_early := needs_primary and too_few and not comparison.has_ended:
        opening = f"{lead}: it is too early to tell, as an estimate {too_few}"

    if problems:
        urge = lead if comparison.is_over else "Fix the data first"
        headline = f"{urge}: {checklist.health_problem(problems[0])}"
    elif is_suspect:
        headline = (
            f"{lead}: {'the variant costs nothing' if zero_cost else gist}, but that may not be a real result"
        )
    elif lead == "Waiting":
        headline = f"Waiting for late outcomes: so far, {gist}"
    elif is_early:
        headline = f"{lead}: it is too early to tell"
    elif is_noisy:
        estimate = comparison.estimate(plan.primary, plan.judge)
        headline = f"Too noisy to tell: {between(comparison.subject(plan.primary, plan.judge), estimate)}"
    else:
        headline = _what_is_open(comparison, lead, unsettled, needs_primary=needs_primary)
    can_settle = not (problems or found or zero_cost or is_early or lead == "Waiting")
    settling = units_to_settle(comparison, needs_primary=needs_primary) if can_settle else None
    if problems:
        next_step = next_steps.FIX_HEALTH
    elif is_suspect:
        next_step = doubts[0].next_step if doubts else next_steps.CHECK_TELEMETRY
    else:
        next_step = next_steps.while_open(comparison, settling, wait)
    return Outline(verdict, headline, checks, next_step, opening)


def _what_is_open(comparison: Comparison, lead: str, unsettled: list[str], *, needs_primary: bool) -> str:
    plan = comparison.run.plan
    gist = f"{lead}: {comparison.gist(plan.primary, plan.judge)}"
    if needs_primary:
        if comparison.estimate(plan.primary, plan.judge).effect is None:
            return gist
        if abs(comparison.judged_gain()) > comparison.boundary():
            return f"{gist}, but that is not settled"
        subject = comparison.subject(plan.primary, plan.judge)
        return f"No gain: {subject} is not even {percent(ROUND_GAINS[-1])} better"
    so_far = f"{gist}, but" if plan.goal == "improve" else f"{lead}: no harm is shown, but"
    if len(unsettled) == 1:
        return f"{so_far} {in_headline(comparison.run, unsettled[0])} is not shown to be safe"
    if unsettled:
        return f"{so_far} {len(unsettled)} guardrails are not shown to be safe"
    if plan.goal != "improve" and not comparison.snapshot.margins:
        return f"{lead}: there is no guardrail to judge it by"
    return f"{so_far} the run is too short to ship on"
