"""Before launch: what an experiment could show, found by splitting the team's own past usage at random."""

import math

import numpy as np
from pydantic import BaseModel

from abplatform import clock
from abplatform.analysis.planning.aa_splits import LOG_CHANGES, WANTED_POWER
from abplatform.analysis.planning.designs import (
    DAY_COUNTS,
    DEFAULT_EFFECT,
    DESIGNS,
    Design,
    Recommendation,
    assumption_of,
    design_of,
    first_days,
    recommend,
    whole_days,
)
from abplatform.analysis.planning.effort import THOROUGH, Effort
from abplatform.analysis.planning.forecast import WEEKS, Forecast, Goal, spans_of, spans_to_forecast
from abplatform.config.experiment import Experiment
from abplatform.config.metric import METRICS, Metric, builtin_metrics
from abplatform.config.run import Run
from abplatform.errors import InputError, unknown
from abplatform.stats.sequential import Floats
from abplatform.store.db import shared_settings
from abplatform.store.db.database import Database
from abplatform.store.queries.past_usage import PastUsage
from abplatform.store.queries.usual_days import usual_span
from abplatform.units import Unit


class Horizon(BaseModel):
    """Sizes are relative. None means that no size would do, or that it cannot be told."""

    weeks: int
    units: int | None
    smallest_effect: float | None  # found with 80% power at the planned end
    chance_of_finding: float | None  # the effect that was asked about
    harm_stopped: float | None  # on the metric, in 80% of splits
    extrapolated: bool


class UnitPower(BaseModel):
    metric: str
    horizons: list[Horizon] = []
    days_needed: int | None = None
    reason: str | None = None


class Power(BaseModel):
    history_days: int
    simulated: bool
    share: float
    effect: float | None
    units: dict[str, UnitPower]
    designs: list[Design]  # for `effect`, or for a usual one where that is None
    recommendation: Recommendation | None  # None where the stored usage cannot measure the metric


class NoHistoryError(InputError):
    pass


def known_metrics(database: Database) -> dict[str, Metric]:
    return {**builtin_metrics(), **_own_metrics(database)}


def _own_metrics(database: Database) -> dict[str, Metric]:
    with database.read() as connection:
        return METRICS.validate_json(shared_settings.read(connection, "metrics", "{}"))


class Planner:
    """The stored usage, read once for any number of effects."""

    def __init__(
        self,
        database: Database,
        *,
        metric: str | None = None,
        share: float = 0.5,
        scale: float = 1,
        effort: Effort = THOROUGH,
    ) -> None:
        """`scale` asks about a team that many times as large."""
        own, self._known = _own_metrics(database), known_metrics(database)
        with database.read() as connection:
            self.simulated = shared_settings.is_simulated(connection)
        if metric is not None and metric not in self._known:
            raise InputError(unknown("metric", metric, self._known))
        wait = own[metric].wait if metric in own else None
        starts_at, ends_at = usual_span(database, wait or 0)
        self.history_days = round((ends_at - starts_at) / clock.DAY)
        if not self.history_days:
            problem = (
                f"No stored usage is old enough for {metric}" if starts_at and wait else "No usage is stored"
            )
            raise NoHistoryError(f"{problem}. Import some, or pass --users N to assume a team.")
        variants = {"control": {"weight": 1 - share}, "variant": {"weight": share}}
        plans = ({"unit": unit, "variants": variants, "primary": "credits_per_task"} for unit in effort.units)
        runs = [Run("", Experiment.model_validate(plan), own) for plan in plans]
        self.spans = spans_of(self.history_days)
        needed = [m for run in runs for name, m in run.metrics.items() if name in (metric, *run.plan.margins)]
        usage = PastUsage(
            database, runs[0], needed, ends_at=ends_at, days=self.spans[-1], most_users=effort.most_users
        )
        self.is_sampled = usage.scale > 1
        self.units: dict[str, UnitPower] = {}  # without horizons
        self.forecasts: dict[Unit, Forecast] = {}
        for run in runs:
            unit, name = run.plan.unit, metric or run.plan.unit.cost_metric
            reason: str | None = f"{unit}s cannot measure {name}"
            if name in run.metrics:
                measured = spans_to_forecast(unit, self.spans, self.history_days)
                forecast = Forecast(usage, run, name, measured, scale * usage.scale, effort)
                if not (reason := forecast.longest.why_unknown(name)):
                    self.forecasts[unit] = forecast
            self.units[unit] = UnitPower(metric=name, reason=reason)

    def designs(self, effect: float, *, only_days: bool = False) -> list[Design]:
        return [
            design_of(self.forecasts[unit], judge, effect, only_days=only_days)
            if unit in self.forecasts
            else Design(
                unit=unit,
                judge=judge,
                metric=self.units[unit].metric,
                assumption=assumption_of(unit, judge),
                reason=self.units[unit].reason,
            )
            for unit, judge in DESIGNS
            if unit in self.units and (judge == "bill" or self._known[self.units[unit].metric].is_cost)
        ]


