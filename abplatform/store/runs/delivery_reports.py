"""What has become of alerts: for each receiver, and page by page."""

from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, case, exists, func, select

from abplatform import clock
from abplatform.store.db.schema.monitor import alerts, deliveries
from abplatform.store.runs.alerts import TRIED_FOR, Alert, Delivery, with_deliveries

OVERDUE = clock.MINUTE  # an alert that has been due for so long has nobody to send it


class ReceiverRecord(NamedTuple):
    name: str
    delivered_at: int  # of the latest delivery. 0 if there was none
    waiting: int  # alerts that have failed or are overdue, and are still tried
    given_up: int
    failed_at: int  # when the latest of either kind was raised
    last_error: str | None


def receiver_records(connection: Connection, *, now: int) -> list[ReceiverRecord]:
    d, joined = deliveries.c, deliveries.join(alerts, alerts.c.id == deliveries.c.alert)
    has_failed = d.delivered_at.is_(None) & (d.last_error.is_not(None) | (d.next_at < now - OVERDUE))
    is_tried = d.next_at.is_not(None) & (alerts.c.at > now - TRIED_FOR)
    query = select(
        d.receiver,
        func.coalesce(func.max(d.delivered_at), 0),
        func.count(case((has_failed & is_tried, 1))),
        func.count(case((has_failed & ~is_tried, 1))),
        func.coalesce(func.max(case((has_failed, alerts.c.at))), 0),
    )
    errors = select(d.last_error).select_from(joined).where(d.last_error.is_not(None))
    return [
        ReceiverRecord(
            *row, connection.scalar(errors.where(d.receiver == row[0]).order_by(alerts.c.at.desc()).limit(1))
        )
        for row in connection.execute(query.select_from(joined).group_by(d.receiver).order_by(d.receiver))
    ]


class AlertCounts(NamedTuple):
    total: int
    undelivered: int


def _is_undelivered(now: int) -> ColumnElement[bool]:
    """Still to be sent to somebody, or given up everywhere. One that never had a receiver lapses."""
    own, d = exists().where(deliveries.c.alert == alerts.c.id), deliveries.c
    is_open = own.where(d.next_at.is_not(None)) | (~own & (alerts.c.at > now - TRIED_FOR))
    return is_open | (own & ~own.where(d.delivered_at.is_not(None)) & (alerts.c.kind != "test"))


def count_alerts(connection: Connection, *, now: int) -> AlertCounts:
    query = select(func.count(), func.count(case((_is_undelivered(now), 1)))).select_from(alerts)
    return AlertCounts(*connection.execute(query).one())


def page_of_alerts(
    connection: Connection, *, offset: int, limit: int, undelivered_first: bool, now: int
) -> list[tuple[Alert, list[Delivery]]]:
    """Otherwise the newest come first."""
    first = [case((_is_undelivered(now), 0), else_=1)] if undelivered_first else []
    query = select(alerts).order_by(*first, alerts.c.at.desc(), alerts.c.id)
    return with_deliveries(connection, query.offset(offset).limit(limit))
