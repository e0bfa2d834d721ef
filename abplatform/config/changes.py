"""What applying an experiment file does to the stored run, and the edits that it must refuse."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import datetime, tzinfo

from abplatform import clock
from abplatform.config.exclusion import Exclusion
from abplatform.config.experiment import Experiment
from abplatform.config.fields import Place, PlacedError, format_percent
from abplatform.config.metric import Metric, builtin_metrics
from abplatform.config.run import Run
from abplatform.errors import quote, unknown


def new_run(key: str, plan: Experiment, own_metrics: Mapping[str, Metric], *, zone: tzinfo, now: int) -> Run:
    run = Run(
        key,
        plan,
        _metrics_used(plan, own_metrics),
        starts_at=_instant(plan.start, zone),
        ends_at=_instant(plan.end, zone),
        created_at=now,
        closed_at=None if plan.ship is None else now,
        shipped=plan.ship,
        zone=zone,
    )
    if run.starts_at and run.ends_at and run.ends_at <= run.starts_at:
        raise PlacedError("end: must be later than start.", "end")
    return run


def check_layer(run: Run, others: Iterable[Run], *, now: int) -> None:
    """Refuse a share of a layer that another member has at the same time."""
    for other in others:
        mine, theirs = run.plan.layer, other.plan.layer
        if other.key == run.key or not mine or not theirs or mine.name != theirs.name:
            continue
        if (
            run.closed_at
            or other.state(now) in ("ended", "shipped", "stopped")
            or (run.cutoff() or now + 1) <= now
        ):
            continue
        if run.starts_at and other.starts_at and not run.overlaps_in_time(other):
            continue
        if other.plan.unit != run.plan.unit:
            raise PlacedError(
                f"layer: {other.key} is in this layer and has `unit: {other.plan.unit}`. "
                "All experiments in a layer need the same unit.",
                "layer",
            )
        if max(mine.buckets[0], theirs.buckets[0]) < min(mine.buckets[1], theirs.buckets[1]):
            taken = " to ".join(map(format_percent, theirs.share))
            raise PlacedError(
                f"layer: {other.key} already has {taken} of {quote(mine.name)}. Choose a share outside that.",
                "layer",
                "share",
            )


def handed_over(earlier: Run, later: Run, *, now: int) -> Run:
    """Close a run because its successor was applied."""
    if later.number < earlier.number:
        raise PlacedError(f"run: cannot fall from {earlier.number} to {later.number}.", "run")
    # Where both runs describe the past, the later one's start is all that says when it took over.
    in_the_past = (
        earlier.starts_at and later.starts_at and earlier.starts_at < later.starts_at < earlier.created_at
    )
    closed_at = later.starts_at if in_the_past else now
    return replace(earlier, closed_at=earlier.closed_at or closed_at, shipped=None)


def edited(stored: Run, wanted: Run, *, has_exposures: bool, now: int) -> Run:
    """The stored run with the file's edits, keeping all that has happened to it."""
    run = replace(
        wanted,
        # A date keeps the instant that it first had, even if the time zone changes later.
        starts_at=stored.starts_at if wanted.plan.start == stored.plan.start else wanted.starts_at,
        ends_at=stored.ends_at if wanted.plan.end == stored.plan.end else wanted.ends_at,
        created_at=stored.created_at,
        stops=stored.stops,
        ramped_to=stored.ramped_to,
        ramped_at=now if has_exposures and wanted.plan.rollout > stored.rollout else stored.ramped_at,
    )
    if run.shipped in stored.stops and run.shipped != stored.shipped:
        raise PlacedError(f"ship: {quote(run.shipped)} was stopped. Fix it and raise `run` first.", "ship")
    if not (has_exposures or stored.stops):
        if _pulls_back(stored, run):
            run = replace(run, ramped_to=0.0, ramped_at=now)
        return replace(run, closed_at=run.closed_at and (stored.closed_at or run.closed_at))
    if change := _change_that_mixes_arms(stored, run, now):
        what, place = change
        why = "has exposures" if has_exposures else "has a stopped variant"
        advice = f"Set `run: {run.number + 1}` to start afresh."
        if place == ("rollout",):
            advice += (
                f" The new run then starts at {format_percent(run.plan.rollout)}. To give everybody the"
                " control instead, use `abplatform stop`. To keep this run going, set"
                f" `rollout: {format_percent(stored.rollout)}`."
            )
        raise PlacedError(f"run {run.number} {why}, so {what}. {advice}", *place)
    return replace(
        run,
        # An end moved into the past takes the variants away now, and that cannot be undone either.
        closed_at=stored.closed_at
        or run.closed_at
        or (now if stored.is_enrolling(now) > run.is_enrolling(now) else None),
        plan_edited=stored.plan_edited or _deciding_parts(stored) != _deciding_parts(run),
    )


