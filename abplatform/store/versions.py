"""Versions of user-days, by which readers know what has changed. Ingest adds to no sum."""

from collections.abc import Iterable
from zoneinfo import ZoneInfo

from sqlalchemy import Connection, func, select

from abplatform import clock
from abplatform.store.dialects import write_rows
from abplatform.store.schema import user_days


def touch_days(connection: Connection, moments: Iterable[tuple[str, int]], zone: ZoneInfo) -> None:
    """Raise the version of the day around each (user, time)."""
    days = {(user, *clock.day_around(time, zone), 1) for user, time in moments}
    write_rows(
        connection, user_days, sorted(days), update=lambda new: {"version": user_days.c.version + new.version}
    )


def data_version(connection: Connection, *, before: int | None = None) -> int:
    """A number that rises whenever an event or an exposure changes."""
    query = select(func.sum(user_days.c.version))
    return int(
        connection.scalar(query if before is None else query.where(user_days.c.starts_at < before)) or 0
    )
