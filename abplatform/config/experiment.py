"""The experiment file."""

import json
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    JsonValue,
    WithJsonSchema,
    field_validator,
    model_validator,
)

from abplatform.config.exclusion import Exclusion
from abplatform.config.fields import (
    Definition,
    Duration,
    Moment,
    Name,
    Percent,
    PlacedError,
    Prose,
    as_list,
    keyword,
)
from abplatform.config.rules import Condition, Margin
from abplatform.errors import InputError, quote, unknown
from abplatform.event_checks import MAX_RUN
from abplatform.units import Unit

BUCKETS = 10_000
MAX_VARIANTS = 20
DEFAULT_MARGIN = 0.05

Judge = Literal["bill", "average_user"]


class Variant(Definition):
    weight: Annotated[
        Annotated[float, Field(gt=0, le=1e9)] | None,
        BeforeValidator(lambda given: given.removesuffix("%").strip() if isinstance(given, str) else given),
    ] = Field(
        default=None, description="The variant's share of units, relative to the others. Equal if left out."
    )
    value: JsonValue = Field(
        default=None, description="What the flag returns. The variant's name if left out."
    )

    @field_validator("value")
    @classmethod
    def _servable(cls, value: JsonValue) -> JsonValue:
        if isinstance(value, list):
            raise InputError("flag clients do not accept a list. Put it under a key, like {tools: [a, b]}")
        try:
            json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
        except ValueError:
            raise InputError("contains something that is not valid in JSON, such as .nan or .inf") from None
        return value


class RampStep(Definition):
    rollout: Percent
    after: Duration | None = Field(default=None, description="The wait after the previous step or the start.")
    at: Moment | None = Field(
        default=None, description="The date or time of this step. Use it instead of `after`."
    )

    @model_validator(mode="after")
    def _one_time(self) -> Self:
        if (self.after is None) == (self.at is None):
            raise InputError("a step needs either `after`, like 2d, or `at`, like 2026-09-03")
        return self


class Limits(Definition):
    session_credits: float = Field(gt=0, description="A session that costs more than this is a runaway.")
    users: int = Field(default=2, ge=0, description="Stop when more users than this have had a runaway.")


class Layer(Definition):
    name: Name
    share: tuple[Percent, Percent] = Field(description="This experiment's part of the layer, like [0%, 50%].")

    @field_validator("share", mode="before")
    @classmethod
    def _two_ends(cls, given: Any) -> Any:
        if not isinstance(given, list | tuple) or len(given) != 2:
            raise InputError("must be a start and an end, like [0%, 50%]")
        return given

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if not self.buckets[0] < self.buckets[1] <= BUCKETS:
            raise PlacedError("share: its end must be above its start, and 100% at most.", "share")
        return self

    @property
    def buckets(self) -> tuple[int, int]:
        return round(self.share[0] * BUCKETS), round(self.share[1] * BUCKETS)

    @property
    def width(self) -> float:
        return self.share[1] - self.share[0]


