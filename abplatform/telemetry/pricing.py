"""The price of a model call, from its tokens, at the date of the call."""

from datetime import datetime
from functools import lru_cache
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, NamedTuple

from abplatform import clock
from abplatform.config.prices import Price, Prices
from abplatform.events import CREDITS_PER_DOLLAR, Event, Grain

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

CATALOGUE_VERSION = version("genai-prices")


class Rates(NamedTuple):
    """Dollars per million tokens, and per million calls."""

    input: float
    cache_read: float
    cache_write: float
    cache_write_1h: float
    output: float
    call: float = 0.0


class Priced(NamedTuple):
    """A call's price, None where it cannot be known, and each kind of token's share of it."""

    priced_credits: float | None
    fresh_input_share: float | None = None
    cache_read_share: float | None = None
    cache_write_share: float | None = None
    output_share: float | None = None


class Steps(NamedTuple):
    """The instants, and the sizes of a call, from which on a model's rates may be other than before."""

    times: list[int]
    input_tokens: list[int]
    by_time_of_day: bool  # so at any quarter of an hour


UNPRICED = Priced(None)
TOKEN_KINDS = tuple(name.removesuffix("_share") for name in Priced._fields[1:])
# Each tier's rates apply to the whole of a call whose input is above its threshold. Highest first.
Tiers = tuple[tuple[int, Rates], ...]


