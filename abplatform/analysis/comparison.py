"""One variant against control: each metric's test, estimate and standing."""

from functools import cached_property

from abplatform.analysis.decide.duration import waiting_for
from abplatform.analysis.decide.guardrail import Guardrail
from abplatform.analysis.decide.harm import Harm, find_harm
from abplatform.analysis.results import GuardrailStatus, MetricResult
from abplatform.analysis.snapshot import Snapshot
from abplatform.stats.ratio import Estimate, RatioTest
from abplatform.stats.sequential import Mask, boundary, single_look_boundary
from abplatform.store.totals.measures import UNITS

ALPHA = 0.025  # on each side
PROPORTION_UNITS_PER_MARGIN = 4


def units_to_judge_a_proportion(margin: float) -> int:
    """Among fewer in an arm, a loss of the margin's size could well show in none: e⁻⁴ is 2%."""
    return round(PROPORTION_UNITS_PER_MARGIN / margin) if margin else 0


class Comparison:
    def __init__(self, snapshot: Snapshot, variant: str, *, now: int) -> None:
        self.snapshot, self.variant, self.run = snapshot, variant, snapshot.run
        cutoff = snapshot.cutoff
        self.has_ended = self.run.closed_at is not None or bool(
            self.run.starts_at and cutoff and cutoff <= now
        )
        self.is_over = self.has_ended and not waiting_for(snapshot, now=now)
        self.is_final_look = self.is_over and cutoff == self.run.ends_at and not self.run.plan_edited
        self.now = now
        self._one_of: int | None = None
        self._tests: dict[str, RatioTest] = {}

    def why_unknown(self, metric: str) -> str | None:
        snapshot = self.snapshot
        return snapshot.why_unknown(metric, self.variant) or snapshot.why_unknown(metric, snapshot.control)

    def test(self, metric: str) -> RatioTest:
        if metric not in self._tests:
            self._tests[metric] = RatioTest(self.snapshot.sample(metric, self.variant))
        return self._tests[metric]

    def boundary(self, alpha: float = ALPHA) -> float:
        alpha /= self._one_of or 1
        return single_look_boundary(alpha) if self.is_final_look else boundary(alpha, self._information)

    def estimate(self, metric: str) -> Estimate:
        if reason := self.why_unknown(metric):
            return Estimate(reason=reason)
        return self.test(metric).estimate(self.boundary(), units=self.snapshot.tested_units)

    def gain(self, metric: str, margin: float = 0) -> float:
        """z against no change, or a margin, positive where the variant is better; 0 without enough data."""
        if self.why_unknown(metric) or self.test(metric).too_little_data():
            return 0.0
        sign = self.snapshot.harm_sign(metric)
        return -sign * self.test(metric).z(1 + sign * margin)

    def slack(self, metric: str) -> float:
        """z against the guardrail's margin, positive where the variant is inside it."""
        sign = self.snapshot.harm_sign(metric)
        return -sign * self.test(metric).z(1 + sign * self.snapshot.margins[metric])

    def guardrail(self, metric: str) -> GuardrailStatus:
        if any(harm.metric == metric for harm in self.harms):
            return "breached"
        if self.why_unknown(metric):
            return "unknown"
        has_estimate = not self.test(metric).too_little_data()
        if has_estimate and self.slack(metric) < -self.boundary(ALPHA / len(self.snapshot.margins)):
            return "open" if self.may_be_speed(metric, self.snapshot.margins[metric]) else "breached"
        sample = self.test(metric).sample
        by_count = sample.is_proportion and self.snapshot.margins[metric] > 0
        has_enough = self.units_short(metric) <= 1 if by_count else has_estimate
        return "inside" if has_enough and self.slack(metric) > self.boundary() else "open"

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

    def result(self, metric: str) -> MetricResult:
        snapshot, gain = self.snapshot, self.gain(metric)
        # Within a segment, guardrails are not judged: the kill switch's error rate is for the whole.
        judged = metric in snapshot.margins and self._one_of is None
        control = plain_value(snapshot, metric, snapshot.control)
        compared = {
            **{f"control_{name}": getattr(control, name) for name in ("value", "numerator", "denominator")},
            "direction": None if abs(gain) <= self.boundary() else "better" if gain > 0 else "worse",
            "guardrail": self.guardrail(metric) if judged else None,
        }
        return plain_value(snapshot, metric, self.variant).model_copy(
            update=compared | vars(self.estimate(metric))
        )

    def within(self, units: Mask, *, one_of: int) -> "Comparison":
        """The comparison in one of several segments, which share its level equally."""
        part = Comparison(self.snapshot.within(units), self.variant, now=self.now)
        part._one_of = one_of
        return part

    @cached_property
    def _information(self) -> float:
        return self.snapshot.sample_of(UNITS, UNITS, self.variant).information


def plain_value(snapshot: Snapshot, metric: str, variant: str) -> MetricResult:
    if reason := snapshot.why_unknown(metric, variant):
        return MetricResult(value=None, reason=reason)
    numerator, denominator = (
        snapshot.total(measure, variant) for measure in snapshot.totals.ratios[metric][:2]
    )
    return MetricResult(value=numerator / denominator, numerator=numerator, denominator=denominator)


def primaries_shown_better(comparisons: list[Comparison]) -> set[str]:
    """Holm's step-down over the variants, the strongest first."""
    gains = sorted(((c.gain(c.run.plan.primary), c) for c in comparisons), key=lambda pair: -pair[0])
    better = set()
    for rank, (gain, comparison) in enumerate(gains):
        if gain <= comparison.boundary(ALPHA / (len(gains) - rank)):
            break
        better.add(comparison.variant)
    return better
