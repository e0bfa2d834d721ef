"""Put a run's results together."""

import math
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from abplatform import clock
from abplatform.agents.models import intended_models, is_model
from abplatform.analysis.comparison import Comparison, plain_value, primaries_shown_better
from abplatform.analysis.decide import exploratory
from abplatform.analysis.decide.next_steps import in_context
from abplatform.analysis.decide.ramp import why_held
from abplatform.analysis.decide.verdict import decide
from abplatform.analysis.direct_saving import DirectSaving
from abplatform.analysis.explain import exclusions, over_time, profiles, reported, segments, why
from abplatform.analysis.explain.direct_wording import saving_checks
from abplatform.analysis.explain.quantiles import quantiles, session_percentiles
from abplatform.analysis.explain.triggered import triggered
from abplatform.analysis.explain.worth import worth, worth_sentence
from abplatform.analysis.explained import Explained, Outline, note
from abplatform.analysis.health import check_health
from abplatform.analysis.paired import paired_results
from abplatform.analysis.results import (
    ControlResult,
    Health,
    IntendedModel,
    MetricInfo,
    NextStep,
    Results,
    Role,
    StopResult,
    VariantResult,
    Worth,
)
from abplatform.analysis.snapshot import Snapshot
from abplatform.analysis.wording import label
from abplatform.config.changes import left_out
from abplatform.config.date_range import EVERY_DAY, DateRange
from abplatform.config.run import Run
from abplatform.errors import InputError
from abplatform.store.db import shared_settings
from abplatform.store.db.database import Database
from abplatform.store.runs import benches, decisions, verdicts
from abplatform.store.runs.assignments import assignments, never_exposed
from abplatform.store.runs.definitions import latest_runs
from abplatform.store.runs.final_results import final_results_of
from abplatform.store.totals.loading import load_totals
from abplatform.store.totals.measures import CALLS

ALWAYS_SHOWN = ("credits_per_user_day", "credits_per_active_hour")


def take_snapshot(
    database: Database, run: Run, cutoff: int | None, *, now: int, in_full: bool = False
) -> Snapshot:
    """Unless `in_full`, it has only what the kill switch needs: the primary, the guardrails and health."""
    metrics = None if in_full else run.checked_metrics
    return Snapshot(run, load_totals(database, run, cutoff, now=now, metrics=metrics), cutoff, now=now)


class _Judged(NamedTuple):
    comparison: Comparison
    outline: Outline
    health: list[Health]


def _judge_variants(database: Database, run: Run, *, now: int) -> dict[str, _Judged]:
    # A stop freezes both sides of that variant's comparison, so each cutoff has a snapshot of its own.
    cutoffs = {variant: run.cutoff(variant) for variant in run.plan.treatments}
    snapshots = {at: take_snapshot(database, run, at, now=now, in_full=True) for at in set(cutoffs.values())}
    comparisons = [Comparison(snapshots[at], variant) for variant, at in cutoffs.items()]
    better = primaries_shown_better(comparisons)
    checked = ((c, check_health(c.snapshot, [c.variant])) for c in comparisons)
    return {
        c.variant: _Judged(c, decide(c, health, is_better=c.variant in better), health)
        for c, health in checked
    }


