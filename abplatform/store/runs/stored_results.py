"""The analyst's last answer to each question, which pages show while it computes the next."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection, delete, literal, select

from abplatform.store.db import shared_settings
from abplatform.store.db.database import Database
from abplatform.store.db.dialects import write_rows
from abplatform.store.db.schema.runs import stored_results

MAX_ROWS = 1000  # visitors choose the questions, so their number needs a bound


class StoredResult(NamedTuple):
    question: str
    plan_version: str
    data_version: str
    as_of: int
    seconds: float  # that it took to compute
    document: str  # JSON


class NewResults(NamedTuple):
    deletions: str  # as they stood when the results were last known to hold
    results: Sequence[StoredResult]
    discarded: Sequence[str]  # questions


def stored_result(connection: Connection, question: str) -> StoredResult | None:
    row = connection.execute(select(stored_results).filter_by(question=question)).first()
    return None if row is None else StoredResult(*row)


def stored_versions(connection: Connection) -> dict[str, StoredResult]:
    """Every row, by question, with an empty document."""
    query = select(*(stored_results.c[name] for name in StoredResult._fields[:-1]), literal(""))
    return {row.question: StoredResult._make(row) for row in connection.execute(query)}


def store_results(database: Database, new: NewResults) -> None:
    with database.write() as connection:
        if shared_settings.read(connection, "deletions") != new.deletions:
            return  # they could name a user who has just been forgotten
        write_rows(
            connection,
            stored_results,
            sorted(new.results),
            update=lambda row: {name: row[name] for name in StoredResult._fields[1:]},
        )
        as_of = stored_results.c.as_of
        first_too_many = select(as_of).order_by(as_of.desc()).offset(MAX_ROWS).limit(1).scalar_subquery()
        is_unwanted = stored_results.c.question.in_(new.discarded) | (as_of <= first_too_many)
        connection.execute(delete(stored_results).where(is_unwanted))
