"""One variant against control: each metric's test, estimate and standing."""

import math
from functools import cached_property
from typing import Literal

from abplatform.analysis.decide.duration import immature, waiting_for
from abplatform.analysis.decide.guardrail import Guardrail
from abplatform.analysis.decide.harm import Harm, find_harm
from abplatform.analysis.decide.watch import Regression, find_regressions
from abplatform.analysis.decide.zero_cost import ZeroCost, zero_cost
from abplatform.analysis.metric_result import AverageUser, GuardrailStatus, MetricResult
from abplatform.analysis.snapshot import Snapshot
from abplatform.analysis.wording import change, gist, in_headline, in_sentence
from abplatform.config.experiment import Judge
from abplatform.stats.average_user import AverageUserTest
from abplatform.stats.ratio import Estimate, RatioTest
from abplatform.stats.sequential import Mask, boundary, single_look_boundary
from abplatform.store.totals.measures import UNITS

ALPHA = 0.025  # on each side
PROPORTION_UNITS_PER_MARGIN = 4
_WHOSE: dict[Judge, str] = {"bill": "", "average_user": "the average user's "}


def units_to_judge_a_proportion(margin: float) -> int:
    """Among fewer in an arm, a loss of the margin's size could well show in none: e⁻⁴ is 2%."""
    return round(PROPORTION_UNITS_PER_MARGIN / margin) if margin else 0