def analyse(
    database: Database,
    run: Run,
    *,
    now: int,
    by: Sequence[str] = (),
    trigger: str | None = None,
    days: DateRange = EVERY_DAY,
) -> Results:
    plan, state = run.plan, run.state(now)
    read = exploratory.narrowed(run, days) if days else run
    with database.read() as connection:
        simulated = shared_settings.is_simulated(connection)
        bench = (last := benches.latest(connection, run)) and benches.load(connection, last[0])
        # A draft's variants can have been edited since.
        offline = paired_results.of_bench(bench) if bench and bench.rules.values == run.values else None
        decision, planned_exclusion = (
            decisions.decision_on(connection, run),
            decisions.planned_exclusion(connection, run),
        )
        if final := final_results_of(connection, run):
            return _as_kept(Results.model_validate_json(final), run, by, trigger, days).model_copy(
                update={"state": state, "conclusion": plan.conclusion, "decision": decision}
            )
        record = verdicts.recorded(connection, run) if state != "running" and not days else None
        unexposed = never_exposed(connection, run, {*plan.exclude.users, *planned_exclusion.users})
        overlapping = (other for other in latest_runs(connection).values() if _may_interact(run, other))
        others = [(other, assignments(connection, other)) for other in overlapping]
    judged = _judge_variants(database, read, now=now)
    comparisons = [each.comparison for each in judged.values()]
    latest = max((each.snapshot for each in comparisons), key=lambda snapshot: snapshot.cutoff or math.inf)
    metrics, dimensions = _metrics_to_show(latest), segments.dimensions(database, latest, by)
    # Only the verdict and the scorecard are worked out both ways, and none of the explanations.
    both_ways = not days and left_out(planned_exclusion) != left_out(plan.exclude)
    unedited = replace(run, plan=plan.model_copy(update={"exclude": planned_exclusion}))
    before_edits = _judge_variants(database, unedited, now=now) if both_ways else {}
    planned = [name for name, info in metrics.items() if info.role != "other"]
    forecasts = reported.forecasts(database, run) if state in ("draft", "scheduled") and not days else {}

    def local(instant: int | None) -> datetime | None:
        return None if instant is None else clock.to_datetime(instant, run.zone)

    def variant_result(judgement: _Judged) -> VariantResult:
        comparison, outline, _ = judgement
        name, snapshot, signal = comparison.variant, comparison.snapshot, trigger or plan.trigger
        scores = {metric: comparison.result(metric) for metric in metrics}
        moved = why.why_cost_moved(comparison)
        # It is worked out after the verdict, which it can explain and never change.
        direct = forecasts.get(name) or reported.in_run(comparison, moved)
        if days and outline.verdict != "invalid":
            outline = exploratory.in_place_of_a_verdict(comparison, days)
            scores = {metric: exploratory.without_consequence(score) for metric, score in scores.items()}
        else:
            passing = [
                other for other, each in judged.items() if other != name and each.outline.verdict == "ship"
            ]
            outline = in_context(outline, comparison, passing)
        if revised := record and record.note_on(name, outline.verdict):
            outline = replace(outline, checklist=[*outline.checklist, note(revised.strip())])
        monthly = worth(comparison)
        stop = run.stops.get(name)
        return VariantResult(
            units=snapshot.size(name),
            intended_model=_intended_model(snapshot, name),
            acted=profiles.acted(snapshot, name),
            enrolment=over_time.enrolment(snapshot, name),
            session_credits=session_percentiles(snapshot, name),
            metrics=scores,
            stopped=stop is not None,
            **dict(_with_dollars(outline, comparison, monthly, direct)),
            stop=StopResult.model_validate(vars(stop) | {"at": local(stop.at)}) if stop else None,
            worth=monthly,
            direct=direct,
            why=moved,
            splits={
                dimension: segments.split_by(database, comparison, dimension, planned)
                for dimension in dimensions
            },
            interactions=segments.interactions(comparison, others),
            triggered=triggered(database, comparison, signal, planned, now=now) if signal else None,
            quantiles=quantiles(comparison),
            trend=over_time.up_to_each_day(comparison),
            by_day=over_time.on_each_day(comparison),
            by_days_since_exposure=over_time.by_days_since_exposure(comparison),
            as_planned=exclusions.as_planned(old.comparison, old.outline, planned)
            if (old := before_edits.get(name))
            else None,
        ).fit_to_show()

    control = ControlResult(
        units=latest.size(plan.control),
        intended_model=_intended_model(latest, plan.control),
        acted=profiles.acted(latest, plan.control),
        enrolment=over_time.enrolment(latest, plan.control),
        session_credits=session_percentiles(latest, plan.control),
        metrics={name: plain_value(latest, name, plan.control) for name in metrics},
    )
    is_one_pair = len(judged) == 1 and len(latest.enrolling_arms) == 2
    health, ramp = judged[plan.treatments[0]].health if is_one_pair else check_health(latest), None
    if (step := run.next_step) and state == "running" and not days:
        held = why_held(latest, health) if step.due_at <= now else None
        ramp = NextStep(rollout=step.rollout, due=clock.to_datetime(step.due_at, run.zone), held_because=held)
    return Results(
        experiment=run.key,
        run=run.number,
        state=state,
        simulated=simulated,
        hypothesis=plan.hypothesis,
        owner=plan.owner,
        unit=plan.unit,
        control=plan.control,
        primary=plan.primary,
        judge=plan.judge,
        start=local(run.starts_at),
        end=local(run.cutoff()),
        last_event=local(latest.last_event),
        time_zone=str(run.zone),
        final_look=any(comparison.is_final_look for comparison in comparisons),
        conclusion="" if days else plan.conclusion,
        decision=None if days else decision,
        excluded=exclusions.excluded(plan.exclude, unexposed) if plan.exclude else None,
        excluded_as_planned=exclusions.excluded(planned_exclusion, unexposed) if both_ways else None,
        exploratory=days or None,
        price_changes=over_time.price_changes(latest),
        profiles=profiles.contents(latest),
        metrics=metrics,
        rollout=run.rollout,
        ramp=ramp,
        health=health,
        offline=None if days else offline,
        variants={plan.control: control, **{name: variant_result(each) for name, each in judged.items()}},
    )


