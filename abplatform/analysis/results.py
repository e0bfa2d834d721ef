"""The one object that the terminal, the JSON and the pages all show."""

from datetime import date, datetime
from typing import Literal

from pydantic import Field, JsonValue

from abplatform.analysis.direct_saving import DirectSaving
from abplatform.analysis.explained import Explained
from abplatform.analysis.metric_result import AverageUser, MetricResult, Part, Verdict
from abplatform.analysis.paired.paired_records import PairedResults
from abplatform.config.date_range import DateRange
from abplatform.config.decision import Decision
from abplatform.config.experiment import Judge
from abplatform.config.run import State

Role = Literal["primary", "guardrail", "shown", "other"]


class MetricInfo(Part):
    label: str
    role: Role
    better: Literal["lower", "higher"]
    margin: float | None  # set for every guardrail, the primary too if it is one
    is_proportion: bool
    is_cost: bool = False  # its values are then credits, which people see as dollars
    wait_days: float | None = None  # only tasks this old count


class TrendPoint(Part):
    """The primary metric's effect, either at a date or at a number of days since exposure."""

    day: date | None
    days_since_exposure: int | None
    units: int
    effect: float | None
    low: float | None
    high: float | None
    average_user: AverageUser | None = None  # of a cost


class CostPart(Part):
    name: str
    control: float
    variant: float
    part: float  # of the relative change


class Why(Part):
    """The plain change in cost, split four ways. It says where the money went, not what caused it."""

    metric: str
    change: float
    factors: list[CostPart]
    models: list[CostPart]
    token_kinds: list[CostPart]
    ledger: list[CostPart] = Field(default=[])  # empty where no cost can be traced


class Worth(Part):
    """At full rollout. Below 0 is a saving."""

    dollars_per_month: float
    low: float | None
    high: float | None
    monthly_bill: float
    days: int  # of usage that the bill was scaled from


class PriceChange(Part):
    at: datetime
    models: list[str]


class Segment(Part):
    name: str
    units: int
    control_units: int
    metrics: dict[str, MetricResult]


class Split(Part):
    """Intervals are widened for the number of segments."""

    dimension: str
    segments: list[Segment]
    p_value: float | None  # of one change in the primary for all
    differ: bool
    by_event: bool = False  # a unit is then in each segment that it has events in, with only those events


class Interaction(Part):
    experiment: str
    p_value: float
    interacts: bool
    effects: dict[str, MetricResult]  # on the primary, under each of the other's arms
    summary: str


class Triggered(Part):
    signal: str
    units: int
    control_units: int
    metrics: dict[str, MetricResult]
    reason: str | None  # why it is refused


class StopResult(Part):
    at: datetime
    by: str
    reason: str
    evidence: dict[str, JsonValue] | None  # as it was stored; see Harm.evidence


class IntendedModel(Part):
    """A variant only sets a default, and results count everybody who was assigned to it."""

    names: list[str]
    share_of_calls: float | None


class Acted(Part):
    """How often an arm's profile really changed something."""

    profiles: list[str]
    units: int
    share_of_units: float | None
    times: int


class ControlResult(Part):
    units: int
    intended_model: IntendedModel | None
    acted: Acted | None = None
    enrolment: dict[date, int]  # units exposed by the end of each day
    session_credits: dict[int, float]  # by percentile
    metrics: dict[str, MetricResult]


class AsPlanned(Part):
    """The result with `exclude` as it stood before there was data."""

    verdict: Verdict
    summary: str
    units: int
    control_units: int
    metrics: dict[str, MetricResult]


class Excluded(Part):
    users: list[str]
    unexposed: list[str] = Field(default=[])  # those of the users who left nothing out
    where: dict[str, list[str]]
    days: list[date]
    summary: str


class VariantResult(Explained, ControlResult):
    stopped: bool
    stop: StopResult | None
    worth: Worth | None
    direct: DirectSaving | None = None
    why: Why | None
    splits: dict[str, Split]
    interactions: list[Interaction]
    triggered: Triggered | None
    quantiles: dict[str, MetricResult]
    trend: list[TrendPoint]  # up to each day
    by_day: list[TrendPoint]
    by_days_since_exposure: list[TrendPoint]
    as_planned: AsPlanned | None = None

    def fit_to_show(self) -> "VariantResult":
        """An invalid comparison keeps each arm's values, and nothing that compares them."""
        if self.verdict != "invalid":
            return self
        return self.model_copy(
            update={"metrics": {name: result.without_estimate() for name, result in self.metrics.items()}}
            | dict.fromkeys(("worth", "direct", "why", "triggered"))
            | {name: {} for name in ("splits", "quantiles")}
            | {name: [] for name in ("interactions", "trend", "by_day", "by_days_since_exposure")}
        )


class Health(Part):
    check: str
    ok: bool
    message: str
    consequence: Literal["invalid", "blocks_ship"] | None = None


class NextStep(Part):
    rollout: float
    due: datetime
    held_because: str | None


class Results(Part):
    experiment: str
    run: int
    state: State
    simulated: bool
    hypothesis: str
    owner: str
    unit: str
    control: str
    primary: str
    judge: Judge = "bill"
    start: datetime | None
    end: datetime | None
    last_event: datetime | None
    time_zone: str
    final_look: bool  # at the planned end, where intervals are those of a single look
    conclusion: str = ""
    decision: Decision | None = None
    excluded: Excluded | None = None
    excluded_as_planned: Excluded | None = None  # only where `exclude` was edited once there was data
    exploratory: DateRange | None = None  # the days, where only some were asked for
    price_changes: list[PriceChange] = Field(default=[])  # effects use the latest prices, and values do not
    profiles: dict[str, dict[str, int]] = Field(default={})  # units, by name and content hash
    metrics: dict[str, MetricInfo]
    rollout: float
    ramp: NextStep | None
    health: list[Health]
    variants: dict[str, VariantResult | ControlResult]
    offline: PairedResults | None  # the run's latest benchmark

    @property
    def treatments(self) -> dict[str, VariantResult]:
        return {name: arm for name, arm in self.variants.items() if isinstance(arm, VariantResult)}