def _change_that_mixes_arms(stored: Run, run: Run, now: int) -> tuple[str, Place] | None:
    before, after = stored.plan, run.plan
    if list(before.variants) != list(after.variants):
        return "its variants and their order cannot change", ("variants",)
    for name in after.variants:
        if json.dumps(stored.values[name], sort_keys=True) != json.dumps(run.values[name], sort_keys=True):
            return f"the value of {quote(name)} cannot change", ("variants", name, "value")
        if abs(before.shares[name] - after.shares[name]) > 1e-12:
            return "its weights cannot change", ("variants", name, "weight")
    if before.unit != after.unit:
        return "its unit cannot change", ("unit",)
    if (before.layer, before.holdout) != (after.layer, after.holdout):
        key = "layer" if before.layer != after.layer else "holdout"
        return "its `layer` and `holdout` cannot change", (key,)
    if stored.starts_at != run.starts_at:
        return "its start cannot change", ("start",)
    if _pulls_back(stored, run):
        return f"its rollout cannot fall below {format_percent(stored.rollout)}", ("rollout",)
    served_to_its_end = stored.ends_at and stored.created_at < stored.ends_at <= now
    if served_to_its_end and stored.ends_at and (run.ends_at is None or run.ends_at > stored.ends_at):
        return "its end cannot move later. The end has passed, and everybody is back on the control", ("end",)
    return None


def _pulls_back(stored: Run, run: Run) -> bool:
    """Whether the file lowers `rollout`, or no longer reaches the share that a ramp has got to."""
    highest = max([run.plan.rollout, *(step.rollout for step in run.plan.ramp)])
    is_over = stored.closed_at or run.closed_at
    return run.plan.rollout < stored.plan.rollout or (highest < stored.rollout and not is_over)


def _deciding_parts(run: Run) -> object:
    plan = run.plan
    guardrails = plan.margins | plan.guardrails  # `off` decides too: it lets a watched metric be worse
    names = (plan.primary, *(name for name, margin in guardrails.items() if margin is not None))
    metrics = {name: run.metrics[name].model_dump(exclude={"label"}) for name in names}
    rules = plan.primary, plan.judge, plan.goal, guardrails, plan.min_days, plan.assignment
    return run.ends_at, rules, metrics, left_out(plan.exclude)


def left_out(exclusion: Exclusion) -> object:
    """Equal for two exclusions that differ only in their order."""
    where = {key: set(values) for key, values in exclusion.where.items()}
    return set(exclusion.users), where, set(exclusion.days)


def _metrics_used(plan: Experiment, own_metrics: Mapping[str, Metric]) -> dict[str, Metric]:
    """The team's own that the file names, and those of quality, which are watched in any case."""
    known = {**builtin_metrics(), **own_metrics}
    places: list[tuple[str, Place]] = [(plan.primary, ("primary",))]
    places += [(name, ("guardrails", name)) for name in plan.guardrails]
    places += [(name, ("metrics", index)) for index, name in enumerate(plan.metrics)]
    for name, place in places:
        if name not in known:
            raise PlacedError(unknown("metric", name, known), *place)
        if place[0] == "guardrails" and plan.guardrails[name] is None:
            continue
        if not known[name].fits(unit := plan.unit):
            message = (
                f"{name} is measured per user, so it does not work with `unit: {unit}`. "
                f"Try {unit.cost_metric}."
            )
            raise PlacedError(message, *place)
        if place[0] == "guardrails" and known[name].better == "higher" and plan.margins.get(name, 0) >= 1:
            raise PlacedError(f"{name} cannot fall by 100% or more. Use a smaller margin, or off.", *place)
    if plan.judge == "average_user" and not known[plan.primary].is_cost:
        raise PlacedError(
            f"judge: average_user needs a cost as the primary metric, and {plan.primary} is not a cost. "
            "Remove `judge`, or choose a cost.",
            "judge",
        )
    if plan.goal == "no_harm" and not plan.margins:
        raise PlacedError("goal: no_harm needs at least one guardrail.", "goal")
    named = {name for name, _ in places}
    return {name: metric for name, metric in own_metrics.items() if name in named or metric.is_quality}


def _instant(moment: datetime | None, zone: tzinfo) -> int | None:
    return None if moment is None else clock.to_instant(moment, zone)
