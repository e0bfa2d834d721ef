"""The rates of many calls, asking the price book once for all that must have the same."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from abplatform import clock
from abplatform.columns import Floats, Ints, Mask, examples, grouped
from abplatform.events import BILLING_FIELDS, Event
from abplatform.telemetry.pricing import PriceBook, Steps
from abplatform.telemetry.pricing.rates import Rates

KIND_FIELDS = ("type", "model", "provider", "ok", "grain", *BILLING_FIELDS)


def list_rates(
    book: PriceBook,
    events_at: Callable[[Ints], Sequence[Event]],
    *,
    kind: Ints,
    time: Ints,
    input_tokens: Floats,
    has_output: Mask,
) -> Rates:
    """Arrays, with NaN for no price. `kind` numbers the sets of calls that agree in `KIND_FIELDS`."""
    steps_of = cache(book.steps)
    steps = [
        steps_of(e.model, e.provider, with_tiers=bool(e.service_tier)) if e.model else Steps([], [], False)
        for e in events_at(examples(kind))
    ]
    alike = grouped(
        kind,
        np.searchsorted(sorted({each for step in steps for each in step.times}), time, "right"),
        np.searchsorted(
            sorted({each for step in steps for each in step.input_tokens}), input_tokens, "right"
        ),
        np.array([step.by_time_of_day for step in steps], np.int64)[kind] * (time // clock.QUARTER_HOUR),
        4 * np.isnan(input_tokens) + 2 * (input_tokens > 0) + has_output,
    )
    found = map(book.rates, events_at(examples(alike)))
    unknown = (np.nan,) * len(Rates._fields)
    rates = np.array([each if isinstance(each, Rates) else unknown for each in found])
    return Rates(*rates.reshape(-1, len(unknown)).T[:, alike])
