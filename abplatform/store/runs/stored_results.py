"""The analyst's last answer to each question, which pages show while it computes the next."""

from typing import NamedTuple

from sqlalchemy import Connection, delete, literal, select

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


def stored_result(connection: Connection, question: str) -> StoredResult | None:
    row = connection.execute(select(stored_results).filter_by(question=question)).first()
    return None if row is None else StoredResult(*row)


def stored_versions(connection: Connection) -> dict[str, StoredResult]:
    """Every row, by question, with an empty document."""
    query = select(*(stored_results.c[name] for name in StoredResult._fields[:-1]), literal(""))
    return {row.question: StoredResult._make(row) for row in connection.execute(query)}


def store_result(connection: Connection, result: StoredResult) -> None:
    write_rows(
        connection,
        stored_results,
        [result],
        update=lambda new: {name: new[name] for name in StoredResult._fields[1:]},
    )


def discard_result(connection: Connection, question: str) -> None:
    connection.execute(delete(stored_results).filter_by(question=question))


def discard_oldest(connection: Connection) -> None:
    as_of = stored_results.c.as_of
    first_too_many = select(as_of).order_by(as_of.desc()).offset(MAX_ROWS).limit(1).scalar_subquery()
    connection.execute(delete(stored_results).where(as_of <= first_too_many))
