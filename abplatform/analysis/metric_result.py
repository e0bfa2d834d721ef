"""What online results and paired ones both say of a metric."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

Verdict = Literal["continue", "ship", "do_not_ship", "inconclusive", "invalid"]
GuardrailStatus = Literal["inside", "open", "breached", "unknown"]


class Part(BaseModel):
    model_config = ConfigDict(frozen=True)


class AverageUser(Part):
    """The change in a cost where users count by their activity, and not by their spend as in the bill."""

    effect: float | None = None
    low: float | None = None
    high: float | None = None
    reason: str | None = None
    direction: Literal["better", "worse"] | None = None


class MetricResult(Part):
    """`value` is the plain ratio of sums. The rest is relative to control and adjusted for history."""

    value: float | None
    numerator: float | None = None
    denominator: float | None = None
    control_value: float | None = None  # over the same span of time, which a stop cuts short
    control_numerator: float | None = None
    control_denominator: float | None = None
    effect: float | None = None
    low: float | None = None
    high: float | None = None
    reason: str | None = None  # why something above is None
    direction: Literal["better", "worse"] | None = None  # only where the test shows it
    guardrail: GuardrailStatus | None = None
    watched: Literal["worse", "blocks_ship"] | None = None  # shown to be worse, after correction
    average_user: AverageUser | None = None  # of a cost

    def without_estimate(self) -> "MetricResult":
        compared = dict.fromkeys(
            ("effect", "low", "high", "direction", "guardrail", "watched", "average_user")
        )
        return self.model_copy(update=compared | {"reason": "the arms cannot be compared"})
