"""Who was exposed in a run, and to which variant."""

from collections.abc import Collection, Iterable
from typing import NamedTuple, cast

from sqlalchemy import Connection, select

from abplatform.config.run import Run
from abplatform.store.db.dialects import all_rows, is_among
from abplatform.store.db.schema.events import exposures
from abplatform.store.events.users import stored_ids_of_each
from abplatform.units import Unit, UnitId


class FirstDay(NamedTuple):
    date: str
    exposed_at: int


class ConversationDays:
    """For day units. A conversation stays in the day of its first exposure, even if it is exposed again."""

    def __init__(self, exposed: Iterable[tuple[int, str, str]]) -> None:
        """Each exposure's time, user and stored session."""
        self.first = {
            (user, session): FirstDay(Unit.DAY.id_of(user, stored).part, time)
            for time, user, stored in sorted(exposed, reverse=True)
            if (session := Unit.DAY.session_of(stored))
        }

    def unit_of(self, user: str, stored_session: str) -> UnitId:
        first = self.first.get((user, Unit.DAY.session_of(stored_session)))
        return UnitId(user, first.date) if first else Unit.DAY.id_of(user, stored_session)


def assignments(connection: Connection, run: Run) -> dict[UnitId, int]:
    """As an index into the plan's variants. A unit counts under the first that it was seen in."""
    query = select(exposures.c.user, exposures.c.session, exposures.c.variant, exposures.c.time)
    query = query.filter_by(experiment=run.key, run=run.number)
    if cutoff := run.cutoff():
        query = query.where(exposures.c.time < cutoff)
    latest_first = all_rows(connection, query.order_by(exposures.c.time.desc(), exposures.c.variant.desc()))
    indices = {name: index for index, name in enumerate(run.plan.variants)}
    if run.plan.unit is Unit.DAY:
        days = ConversationDays((time, user, stored) for user, stored, _, time in latest_first)
        return {days.unit_of(user, stored): indices[variant] for user, stored, variant, _ in latest_first}
    # A plain pair equals its UnitId, and is much quicker to make. Every analysis reads all of these.
    return cast(dict[UnitId, int], {row[:2]: indices[row[2]] for row in latest_first})


def never_exposed(connection: Connection, run: Run, typed: Collection[str]) -> set[str]:
    """Of some people whom an admin has named."""
    if not typed:
        return set()
    ids = stored_ids_of_each(connection, typed)
    query = select(exposures.c.user).filter_by(experiment=run.key, run=run.number).distinct()
    among = is_among(connection, exposures.c.user, sorted(set().union(*ids.values())))
    exposed = set(connection.scalars(query.where(among)))
    return {name for name, theirs in ids.items() if exposed.isdisjoint(theirs)}
