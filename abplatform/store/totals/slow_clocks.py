"""Cost that arrived after a user's exposure, and is stamped too long before it to count."""

from collections.abc import Mapping

import numpy as np
from sqlalchemy import Connection

from abplatform import clock
from abplatform.columns import Coded
from abplatform.store.db.schema.events import events
from abplatform.store.totals.entries import Entry
from abplatform.store.totals.measures import Measure
from abplatform.store.totals.raw_events import UserDay, as_columns, events_within, for_spans
from abplatform.store.totals.slices import Slices

EARLY_CREDITS = Measure("early credits")
SLOWEST_CLOCK = clock.DAY
_NAMES = ("credits", "priced_credits", "received_at")


def stamped_too_early(connection: Connection, firsts: Mapping[str, Entry]) -> Slices:
    """Only where the server stamped the exposure can the two clocks differ."""
    chosen = [(n, user, entry) for n, (user, entry) in enumerate(firsts.items()) if entry.stamped_by_server]
    spans = [UserDay(user, entry.time - SLOWEST_CLOCK, entry.counts_from) for _, user, entry in chosen]
    query = events_within(connection.dialect.name, _NAMES).where(events.c.type == "model_call")
    calls = as_columns(for_spans(connection, query, spans), _NAMES)
    owner, exposed_at = np.array([(n, entry.time) for n, _, entry in chosen], int).reshape(-1, 2)[calls.day].T
    late = calls.number("received_at") >= exposed_at
    values = {EARLY_CREDITS: calls.number("credits")[late]}
    return Slices((), owner[late], Coded(0 * owner[late], [()]), values).merged()
