"""Values that every process on one database must agree on."""

import json
from typing import Literal
from zoneinfo import ZoneInfo

from sqlalchemy import Connection, bindparam, select

from abplatform.store.db.dialects import write_rows
from abplatform.store.db.schema.settings import settings

Name = Literal[
    "timezone",
    "timezone_is_fixed",  # set once an import has read dates, or times with no offset
    "metrics",  # the last good metrics file, as JSON
    "prices",  # the last good price file, as JSON
    "catalogue_changes",  # the instants at which the list price of a model in use changes
    "priced_with",  # the prices that every stored call is known to reflect
    "pricing_rules",  # the version of our own rules at the last whole repricing
    "own_priced_models",  # every model that a price file has named, as JSON
    "revision",  # rises when a run or a key changes
    "deletions",  # changes when rollups are deleted with no trace in the queue
    "last_arrival",  # of the events that have left the queue
    "file_errors",  # why files could not be applied, as JSON
    "served",  # set at the server's first start
    "address",  # where a server last listened, for links in alerts
    "heartbeat",  # when the monitor last finished a pass
    "pseudonymous_seeds",  # of the runs and layers in which launchers hash pseudonyms, as JSON
    "simulated",  # set where the data comes from the simulator
    "simulated_days",  # how many the team of a practice folder has worked
]
_VALUE = select(settings.c.value).where(settings.c.name == bindparam("name"))


def read(connection: Connection, name: Name, default: str = "") -> str:
    value: str | None = connection.scalar(_VALUE, {"name": name})
    return default if value is None else value


def write(connection: Connection, name: Name, value: str) -> None:
    write_rows(connection, settings, [(name, value)], update=lambda new: {"value": new.value})


def time_zone(connection: Connection) -> ZoneInfo:
    return ZoneInfo(read(connection, "timezone", "UTC"))


def is_simulated(connection: Connection) -> bool:
    return bool(read(connection, "simulated"))


def file_errors(connection: Connection) -> list[str]:
    errors: list[str] = json.loads(read(connection, "file_errors", "[]"))
    return errors


def pseudonymous_seeds(connection: Connection) -> set[str]:
    return set(json.loads(read(connection, "pseudonymous_seeds", "[]")))


def raise_revision(connection: Connection) -> None:
    """Tell running servers to load what they keep in memory again. Call it in a write made `alone`."""
    write(connection, "revision", str(int(read(connection, "revision", "0")) + 1))
