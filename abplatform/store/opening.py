"""Open a database ready for use: migrated, and in the time zone that the settings name."""

from zoneinfo import ZoneInfo

from abplatform.config.prices import PRICES, Prices
from abplatform.errors import InputError
from abplatform.store.db import shared_settings
from abplatform.store.db.database import Database
from abplatform.store.db.schema import metadata
from abplatform.store.db.schema.totals import rollup_state
from abplatform.store.events.user_upgrade import upgrade_users
from abplatform.store.totals.changes import queue_everything


def open_database(url: str, time_zone: ZoneInfo | None = None) -> Database:
    database = Database(url)
    database.migrate()
    upgrade_users(database)
    if time_zone is not None:
        with database.read() as connection:
            stored = shared_settings.time_zone(connection)
        if stored.key != time_zone.key:
            _change_time_zone(database, stored, time_zone)
    return database


def database_in_memory(prices: Prices, time_zone: ZoneInfo | None = None) -> Database:
    """Its tables are made as they are today, which is ten times as quick as running the migrations."""
    database = Database(None)
    with database.write(alone=True) as connection:
        metadata.create_all(connection, checkfirst=False)
        connection.execute(rollup_state.insert().values(sequence=1, own_measures="[]"))
        shared_settings.write(connection, "prices", PRICES.dump_json(prices).decode())
        if time_zone:
            shared_settings.write(connection, "timezone", time_zone.key)
    return database


def _change_time_zone(database: Database, old: ZoneInfo, new: ZoneInfo) -> None:
    with database.write(alone=True, time_limit=None) as connection:
        if shared_settings.read(connection, "timezone_is_fixed"):
            raise InputError(
                f"ABPLATFORM_TIMEZONE: imports have read dates or local times in {old.key}, which would mean "
                f"other instants in {new.key}. Unset it, or use a new database."
            )
        shared_settings.write(connection, "timezone", new.key)
        queue_everything(connection)
        shared_settings.raise_revision(connection)
