"""Single sessions, for looking into where the money went."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection, select

from abplatform.config.run import Run
from abplatform.events import SAVING
from abplatform.store.db.database import Database
from abplatform.store.db.schema.events import events
from abplatform.store.queries.usage import credits
from abplatform.store.totals import measures as m
from abplatform.store.totals.day_units import unit_reader
from abplatform.store.totals.loading import load_totals
from abplatform.store.totals.sources import OMIT_CALLS
from abplatform.store.totals.windows import FOREVER, Selection, Window


class DearSession(NamedTuple):
    user: str
    session: str
    credits: float
    started_at: int
    ended_at: int
    model_calls: int
    tool_calls: int
    tasks: int


class TimelineEvent(NamedTuple):
    time: int
    type: str
    name: str | None
    model: str | None
    ok: bool | None
    duration_ms: float | None
    value: float | None
    input_tokens: int | None
    output_tokens: int | None
    client: str | None
    reporter: str | None
    credits: float | None


_SHOWN = (m.CREDITS, m.FIRST_TIME, m.LAST_TIME, m.CALLS.stored(), m.TOOL_CALLS, m.TASKS)


def dearest_sessions(database: Database, run: Run, count: int) -> dict[str, list[DearSession]]:
    """Each variant's dearest sessions, counting only what the experiment counts."""
    dearest = {}
    for index, variant in enumerate(run.plan.variants):
        totals = load_totals(database, run, cutoff := run.cutoff(variant))
        unit, costs = totals.session_credits
        own = np.flatnonzero(totals.variant[unit] == index)
        owners = set(unit[own[np.argsort(-costs[own])[:count]]])
        windows = [
            Window(*totals.units[int(n)], max(int(totals.counts_from[n]), run.reads_from), cutoff or FOREVER)
            for n in owners
        ]
        with database.read() as connection:
            users = sorted({window.user for window in windows})
            read, _ = unit_reader(connection, run, users, cutoff or FOREVER, Selection.of(run))
            found = read(windows, _SHOWN).sums(("session",), _SHOWN)
        rows = zip(found.owner, found.label("session").decoded(), *map(found.amounts, _SHOWN), strict=True)
        sessions = (
            DearSession(windows[n].user, name, float(cost), *map(int, counts))
            for n, name, cost, *counts in rows
            if name
        )
        dearest[variant] = sorted(sessions, key=lambda session: (-session.credits, session.started_at))[
            :count
        ]
    return dearest


def has_incomplete_cost(timeline: Sequence[TimelineEvent]) -> bool:
    sources = {(event.client, event.reporter) for event in timeline if event.type == "model_call"}
    return bool(sources) and sources <= OMIT_CALLS


def timeline(connection: Connection, user: str, session: str, *, limit: int) -> list[TimelineEvent]:
    query = select(*(events.c[name] for name in TimelineEvent._fields[:-1]), credits)
    query = query.filter_by(user=user, session=session).where(events.c.type != SAVING)
    query = query.order_by(events.c.time, events.c.id)
    return list(map(TimelineEvent._make, connection.execute(query.limit(limit))))
