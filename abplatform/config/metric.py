"""The metric language: every metric is a ratio of two totals per unit."""

from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, TypeAdapter, WithJsonSchema, field_validator, model_validator

from abplatform import clock
from abplatform.config.fields import (
    SCALAR_SCHEMA,
    Definition,
    Duration,
    Name,
    PlacedError,
    Prose,
    as_list,
    keyword,
)
from abplatform.config.yaml_file import YamlFile
from abplatform.errors import InputError, closest, quote, unknown
from abplatform.events import EVENT_TYPES, RESULT_FIELDS, TOKEN_FIELDS, TOOL_KINDS
from abplatform.text import clean_text
from abplatform.units import Unit

NamedTotal = Literal["users", "user_days", "active_hours", "sessions", "tasks", "model_calls", "credits"]
NAMED_TOTALS: tuple[str, ...] = get_args(NamedTotal)
SUMMED_FIELDS = ("credits", *TOKEN_FIELDS, *RESULT_FIELDS, "duration_ms", "seconds", "value")
COUNTED_FIELDS = ("events", "ok", "outcome", *SUMMED_FIELDS)
FILTERED_FIELDS = (
    *("type", "name", "kind", "ok", "outcome", "value", "model", "provider"),
    *("surface", "client", "client_version", "user", "session", "task", "thread"),
)
ATTRIBUTE_PREFIX = "attributes."
LONGEST_WAIT = 90 * clock.DAY  # and so how far back a signal looks for its task
_CLOSED_FIELDS = {
    "type": [name for name in EVENT_TYPES if name not in ("exposure", "saving")],
    "kind": list(TOOL_KINDS),
    "ok": ["true", "false"],
    "outcome": ["true", "false"],
}

_Values = Annotated[
    tuple[str, ...],
    WithJsonSchema({"anyOf": [SCALAR_SCHEMA, {"type": "array", "items": SCALAR_SCHEMA}, {"type": "object"}]}),
]


def _filters(given: Any) -> Any:
    if not isinstance(given, dict):
        return given
    if isinstance(nested := given.get("attributes"), dict):
        given = {key: values for key, values in given.items() if key != "attributes"}
        given |= {ATTRIBUTE_PREFIX + key: values for key, values in nested.items()}
    filters = {}
    for key, values in given.items():
        try:
            field = _filtered_field(key)
            filters[field] = tuple(_filter_value(field, value) for value in as_list(values))
        except InputError as error:
            raise PlacedError(f"where: {error}", key) from None
        if not filters[field]:
            raise PlacedError(f"where: {quote(key)} needs at least one value.", key)
    return filters


Filters = Annotated[dict[str, _Values], BeforeValidator(_filters)]


class Total(Definition):
    """A total over the events that `where` lets through."""

    sum: Annotated[str | None, keyword(*SUMMED_FIELDS), WithJsonSchema({"enum": [*SUMMED_FIELDS]})] = Field(
        default=None, description="The field to add up."
    )
    count: Annotated[str | None, keyword(*COUNTED_FIELDS), WithJsonSchema({"enum": [*COUNTED_FIELDS]})] = (
        Field(default=None, description="`events` counts all events. A field counts the events that have it.")
    )
    wall: Annotated[Literal["seconds"] | None, keyword("seconds")] = Field(
        default=None, description="The time that the events cover. Overlaps within a session count once."
    )
    where: Filters = Field(
        default={}, description="For each field or attribute, the value or values to keep."
    )

    @model_validator(mode="after")
    def _one_operation(self) -> Self:
        if [self.sum, self.count, self.wall].count(None) != 2:
            raise InputError("needs exactly one of sum, count and wall")
        return self


def _filtered_field(key: str) -> str:
    if key in FILTERED_FIELDS:
        return key
    if key in SUMMED_FIELDS:
        raise InputError(f"{key} can be summed or counted, but not filtered on.")
    if not key.startswith(ATTRIBUTE_PREFIX) and (field := closest(key, FILTERED_FIELDS, cutoff=0.75)):
        raise InputError(
            f"unknown field {quote(key)}. Did you mean {quote(field)}? "
            f"For an attribute, write {quote(ATTRIBUTE_PREFIX + key)}."
        )
    if '"' in key or "\\" in key:
        raise InputError(f"the name {quote(key)} holds a quote or a backslash.")
    return ATTRIBUTE_PREFIX + clean_text(key.removeprefix(ATTRIBUTE_PREFIX))


