"""Before launch: what an experiment could show, found by splitting the team's own past usage at random."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np
from pydantic import BaseModel

from abplatform import clock
from abplatform.analysis.comparison import ALPHA, PROPORTION_UNITS_PER_MARGIN
from abplatform.analysis.harm import FALSE_STOP_RATE, harm_sign
from abplatform.analysis.snapshot import Snapshot
from abplatform.analysis.wording import percent
from abplatform.config.experiment import Experiment
from abplatform.config.metric import METRICS, builtin_metrics
from abplatform.config.run import Run
from abplatform.errors import InputError, unknown
from abplatform.stats.harm import TESTS_PER_GUARDRAIL, harm_tests
from abplatform.stats.ratio import RatioTest
from abplatform.stats.sequential import Floats, Sample, single_look_boundary
from abplatform.store import shared_settings
from abplatform.store.database import Database
from abplatform.store.loading import load_totals
from abplatform.store.versions import span_of_days

WEEKS = (1, 2, 4)
SPLITS, HARM_SPLITS = 300, 40
WANTED_POWER = 0.8
MAX_DAYS = 365
_LOG_CHANGES = np.geomspace(1e-3, math.log(100), 400)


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


class Past:
    """The latest days of stored usage, as if an experiment had begun then and changed nothing."""

    def __init__(self, database: Database, run: Run, days: int) -> None:
        with database.read() as connection:
            ends_at = span_of_days(connection)[1]
        run = replace(run, key="", starts_at=ends_at - days * clock.DAY, stops={})
        self.snapshot = Snapshot(
            run, load_totals(database, run, ends_at, of_everyone=True), None, now=ends_at + clock.DAY
        )
        self.control, self.variant = run.plan.control, run.plan.treatments[0]
        self.units = self.snapshot.size(self.control)
        # The two arms that are compared may hold only a part of the team.
        self._enrolled = run.plan.rollout * (
            self.snapshot.shares[self.control] + self.snapshot.shares[self.variant]
        )

    def why_unknown(self, metric: str) -> str | None:
        reason = self.snapshot.why_unknown(metric, self.control)
        return reason and reason.replace(self.control, "the stored usage", 1)

    def splits(self, metric: str, count: int) -> Iterator[Sample]:
        whole, random = self.snapshot.sample(metric, self.variant), np.random.default_rng(0)
        for _ in range(count):
            split = replace(whole, in_variant=random.random(len(whole.y)) < whole.share)
            yield split.only(random.random(len(whole.y)) < self._enrolled)

    def chances(self, metric: str, thetas: Floats) -> Floats:
        """How often z passes in the better direction when the true ratio is θ times the one tested.

        Scaling the variant by θ is the same as testing unscaled data at 1/θ, so one test serves all sizes.
        """
        sign, passed = -harm_sign(self.snapshot, metric), np.zeros(len(thetas))
        for test in map(RatioTest, self.splits(metric, SPLITS)):
            if test.sample.is_proportion or not test.too_little_data():
                passed += sign * test.z_of(1 / thetas) > single_look_boundary(ALPHA)
        return passed / SPLITS

    def log_harm_stopped(self, metric: str) -> float:
        """By the last look alone, so the kill switch does at least this well."""
        margins = {metric: 0.05} | self.snapshot.margins
        alpha, sign = FALSE_STOP_RATE / (TESTS_PER_GUARDRAIL * len(margins)), harm_sign(self.snapshot, metric)

        def is_stopped(split: Sample, log_harm: float) -> bool:
            harmed = replace(split, y=split.y * np.where(split.in_variant, math.exp(sign * log_harm), 1))
            return any(
                test.shows_harm
                for test in harm_tests(harmed, margin=margins[metric], harm_sign=sign, alpha=alpha)
            )

        sizes = [*_LOG_CHANGES, math.inf]
        needed = [
            sizes[bisect_left(_LOG_CHANGES, True, key=lambda size: is_stopped(split, size))]
            for split in self.splits(metric, HARM_SPLITS)
        ]
        return float(np.quantile(needed, WANTED_POWER, method="higher"))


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
        starts_at, ends_at = span_of_days(connection)
        own = METRICS.validate_json(shared_settings.read(connection, "metrics", "{}"))
        simulated = shared_settings.is_simulated(connection)
    if not (history_days := round((ends_at - starts_at) / clock.DAY)):
        raise InputError("No usage is stored. Import some, or pass --users N to assume a team.")
    if metric is not None and metric not in (known := {**builtin_metrics(), **own}):
        raise InputError(unknown("metric", metric, known))
    if not 0.0001 <= share <= 0.9999 or not (effect is None or 0 < effect < 1):
        raise InputError("The share and the effect must be above 0% and below 100%.")
    units = {}
    for unit in ("user", "session"):
        variants = {"control": {"weight": 1 - share}, "variant": {"weight": share}}
        plan = Experiment.model_validate({"unit": unit, "variants": variants, "primary": "credits_per_task"})
        run = Run("", plan, own)
        units[unit] = _Curve(database, run, metric or plan.cost_metric, history_days, scale).summary(effect)
    return Power(history_days=history_days, simulated=simulated, share=share, effect=effect, units=units)


class _Curve:
    """The smallest effect against the days run: measured within the history, and a power law beyond it."""

    def __init__(self, database: Database, run: Run, metric: str, history_days: int, scale: float) -> None:
        self.metric, self._shrink, self._scale = metric, scale**-0.5, scale
        # Whole weeks only: a span of all the stored days would leave its users no history to adjust for.
        spans = {7 * weeks for weeks in WEEKS if 7 * weeks <= history_days} or {history_days}
        longest = max(spans)
        spans |= {max(longest // 2, 1)} if len(spans) < 2 else set()
        self._pasts = (
            {days: Past(database, run, days) for days in sorted(spans)} if metric in run.metrics else {}
        )
        self._longest = longest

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
                chance = float(np.interp(moved, _LOG_CHANGES, self._chances[nearest]))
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
        return -harm_sign(self._pasts[self._longest].snapshot, self.metric)

    @cached_property
    def _chances(self) -> dict[int, Floats]:
        return {
            days: past.chances(self.metric, np.exp(self._better * _LOG_CHANGES))
            for days, past in self._pasts.items()
        }

    @staticmethod
    def _smallest(chances: Floats) -> float:
        return (
            float(_LOG_CHANGES[np.argmax(chances >= WANTED_POWER)])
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


def guardrail_warnings(database: Database, run: Run) -> list[str]:
    """The guardrails that usage like the stored usage could not measure, or would hardly ever settle."""
    with database.read() as connection:
        starts_at, ends_at = span_of_days(connection)
    if ends_at - starts_at < 7 * clock.DAY:
        return []
    planned = round((run.ends_at - run.starts_at) / clock.DAY) if run.starts_at and run.ends_at else 14
    days = max(min(planned, round((ends_at - starts_at) / clock.DAY), 7 * WEEKS[-1]), 1)
    final_rollout = max([run.rollout, *(step.rollout for step in run.plan.ramp)])
    past = Past(
        database, replace(run, plan=run.plan.model_copy(update={"rollout": final_rollout}), ramped_to=0), days
    )
    warnings = []
    for metric, margin in run.plan.margins.items():
        if reason := past.why_unknown(metric):
            then = (
                "it will block `ship`" if metric in past.snapshot.margins else "this default will be dropped"
            )
            warnings.append(f"{metric} cannot be measured ({reason}), so {then}.")
            continue
        chance = float(
            past.chances(metric, np.array([1 / (1 + harm_sign(past.snapshot, metric) * margin)]))[0]
        )
        split = next(past.splits(metric, 1))
        smaller_arm = min(np.count_nonzero(split.x[arm]) for arm in (split.in_variant, ~split.in_variant))
        if split.is_proportion and smaller_arm * margin < PROPORTION_UNITS_PER_MARGIN:
            chance = 0.0
        if chance < 0.5:
            warnings.append(
                f"{metric} is hard to settle: on {days} days of usage like yours, a variant that leaves it "
                f"unchanged is shown to be inside {percent(margin)} in {percent(chance)} of runs. "
                "See `abplatform power`."
            )
    return warnings
