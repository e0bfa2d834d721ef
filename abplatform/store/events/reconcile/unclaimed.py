"""Telemetry that names no user waits here until somebody claims its session."""

import json
from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, delete, func, select

from abplatform.events import Event
from abplatform.store.db.dialects import all_rows, delete_rows, is_among, write_rows
from abplatform.store.db.schema.events import unclaimed_events
from abplatform.store.events.copies import NO_SENDER, Copy, Origin


class Waiting(NamedTuple):
    """The events of one client and key."""

    last_at: int
    events: int
    client: str
    sender: int


def drop(connection: Connection, copies: Sequence[Copy[Event]]) -> None:
    key = {column.name: column.type for column in unclaimed_events.primary_key}
    delete_rows(connection, unclaimed_events, key, [(e.session, e.id, by.sender_number) for e, by in copies])


def hold(connection: Connection, copies: Sequence[Copy[Event]]) -> None:
    rows = {
        (event.session or "", event.id, by.sender_number): (
            by.received_at,
            event.time,
            event.client,
            json.dumps({name: value for name, value in event._asdict().items() if value is not None}),
        )
        for event, by in reversed(copies)
    }
    write_rows(connection, unclaimed_events, [(*key, *rows[key]) for key in sorted(rows)])


def release(connection: Connection, sessions: Collection[str]) -> list[Copy[Event]]:
    theirs = is_among(connection, unclaimed_events.c.session, list(sessions))
    query = select(*unclaimed_events.c["event", "sender", "received_at"]).where(theirs)
    if rows := all_rows(connection, query):
        connection.execute(delete(unclaimed_events).where(theirs))
    return [
        Copy(Event(**json.loads(event)), Origin(None, None if sender == NO_SENDER else sender, at))
        for event, sender, at in rows
    ]


def waiting(connection: Connection) -> list[Waiting]:
    row = unclaimed_events.c
    query = select(func.max(row.received_at), func.count(), row.client, row.sender)
    return list(map(Waiting._make, all_rows(connection, query.group_by(row.client, row.sender))))
