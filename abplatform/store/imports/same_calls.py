"""Find an export's calls among the stored rows whose ids were made from other content.

A vendor may rewrite a call's cost between two exports, and a file that was once read through --map may now
be read with its own ids. Neither changes whose call it was, or when.
"""

from collections import defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import Connection

from abplatform import clock
from abplatform.events import Event
from abplatform.store.db.arrow_rows import select_for_each
from abplatform.telemetry.tables.arrays import grouped_by, records, where, whole, with_column


def with_stored_ids(connection: Connection, events: pa.Table) -> pa.Table:
    """Each stored row lends its id to one event at most, so twins stay two."""
    of_row, firsts = grouped_by(events, ("user", "time"))
    found = select_for_each(
        connection,
        pa.table({"user": events["user"], "moment": events["time"].cast(pa.string())}).take(firsts),
        "SELECT n, e.id, e.client, e.model, e.input_tokens FROM asked CROSS JOIN events e "
        'WHERE e."user" = asked."user" AND e.time = CAST(moment AS BIGINT) '
        "AND e.type = 'model_call' AND substr(e.id, 1, 4) = 'row:'",
    )
    ids = whole(events["id"])
    stored_ids = pa.array([row[1] for row in found], pa.string())
    unclaimed = defaultdict[int, list[Event]](list)
    for place in np.flatnonzero(~where(pc.is_in(stored_ids, ids))):
        n, stored_id, client, model, tokens = found[place]
        unclaimed[n].append(Event("", stored_id, 0, "", client=client, model=model, input_tokens=tokens))
    is_open = np.isin(of_row, list(unclaimed)) & ~where(pc.is_in(ids, stored_ids))
    is_open &= where(pc.equal(events["type"], "model_call"))
    if not is_open.any():
        return events

    chosen = []
    for n, event in zip(of_row[is_open], records(events.filter(is_open), Event), strict=True):
        twins = [stored for stored in unclaimed[n] if _is_same_call(event, stored)]
        twin = max(twins, key=lambda stored: _likeness(event, stored), default=None)
        if twin:
            unclaimed[n].remove(twin)
        chosen.append((twin or event).id)
    adopted = pc.replace_with_mask(ids, pa.array(is_open), pa.array(chosen, pa.string()))
    return with_column(events, "id", adopted)


def _is_same_call(event: Event, stored: Event) -> bool:
    """Two calls can share a whole second, so such a time proves less than a finer one."""
    is_fine = event.time % clock.SECOND != 0
    return stored.client in (None, event.client) and _likeness(event, stored) + is_fine >= 2


def _likeness(event: Event, stored: Event) -> int:
    pairs = ((event.model, stored.model), (event.input_tokens, stored.input_tokens))
    return sum(mine == theirs or None in (mine, theirs) for mine, theirs in pairs)
