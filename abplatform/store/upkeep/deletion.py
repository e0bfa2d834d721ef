"""Delete a user, or everything before a time."""

from collections.abc import Iterable

from sqlalchemy import ColumnElement, Connection, Table, delete, select, update

from abplatform import clock
from abplatform.config.run import Run
from abplatform.errors import NotFoundError, quote
from abplatform.store.db import shared_settings
from abplatform.store.db.database import Database
from abplatform.store.db.dialects import is_among
from abplatform.store.db.schema import metadata
from abplatform.store.db.schema.events import (
    events,
    exposures,
    rejections,
    shared_rows,
    stray_users,
    unclaimed_events,
)
from abplatform.store.db.schema.totals import (
    changed_days,
    late_signals,
    ledger_sheets,
    own_rollups,
    rollups,
    untraced_days,
    user_days,
)
from abplatform.store.events.reconcile.claims import delete_unused_claims
from abplatform.store.events.traces import delete_old_spans, forget_traces
from abplatform.store.events.users import drop_unused_aliases, stored_ids
from abplatform.store.imports.named_users import hide_in_imports
from abplatform.store.laptops.bound_keys import hide_owner
from abplatform.store.laptops.reports import forget_reports, prune
from abplatform.store.marks import marks_to_keep
from abplatform.store.runs import verdicts
from abplatform.store.totals.changes import interrupt_refreshers, note_deletion
from abplatform.store.totals.ledger.session_days import queue_continued
from abplatform.store.upkeep.forgotten import note_forgetting
from abplatform.text import clean_text

CHUNK_USERS = 100


def forget(database: Database, user: str) -> dict[str, int]:
    """Also under the pseudonym that telemetry gives this id. Returns the rows deleted from each table."""
    with database.write(alone=True) as connection:
        ids = sorted(stored_ids(connection, [user]))
        marks = marks_to_keep(connection, clean_text(user))
        traces = hide_owner(connection, user) + forget_reports(connection, marks)
        traces += hide_in_imports(connection, ids)
        note_forgetting(connection, marks, now=clock.now())
        note_deletion(connection)
        shared_settings.raise_revision(connection)  # so that servers expose the user again
        tables = (table for table in metadata.tables.values() if "user" in table.c)
        spans = forget_traces(connection, ids)
        counts = {
            table.name: connection.execute(delete(table).where(table.c.user.in_(ids))).rowcount
            for table in tables
        }
        counts["spans"] = spans
        if not (traces or any(counts.values())):
            raise NotFoundError(
                f"Nothing is stored about {quote(user)}. `abplatform usage --by user` lists the users."
            )
        verdicts.note_removal(connection, "a user was forgotten")
        quoting = rejections.c.last_reason.contains(quote(user), autoescape=True)
        connection.execute(update(rejections).where(quoting).values(last_reason="(forgotten)"))
    _drop_unused_marks(database)
    database.empty_log()
    return counts


def delete_before(database: Database, midnight: int, finished: Iterable[Run]) -> int:
    """Delete earlier days, and the exposures of the `finished` runs. Returns the number of events."""
    with database.read() as connection:
        old = (
            select(table.c.user).where(table.c.day < midnight).distinct()
            for table in (user_days, changed_days)
        )
        names = sorted({name for query in old for name in connection.scalars(query)})
    deleted = 0
    for start in range(0, len(names), CHUNK_USERS):  # in short transactions, so that ingest goes on
        with database.write(alone=True) as connection:
            deleted += _delete_days(connection, names[start : start + CHUNK_USERS], midnight)
    with database.write() as connection:
        for run in finished:
            for table in (exposures, stray_users):
                connection.execute(delete(table).filter_by(experiment=run.key, run=run.number))
        connection.execute(delete(unclaimed_events).where(unclaimed_events.c.time < midnight))
        delete_unused_claims(connection, midnight)
        prune(connection, now=clock.now())
    delete_old_spans(database, midnight)
    if deleted:
        drop_unused_aliases(database)
        _drop_unused_marks(database)
    return deleted


def _drop_unused_marks(database: Database) -> None:
    with database.read() as connection:
        has_marks = connection.scalar(select(shared_rows.c.source).limit(1)) is not None
    if has_marks:  # it needs Arrow, which the monitor otherwise never loads
        from abplatform.store.imports.shared_rows import drop_unused_marks

        drop_unused_marks(database)


def _delete_days(connection: Connection, names: list[str], midnight: int) -> int:
    def remove(table: Table, condition: ColumnElement[bool]) -> int:
        return connection.execute(
            delete(table).where(is_among(connection, table.c.user, names), condition)
        ).rowcount

    note_deletion(connection)
    queue_continued(connection, names, midnight, interrupt_refreshers(connection))
    deleted = remove(events, events.c.time < midnight)
    for table in (changed_days, user_days, rollups, own_rollups, ledger_sheets, untraced_days):
        remove(table, table.c.day < midnight)
    remove(late_signals, late_signals.c.time < midnight)
    return deleted
