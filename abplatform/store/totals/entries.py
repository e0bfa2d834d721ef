"""Which units an analysis covers, and from when."""

import json
from collections.abc import Iterator, Sequence
from datetime import date
from operator import itemgetter
from typing import Any, NamedTuple

from sqlalchemy import Connection, select

from abplatform import clock
from abplatform.config.metric import ATTRIBUTE_PREFIX
from abplatform.config.run import Run
from abplatform.store.db.dialects import all_rows, is_among
from abplatform.store.db.schema.events import events, exposures
from abplatform.store.events.users import stored_ids
from abplatform.store.runs.assignments import ConversationDays
from abplatform.store.totals.day_units import DayOwners
from abplatform.units import Unit, UnitId

HISTORY = 14 * clock.DAY


class Entry(NamedTuple):
    """A unit's first exposure."""

    time: int
    counts_from: int  # which may be earlier, where clocks can differ
    variant: int = 0  # an index into the plan's variants
    attributes: str | None = None
    sender: int = 0  # the number of the key that sent it
    hash_agreement: int = 0  # 1 if its variant is the one that the hash gives, -1 if not, 0 if unknown
    in_two_variants: bool = False
    stamped_by_server: bool = False
    day_ends_at: int = 0  # of a day unit

    @property
    def began_at(self) -> int:
        """A day unit can be exposed after its day, in a conversation that is resumed."""
        return self.day_ends_at - 1 if self.day_ends_at else self.time


Entries = dict[UnitId, Entry]


def exposed_users(connection: Connection, run: Run) -> list[str]:
    query = select(exposures.c.user).filter_by(experiment=run.key, run=run.number).distinct()
    return sorted(user for (user,) in all_rows(connection, query))


def first_exposures(connection: Connection, run: Run, users: Sequence[str], until: int) -> Entries:
    """A unit counts under the first variant that it was seen in."""
    names = (
        "user",
        "session",
        "time",
        "variant",
        "attributes",
        "sender",
        "matches_hash",
        "stamped_by_server",
    )
    query = select(*(exposures.c[name] for name in names)).filter_by(experiment=run.key, run=run.number)
    rows = all_rows(
        connection, query.where(exposures.c.time < until, is_among(connection, exposures.c.user, users))
    )
    indices = {name: index for index, name in enumerate(run.plan.variants)}
    found: Entries = {}
    looks_back = [run.plan.unit.looks_back(stamped_by_server=each) for each in (False, True)]
    is_by_day = run.plan.unit is Unit.DAY
    for user, part, time, variant, attributes, sender, matches, by_server in sorted(
        _with_days(rows) if is_by_day else rows, key=itemgetter(0, 1, 2, 3)
    ):
        if first := found.get(unit := UnitId(user, part)):
            if first.variant != indices[variant]:
                found[unit] = first._replace(in_two_variants=True)
        else:
            # Some clients stamp their events in whole seconds.
            counts_from = time - time % clock.SECOND - looks_back[by_server or 0]
            agreement = 0 if matches is None else 2 * matches - 1
            found[unit] = Entry(
                time,
                counts_from,
                indices[variant],
                attributes,
                sender or 0,
                agreement,
                False,
                bool(by_server),
            )
    if is_by_day:
        spans = {day: _span_of_day(run, day) for day in {unit.part for unit in found}}
        for unit, entry in found.items():
            since, ends_at = spans[unit.part]
            found[unit] = entry._replace(counts_from=since, day_ends_at=ends_at)
    return found


def _with_days(rows: list[tuple[Any, ...]]) -> Iterator[tuple[Any, ...]]:
    """With dates for sessions."""
    days = ConversationDays((time, user, stored) for user, stored, time, *_ in rows)
    return ((*days.unit_of(user, stored), *rest) for user, stored, *rest in rows)


def _span_of_day(run: Run, day: str) -> tuple[int, int]:
    """From when its conversations count, allowing for slow clocks but not far before the run, and its end."""
    starts_at, ends_at = clock.day_around(clock.to_instant(date.fromisoformat(day), run.zone), run.zone)
    run_starts_at = run.starts_at or 0
    since = max(
        clock.day_around(starts_at - 1, run.zone)[0],
        clock.day_around(run_starts_at, run.zone)[0],
        run_starts_at - Unit.USER.looks_back(stamped_by_server=True),
    )
    return since, ends_at


def without_excluded(connection: Connection, run: Run, units: Entries) -> Entries:
    """A session or day unit that began on a day that is left out goes whole. A user keeps their others."""
    exclude = run.plan.exclude
    if not (exclude or run.reads_from):
        return units
    users = stored_ids(connection, exclude.users)
    days = {start for start, _ in run.excluded_days}

    def is_excluded(unit: UnitId, entry: Entry) -> bool:
        if unit.user in users:
            return True
        if unit.part and (
            entry.began_at < run.reads_from or clock.day_around(entry.began_at, run.zone)[0] in days
        ):
            return True
        known = json.loads(entry.attributes or "{}") if exclude.where else {}
        known = {ATTRIBUTE_PREFIX + name: value for name, value in known.items()} | known
        known |= {"user": unit.user, "session": unit.part}
        return bool(exclude.where) and all(
            known.get(name) in values for name, values in exclude.where.items()
        )

    return {unit: entry for unit, entry in units.items() if not is_excluded(unit, entry)}


def first_triggers(
    connection: Connection, run: Run, exposed: Entries, trigger: str, until: int, days: DayOwners | None
) -> Entries:
    """The units that sent this signal once exposed, each from the first time that it did. A day is whole."""
    query = select(events.c.time, events.c.user, events.c.session).where(
        is_among(connection, events.c.user, list({unit.user for unit in exposed})),
        events.c.time.between(
            min((entry.counts_from for entry in exposed.values()), default=until), until - 1
        ),
        events.c.type == "signal",
        events.c.name == trigger,
        events.c.value > 0,
    )
    found: Entries = {}
    for time, user, session in all_rows(connection, query.order_by(events.c.time)):
        unit = days.unit_of(user, session, time) if days else run.plan.unit.id_of(user, session or "")
        if (entry := exposed.get(unit)) and time >= entry.counts_from and unit not in found:
            found[unit] = entry if days else entry._replace(time=time, counts_from=time)
    return found
