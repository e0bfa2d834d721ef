"""Put a run's results together."""

from datetime import datetime
from zoneinfo import ZoneInfo

from abplatform import clock
from abplatform.analysis.comparison import Comparison, primaries_shown_better
from abplatform.analysis.health import check_health
from abplatform.analysis.ramp import why_held
from abplatform.analysis.results import (
    ControlResult,
    Health,
    IntendedModel,
    MetricInfo,
    MetricResult,
    NextStep,
    Results,
    Role,
    StopResult,
    TrendPoint,
    VariantResult,
)
from abplatform.analysis.snapshot import Snapshot
from abplatform.analysis.verdict import decide
from abplatform.analysis.wording import label
from abplatform.config.agents import intended_models
from abplatform.config.run import Run
from abplatform.store import shared_settings
from abplatform.store.database import Database
from abplatform.store.measures import CALLS
from abplatform.store.totals import load_totals

ALWAYS_SHOWN = ("credits_per_user_day", "credits_per_active_hour")


def take_snapshot(database: Database, run: Run, cutoff: int | None, *, now: int) -> Snapshot:
    return Snapshot(run, load_totals(database, run, cutoff), cutoff, now=now)


def analyse(database: Database, run: Run, *, now: int) -> Results:
    with database.read() as connection:
        zone = shared_settings.time_zone(connection)
        simulated = shared_settings.is_simulated(connection)
    plan = run.plan
    # A stop freezes both sides of that variant's comparison, so each cutoff has a snapshot of its own.
    cutoffs = {run.cutoff(variant) for variant in plan.treatments}
    snapshots = {cutoff: take_snapshot(database, run, cutoff, now=now) for cutoff in cutoffs}
    latest = snapshots[None if None in cutoffs else max(filter(None, cutoffs))]
    comparisons = [
        Comparison(snapshots[run.cutoff(variant)], variant, now=now) for variant in plan.treatments
    ]
    better = primaries_shown_better(comparisons)
    metrics = _metrics_to_show(latest)

    control = {name: _plain_value(latest, name, plan.control) for name in metrics}
    variants: dict[str, VariantResult | ControlResult] = {
        plan.control: ControlResult(
            units=latest.size(plan.control),
            intended_model=_intended_model(latest, plan.control),
            metrics=control,
        )
    }
    for comparison in comparisons:
        checks = check_health(comparison.snapshot, [comparison.variant])
        variants[comparison.variant] = _variant(
            comparison, metrics, checks, comparison.variant in better, zone
        )

    def local(instant: int | None) -> datetime | None:
        return None if instant is None else clock.to_datetime(instant, zone)

    health, ramp = check_health(latest), None
    if (step := run.next_step) and run.state(now) == "running":
        held = why_held(latest, health) if step.due_at <= now else None
        ramp = NextStep(rollout=step.rollout, due=clock.to_datetime(step.due_at, zone), held_because=held)
    return Results(
        experiment=run.key,
        run=run.number,
        state=run.state(now),
        simulated=simulated,
        hypothesis=plan.hypothesis,
        owner=plan.owner,
        unit=plan.unit,
        control=plan.control,
        primary=plan.primary,
        start=local(run.starts_at),
        end=local(run.cutoff()),
        last_event=local(latest.last_event),
        final_look=any(comparison.is_final_look for comparison in comparisons),
        metrics=metrics,
        rollout=run.rollout,
        ramp=ramp,
        health=health,
        variants=variants,
    )


def _metrics_to_show(snapshot: Snapshot) -> dict[str, MetricInfo]:
    run = snapshot.run
    reported = [
        name for name in run.metrics if any(snapshot.has_reported(name, arm) for arm in run.plan.variants)
    ]
    groups: list[tuple[Role, list[str]]] = [
        ("primary", [run.plan.primary]),
        ("guardrail", list(snapshot.margins)),
        ("shown", [*(name for name in ALWAYS_SHOWN if name in reported), *run.plan.metrics]),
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
            )
    return shown


def _intended_model(snapshot: Snapshot, variant: str) -> IntendedModel | None:
    if (on_it := snapshot.totals.on_intended_model.get(variant)) is None:
        return None
    calls = snapshot.total(CALLS, variant)
    share = snapshot.total(on_it, variant) / calls if calls else None
    return IntendedModel(names=intended_models(snapshot.run.values[variant]), share_of_calls=share)


def _plain_value(snapshot: Snapshot, metric: str, variant: str) -> MetricResult:
    if reason := snapshot.why_unknown(metric, variant):
        return MetricResult(value=None, numerator=None, denominator=None, reason=reason)
    numerator, denominator = (
        snapshot.total(measure, variant) for measure in snapshot.totals.ratios[metric][:2]
    )
    return MetricResult(value=numerator / denominator, numerator=numerator, denominator=denominator)


def _compared_value(comparison: Comparison, metric: str) -> MetricResult:
    snapshot, estimate, gain = comparison.snapshot, comparison.estimate(metric), comparison.gain(metric)
    compared = {
        "control_value": _plain_value(snapshot, metric, snapshot.control).value,
        "direction": None if abs(gain) <= comparison.boundary() else "better" if gain > 0 else "worse",
        "guardrail": comparison.guardrail(metric) if metric in snapshot.margins else None,
    }
    return _plain_value(snapshot, metric, comparison.variant).model_copy(update=compared | vars(estimate))


def _variant(
    comparison: Comparison,
    metrics: dict[str, MetricInfo],
    checks: list[Health],
    is_better: bool,
    zone: ZoneInfo,
) -> VariantResult:
    verdict, summary = decide(comparison, checks, is_better=is_better)
    stop = comparison.run.stops.get(comparison.variant)
    return VariantResult(
        units=comparison.snapshot.size(comparison.variant),
        intended_model=_intended_model(comparison.snapshot, comparison.variant),
        metrics={name: _compared_value(comparison, name) for name in metrics},
        stopped=stop is not None,
        verdict=verdict,
        summary=summary,
        stop=StopResult.model_validate(vars(stop) | {"at": clock.to_datetime(stop.at, zone)})
        if stop
        else None,
        trend=[
            TrendPoint(
                day=clock.to_datetime(at, zone).date(), units=units, effect=e.effect, low=e.low, high=e.high
            )
            for at, units, e in comparison.trend()
        ],
    )
