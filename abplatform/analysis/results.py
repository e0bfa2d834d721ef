"""The one object that the terminal, the JSON and the pages all show."""

from datetime import date, datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from abplatform.config.run import State

Verdict = Literal["continue", "ship", "do_not_ship", "inconclusive", "invalid"]
Role = Literal["primary", "guardrail", "shown", "other"]
GuardrailStatus = Literal["inside", "open", "breached", "unknown"]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True)


class MetricInfo(_Part):
    label: str
    role: Role
    better: Literal["lower", "higher"]
    margin: float | None  # set for every guardrail, the primary too if it is one
    is_proportion: bool


class MetricResult(_Part):
    """`value` is the plain ratio of sums. The rest is relative to control and adjusted for history."""

    value: float | None
    numerator: float | None
    denominator: float | None
    control_value: float | None = None  # over the same span of time, which a stop cuts short
    effect: float | None = None
    low: float | None = None
    high: float | None = None
    reason: str | None = None  # why something above is None
    direction: Literal["better", "worse"] | None = None  # only where the test shows it
    guardrail: GuardrailStatus | None = None


class TrendPoint(_Part):
    """The primary metric's effect, from the start to the end of this day."""

    day: date
    units: int
    effect: float | None
    low: float | None
    high: float | None


class StopResult(_Part):
    at: datetime
    by: str
    reason: str
    evidence: dict[str, Any] | None


class IntendedModel(_Part):
    """A variant only sets a default, and results count everybody who was assigned to it."""

    names: list[str]
    share_of_calls: float | None


class ControlResult(_Part):
    units: int
    intended_model: IntendedModel | None
    metrics: dict[str, MetricResult]


class VariantResult(ControlResult):
    stopped: bool
    verdict: Verdict
    summary: str
    stop: StopResult | None
    trend: list[TrendPoint]


class Health(_Part):
    check: str
    ok: bool
    message: str
    consequence: Literal["invalid", "blocks_ship"] | None = None


class NextStep(_Part):
    rollout: float
    due: datetime
    held_because: str | None


class Results(_Part):
    experiment: str
    run: int
    state: State
    simulated: bool
    hypothesis: str
    owner: str
    unit: str
    control: str
    primary: str
    start: datetime | None
    end: datetime | None
    last_event: datetime | None
    final_look: bool  # at the planned end, where intervals are those of a single look
    metrics: dict[str, MetricInfo]
    rollout: float
    ramp: NextStep | None
    health: list[Health]
    variants: dict[str, VariantResult | ControlResult]

    @property
    def treatments(self) -> dict[str, VariantResult]:
        return {name: arm for name, arm in self.variants.items() if isinstance(arm, VariantResult)}