class PriceBook:
    """A team's own prices first, then the genai-prices catalogue.

    The catalogue's rates are applied here in floats, because its own decimal arithmetic takes several
    times as long as all the rest of ingest. A test holds the two equal for every model.
    """

    def __init__(self, own: Prices) -> None:
        self._own = {
            model.lower(): sorted(((_since(price), _own_rates(price)) for price in prices), reverse=True)
            for model, prices in own.items()
        }

    def price(self, event: Event) -> Priced:
        if isinstance(rates := self.rates(event), Priced):
            return rates
        whole, fresh, reading, writing, output = charges(
            rates,
            event.input_tokens,
            event.cache_read_tokens or 0,
            event.cache_write_tokens or 0,
            event.cache_write_1h_tokens or 0,
            event.output_tokens or 0,
        )
        if not whole:
            return Priced(0.0)
        return Priced(in_credits(whole), fresh / whole, reading / whole, writing / whole, output / whole)

    def rates(self, event: Event) -> Rates | Priced:
        """Or the price itself, where tokens do not decide it."""
        if event.type != "model_call":
            return UNPRICED
        if event.input_tokens is None:  # a refused attempt is not billed
            return Priced(0.0) if event.ok is False and not event.output_tokens else UNPRICED
        return (event.model is not None and self._rates(event, event.model.lower())) or UNPRICED

    def steps(self, model: str, provider: str | None) -> Steps:
        from genai_prices.types import ConditionalPrice, StartDateConstraint

        listed = _catalogue_model(model.lower(), provider)
        prices = listed.prices if listed else []
        periods = prices if isinstance(prices, list) else [ConditionalPrice(prices=prices)]
        conditions = [period.constraint for period in periods if period.constraint]
        starts = [clock.to_instant(c.start_date) for c in conditions if isinstance(c, StartDateConstraint)]
        return Steps(
            starts + [since for since, _ in self._own.get(model.lower(), ())],
            [threshold + 1 for period in periods for threshold, _ in _tiers(period.prices)],
            by_time_of_day=len(starts) < len(conditions),
        )

    @property
    def own_changes(self) -> set[int]:
        return {since for prices in self._own.values() for since, _ in prices}

    def change(self, model: str, first: int, last: int) -> tuple[Rates, Rates] | None:
        """A short call's rates just before one instant and from another on, if both are known and differ."""
        steps = self.steps(model, None) if model else None
        if steps is None or not any(first <= time <= last for time in steps.times):
            return None
        after = last + (first - 1 - last) % clock.DAY if steps.by_time_of_day else last
        old, new = (self._rates(Event("", "", time, ""), model.lower()) for time in (first - 1, after))
        return (old, new) if old and new and old != new else None

    def _rates(self, event: Event, model: str) -> Rates | None:
        for since, rates in self._own.get(model, ()):
            if since <= event.time:
                return rates
        # A long-context tier depends on the size of one call, which a total does not show.
        call_size = (event.input_tokens or 0) if event.grain == Grain.TIMED else 0
        for threshold, rates in _catalogue_tiers(model, event.provider, event.time // clock.QUARTER_HOUR):
            if call_size > threshold:
                return rates
        return None


@lru_cache(maxsize=4096)
def catalogue_changes(model: str) -> list[int]:
    """The instants at which its list price changes."""
    return PriceBook({}).steps(model, None).times


def charges(
    rates: Rates, total: Any, read: Any, written: Any, for_an_hour: Any, output: Any
) -> tuple[Any, ...]:
    """Millionths of a dollar for a whole call, then for each of `TOKEN_KINDS`. It works on arrays too."""
    uncached = total - read - written
    fresh = uncached * (uncached > 0) * rates.input
    reading = read * rates.cache_read
    writing = (written - for_an_hour) * rates.cache_write + for_an_hour * rates.cache_write_1h
    output = output * rates.output
    return fresh + reading + writing + output + rates.call, fresh, reading, writing, output


def in_credits(charge: Any) -> Any:
    return charge * CREDITS_PER_DOLLAR / 1e6


def _since(price: Price) -> int:
    return clock.to_instant(price.since or datetime(1970, 1, 1))


def _own_rates(price: Price) -> Rates:
    return _with_fallbacks(
        price.input, price.cache_read, price.cache_write, price.cache_write_1h, price.output
    )


def _with_fallbacks(
    fresh: float, read: float | None, write: float | None, write_1h: float | None, output: float
) -> Rates:
    write = fresh if write is None else write
    return Rates(
        fresh, fresh if read is None else read, write, write if write_1h is None else write_1h, output
    )


@lru_cache(maxsize=65_536)
def _catalogue_tiers(model: str, provider: str | None, quarter_hour: int) -> Tiers:
    # Prices change at midnight, or by the time of day on whole quarters of an hour.
    if (listed := _catalogue_model(model, provider)) is None or not listed.prices:
        return ()
    return _tiers(listed.get_prices(clock.to_datetime(quarter_hour * clock.QUARTER_HOUR)))


@lru_cache(maxsize=4096)
def _catalogue_model(model: str, provider: str | None) -> "ModelInfo | None":
    from genai_prices.data_snapshot import get_snapshot  # slow to import, and most commands price nothing

    # A provider that the catalogue does not know, such as a gateway, leaves the maker's list price.
    for provider_id in dict.fromkeys((provider, None)):
        try:
            return get_snapshot().find_provider_model(model, None, provider_id, None)[1]
        except LookupError:
            continue
    return None


def _tiers(price: "ModelPrice") -> Tiers:
    if price.input_mtok is None:
        return ()
    listed = (price.input_mtok, price.cache_read_mtok, price.cache_write_mtok, price.cache_write_1h_mtok)
    tiered: list[Any] = [rate for rate in (*listed, price.output_mtok) if hasattr(rate, "tiers")]
    thresholds = sorted({-1, *(tier.start for rate in tiered for tier in rate.tiers)}, reverse=True)

    def rates_above(threshold: int) -> Rates:
        fresh, read, write, write_1h = (_rate_above(rate, threshold) for rate in listed)
        rates = _with_fallbacks(
            fresh or 0, read, write, write_1h, _rate_above(price.output_mtok, threshold) or 0
        )
        return rates._replace(call=1000 * (_rate_above(price.requests_kcount, threshold) or 0))

    return tuple((threshold, rates_above(threshold)) for threshold in thresholds)


def _rate_above(rate: Any, threshold: int) -> float | None:
    if hasattr(rate, "tiers"):
        return float(
            next((tier.price for tier in reversed(rate.tiers) if tier.start <= threshold), rate.base)
        )
    return None if rate is None else float(rate)
