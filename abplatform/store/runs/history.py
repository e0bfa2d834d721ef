"""What happened to each run, with who did it and why."""

from typing import Literal, NamedTuple

from sqlalchemy import Connection, func, select

from abplatform.config.run import Run
from abplatform.store.db.dialects import insert_once
from abplatform.store.db.schema.runs import history

Kind = Literal[
    "applied",
    "withdrawn",
    "stopped",
    "ramped",
    "harm",
    "worse",
    "health",
    "finished",
    "revised",
    "unchecked",
    "checked",
]
KILL_SWITCH = "kill switch"  # as an actor


class Entry(NamedTuple):
    at: int
    kind: Kind
    actor: str
    message: str


def record(connection: Connection, run: Run, entry: Entry, *, once: str | None = None) -> bool:
    """Return False, and write nothing, if the run already has an entry with this `once`."""
    return record_for(connection, run.key, run.number, entry, once=once)


def record_for(connection: Connection, key: str, run: int, entry: Entry, *, once: str | None = None) -> bool:
    return insert_once(connection, history, experiment=key, run=run, once=once, **entry._asdict())


def has_entry(connection: Connection, run: Run, *, once: str) -> bool:
    return bool(
        connection.scalar(select(history.c.id).filter_by(experiment=run.key, run=run.number, once=once))
    )


def entries(connection: Connection, run: Run) -> list[Entry]:
    query = select(*(history.c[name] for name in Entry._fields)).filter_by(experiment=run.key, run=run.number)
    return [Entry(*row) for row in connection.execute(query.order_by(history.c.id))]


def count(connection: Connection, experiment: str | None) -> int:
    query = select(func.count()).select_from(history)
    return connection.execute(query.filter_by(experiment=experiment) if experiment else query).scalar_one()


def latest(
    connection: Connection, experiment: str | None, *, limit: int, offset: int = 0
) -> list[tuple[str, int, Entry]]:
    """With each entry's experiment and run, the newest first."""
    query = select(history.c.experiment, history.c.run, *(history.c[name] for name in Entry._fields))
    query = (query.filter_by(experiment=experiment) if experiment else query).order_by(history.c.id.desc())
    rows = connection.execute(query.offset(offset).limit(limit))
    return [(key, run, Entry(*entry)) for key, run, *entry in rows]
