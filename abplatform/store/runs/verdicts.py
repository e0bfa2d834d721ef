"""The verdicts of a run that is over, as they were recorded, and what has happened to its data since."""

import hashlib

from pydantic import BaseModel
from sqlalchemy import ColumnElement, Connection, Table, func, select

from abplatform import clock
from abplatform.config.run import Run
from abplatform.errors import quote
from abplatform.store.db import shared_settings
from abplatform.store.db.dialects import insert_once, write_rows
from abplatform.store.db.schema.events import events, exposures, stray_users
from abplatform.store.db.schema.monitor import removals, verdicts
from abplatform.store.events.rejections import key_names
from abplatform.store.runs import history


class Record(BaseModel):
    at_end: dict[str, str]  # by variant
    latest: dict[str, str]
    as_of: int  # when the data behind `latest` was read
    prices: str  # those in force then
    cause: str = ""  # of the latest change
    reviewed: str = ""  # the state of the data and the plan at the last look

    def note_on(self, variant: str, verdict: str) -> str:
        """What to add to a summary whose verdict is no longer the one that the run ended with."""
        first, latest = self.at_end.get(variant, verdict), self.latest.get(variant, verdict)
        if verdict == first == latest:
            return ""
        cause = self.cause if verdict == latest else "the kill switch's next review will name it"
        was = f"was {in_words(first)}" + (f", and later {in_words(latest)}" if verdict == first else "")
        return f" The verdict has changed since the run ended, when it {was} (cause: {cause})."


def in_words(verdict: str) -> str:
    return quote(verdict.replace("_", " "))


def recorded(connection: Connection, run: Run) -> Record | None:
    text = connection.scalar(select(verdicts.c.record).filter_by(experiment=run.key, run=run.number))
    return Record.model_validate_json(text) if text else None


def save(connection: Connection, run: Run, record: Record) -> None:
    row = (run.key, run.number, record.model_dump_json())
    write_rows(connection, verdicts, [row], update=lambda new: {"record": new.record})


def prices_in_force(connection: Connection) -> str:
    return hashlib.sha256(shared_settings.read(connection, "priced_with").encode()).hexdigest()


def note_removal(connection: Connection, what: str) -> None:
    """In the transaction that deletes events or exposures. `what` is a clause, and names no user."""
    insert_once(connection, removals, at=clock.now(), what=what)


def cause_of_change(connection: Connection, run: Run, record: Record) -> str:
    """All that has happened since the record and could have changed a verdict."""
    # A long write is stamped with its start, which may lie before the record.
    for since in (record.as_of, record.as_of - clock.HOUR):
        if changes := _changes(connection, run, since, record.prices):
            return "; ".join(changes)
    return "stored events were corrected, or this release of abplatform judges them differently"


def _changes(connection: Connection, run: Run, since: int, prices: str) -> list[str]:
    senders = key_names(connection)

    def arrivals(table: Table, what: str, condition: ColumnElement[bool]) -> list[str]:
        query = select(table.c.sender, func.count()).where(table.c.received_at >= since, condition)
        counts = connection.execute(query.group_by(table.c.sender).order_by(func.count().desc()))
        return [
            f"{count:,} {what}{'s' * (count != 1)} came from "
            + ("an import" if sender is None else f"the key {quote(senders.get(sender, sender))}")
            for sender, count in counts
        ]

    def of_run(table: Table) -> ColumnElement[bool]:
        return (table.c.experiment == run.key) & (table.c.run == run.number)

    until = run.cutoff() or max(stop.at for stop in run.stops.values())
    exposed = select(exposures.c.user).where(of_run(exposures))
    of_its_users = events.c.user.in_(exposed) & (events.c.type != "saving")
    removed = select(removals.c.what).where(removals.c.at >= since).distinct()
    entries = [entry for entry in history.entries(connection, run) if entry.at >= since]
    return [
        *arrivals(exposures, "backdated exposure", of_run(exposures) & (exposures.c.time < until)),
        *arrivals(stray_users, "unknown-variant exposure", of_run(stray_users)),
        *arrivals(
            events, "late event", of_its_users & ((events.c.time < until) | (events.c.type == "signal"))
        ),
        *sorted(connection.scalars(removed)),
        *["stored calls were repriced"] * (prices_in_force(connection) != prices),
        *(f"{e.actor} {e.message[0].lower()}{e.message[1:-1]}" for e in entries if e.kind == "withdrawn"),
        *["its definition was edited"] * any(entry.kind == "applied" for entry in entries),
    ]
