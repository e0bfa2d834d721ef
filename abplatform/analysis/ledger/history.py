"""Calls that were read from files, as the stored usage that the planner needs."""

import numpy as np

from abplatform import clock
from abplatform.analysis.planning.forecast import WEEKS
from abplatform.columns import examples, grouped
from abplatform.ledger.calls import Calls
from abplatform.ledger.table import EventTable
from abplatform.store.db.database import Database
from abplatform.store.events.ingest import ingest
from abplatform.store.opening import database_in_memory
from abplatform.store.totals.entries import HISTORY

_READ_BY_THE_PLANNER = (7 * max(WEEKS) + 1) * clock.DAY + HISTORY


def history_in_memory(events: EventTable, calls: Calls) -> Database:
    """It holds one row for each session's day, with the cost that is known, and no name."""
    known = ~np.isnan(calls.credits)
    known &= calls.time > calls.time[known].max(initial=0) - _READ_BY_THE_PLANNER
    rows, time = calls.row[known], calls.time[known].astype(np.int64)
    user, session = events.text("user").take(rows), events.text("session").take(rows)
    group, has_session = grouped(user.codes, session.codes, time // clock.DAY), ~session.among([None])
    totals = [
        {"id": str(at), "type": "model_call", "time": clock.to_datetime(int(time[at])).isoformat()}
        | {"user": f"user-{user.codes[at]}", "credits": credits}
        | ({"session": str(session.codes[at])} if has_session[at] else {})
        for at, credits in zip(
            examples(group), np.bincount(group, calls.credits[known]).tolist(), strict=True
        )
    ]
    database = database_in_memory({})
    ingest(database, totals, now=clock.now())
    return database
