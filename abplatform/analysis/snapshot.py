"""A run's arms as they stood at one cutoff, ready to be compared."""

import copy
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from abplatform import clock
from abplatform.analysis.assignment import misassigned
from abplatform.config.run import Run
from abplatform.flags.buckets import planned_shares
from abplatform.stats.sequential import Floats, Ints, Mask, Sample
from abplatform.store.totals.measures import (
    DAYS,
    LAST_TIME,
    SESSIONS,
    UNITS,
    UNPRICED_ROWS,
    USAGE_ROWS,
    Measure,
)
from abplatform.store.totals.unit_totals import Totals
from abplatform.units import Unit

MAX_UNPRICED_SHARE = 0.01
YOUNG_FOR = clock.HOUR


class Snapshot:
    def __init__(self, run: Run, totals: Totals, cutoff: int | None, *, now: int) -> None:
        self.run, self.totals, self.cutoff = run, totals, cutoff
        self.now, self.as_of = now, min(now, cutoff or now)
        self.control = run.plan.control
        self.units = f"{run.plan.unit.noun}s"
        self.shares = planned_shares(run.plan, run.rollout)
        self.misassigned = misassigned(run, totals)  # and so in no arm
        arm = np.where(self.misassigned, -1, totals.variant)
        self._arms = {name: arm == index for index, name in enumerate(run.plan.variants)}
        # A faster variant spends the same money sooner, so a day or a session needs time to end.
        self._settled_at: Ints | None = None
        if not run.plan.unit.is_whole_user:
            is_by_day = run.plan.unit is Unit.DAY
            self._settled_at = totals.own_day_ends_at if is_by_day else totals.exposed_at + YOUNG_FOR
        self._sums: dict[tuple[Measure, str], float] = {}
        self.last_event = int(totals.per_unit(LAST_TIME).max(initial=0)) or None

    def arm(self, variant: str) -> Mask:
        mask: Mask = self._arms[variant]
        return mask

    def within(self, units: Mask) -> "Snapshot":
        part = copy.copy(self)
        part.margins, part._sums = self.margins, {}
        part._arms = {name: arm & units for name, arm in self._arms.items()}
        return part

    def with_totals(self, totals: Totals) -> "Snapshot":
        """Of a part of the same units' events."""
        part = copy.copy(self)
        part.margins, part._sums, part.totals = self.margins, {}, totals
        return part

    def with_young_units(self) -> "Snapshot":
        everyone = copy.copy(self)
        everyone._settled_at = None
        return everyone

    def with_unfinished_days(self) -> "Snapshot":
        """For the kill switch, which cannot wait for midnight, and tells speed from harm in other ways."""
        if self._settled_at is not self.totals.own_day_ends_at:
            return self
        sooner = copy.copy(self)
        sooner._settled_at = np.minimum(self._settled_at, self.totals.exposed_at + YOUNG_FOR)
        return sooner

    @property
    def tested_units(self) -> str:
        """For a message that there are too few, which must not seem to overlook the young ones."""
        tested = self.tested()
        if 2 * np.count_nonzero(tested) >= len(tested):
            return self.units
        is_by_day = self._settled_at is self.totals.own_day_ends_at
        return f"finished {self.units}" if is_by_day else f"{self.units} over an hour old"

    def harm_sign(self, metric: str) -> int:
        return 1 if self.run.metrics[metric].better == "lower" else -1

    def share_of(self, variant: str) -> float:
        return self.shares[variant] / (self.shares[variant] + self.shares[self.control])

    def marked(self, variant: str, marked: ArrayLike, *, among: Mask | None = None) -> Sample:
        """For comparing the arms' shares of units that have some property."""
        sample, compared = self.sample_of(UNITS, UNITS, variant), self.compared(variant)
        x = sample.x if among is None else among[compared].astype(float)
        return replace(sample, y=np.asarray(marked, dtype=float)[compared], x=x)

    def size(self, variant: str) -> int:
        return int(np.count_nonzero(self.arm(variant)))

    def total(self, measure: Measure, variant: str) -> float:
        if (measure, variant) not in self._sums:
            self._sums[measure, variant] = float(
                self.totals.per_unit(measure).compress(self.arm(variant)).sum()
            )
        return self._sums[measure, variant]

    @cached_property
    def enrolling_arms(self) -> list[str]:
        """The control, and the variants that no earlier stop had closed."""
        ends = {name: self.run.cutoff(name) for name in self.run.plan.variants}
        return [name for name, end in ends.items() if end is None or (self.cutoff and end >= self.cutoff)]

    @cached_property
    def margins(self) -> dict[str, float]:
        """The guardrails in force: a default that control has never reported is dropped."""
        plan = self.run.plan
        droppable = plan.default_margins.keys() - {plan.primary}
        return {
            n: m for n, m in plan.margins.items() if n not in droppable or self.has_reported(n, self.control)
        }

    def has_reported(self, metric: str, variant: str) -> bool:
        ratio = self.totals.ratios[metric]
        if ratio.unreported or (
            not self.total(USAGE_ROWS, variant) and self.run.metrics[metric].uses_credits
        ):
            return False
        return self.total(ratio.denominator, variant) > 0

    def why_unknown(self, metric: str, variant: str) -> str | None:
        if not self.size(variant):
            return f"{variant} has no {self.units} yet"
        if self.run.reads_from and self.last_event is None:
            return "nobody has any usage on these days"
        if not self.has_reported(metric, variant):
            return self.totals.ratios[metric].unreported or f"{variant} has no events that measure it"
        if self.unpriced_share(variant) > MAX_UNPRICED_SHARE and self.run.metrics[metric].uses_credits:
            return f"over 1% of the calls of {variant} have no known price"
        return None

    def unpriced_share(self, variant: str) -> float:
        return self.total(UNPRICED_ROWS, variant) / (self.total(USAGE_ROWS, variant) or 1)

    def sample(
        self, metric: str, variant: str, *, until: int | None = None, days: Mask | None = None
    ) -> Sample:
        numerator, denominator, _ = self.totals.ratios[metric]
        defined, unit = self.run.metrics[metric], self.run.plan.unit
        sample = self.sample_of(
            numerator, denominator, variant, is_proportion=defined.is_proportion, until=until, days=days
        )
        if unit.is_whole_user:
            return replace(sample, is_cost=defined.is_cost)
        return replace(
            self.within_users(sample, variant, until),
            favours_nearest=defined.is_cost and denominator.operation != self._one_for_each_unit.operation,
            is_cost=defined.is_cost,
        )

    def within_users(self, sample: Sample, variant: str, until: int | None = None) -> Sample:
        """Its tests then compare each day or session with its user's others."""
        return replace(sample, began_at=self.totals.exposed_at[self.compared(variant, until)])

    def sample_of(
        self,
        y: Measure,
        x: Measure,
        variant: str,
        *,
        is_proportion: bool = False,
        until: int | None = None,
        days: Mask | None = None,
    ) -> Sample:
        """Both arms' units at the latest prices, up to the end of the day `until`, or over some `days`."""
        totals = self.totals
        if days is None and until is not None:
            days = totals.day_ends_at <= until
        everyone = Sample(
            y=totals.at_latest_prices(y, days=days),
            x=totals.at_latest_prices(x, days=days),
            in_variant=self.arm(variant),
            history_y=totals.history(y),
            history_x=totals.history(x),
            history_weight=self._history_weight(until) if until else self._whole_history_weight,
            share=self.share_of(variant),
            is_proportion=is_proportion,
            user=None if self.run.plan.unit.is_whole_user else totals.user,
        )
        return everyone.only(self.compared(variant, until))

    def compared(self, variant: str, until: int | None = None) -> Mask:
        return (self.arm(variant) | self.arm(self.control)) & self.tested(until)

    def tested(self, until: int | None = None) -> Mask:
        exposed_at = self.totals.exposed_at
        if self._settled_at is not None:
            return self._settled_at <= min(self.as_of, until or self.as_of)
        return exposed_at < until if until else np.ones(len(exposed_at), dtype=bool)

    @cached_property
    def _whole_history_weight(self) -> Floats:
        return self._history_weight(None)

    @property
    def _one_for_each_unit(self) -> Measure:
        return {Unit.USER: UNITS, Unit.DAY: DAYS, Unit.SESSION: SESSIONS}[self.run.plan.unit]

    def _history_weight(self, until: int | None) -> Floats:
        if not self.run.plan.unit.is_whole_user:
            return 1 / np.maximum(self.totals.history(self._one_for_each_unit), 1)
        # Time is counted to the last event, so that results move only when the data does.
        horizon = min(self.last_event or 0, until or self.last_event or 0)
        return 1 + np.maximum(horizon - self.totals.exposed_at, 0) / clock.DAY