class Comparison:
    def __init__(self, snapshot: Snapshot, variant: str) -> None:
        self.snapshot, self.variant, self.run = snapshot, variant, snapshot.run
        cutoff = snapshot.cutoff
        self.has_ended = self.run.closed_at is not None or bool(
            self.run.starts_at and cutoff and cutoff <= snapshot.now
        )
        self.is_over = self.has_ended and not waiting_for(snapshot)
        self.is_final_look = self.is_over and cutoff == self.run.ends_at and not self.run.plan_edited
        self._one_of: int | None = None
        self.rivals = len(self.run.plan.treatments)  # that share the primary's level; see Holm's step-down
        self._tests: dict[str, RatioTest] = {}
        self._average_users: dict[str, AverageUserTest] = {}

    def why_unknown(self, metric: str) -> str | None:
        snapshot = self.snapshot
        return _why_unknown(snapshot, metric, self.variant) or _why_unknown(
            snapshot, metric, snapshot.control
        )

    def test(self, metric: str) -> RatioTest:
        if metric not in self._tests:
            self._tests[metric] = RatioTest(self.snapshot.sample(metric, self.variant))
        return self._tests[metric]

    def test_of(self, metric: str, judge: Judge) -> RatioTest | AverageUserTest:
        if judge == "bill":
            return self.test(metric)
        if metric not in self._average_users:
            self._average_users[metric] = AverageUserTest(self.test(metric).sample)
        return self._average_users[metric]

    def boundary(self, alpha: float = ALPHA) -> float:
        alpha /= self._one_of or 1
        return single_look_boundary(alpha) if self.is_final_look else boundary(alpha, self._information)

    def estimate(self, metric: str, judge: Judge = "bill") -> Estimate:
        if reason := self.why_unknown(metric):
            return Estimate(reason=reason)
        if self._is_free(metric):
            ours, theirs = (
                plain_value(self.snapshot, metric, arm).value for arm in (self.variant, self.snapshot.control)
            )
            return Estimate((ours or 0) / (theirs or 1) - 1, reason="what costs nothing has no interval")
        return self.test_of(metric, judge).estimate(self.boundary(), units=self.snapshot.tested_units)

    def gain(self, metric: str, margin: float = 0, judge: Judge = "bill") -> float:
        """z against no change, or a margin, positive where the variant is better; 0 without enough data."""
        if self.why_unknown(metric):
            return 0.0
        if self.test(metric).too_little_data():
            return math.inf if self._is_free(metric) else 0.0
        sign = self.snapshot.harm_sign(metric)
        return -sign * self.test_of(metric, judge).z(1 + sign * margin)

    def primary_in_words(self, judge: Judge | None = None) -> str:
        """By default, the estimate that decides."""
        primary, judge = self.run.plan.primary, judge or self.run.plan.judge
        return change(_WHOSE[judge] + in_sentence(self.run, primary), self.estimate(primary, judge))

    def subject(self, metric: str, judge: Judge = "bill") -> str:
        return _WHOSE[judge] + in_headline(self.run, metric)

    def gist(self, metric: str, judge: Judge = "bill") -> str:
        return gist(self.subject(metric, judge), self.estimate(metric, judge))

    def judged_gain(self, margin: float = 0) -> float:
        """Of the primary, by the estimate that decides."""
        return self.gain(self.run.plan.primary, margin, self.run.plan.judge)

    def slack(self, metric: str) -> float:
        """z against the guardrail's margin, positive where the variant is inside it."""
        sign = self.snapshot.harm_sign(metric)
        return -sign * self.test(metric).z(1 + sign * self.snapshot.margins[metric])

    def guardrail(self, metric: str) -> GuardrailStatus:
        if any(harm.metric == metric for harm in self.harms):
            return "breached"
        if self.why_unknown(metric):
            return "unknown"
        if self._is_free(metric):
            return "inside"
        has_estimate = not self.test(metric).too_little_data()
        if has_estimate and self.slack(metric) < -self.boundary(ALPHA / len(self.snapshot.margins)):
            return "open" if self.may_be_speed(metric, self.snapshot.margins[metric]) else "breached"
        sample = self.test(metric).sample
        by_count = sample.is_proportion and self.snapshot.margins[metric] > 0
        has_enough = self.units_short(metric) <= 1 if by_count else has_estimate
        return "inside" if has_enough and self.slack(metric) > self.boundary() else "open"

    def standing(self, metric: str) -> GuardrailStatus | None:
        """Within a segment, guardrails are not judged: the kill switch's error rate is for the whole."""
        return self.guardrail(metric) if metric in self.snapshot.margins and self._one_of is None else None

    def direction(self, metric: str, judge: Judge = "bill") -> Literal["better", "worse"] | None:
        """The primary's is corrected across the variants, as in the verdict."""
        gain, rivals = self.gain(metric, judge=judge), 1
        if metric == self.run.plan.primary and self._one_of is None:
            rivals = self.rivals if gain > 0 else len(self.run.plan.treatments)
        return None if abs(gain) <= self.boundary(ALPHA / rivals) else "better" if gain > 0 else "worse"

    def units_short(self, metric: str) -> float:
        """How many times more units a proportion needs before its margin can be judged."""
        sample, margin = self.test(metric).sample, self.snapshot.margins[metric]
        return (
            units_to_judge_a_proportion(margin) / (sample.smaller_arm or 1) if sample.is_proportion else 0.0
        )

    def may_be_speed(self, metric: str, margin: float = 0) -> bool:
        return Guardrail(self.snapshot, metric, self.variant).may_be_speed(margin, ALPHA)

    @cached_property
    def harms(self) -> list[Harm]:
        return find_harm(self.snapshot, self.variant)

    @cached_property
    def regressions(self) -> dict[str, Regression]:
        """Only the whole run is watched: not a segment, nor the few metrics of a triggered analysis."""
        if self._one_of is not None or not self.snapshot.totals.ratios.keys() >= {*self.run.watched_metrics}:
            return {}
        return find_regressions(self.snapshot, self.variant, ALPHA, is_final_look=self.is_final_look)

    @cached_property
    def zero_cost(self) -> ZeroCost | None:
        return zero_cost(self.snapshot, self.variant, ALPHA)

    def result(self, metric: str) -> MetricResult:
        snapshot, regression = self.snapshot, self.regressions.get(metric)
        control = plain_value(snapshot, metric, snapshot.control)
        compared = {
            **{f"control_{name}": getattr(control, name) for name in ("value", "numerator", "denominator")},
            "direction": "worse" if regression else self.direction(metric),
            "guardrail": self.standing(metric),
            "watched": None if regression is None else "blocks_ship" if regression.blocks_ship else "worse",
        }
        if self.run.metrics[metric].is_cost:
            compared["average_user"] = AverageUser(
                **vars(self.estimate(metric, "average_user")),
                direction=self.direction(metric, "average_user"),
            )
        return plain_value(snapshot, metric, self.variant).model_copy(
            update=compared | vars(self.estimate(metric))
        )

    def within(self, units: Mask, *, one_of: int) -> "Comparison":
        """The comparison in one of several segments, which share its level equally."""
        part = Comparison(self.snapshot.within(units), self.variant)
        part._one_of = one_of
        return part

    def _is_free(self, metric: str) -> bool:
        defined = self.run.metrics[metric]
        is_cost = defined.numerator == "credits" and defined.better == "lower"
        return is_cost and self.zero_cost is not None and self.zero_cost.is_real

    @cached_property
    def _information(self) -> float:
        return self.snapshot.sample_of(UNITS, UNITS, self.variant).information


def _why_unknown(snapshot: Snapshot, metric: str, variant: str) -> str | None:
    reason = snapshot.why_unknown(metric, variant)
    return reason and (immature(snapshot, metric) or reason)


def plain_value(snapshot: Snapshot, metric: str, variant: str) -> MetricResult:
    if reason := _why_unknown(snapshot, metric, variant):
        return MetricResult(value=None, reason=reason)
    numerator, denominator = (
        snapshot.total(measure, variant) for measure in snapshot.totals.ratios[metric][:2]
    )
    return MetricResult(value=numerator / denominator, numerator=numerator, denominator=denominator)


def primaries_shown_better(comparisons: list[Comparison]) -> set[str]:
    """Holm's step-down over the variants, the strongest first. Their rows then use the level that it left."""
    better: set[str] = set()
    for comparison in sorted(comparisons, key=lambda each: -each.judged_gain()):
        comparison.rivals = len(comparisons) - len(better)
        if comparison.direction(comparison.run.plan.primary, comparison.run.plan.judge) == "better":
            better.add(comparison.variant)
    return better
