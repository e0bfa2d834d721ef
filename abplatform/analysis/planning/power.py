"""Before launch: what an experiment could show, found by splitting the team's own past usage at random."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
from pydantic import BaseModel

from abplatform import clock
from abplatform.analysis.planning.aa_splits import LOG_CHANGES, WANTED_POWER, AASplits
from abplatform.config.experiment import Experiment
from abplatform.config.metric import METRICS, builtin_metrics
from abplatform.config.run import Run
from abplatform.errors import InputError, unknown
from abplatform.stats.sequential import Floats
from abplatform.store.db import shared_settings
from abplatform.store.db.database import Database
from abplatform.store.queries.past_usage import PastUsage, mature_span
from abplatform.units import Unit

WEEKS = (1, 2, 4)
MAX_DAYS = 365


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


def power(
    database: Database,
    *,
    metric: str | None = None,
    effect: float | None = None,
    share: float = 0.5,
    scale: float = 1,
) -> Power:
    """`effect` is the size of an improvement. `scale` asks about a team that many times as large."""
    with database.read() as connection:
        own = METRICS.validate_json(shared_settings.read(connection, "metrics", "{}"))
        wait = own[metric].wait if metric in own else None
        starts_at, ends_at = mature_span(connection, wait or 0)
        simulated = shared_settings.is_simulated(connection)
    if not (history_days := round((ends_at - starts_at) / clock.DAY)):
        problem = (
            f"No stored usage is old enough for {metric}" if starts_at and wait else "No usage is stored"
        )
        raise InputError(f"{problem}. Import some, or pass --users N to assume a team.")
    if metric is not None and metric not in (known := {**builtin_metrics(), **own}):
        raise InputError(unknown("metric", metric, known))
    if not 0.0001 <= share <= 0.9999 or not (effect is None or 0 < effect < 1):
        raise InputError("The share and the effect must be above 0% and below 100%.")
    variants = {"control": {"weight": 1 - share}, "variant": {"weight": share}}
    plans = ({"unit": unit, "variants": variants, "primary": "credits_per_task"} for unit in Unit)
    runs, spans = [Run("", Experiment.model_validate(plan), own) for plan in plans], _spans(history_days)
    needed = [m for run in runs for name, m in run.metrics.items() if name in (metric, *run.plan.margins)]
    usage = PastUsage(database, runs[0], needed, ends_at=ends_at, days=max(spans))
    units: dict[str, UnitPower] = {
        run.plan.unit: _Curve(usage, run, metric or run.plan.unit.cost_metric, spans, scale).summary(effect)
        for run in runs
    }
    return Power(history_days=history_days, simulated=simulated, share=share, effect=effect, units=units)


def _spans(history_days: int) -> list[int]:
    # Whole weeks only: a span of all the stored days would leave its users no history to adjust for.
    spans = {7 * weeks for weeks in WEEKS if 7 * weeks <= history_days} or {history_days}
    return sorted(spans if len(spans) > 1 else spans | {max(max(spans) // 2, 1)})


class _Curve:
    """The smallest effect against the days run: measured within the history, and a power law beyond it."""

    def __init__(self, usage: PastUsage, run: Run, metric: str, spans: Sequence[int], scale: float) -> None:
        self.metric, self._shrink, self._scale, self._longest = metric, scale**-0.5, scale, max(spans)
        self._pasts = {days: AASplits(usage, run, days, metric) for days in spans if metric in run.metrics}

    def summary(self, effect: float | None) -> UnitPower:
        if not self._pasts:
            return UnitPower(metric=self.metric, reason="sessions cannot measure it")
        if reason := self._pasts[self._longest].why_unknown(self.metric):
            return UnitPower(metric=self.metric, reason=reason)
        wanted = None if effect is None else abs(math.log(1 + self._better * effect))
        smallest = {days: self._shrink * self._smallest(chances) for days, chances in self._chances.items()}
        harm = {days: past.log_harm_stopped(self.metric) for days, past in self._pasts.items()}
        horizons = []
        for weeks in WEEKS:
            past, size = self._pasts.get(7 * weeks), _at(smallest, 7 * weeks)
            chance = None
            if wanted is not None and math.isfinite(size):
                # Beyond the history, the longest span's curve is moved along with the smallest effect.
                nearest = 7 * weeks if past else self._longest
                moved = wanted / self._shrink * smallest[nearest] / size
                chance = float(np.interp(moved, LOG_CHANGES, self._chances[nearest]))
            margin = math.log(1.05)
            stopped = margin + (_at(harm, 7 * weeks) - margin) * self._shrink
            horizons.append(
                Horizon(
                    weeks=weeks,
                    units=round(past.units * self._scale) if past else None,
                    smallest_effect=_relative(self._better * size),
                    chance_of_finding=chance,
                    harm_stopped=_relative(-self._better * stopped),
                    extrapolated=past is None,
                )
            )
        enough = (
            days for days in range(1, MAX_DAYS + 1) if wanted is not None and _at(smallest, days) <= wanted
        )
        return UnitPower(metric=self.metric, horizons=horizons, days_needed=next(enough, None))

    @property
    def _better(self) -> int:
        return -self._pasts[self._longest].snapshot.harm_sign(self.metric)

    @cached_property
    def _chances(self) -> dict[int, Floats]:
        return {
            days: past.chances(self.metric, np.exp(self._better * LOG_CHANGES))
            for days, past in self._pasts.items()
        }

    @staticmethod
    def _smallest(chances: Floats) -> float:
        return (
            float(LOG_CHANGES[np.argmax(chances >= WANTED_POWER)])
            if chances.max() >= WANTED_POWER
            else math.inf
        )


def _at(sizes: Mapping[int, float], days: int) -> float:
    known = {span: size for span, size in sizes.items() if math.isfinite(size)}
    if days in sizes or not known:
        return sizes.get(days, math.inf)
    spans, logs = np.log(list(known)), np.log(list(known.values()))
    if min(known) < days < max(known):
        return float(np.exp(np.interp(math.log(days), spans, logs)))
    # More days help by no more than their root, and with users as the unit by much less.
    slope = float(np.clip(np.polyfit(spans, logs, 1)[0], -0.5, 0)) if len(known) > 1 else 0.0
    edge, slope = (max(known), slope) if days > max(known) else (min(known), -0.5)
    return float(known[edge] * (days / edge) ** slope)


def _relative(log_change: float) -> float | None:
    return math.expm1(log_change) if math.isfinite(log_change) else None
