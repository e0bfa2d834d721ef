"""What each token of a call was billed."""

from functools import cache
from typing import NamedTuple

import numpy as np

from abplatform import clock
from abplatform.columns import Floats, Ints, Mask, examples, grouped
from abplatform.events import TOKEN_FIELDS, Event
from abplatform.ledger.table import EventTable
from abplatform.telemetry.pricing import PriceBook, Steps
from abplatform.telemetry.pricing.rates import Rates, charges, in_credits

_TEXTS = ("model", "provider", "service_tier", "other_usage")
_NUMBERS = ("grain", "ok", "web_searches")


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
    listed = list_rates(events, rows, book)
    whole, _, _, writing, _ = charges(listed, *tokens)
    stored = events.numbers.get("priced_credits")
    reported = events.number("credits")[rows]
    credits = np.where(np.isnan(reported), in_credits(whole) if stored is None else stored[rows], reported)
    is_split = (whole > 0) & ~np.isnan(credits)
    with np.errstate(invalid="ignore", divide="ignore"):
        scale, write = credits / whole, np.where(tokens[2] > 0, writing / tokens[2], listed.cache_write)
        fresh, read, *others = listed
        rates = CallRates(*(np.where(is_split, rate * scale, 0) for rate in (fresh, read, write, *others)))
    return Bills(credits, rates, is_split)


def list_rates(events: EventTable, rows: Ints, book: PriceBook) -> Rates:
    """Arrays, with NaN for no price. The book is asked once for all calls that must have the same rates."""
    time, size = events.number("time")[rows], events.number("input_tokens")[rows]
    kind = grouped(
        *(events.text(name).codes[rows] for name in _TEXTS),
        *(np.nan_to_num(events.number(name)[rows] + 1).astype(np.int64) for name in _NUMBERS),
    )
    steps_of = cache(book.steps)
    steps = [
        steps_of(e.model, e.provider, with_tiers=bool(e.service_tier)) if e.model else Steps([], [], False)
        for e in _calls(events, rows[examples(kind)])
    ]
    quarter_hour = (time // clock.QUARTER_HOUR).astype(np.int64)
    alike = grouped(
        kind,
        np.searchsorted(sorted({each for step in steps for each in step.times}), time, "right"),
        np.searchsorted(sorted({each for step in steps for each in step.input_tokens}), size, "right"),
        np.array([step.by_time_of_day for step in steps], np.int64)[kind] * quarter_hour,
        4 * np.isnan(size) + 2 * (size > 0) + (events.number("output_tokens")[rows] > 0),
    )
    found = map(book.rates, _calls(events, rows[examples(alike)]))
    unknown = (np.nan,) * len(Rates._fields)
    rates = np.array([each if isinstance(each, Rates) else unknown for each in found])
    return Rates(*rates.reshape(-1, len(unknown)).T[:, alike])


def _calls(events: EventTable, rows: Ints) -> list[Event]:
    columns = {name: events.text(name).take(rows).decoded() for name in _TEXTS}
    for name in (*_NUMBERS, "time", "input_tokens", "output_tokens"):
        columns[name] = [None if np.isnan(each) else int(each) for each in events.number(name)[rows]]
    columns["ok"] = [each != 0 for each in columns["ok"]]
    columns["grain"] = [each or 0 for each in columns["grain"]]
    calls = (dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True))
    return [Event("", "", type="model_call", **each) for each in calls]
