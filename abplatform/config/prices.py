"""The file of a team's own model prices."""

from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SerializerFunctionWrapHandler,
    TypeAdapter,
    model_serializer,
    model_validator,
)

from abplatform.config.fields import Definition, Moment, Name, PlacedError, as_list
from abplatform.errors import InputError, quote
from abplatform.events import tier_of

LONG_CONTEXT = "long_context"  # also the service tier of a total of such calls
SMALLEST_PRICE = 1e-9  # far smaller ones underflow in PostgreSQL's arithmetic


def _not_tiny(price: float) -> float:
    if 0 < price < SMALLEST_PRICE:
        raise InputError(f"must be 0, or at least {SMALLEST_PRICE:.9f} dollars per million tokens")
    return price


_Dollars = Annotated[float, Field(ge=0, le=1e6), AfterValidator(_not_tiny)]


def _tier_name(name: str) -> str:
    if (word := tier_of(name)) in (None, LONG_CONTEXT) or "+" in name:
        raise InputError(
            f"{quote(name)} cannot be priced as a service tier. Name one tier, such as batch, "
            "other than the standard tier and long_context"
        )
    return str(word)


_Tier = Annotated[Name, AfterValidator(_tier_name)]
_Unit = Annotated[Name, AfterValidator(str.lower)]
_Factor = Annotated[float, Field(ge=0.001, le=1000)]


class TokenPrices(Definition):
    input: _Dollars | None = None
    output: _Dollars | None = None
    cache_read: _Dollars | None = Field(default=None, description="The input price if left out.")
    cache_write: _Dollars | None = Field(default=None, description="The input price if left out.")
    cache_write_1h: _Dollars | None = Field(default=None, description="The cache_write price if left out.")


class LongContext(TokenPrices):
    """The prices of the whole of a call whose input is above a number of tokens."""

    above: int = Field(ge=1, le=10**9)
    input: _Dollars
    output: _Dollars


class Price(TokenPrices):
    """US dollars per million tokens. Without `input` and `output`, tokens keep their list prices."""

    since: Moment | None = Field(
        default=None, description="When this price began, in UTC. Always, if left out."
    )
    long_context: LongContext | None = None
    service_tiers: dict[_Tier, _Factor] | None = Field(
        default=None, description="What each tier multiplies the prices of tokens by, as in {batch: 0.5}."
    )
    per_thousand: dict[_Unit, _Dollars] | None = Field(
        default=None, description="US dollars per thousand web_searches, or of a name in other_usage."
    )

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        given = {
            name for name in (*TokenPrices.model_fields, "long_context") if getattr(self, name) is not None
        }
        if given or not (self.service_tiers or self.per_thousand):
            for name in sorted({"input", "output"} - given):
                raise InputError(f"`{name}` is required")
        return self

    @model_serializer(mode="wrap")
    def _stored(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """An unchanged file must keep the text that it was stored as, or it would count as new prices."""
        fields = serialize(self)
        always = {name: fields[name] for name in ("since", *TokenPrices.model_fields)}
        return always | {name: value for name, value in fields.items() if value is not None}


def _distinct_dates(prices: list[Price]) -> list[Price]:
    if len({price.since for price in prices}) < len(prices):
        raise InputError("two prices have the same `since`")
    return prices


def _distinct_models(prices: dict[str, Any]) -> dict[str, Any]:
    seen = set()
    for model in prices:
        if model.lower() in seen:
            raise PlacedError(f"{quote(model)} appears twice, in different letter case.", model)
        seen.add(model.lower())
    return prices


_History = Annotated[
    list[Price],
    BeforeValidator(as_list, json_schema_input_type=Price | list[Price]),
    AfterValidator(_distinct_dates),
]
Prices = dict[str, list[Price]]
PRICES: TypeAdapter[Prices] = TypeAdapter(Annotated[dict[Name, _History], AfterValidator(_distinct_models)])
