"""A simulated team's usage, for planning where no history is stored."""

from itertools import islice

from abplatform import clock
from abplatform.config.prices import PRICES
from abplatform.simulation.agent import PRICES_PER_MILLION
from abplatform.simulation.team import Team
from abplatform.simulation.traffic import traffic
from abplatform.store.db import shared_settings
from abplatform.store.db.database import Database
from abplatform.store.events.ingest import ingest

MAX_USERS = 1000  # larger teams are scaled from this many
DAYS = 42


def simulated_history(users: int, *, now: int) -> tuple[Database, float]:
    """A database in memory, and how many times larger the team is than the one in it."""
    team, first_midnight = Team(size := min(users, MAX_USERS), seed=0), (now // clock.DAY - DAYS) * clock.DAY
    database = Database(None)
    database.migrate()
    with database.write(alone=True) as connection:
        shared_settings.write(connection, "simulated", "yes")
        shared_settings.write(
            connection, "prices", PRICES.dump_json(PRICES.validate_python(PRICES_PER_MILLION)).decode()
        )
    events = traffic(
        (s for day in range(DAYS) for s in team.sessions(day, first_midnight + day * clock.DAY)), [], {}
    )
    while batch := list(islice(events, 10_000)):
        ingest(database, batch, now=now)
    return database, users / size
