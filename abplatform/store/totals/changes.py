"""The queue of changed user-days. Writers append to it in the transaction of their change."""

import secrets
from collections.abc import Iterable

from sqlalchemy import Connection, delete, select, update

from abplatform import clock
from abplatform.events import SAVING, Event, Exposure
from abplatform.store.db import shared_settings
from abplatform.store.db.dialects import write_rows
from abplatform.store.db.schema.events import events
from abplatform.store.db.schema.runs import stored_results
from abplatform.store.db.schema.totals import (
    changed_days,
    late_signals,
    ledger_sheets,
    own_rollups,
    rollup_state,
    rollups,
    untraced_days,
    user_days,
)
from abplatform.store.totals.versions import last_received

_Moments = Iterable[tuple[str, int]]  # of a user and a time


def note_arrivals(connection: Connection, sent: Iterable[Event], exposures: Iterable[Exposure] = ()) -> None:
    """Events and exposures that are new, or that a copy has changed."""
    quarter = clock.QUARTER_HOUR
    moments = {(event.user, event.time // quarter * quarter, event.type == SAVING) for event in sent}
    arrivals = {(user, time) for user, time, is_saving in moments if not is_saving}
    # A saving is no sign that usage still arrives.
    if savings := {(user, time) for user, time, is_saving in moments if is_saving} - arrivals:
        note_edits(connection, savings)
    queue(connection, arrivals, arrived_at=clock.now(), exposures=[(e.user, e.time) for e in exposures])


def note_edits(connection: Connection, moments: _Moments) -> None:
    """Events or exposures that were edited or deleted."""
    queue(connection, moments, arrived_at=0)


def queue(connection: Connection, moments: _Moments, *, arrived_at: int, exposures: _Moments = ()) -> None:
    # Each call adds rows of its own, so that no writer ever waits for another's, nor for the refresher.
    zone, stamp = shared_settings.time_zone(connection), secrets.randbits(62)
    days: dict[tuple[str, int], int | None] = {}
    for pairs, arrival in ((exposures, None), (moments, arrived_at)):
        days |= {(user, clock.day_around(time, zone)[0]): arrival for user, time in pairs}
    write_rows(connection, changed_days, [(*day, stamp, days[day]) for day in sorted(days)])


def interrupt_refreshers(connection: Connection) -> int:
    """Take the next turn at rollups and at the ledger. What another computed before will not be stored."""
    state = rollup_state.c
    raised = update(rollup_state).values(sequence=state.sequence + 1, tracings=state.tracings + 1)
    sequence: int = connection.execute(raised.returning(state.sequence)).scalar_one()
    return sequence


def queue_everything(connection: Connection) -> None:
    """Delete all rollups, to have them computed afresh."""
    note_deletion(connection)
    shared_settings.write(connection, "last_arrival", str(last_received(connection)))
    for table in (rollups, own_rollups, user_days, changed_days, late_signals, ledger_sheets, untraced_days):
        connection.execute(delete(table))
    quarters = select(events.c.user, events.c.time // clock.QUARTER_HOUR).distinct()
    for rows in connection.execute(quarters, execution_options={"yield_per": 100_000}).partitions():
        note_edits(connection, [(user, quarter * clock.QUARTER_HOUR) for user, quarter in rows])


def note_deletion(connection: Connection) -> None:
    """Rollups went without a trace in the queue, so whoever holds totals must read them all again."""
    interrupt_refreshers(connection)
    connection.execute(delete(stored_results))
    shared_settings.write(connection, "deletions", secrets.token_hex(16))
