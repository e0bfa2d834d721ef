"""Price a table of events."""

import numpy as np
import pyarrow as pa

from abplatform.events import TOKEN_FIELDS, Event
from abplatform.telemetry.pricing import PriceBook, Priced
from abplatform.telemetry.pricing.many_calls import KIND_FIELDS, list_rates
from abplatform.telemetry.pricing.rates import charges, in_credits
from abplatform.telemetry.tables.arrays import grouped_by, records


def with_prices(events: pa.Table, book: PriceBook) -> pa.Table:
    """With the fields of `Priced` as columns, unless all would be null."""
    given = events.column_names
    if "input_tokens" not in given and "ok" not in given:
        return events
    zeros = np.zeros(len(events), np.int64)
    tokens = [events[name].fill_null(0).to_numpy() if name in given else zeros for name in TOKEN_FIELDS]
    rates = list_rates(
        book,
        lambda rows: records(events.take(rows), Event),
        kind=grouped_by(events, KIND_FIELDS).of_row,
        time=events["time"].to_numpy(),
        input_tokens=events["input_tokens"].to_numpy()
        if "input_tokens" in given
        else np.full(len(events), np.nan),
        has_output=tokens[-1] > 0,
    )
    whole, *parts = charges(rates, *tokens)
    with np.errstate(invalid="ignore"):  # a call that costs 0 has no shares
        prices = [in_credits(whole), *(part / whole for part in parts)]
    for name, column in zip(Priced._fields, prices, strict=True):
        events = events.append_column(name, pa.array(column, mask=np.isnan(column)))
    return events
