"""Stops of a run whose past is being replayed."""

from sqlalchemy import update

from abplatform.config.run import Run
from abplatform.store.db import shared_settings
from abplatform.store.db.database import Database
from abplatform.store.db.schema.runs import history, stops
from abplatform.store.runs.stops import store_waiting_stops


def backdate_stop(database: Database, run: Run, variant: str, to: int) -> None:
    """Move a stop to the moment that the replay had reached, so that later events do not count for it."""
    store_waiting_stops(database)
    place = {"experiment": run.key, "run": run.number}
    with database.write() as connection:
        connection.execute(update(stops).filter_by(**place, variant=variant).values(at=to))
        entry = update(history).filter_by(**place, kind="stopped", at=run.stops[variant].at)
        connection.execute(entry.values(at=to))
        shared_settings.raise_revision(connection)
