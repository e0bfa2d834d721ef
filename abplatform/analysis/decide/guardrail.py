"""What the kill switch tests for one guardrail, allowing for unpriced calls and for work in progress."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from abplatform import clock
from abplatform.analysis.snapshot import Snapshot
from abplatform.stats.harm import TESTS_PER_GUARDRAIL, HarmTest, Whose, harm_tests, size_of_harm
from abplatform.stats.sequential import Floats, Sample
from abplatform.store.totals.measures import CREDITS, LAST_USAGE_TIME, UNPRICED_ROWS, USAGE_ROWS, Measure

FALSE_STOP_RATE = 0.05
# Gross harm is far from its null, so its tests need little of that rate.
GROSS_TESTS_SHARE = 0.1
# A variant that is twice as fast has spent up to twice as much, in however many calls.
GROSS_RISE = 2
# Long tasks end later and fail more often, so speed moves an early rate of success a little.
GROSS_FALL = 0.75
# Models differ this much in price. Control's priced calls may be only those of its cheap helper model.
UNPRICED_TIMES_CONTROL, UNPRICED_TIMES_VARIANT = 25, 10
IDLE_AFTER = 30 * clock.MINUTE
# Below this share of control's total, what its work in progress has yet to spend fits in a usual margin.
IN_PROGRESS_SHARE = 0.1


class Outcome(NamedTuple):
    tests: list[HarmTest]
    alpha: float
    is_gross: bool

    @property
    def whose(self) -> Whose:
        """The test that showed the harm."""
        return next(test.name for test in self.tests if test.shows_harm)


def alpha_per_test(snapshot: Snapshot, guardrails: int, *, is_gross: bool = False) -> float:
    plan = snapshot.run.plan
    for_gross = 0 if plan.unit.is_whole_user else GROSS_TESTS_SHARE
    share = for_gross if is_gross else 1 - for_gross
    return FALSE_STOP_RATE * share / (guardrails * len(plan.treatments) * TESTS_PER_GUARDRAIL)


@dataclass(frozen=True)
class Guardrail:
    snapshot: Snapshot
    metric: str
    variant: str

    def shown_harm(self) -> Outcome | None:
        """At the margin among the units that have settled, or else gross harm among all of them."""
        snapshot, margin = self.snapshot, self.snapshot.margins[self.metric]
        if not all(snapshot.has_reported(self.metric, arm) for arm in (self.variant, snapshot.control)):
            return None
        alpha = alpha_per_test(snapshot, len(snapshot.margins))
        if _any_passes(tests := self.tests(margin, alpha)) and not self.may_be_speed(margin, alpha):
            return Outcome(tests, alpha, is_gross=False)
        if not self.has_gross_tests or snapshot.tested().all():
            return None
        everyone = replace(self, snapshot=snapshot.with_young_units())
        alpha = alpha_per_test(snapshot, len(snapshot.margins), is_gross=True)
        gross = GROSS_RISE * (1 + margin) - 1 if self._sign > 0 else 1 - GROSS_FALL * (1 - margin)
        if _any_passes(tests := everyone.tests(gross, alpha)) and (
            not self._accumulates or everyone._work_is_dearer(margin, alpha, at_least=GROSS_RISE)
        ):
            return Outcome(tests, alpha, is_gross=True)
        return None

    def size(self, outcome: Outcome) -> float | None:
        """The relative change, as the test that showed the harm sees it."""
        tested = replace(self, snapshot=self.snapshot.with_young_units()) if outcome.is_gross else self
        margin = self.snapshot.margins[self.metric]
        return size_of_harm(
            tested._sample(), outcome.whose, margin=margin, harm_sign=self._sign, alpha=outcome.alpha
        )

    def tests(self, margin: float, alpha: float) -> list[HarmTest]:
        return harm_tests(self._sample(), margin=margin, harm_sign=self._sign, alpha=alpha)

    def may_be_speed(self, margin: float, alpha: float) -> bool:
        """Whether the variant's excess may only be work that control has yet to do."""
        return self.is_in_progress and not self._work_is_dearer(margin, alpha, at_least=1)

    @property
    def has_gross_tests(self) -> bool:
        """Not a mean such as seconds per task: a faster variant has finished its long tasks sooner."""
        counts = self.snapshot.totals.ratios[self.metric].numerator.operation == "count"
        return self._accumulates or (counts and self.snapshot.run.metrics[self.metric].is_proportion)

    @property
    def is_in_progress(self) -> bool:
        """Whether much of control's total is of units that began in the last day, and may still be busy."""
        if not self._accumulates:
            return False
        snapshot, totals = self.snapshot, self.snapshot.totals
        age, idle = snapshot.as_of - totals.exposed_at, snapshot.as_of - totals.per_unit(LAST_USAGE_TIME)
        control = snapshot.arm(snapshot.control) & snapshot.tested()
        busy = control & ((age < clock.HOUR) | ((age < clock.DAY) & (idle < IDLE_AFTER)))
        y = totals.per_unit(totals.ratios[self.metric].numerator)
        return bool(busy.any() and y @ busy >= IN_PROGRESS_SHARE * (y @ control))

    @property
    def _sign(self) -> int:
        return self.snapshot.harm_sign(self.metric)

    @property
    def _accumulates(self) -> bool:
        per = self.snapshot.run.metrics[self.metric].denominator
        return self._sign > 0 and per in ("users", "user_days", "sessions")

    def _sample(self) -> Sample:
        """Unpriced calls are charged a high price wherever leaving them out would invent harm."""
        snapshot, sample = self.snapshot, self.snapshot.sample(self.metric, self.variant)
        numerator, denominator, _ = snapshot.totals.ratios[self.metric]

        def charged(values: Floats, measure: Measure, sign: int) -> Floats:
            arm = snapshot.control if sign > 0 else self.variant
            if (measure.operation, measure.field) != ("sum", "credits") or not snapshot.unpriced_share(arm):
                return values
            calls = (snapshot.totals.per_unit(UNPRICED_ROWS) * snapshot.arm(arm))[
                snapshot.compared(self.variant)
            ]
            return values + calls * unpriced_call_price(snapshot, self.variant)

        return replace(
            sample, y=charged(sample.y, numerator, self._sign), x=charged(sample.x, denominator, -self._sign)
        )

    def _work_is_dearer(self, margin: float, alpha: float, *, at_least: float) -> bool:
        """Speed does more work at the same price. Harm raises the price of a call, or of a finished task.

        Later work has a longer context, so the price may rise as many times as the amount of work did.
        """
        snapshot, spent, ratios = self.snapshot, self._sample(), self.snapshot.totals.ratios
        calls = snapshot.sample_of(USAGE_ROWS, USAGE_ROWS, self.variant)
        per_call = replace(spent, x=calls.x, history_x=calls.history_x)
        theta = (1 + margin) * max(_times_more_work(calls), at_least)
        if _any_passes(harm_tests(per_call, margin=theta - 1, harm_sign=1, alpha=alpha)):
            return True
        # Some clients send a task as it begins. One with an outcome or a duration has ended.
        for name in ("task_success_rate", "seconds_per_task"):
            if name in snapshot.margins and not ratios[name].unreported:
                tasks = snapshot.sample_of(ratios[name].denominator, ratios[name].denominator, self.variant)
                # Turned over, since a variant that loops finishes nothing.
                per_credit = replace(tasks, x=spent.y, history_x=spent.history_y)
                theta = (1 + margin) * GROSS_RISE * max(_times_more_work(tasks), 1)
                tests = harm_tests(per_credit, margin=1 - 1 / theta, harm_sign=-1, alpha=alpha)
                if _any_passes([test for test in tests if test.name == "typical_unit"]):
                    return True
        return False


def unpriced_call_price(snapshot: Snapshot, variant: str) -> float:
    """The most that an unpriced call is taken to cost."""
    totals = snapshot.totals
    priced = totals.per_unit(USAGE_ROWS) - totals.per_unit(UNPRICED_ROWS)

    def mean_price(arm: str) -> float:
        credits, calls = (
            np.bincount(totals.user, v * snapshot.arm(arm)) for v in (totals.per_unit(CREDITS), priced)
        )
        top = credits.argmax()  # one user must not set it
        return float((credits.sum() - credits[top]) / (calls.sum() - calls[top] or 1))

    return max(
        UNPRICED_TIMES_CONTROL * mean_price(snapshot.control), UNPRICED_TIMES_VARIANT * mean_price(variant)
    )


def _times_more_work(work: Sample) -> float:
    """The variant's units against control's, by the geometric mean, which no one unit moves."""
    arms = [work.y[arm & (work.y > 0)] for arm in (work.in_variant, ~work.in_variant)]
    return float(np.exp(np.log(arms[0]).mean() - np.log(arms[1]).mean())) if all(map(len, arms)) else 1.0


def _any_passes(tests: list[HarmTest]) -> bool:
    return any(test.shows_harm for test in tests)
