"""Who was exposed in a run, and to which variant."""

from collections.abc import Collection
from typing import cast

from sqlalchemy import Connection, select

from abplatform.config.run import Run
from abplatform.store.db.dialects import all_rows, is_among
from abplatform.store.db.schema.events import exposures
from abplatform.store.events.users import stored_ids_of_each
from abplatform.units import Unit, UnitId


def assignments(connection: Connection, run: Run) -> dict[UnitId, int]:
    """As an index into the plan's variants. A unit counts under the first that it was seen in."""
    query = select(exposures.c.user, exposures.c.session, exposures.c.variant)
    query = query.filter_by(experiment=run.key, run=run.number)
    if cutoff := run.cutoff():
        query = query.where(exposures.c.time < cutoff)
    latest_first = all_rows(connection, query.order_by(exposures.c.time.desc(), exposures.c.variant.desc()))
    indices = {name: index for index, name in enumerate(run.plan.variants)}
    if run.plan.unit is Unit.DAY:
        return {Unit.DAY.id_of(user, stored): indices[variant] for user, stored, variant in latest_first}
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