def _with_dollars(
    outline: Outline, comparison: Comparison, monthly: Worth | None, direct: DirectSaving | None
) -> Explained:
    """A stop has its own figure and dollars, which the noisy estimates of that moment would blur."""
    if outline.verdict == "invalid":
        return outline.explained()
    savings = saving_checks(direct, with_whole=outline.money is None)
    money = outline.money or (worth_sentence(monthly, comparison) if monthly else None)
    return replace(outline, money=money, checklist=[*outline.checklist, *savings]).explained()


def _as_kept(results: Results, run: Run, by: Sequence[str], trigger: str | None, days: DateRange) -> Results:
    kept = {
        *segments.BREAKDOWNS,
        *(name for variant in results.treatments.values() for name in variant.splits),
    }
    if trigger or days or not {*map(segments.folded, by)} <= {*map(segments.folded, kept)}:
        raise InputError(
            "Retention has deleted this run's events, so its results cannot be split in a new way."
        )
    shown = {name: variant.fit_to_show() for name, variant in results.treatments.items()}
    for name, variant in shown.items():
        if variant.worth and not variant.money:  # stored before a verdict had this sentence
            shown[name] = variant.model_copy(update={"money": worth_sentence(variant.worth)})
    metrics = {  # an earlier release did not say which are costs
        name: info.model_copy(update={"is_cost": run.metrics[name].is_cost}) if name in run.metrics else info
        for name, info in results.metrics.items()
    }
    return results.model_copy(update={"variants": results.variants | shown, "metrics": metrics})


def _may_interact(run: Run, other: Run) -> bool:
    if other.key == run.key or run.plan.holdout or other.plan.holdout:
        return False
    return run.overlaps_in_time(other) and other.plan.unit.contains(run.plan.unit)


def _metrics_to_show(snapshot: Snapshot) -> dict[str, MetricInfo]:
    run = snapshot.run
    reported = [
        name for name in run.metrics if any(snapshot.has_reported(name, arm) for arm in run.plan.variants)
    ]
    groups: list[tuple[Role, list[str]]] = [
        ("primary", [run.plan.primary]),
        ("guardrail", list(snapshot.margins)),
        ("shown", [*(name for name in ALWAYS_SHOWN if name in reported), *run.plan.metrics]),
        ("shown", [name for name, margin in run.plan.guardrails.items() if margin == "watch"]),
        ("other", reported),
    ]
    shown: dict[str, MetricInfo] = {}
    for role, names in groups:
        for name in (name for name in names if name not in shown):
            metric = run.metrics[name]
            shown[name] = MetricInfo(
                label=label(run, name),
                role=role,
                better=metric.better,
                margin=snapshot.margins.get(name),
                is_proportion=metric.is_proportion,
                is_cost=metric.is_cost,
                wait_days=metric.wait / clock.DAY if metric.wait else None,
            )
    return shown


def _intended_model(snapshot: Snapshot, variant: str) -> IntendedModel | None:
    if not (names := intended_models(snapshot.run.values[variant])):
        return None
    calls = snapshot.totals.by_model(CALLS, snapshot.arm(variant))
    on_it = sum(count for model, count in calls.items() if any(is_model(model, name) for name in names))
    return IntendedModel(
        names=names, share_of_calls=on_it / sum(calls.values()) if any(calls.values()) else None
    )
