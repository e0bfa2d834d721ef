"""One randomisation of an experiment: its plan, from the file, and what has happened to it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from functools import cached_property
from typing import Any, Literal, NamedTuple

from pydantic import JsonValue

from abplatform import clock
from abplatform.config.experiment import Experiment
from abplatform.config.metric import Metric, builtin_metrics
from abplatform.days import day_in, fault_of
from abplatform.errors import InputError, quote, unknown
from abplatform.events import Exposure
from abplatform.units import Unit

State = Literal["draft", "scheduled", "running", "stopped", "ended", "shipped"]
WATCHED_TIMES = ("seconds_per_task", "subagent_overlap")  # beside the metrics of quality


@dataclass(frozen=True)
class Stop:
    at: int
    by: str
    reason: str
    evidence: Mapping[str, Any] | None = None  # None for a stop by hand


class Step(NamedTuple):
    rollout: float
    due_at: int


@dataclass(frozen=True)
class Run:
    key: str
    plan: Experiment
    own_metrics: Mapping[str, Metric] = field(default_factory=dict)
    starts_at: int | None = None
    ends_at: int | None = None
    created_at: int = 0
    closed_at: int | None = None  # cut short: shipped, pruned, or followed by another run
    shipped: str | None = None
    plan_edited: bool = False  # what decides the verdict was changed once there was data
    ramped_to: float = 0.0  # by the last ramp step that was taken
    ramped_at: int | None = None  # when the rollout last rose, by a step or by an edit
    reads_from: int = 0  # never stored: an exploratory reading leaves out all usage before this
    zone: tzinfo = UTC
    stops: Mapping[str, Stop] = field(default_factory=dict)

    @property
    def number(self) -> int:
        return self.plan.run

    @cached_property
    def values(self) -> dict[str, JsonValue]:
        return self.plan.values

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        """Every metric that this run's unit can measure."""
        metrics = {**builtin_metrics(), **self.own_metrics}
        return {name: metric for name, metric in metrics.items() if metric.fits(self.plan.unit)}

    @property
    def deciding_metrics(self) -> tuple[str, ...]:
        """The primary and the guardrails."""
        names = (self.plan.primary, *self.plan.margins, *self.plan.watched_guardrails)
        return tuple(name for name in dict.fromkeys(names) if name in self.metrics)

    @cached_property
    def watched_metrics(self) -> tuple[str, ...]:
        """Those in which any harm that is shown gets named."""
        quality = (name for name, metric in self.metrics.items() if metric.is_quality)
        names = dict.fromkeys((*quality, *WATCHED_TIMES, *self.plan.watched_guardrails))
        is_judged = self.plan.goal == "improve"  # a primary that is worse is already a verdict
        return tuple(n for n in names if n in self.metrics and not (is_judged and n == self.plan.primary))

    @property
    def checked_metrics(self) -> tuple[str, ...]:
        """Those that the kill switch holds totals for."""
        return (*self.deciding_metrics, self.plan.unit.cost_metric, *self.watched_metrics)

    @property
    def wait(self) -> int:
        """How long after the end the outcomes that decide the verdict may still come."""
        return max(self.metrics[name].wait or 0 for name in self.deciding_metrics)

    @cached_property
    def excluded_days(self) -> list[tuple[int, int]]:
        """The start and the end of each, in order."""
        starts = {clock.to_instant(day, self.zone) for day in self.plan.exclude.days}
        return [clock.day_around(start, self.zone) for start in sorted(starts)]

    @cached_property
    def first_day(self) -> str:
        return day_in(self.zone, self.starts_at or 0)

    @property
    def rollout(self) -> float:
        return max(self.plan.rollout, self.ramped_to)

    @property
    def next_step(self) -> Step | None:
        """Counted from when the step before was really taken, so a held ramp does not rush to catch up."""
        step = next((step for step in self.plan.ramp if step.rollout > self.rollout), None)
        if step is None or self.starts_at is None:
            return None
        if step.at is not None:
            return Step(step.rollout, clock.to_instant(step.at, self.zone))
        return Step(step.rollout, (self.ramped_at or self.starts_at) + (step.after or 0))

    @property
    def live_treatments(self) -> list[str]:
        return [name for name in self.plan.treatments if name not in self.stops]

    def cutoff(self, variant: str | None = None) -> int | None:
        """When enrolment and analysis end, for the run or for one variant's comparison."""
        stop = self.stops.get(variant) if variant else None
        return min((t for t in (self.ends_at, self.closed_at, stop and stop.at) if t), default=None)

    def overlaps_in_time(self, other: "Run") -> bool:
        if self.starts_at is None or other.starts_at is None:
            return False
        return all((a.cutoff() or math.inf) > (b.starts_at or 0) for a, b in ((self, other), (other, self)))

    def is_enrolling(self, now: int) -> bool:
        cutoff = self.cutoff()
        started = self.starts_at is not None and self.starts_at <= now
        return started and self.closed_at is None and (cutoff is None or now < cutoff)

    def state(self, now: int) -> State:
        if self.shipped is not None:
            return "stopped" if self.shipped in self.stops else "shipped"
        if not self.live_treatments:
            return "stopped"
        if self.is_enrolling(now):
            return "running"
        if self.closed_at is not None:
            return "ended"
        return "draft" if self.starts_at is None else "scheduled" if now < self.starts_at else "ended"


def run_of(placed: Exposure, experiments: Mapping[str, Sequence[Run]]) -> Run:
    return next(run for run in experiments[placed.experiment] if run.number == placed.run)


class UnknownVariantError(InputError):
    def __init__(self, run: Run, exposure: Exposure) -> None:
        super().__init__(unknown("variant", exposure.variant, run.plan.variants))
        self.run, self.user = run, exposure.user


def place_exposure(
    exposure: Exposure, experiments: Mapping[str, Sequence[Run]], day: str | None = None
) -> Exposure:
    """Tie an exposure to its run and unit, or say why it counts for none. Runs come oldest first.

    `day` is that on which its conversation began, if the sender gave one.
    """
    if not (runs := experiments.get(exposure.experiment)):
        raise InputError(f"unknown experiment {quote(exposure.experiment)}: no file of that name was applied")
    if exposure.run is None:
        in_force = (run for run in runs if run.closed_at is None or exposure.time < run.closed_at)
        run = next(in_force, runs[-1])
    elif named := [run for run in runs if run.number == exposure.run]:
        run = named[0]
    else:
        raise InputError(f"run: {runs[-1].key} has no run {exposure.run}; its latest is {runs[-1].number}")

    if exposure.variant not in run.plan.variants:
        raise UnknownVariantError(run, exposure)
    if run.starts_at is None:
        raise InputError(f"{run.key} is a draft: it enrols nobody until its file has a start")
    if exposure.time < run.starts_at:
        raise InputError(f"time: is before the start of {run.key}, {clock.describe(run.starts_at)}")
    if run.plan.unit is Unit.DAY:
        day = day or day_in(run.zone, exposure.time)
        if fault := fault_of(day, first=run.first_day, tomorrow=day_in(run.zone, exposure.time + clock.DAY)):
            raise InputError(f"day: {quote(day)} {fault}")
    if not run.plan.unit.hashed_id(exposure.user, exposure.session, day):
        raise InputError(f"session: is required, because {run.key} randomises sessions")
    return exposure._replace(run=run.number, session=run.plan.unit.stored_session(exposure.session, day))
