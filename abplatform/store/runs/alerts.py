"""Alerts, and their delivery to each receiver. An alert is written in the transaction of what it tells."""

import hashlib
import json
import uuid
from collections.abc import Collection, Mapping
from typing import Any, Literal, NamedTuple

from sqlalchemy import Connection, Select, and_, func, select, update

from abplatform import clock
from abplatform.config.run import Run
from abplatform.store.db.database import Database
from abplatform.store.db.dialects import insert_once, write_rows
from abplatform.store.db.schema.monitor import alerts, deliveries
from abplatform.store.runs import history

Kind = history.Kind | Literal["replaced", "test"]
TRIED_FOR = 3 * clock.DAY
LEASE = 20 * clock.SECOND  # longer than a send may take


class Alert(NamedTuple):
    id: str
    kind: Kind
    at: int
    experiment: str
    run: int
    title: str
    message: str
    data: Mapping[str, Any]


class Delivery(NamedTuple):
    receiver: str
    attempts: int
    next_at: int | None  # None once it is delivered or given up
    delivered_at: int | None
    last_error: str | None


def raise_alert(
    connection: Connection,
    run: Run,
    entry: history.Entry,
    *,
    title: str,
    message: str | None = None,
    data: Mapping[str, Any] | None = None,
    once: str | None = None,
) -> bool:
    """Write a history entry and its alert. False, and nothing written, if `once` was used before."""
    if not history.record(connection, run, entry, once=once):
        return False
    words = (f"{run.key}: {title}", message or entry.message)
    return store_alert(
        connection, Alert(id_for(uuid.uuid4()), entry.kind, entry.at, run.key, run.number, *words, data or {})
    )


def store_alert(connection: Connection, alert: Alert, *, is_addressed: bool = False) -> bool:
    """False if it is stored already."""
    row = alert._asdict() | {"data": json.dumps(alert.data, allow_nan=False)}
    return insert_once(connection, alerts, **row, is_addressed=is_addressed)


def id_for(*facts: object) -> str:
    """Processes that see the same facts give their alerts the same id."""
    return f"msg_{hashlib.sha256(repr(facts).encode()).hexdigest()[:32]}"


def hand_over(database: Database, alert: Alert, tried: Collection[Delivery]) -> None:
    """Store what has become of an alert, and the alert too if it was only held in memory."""
    with database.write(urgent=True) as connection:
        is_new = store_alert(connection, alert, is_addressed=bool(tried))
        if is_new and alert.kind in ("unchecked", "checked") and alert.experiment:
            entry = history.Entry(alert.at, alert.kind, history.KILL_SWITCH, alert.message)
            history.record_for(connection, alert.experiment, alert.run, entry)
        write_rows(
            connection,
            deliveries,
            sorted((alert.id, *delivery) for delivery in tried),
            update=lambda new: {name: new[name] for name in Delivery._fields[1:]},
            where=lambda new: (
                deliveries.c.delivered_at.is_(None)
                & (new.delivered_at.is_not(None) | new.last_error.is_not(None))
            ),
        )


def store_test(database: Database, errors: Mapping[str, str | None], *, by: str, now: int) -> None:
    """With each receiver's error, if any, so that the status page knows which of them work."""
    words = ("abplatform: test alert", f"{by} ran `abplatform alerts test`.")
    tried = [Delivery(name, 1, None, None if error else now, error) for name, error in errors.items()]
    hand_over(database, Alert(id_for("test", now), "test", now, "", 0, *words, {}), tried)


def address_new_alerts(database: Database, receivers: Collection[str], *, now: int) -> None:
    """Whoever stops a variant may not know the receivers, so the first process that does names them."""
    # What waits for an unknown receiver is addressed afresh, unless another process is serving it well.
    other = deliveries.alias()
    is_failing = other.c.last_error.is_not(None) & other.c.next_at.is_not(None)
    orphaned = and_(
        deliveries.c.receiver.not_in(receivers),
        deliveries.c.next_at.is_not(None),
        deliveries.c.receiver.in_(select(other.c.receiver).where(is_failing))
        | (deliveries.c.next_at < now - LEASE),
    )
    waiting = and_(
        alerts.c.at > now - TRIED_FOR,
        alerts.c.is_addressed.is_(False) | alerts.c.id.in_(select(deliveries.c.alert).where(orphaned)),
    )
    with database.read(urgent=True) as connection:
        if connection.scalar(select(alerts.c.id).where(waiting).limit(1)) is None:
            return
    with database.write(urgent=True) as connection:
        ids = connection.scalars(
            update(alerts).where(waiting).values(is_addressed=True).returning(alerts.c.id)
        ).all()
        connection.execute(
            update(deliveries).where(orphaned, deliveries.c.alert.in_(ids)).values(next_at=None)
        )
        write_rows(
            connection,
            deliveries,
            sorted((id_, name, 0, now, None, None) for id_ in ids for name in receivers),
        )


def due_for(connection: Connection, receiver: str, *, now: int) -> list[tuple[Alert, Delivery]]:
    """With those not yet addressed. The least tried come first, so that none that fails starves the rest."""
    mine = (deliveries.c.alert == alerts.c.id) & (deliveries.c.receiver == receiver)
    is_new = deliveries.c.alert.is_(None) & alerts.c.is_addressed.is_(False) & (alerts.c.at > now - TRIED_FOR)
    attempts = func.coalesce(deliveries.c.attempts, 0).label("attempts")
    query = select(alerts, attempts, deliveries.c.next_at).outerjoin(deliveries, mine)
    query = query.where(is_new | (deliveries.c.next_at <= now))
    rows = connection.execute(query.order_by(attempts, alerts.c.at))
    return [
        (_alert(row), Delivery(receiver, row.attempts, row.next_at or row.at, None, None)) for row in rows
    ]


def claim(database: Database, alert: Alert, receiver: str, *, now: int) -> bool:
    """False if another process has it. If its taker dies, the lease runs out."""
    due = update(deliveries).filter_by(alert=alert.id, receiver=receiver).where(deliveries.c.next_at <= now)
    with database.write(urgent=True) as connection:
        return connection.execute(due.values(next_at=now + LEASE)).rowcount > 0


def recent_alerts(connection: Connection, limit: int = 50) -> list[tuple[Alert, list[Delivery]]]:
    return with_deliveries(connection, select(alerts).order_by(alerts.c.at.desc()).limit(limit))


def with_deliveries(connection: Connection, query: Select[Any]) -> list[tuple[Alert, list[Delivery]]]:
    rows = connection.execute(query)
    found: dict[str, tuple[Alert, list[Delivery]]] = {row.id: (_alert(row), []) for row in rows}
    for alert_id, *delivery in connection.execute(select(deliveries).where(deliveries.c.alert.in_(found))):
        found[alert_id][1].append(Delivery(*delivery))
    return list(found.values())


def undelivered(connection: Connection, *, now: int) -> int:
    return connection.scalar(select(func.count()).where(deliveries.c.next_at > now - TRIED_FOR)) or 0


def _alert(row: Any) -> Alert:
    return Alert(
        row.id, row.kind, row.at, row.experiment, row.run, row.title, row.message, json.loads(row.data)
    )