class Experiment(Definition):
    """An experiment and its flag. The file's name is the key of both."""

    hypothesis: Prose = Field(default="", max_length=2000, description="What you expect, in a sentence.")
    owner: Prose = Field(default="", max_length=256, description="Who to ask about it.")
    start: Moment | None = Field(default=None, description="A date or a time. Without it, this is a draft.")
    end: Moment | None = Field(
        default=None, description="When enrolment and analysis end. A date means 00:00 on that day."
    )
    run: int = Field(default=1, ge=1, le=MAX_RUN, description="Raise it to randomise afresh.")
    unit: Annotated[Unit, keyword(*Unit), WithJsonSchema({"enum": [*Unit], "type": "string"})] = Field(
        default=Unit.USER, description="What is randomised."
    )
    assignment: Annotated[Literal["hash", "external"], keyword("hash", "external")] = Field(
        default="hash", description="Use `external` if another system assigns the variants."
    )
    targeting: dict[Name, Condition] = Field(
        default={}, description="For each attribute, the allowed values or a version range."
    )
    rollout: Percent = Field("100%", validate_default=True, description="The share of units that take part.")
    ramp: list[RampStep] = Field(
        default=[], max_length=50, description="Steps that raise the rollout while all is well."
    )
    layer: Layer | None = Field(default=None, description="No unit is in two experiments of one layer.")
    holdout: bool = Field(
        default=False, description="Keep the first variant's users out of all other experiments."
    )
    variants: dict[Name, Variant] = Field(description="The variants to compare. The first is the control.")
    primary: Name = Field(description="The metric that decides.")
    judge: Annotated[Judge, keyword("bill", "average_user")] = Field(
        default="bill",
        description="Whether the bill or the average user's cost decides. Guardrails always use the bill.",
    )
    guardrails: dict[Name, Margin] = Field(
        default={},
        description="How much worse each metric may get, like 5%. You can also write `watch` or `off`.",
    )
    limits: Limits | None = Field(default=None, description="A cap on a session's cost that stops a variant.")
    metrics: Annotated[list[Name], BeforeValidator(as_list)] = Field(
        default=[], description="More metrics to show."
    )
    segments: Annotated[list[Name], BeforeValidator(as_list)] = Field(
        default=[], max_length=8, description="Attributes to split results by."
    )
    trigger: Name | None = Field(
        default=None, description="A signal that both arms send where the change would act."
    )
    exclude: Exclusion = Field(
        default=Exclusion(), description="Usage that the verdict and the kill switch ignore."
    )
    min_days: float = Field(
        default=7,
        ge=0,
        le=366,
        description="The days of data that a `ship` verdict needs, unless the planned end comes sooner.",
    )
    conclusion: Prose = Field(
        default="", max_length=2000, description="What you decided and why. The report shows it."
    )
    goal: Annotated[Literal["improve", "no_harm"], keyword("improve", "no_harm")] = Field(
        default="improve", description="no_harm ships when every guardrail is inside its margin."
    )
    on_harm: Annotated[Literal["stop", "alert"], keyword("stop", "alert")] = Field(
        default="stop", description="What the kill switch does when it finds harm."
    )
    ship: Name | None = Field(default=None, description="Give this variant to everybody who is targeted.")

    @field_validator("variants", mode="before")
    @classmethod
    def _names_alone(cls, given: Any) -> Any:
        if isinstance(given, list) and all(isinstance(name, str) for name in given):
            if len(set(given)) < len(given):
                raise InputError("a name appears twice")
            return {name: {} for name in given}
        if isinstance(given, dict):
            return {name: {} if variant is None else variant for name, variant in given.items()}
        return given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not 2 <= len(self.variants) <= MAX_VARIANTS:
            raise PlacedError(
                f"variants: needs 2 to {MAX_VARIANTS} variants, including the control.", "variants"
            )
        if self.rollout > 1:
            raise PlacedError("rollout: cannot be above 100%.", "rollout")
        if self.ship is not None and self.ship not in self.variants:
            raise PlacedError(unknown("variant", self.ship, self.variants), "ship")
        for index, step in enumerate(self.ramp):
            before = self.ramp[index - 1].rollout if index else 0
            if not before < step.rollout <= 1:
                raise PlacedError(
                    "ramp: each rollout must be above the one before, and 100% at most.", "ramp", index
                )
        if self.ramp and "rollout" not in self.model_fields_set:
            raise PlacedError("ramp: needs a `rollout` to start from, like 5%.", "ramp")
        if self.holdout and (
            len(self.variants) > 2 or not self.unit.is_whole_user or self.layer or self.ship or self.ramp
        ):
            raise PlacedError(
                "holdout: needs two variants and `unit: user`. It cannot have `layer`, `ramp` or `ship`.",
                "holdout",
            )
        if self.judge == "average_user" and self.unit.cost_metric not in self.margins:
            raise PlacedError(
                f"judge: average_user needs a margin on {self.unit.cost_metric}, since the bill can rise "
                "while the average user saves.",
                "judge",
            )
        self._check_weights()
        self._check_values()
        return self

    def _check_weights(self) -> None:
        weights = {name: variant.weight for name, variant in self.variants.items()}
        for name, weight in weights.items():
            if weight is None and any(weights.values()):
                message = f"{quote(name)} has no weight. Give one to every variant, or to none."
                raise PlacedError(message, "variants", name)
        for name, share in self.shares.items():
            if share * BUCKETS < 1:
                raise PlacedError("weight: is below the smallest share, 0.01%.", "variants", name, "weight")

    def _check_values(self) -> None:
        # A client asks for one type, and would fall back to its own default in the arm that has another.
        kinds = {name: _kind_of(value) for name, value in self.values.items()}
        for name, kind in kinds.items():
            if kind != kinds[self.control]:
                message = (
                    f"value: is {kind}, but the control's is {kinds[self.control]}. Use one type for all."
                )
                raise PlacedError(message, "variants", name, "value")

    @property
    def control(self) -> str:
        return next(iter(self.variants))

    @property
    def treatments(self) -> list[str]:
        return list(self.variants)[1:]

    @property
    def shares(self) -> dict[str, float]:
        total = sum(variant.weight or 1 for variant in self.variants.values())
        return {name: (variant.weight or 1) / total for name, variant in self.variants.items()}

    @property
    def values(self) -> dict[str, JsonValue]:
        """What the flag returns for each variant."""
        given = [variant.value for variant in self.variants.values()]
        values: dict[str, JsonValue] = {}
        for name, value in zip(self.variants, given, strict=True):
            if value is None:
                value = {} if any(isinstance(other, dict) for other in given) else name
            elif type(value) is int and any(isinstance(other, float) for other in given):
                value = float(value)
            values[name] = value
        return values

    @property
    def default_margins(self) -> dict[str, float]:
        """The guardrails that stand although the file does not name them."""
        defaults = {
            self.unit.cost_metric: DEFAULT_MARGIN,
            "task_success_rate": DEFAULT_MARGIN,
            "seconds_per_task": 0.10,
        }
        return {name: margin for name, margin in defaults.items() if name not in self.guardrails}

    @property
    def margins(self) -> dict[str, float]:
        """Every guardrail in force, with the relative harm that it accepts."""
        implied = {self.primary: DEFAULT_MARGIN} if self.goal == "no_harm" else {}
        margins = implied | self.default_margins | self.guardrails
        return {name: margin for name, margin in margins.items() if isinstance(margin, float)}

    @property
    def watched_guardrails(self) -> list[str]:
        """Those that have no margin, and block `ship` only where they are shown to be worse."""
        return [name for name, margin in self.guardrails.items() if margin == "watch"]

    def is_same_as_control(self, variant: str) -> bool:
        """Whether the flag returns one value for both, which makes their comparison an A/A test."""
        ours, theirs = (json.dumps(self.values[name], sort_keys=True) for name in (variant, self.control))
        return ours == theirs and not self.holdout


def _kind_of(value: JsonValue) -> str:
    return {bool: "true or false", str: "text", dict: "a mapping"}.get(type(value), "a number")
