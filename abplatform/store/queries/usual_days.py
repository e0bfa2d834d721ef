"""Which of the stored days show the team's usual use."""

from collections.abc import Mapping
from datetime import date, timedelta
from itertools import pairwise

from sqlalchemy import func, select

from abplatform import clock
from abplatform.store.db import shared_settings
from abplatform.store.db.database import Database
from abplatform.store.db.dialects import all_rows
from abplatform.store.db.schema.totals import changed_days, rollups
from abplatform.store.totals.refresh import refresh

LONGEST_PAUSE = 7  # days from one active day to the next, within one stretch of use
SETTLED_DAYS = 28  # after this long, a smaller team is the team
QUIET = 0.25  # of the users of the week before. Fewer are a trial of live events, or a day not yet over


def usual_span(database: Database, wait: int) -> tuple[int, int]:
    """The start and the end of the days to plan from, whose outcomes have had that long to come."""
    refresh(database)
    queued = select(changed_days.c.day, changed_days.c.user).where(changed_days.c.arrived_at.is_not(None))
    active = queued.union(select(rollups.c.day, rollups.c.user)).subquery()
    with database.read() as connection:
        zone = shared_settings.time_zone(connection)
        counts = dict(all_rows(connection, select(active.c.day, func.count()).group_by(active.c.day)))
    if not (starts := {clock.to_datetime(day, zone).date(): day for day in counts if day}):
        return 0, 0
    first, last = usual_days({day: counts[start] for day, start in starts.items()})
    ends_at = clock.day_around(starts[last], zone)[1]
    if wait:
        ends_at = min(ends_at, clock.day_around(clock.now() - wait, zone)[0])
    return starts[first], max(starts[first], ends_at)


def usual_days(users: Mapping[date, int]) -> tuple[date, date]:
    """The first and the last, from the number of users on each active day.

    A few live events after an import would otherwise make the latest weeks look almost empty.
    """
    days = sorted(users)
    stretches = [[days[0]]]
    for before, day in pairwise(days):
        if (day - before).days > LONGEST_PAUSE:
            stretches.append([])
        stretches[-1].append(day)
    sizes = [sum(users[day] for day in _latest(stretch)) for stretch in stretches]
    chosen = next(
        stretch
        for stretch, size in zip(reversed(stretches), reversed(sizes), strict=True)
        if 2 * size >= max(sizes) or len(_latest(stretch)) < len(stretch)
    )

    def shortfall_after(last: date) -> float:
        later = range(1, (chosen[-1] - last).days + 1)
        same_weekdays = (last - timedelta(-n % 7) for n in later)
        usual = sum(users.get(day, 0) for day in same_weekdays)
        return QUIET * usual - sum(users.get(last + timedelta(n), 0) for n in later)

    return chosen[0], max(reversed(_latest(chosen)), key=shortfall_after)


def _latest(stretch: list[date]) -> list[date]:
    return [day for day in stretch if (stretch[-1] - day).days < SETTLED_DAYS]
