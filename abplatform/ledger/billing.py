"""What each token of a call was billed."""

from typing import NamedTuple

import numpy as np

from abplatform.columns import Floats, Ints, Mask, grouped
from abplatform.events import TOKEN_FIELDS, Event
from abplatform.ledger.table import NUMBER_FIELDS, TEXT_FIELDS, EventTable
from abplatform.telemetry.pricing import TOKEN_KINDS, PriceBook
from abplatform.telemetry.pricing.many_calls import KIND_FIELDS, list_rates
from abplatform.telemetry.pricing.rates import Rates, charges, in_credits

_TEXTS = tuple(name for name in KIND_FIELDS if name in TEXT_FIELDS)
_NUMBERS = tuple(name for name in KIND_FIELDS if name in NUMBER_FIELDS)
_ROUNDING = 1e-9  # of shares that should add up to 1


class CallRates(NamedTuple):
    """Credits for each token, and for the call's fees. They are 0 where they are not known."""

    fresh: Floats
    read: Floats
    write: Floats  # the call's own blend of the next two
    write_5m: Floats
    write_1h: Floats
    output: Floats
    fees: Floats


class Bills(NamedTuple):
    credits: Floats  # NaN where unknown
    rates: CallRates
    is_split: Mask  # the rates are known


def bills(events: EventTable, rows: Ints, book: PriceBook) -> Bills:
    """Credits that were reported or stored are shared among the tokens as their list price would be."""
    tokens = [np.nan_to_num(events.number(name)[rows]) for name in TOKEN_FIELDS]
    listed = _list_rates(events, rows, book)
    stored = events.numbers.get("priced_credits")
    if stored is not None and (is_dropped := np.isnan(listed.input) & (stored[rows] > 0)).any():
        counts = [each[is_dropped] for each in tokens]
        filled = np.array(listed)
        filled[:, is_dropped] = _implied_rates(events, rows[is_dropped], counts)
        listed = Rates(*filled)
    whole, _, _, writing, _ = charges(listed, *tokens)
    reported = events.number("credits")[rows]
    credits = np.where(np.isnan(reported), in_credits(whole) if stored is None else stored[rows], reported)
    is_split = (whole > 0) & ~np.isnan(credits)
    with np.errstate(invalid="ignore", divide="ignore"):
        scale, write = credits / whole, np.where(tokens[2] > 0, writing / tokens[2], listed.cache_write)
        fresh, read, *others = listed
        rates = CallRates(*(np.where(is_split, rate * scale, 0) for rate in (fresh, read, write, *others)))
    return Bills(credits, rates, is_split)


def _list_rates(events: EventTable, rows: Ints, book: PriceBook) -> Rates:
    return list_rates(
        book,
        lambda places: _calls(events, rows[places]),
        kind=grouped(
            *(events.text(name).codes[rows] for name in _TEXTS),
            *(np.nan_to_num(events.number(name)[rows] + 1).astype(np.int64) for name in _NUMBERS),
        ),
        time=events.number("time")[rows].astype(np.int64),
        input_tokens=events.number("input_tokens")[rows],
        has_output=events.number("output_tokens")[rows] > 0,
    )


def _implied_rates(events: EventTable, rows: Ints, tokens: list[Floats]) -> Rates:
    """Of calls that keep a stored price, though the book has dropped their model. Its shares tell the rates.

    A call that has no token of some kind takes that rate from its session's other calls of the model.
    """
    total, read, written, _, output = tokens
    shares = [np.nan_to_num(events.number(f"{kind}_share")[rows]) for kind in TOKEN_KINDS]
    charge = events.number("priced_credits")[rows] / in_credits(1)
    session = grouped(*(events.text(name).codes[rows] for name in ("user", "session", "model")))

    def rate(share: Floats, count: Floats) -> Floats:
        with np.errstate(invalid="ignore", divide="ignore"):
            usual = np.bincount(session, charge * share) / np.bincount(session, count)
            return np.where(count > 0, charge * share / count, usual[session])

    counts = np.maximum(total - read - written, 0), read, written, output
    fresh, reading, writing, of_output = map(rate, shares, counts)
    # Where no call tells a rate, it is taken to be such that the cache made no difference.
    dearest = np.fmax(np.fmax(fresh, writing), reading)
    fresh, writing = (np.where(np.isnan(each), dearest, each) for each in (fresh, writing))
    reading = np.where(np.isnan(reading), np.minimum(fresh, writing), reading)
    fees = charge * np.where((rest := 1 - sum(shares)) > _ROUNDING, rest, 0)
    return Rates(*np.nan_to_num([fresh, reading, writing, writing, of_output, fees]))


def _calls(events: EventTable, rows: Ints) -> list[Event]:
    columns = {name: events.text(name).take(rows).decoded() for name in _TEXTS}
    for name in (*_NUMBERS, "time", "input_tokens", "output_tokens"):
        columns[name] = [None if np.isnan(each) else int(each) for each in events.number(name)[rows]]
    columns["ok"] = [each != 0 for each in columns["ok"]]
    columns["grain"] = [each or 0 for each in columns["grain"]]
    calls = (dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True))
    return [Event("", "", **each) for each in calls]
