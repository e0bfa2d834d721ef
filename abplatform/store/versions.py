"""Versions of user-days, by which readers know what has changed. Ingest adds to no sum."""

from collections.abc import Iterable
from zoneinfo import ZoneInfo

from sqlalchemy import Connection, case, func, select

from abplatform import clock
from abplatform.store.dialects import write_rows
from abplatform.store.schema import user_days


def touch_days(
    connection: Connection,
    moments: Iterable[tuple[str, int]],
    zone: ZoneInfo,
    arrivals: Iterable[tuple[str, int]] = (),
) -> None:
    """Raise the version of the day around each (user, time). `arrivals` are those of new events."""
    days = {(user, *clock.day_around(time, zone)): 0 for user, time in moments}
    days |= dict.fromkeys(((user, *clock.day_around(time, zone)) for user, time in arrivals), clock.now())
    received = user_days.c.received_at
    write_rows(
        connection,
        user_days,
        [(*day, 1, days[day]) for day in sorted(days)],
        update=lambda new: {
            "version": user_days.c.version + new.version,
            "received_at": case((new.received_at > received, new.received_at), else_=received),
        },
    )


def last_received(connection: Connection) -> int:
    return connection.scalar(select(func.max(user_days.c.received_at))) or 0


def span_of_days(connection: Connection) -> tuple[int, int]:
    """From the start of the first day with an event to the end of the last; (0, 0) with none."""
    span = select(func.min(user_days.c.starts_at), func.max(user_days.c.ends_at)).where(
        user_days.c.received_at > 0
    )
    first, last = connection.execute(span).one()
    return first or 0, last or 0


def data_version(connection: Connection, *, before: int | None = None) -> int:
    """A number that rises whenever an event or an exposure changes."""
    query = select(func.sum(user_days.c.version))
    return int(
        connection.scalar(query if before is None else query.where(user_days.c.starts_at < before)) or 0
    )