def _filter_value(field: str, given: object) -> str:
    text = clean_text(given)
    if field in _CLOSED_FIELDS:
        if text.lower() not in _CLOSED_FIELDS[field]:
            raise InputError(unknown(field, text, _CLOSED_FIELDS[field]))
        return text.lower()
    if field == "value":
        try:
            return repr(float(text))
        except ValueError:
            raise InputError(f"value {quote(text)} is not a number.") from None
    is_boolean = field.startswith(ATTRIBUTE_PREFIX) and text.lower() in ("true", "false")
    return text.lower() if is_boolean else text


def _term(given: object) -> object:
    # Settled here, so that an error speaks of one form and not of both sides of the union.
    if isinstance(given, dict | Total):
        return Total.model_validate(given)
    if (name := str(given).strip().lower()) not in NAMED_TOTALS:
        raise InputError(unknown("total", given, NAMED_TOTALS))
    return name


Term = Annotated[NamedTotal | Total, BeforeValidator(_term)]


class Metric(Definition):
    numerator: Term
    denominator: Term
    better: Annotated[Literal["lower", "higher"], keyword("lower", "higher")]
    label: Prose = Field(
        default="", max_length=100, description="The name to show. By default, it is made from the key."
    )
    proportion: bool | None = Field(
        default=None,
        description="Whether the numerator is part of the denominator. This is inferred if both are counts.",
    )
    wait: Duration | None = Field(
        default=None,
        description="How long to wait for outcomes, like 7d. Younger tasks and later outcomes are left out.",
    )

    @field_validator("wait")
    @classmethod
    def _within_reach(cls, wait: int | None) -> int | None:
        if wait and wait > LONGEST_WAIT:
            raise InputError(f"can be {LONGEST_WAIT // clock.DAY} days at most")
        return wait

    @property
    def is_proportion(self) -> bool:
        if self.proportion is not None:
            return self.proportion
        part, whole = spelled_out(self.numerator), spelled_out(self.denominator)
        if not (isinstance(part, Total) and isinstance(whole, Total) and part.count and whole.count):
            return False
        return all(key in part.where and set(part.where[key]) <= set(v) for key, v in whole.where.items())

    @property
    def uses_credits(self) -> bool:
        terms = map(spelled_out, (self.numerator, self.denominator))
        return any(isinstance(term, Total) and term.sum == "credits" for term in terms)

    @property
    def is_quality(self) -> bool:
        """Whether it says how well the work went, and not how much of it there was or what it took."""
        term = spelled_out(self.numerator)
        if not isinstance(term, Total) or self.numerator == "tasks":
            return False
        return term.sum in (None, "value") and not term.wall

    @property
    def is_cost(self) -> bool:
        """Whether it is credits for something, and so has the average user's estimate too."""
        term = spelled_out(self.numerator)
        return isinstance(term, Total) and term.sum == "credits" and not self.is_proportion

    def fits(self, unit: Unit) -> bool:
        return not any(term in unit.cannot_count for term in (self.numerator, self.denominator))


def spelled_out(term: NamedTotal | Total) -> NamedTotal | Total:
    if term == "tasks":
        return Total(count="events", where={"type": ("task",)})
    return Total(sum="credits") if term == "credits" else term


METRICS = TypeAdapter(dict[Name, Metric])


@cache
def builtin_metrics() -> dict[str, Metric]:
    return YamlFile(Path(__file__).with_name("builtin_metrics.yaml")).parse(METRICS)


def read_metrics(path: Path) -> dict[str, Metric]:
    """Read a team's own metrics."""
    file = YamlFile(path)
    metrics = file.parse(METRICS)
    with file.placing_errors():
        for name in metrics.keys() & builtin_metrics().keys():
            raise PlacedError(f"{quote(name)} is built in. Give your metric another name.", name)
    return metrics