def power(
    database: Database,
    *,
    metric: str | None = None,
    effect: float | None = None,
    share: float = 0.5,
    scale: float = 1,
    with_horizons: bool = True,
) -> Power:
    """`effect` is the size of an improvement. `scale` asks about a team that many times as large.

    The horizons take most of the time, and the recommendation does not need them.
    """
    if not 0.0001 <= share <= 0.9999 or not (effect is None or 0 < effect < 1):
        raise InputError("The share and the effect must be above 0% and below 100%.")
    planner = Planner(database, metric=metric, share=share, scale=scale)
    units = dict(planner.units)
    if with_horizons:
        units |= {unit: _unit_power(each, planner.spans, effect) for unit, each in planner.forecasts.items()}
    designs = planner.designs(effect or DEFAULT_EFFECT)
    return Power(
        history_days=planner.history_days,
        simulated=planner.simulated,
        share=share,
        effect=effect,
        units=units,
        designs=designs,
        recommendation=recommend(designs, planner.forecasts, effect or DEFAULT_EFFECT, planner.history_days),
    )


def power_if_any(
    database: Database, metric: str | None, effect: float | None, share: float, *, with_horizons: bool
) -> Power | None:
    """None where no usage is stored."""
    try:
        return power(database, metric=metric, effect=effect, share=share, with_horizons=with_horizons)
    except NoHistoryError:
        return None


def _unit_power(forecast: Forecast, stored: list[int], effect: float | None) -> UnitPower:
    """Of the bill's test of the metric alone, with no guardrail."""
    metric, better = forecast.primary, -forecast.longest.snapshot.harm_sign(forecast.primary)
    spans = {weeks: 7 * weeks if 7 * weeks in stored else stored[-1] for weeks in WEEKS}
    pasts = {days: forecast.past(days) for days in spans.values()}
    chances = {days: past.chances(metric) for days, past in pasts.items()}
    harms = {days: past.log_harm_stopped(metric) for days, past in pasts.items()}
    horizons = []
    for weeks, days in spans.items():
        # Beyond the history, and for a larger team, sizes shrink with the root of the evidence.
        is_measured = days == 7 * weeks
        growth = 1 if is_measured else forecast.growth(metric, "bill", np.array([7 * weeks]))[0, 0] or 1
        shrink = (growth * forecast.scale) ** -0.5
        size, chance = _smallest(chances[days]) * shrink, None
        if effect is not None and math.isfinite(size):
            chance = float(np.interp(abs(math.log1p(better * effect)) / shrink, LOG_CHANGES, chances[days]))
        horizons.append(
            Horizon(
                weeks=weeks,
                units=round(pasts[days].units * forecast.scale) if is_measured else None,
                smallest_effect=_relative(better * size),
                chance_of_finding=chance,
                harm_stopped=_relative(-better * pasts[days].shrunk_harm(metric, harms[days], shrink)),
                extrapolated=not is_measured,
            )
        )
    days_needed = (
        first_days(forecast.hurdles(Goal("bill", effect, {}), DAY_COUNTS))[0] if effect else math.inf
    )
    return UnitPower(metric=metric, horizons=horizons, days_needed=whole_days(days_needed))


def _smallest(chances: Floats) -> float:
    return (
        float(LOG_CHANGES[np.argmax(chances >= WANTED_POWER)]) if chances.max() >= WANTED_POWER else math.inf
    )


def _relative(log_change: float) -> float | None:
    return math.expm1(log_change) if math.isfinite(log_change) else None
