from abplatform.store.db.database import Database
from abplatform.store.db.schema import metadata
from abplatform.store.db.schema.settings import settings
from abplatform.store.opening import database_in_memory


def first_rows(database):
    with database, database.read() as connection:
        tables = (each for each in metadata.sorted_tables if each is not settings)
        return {table.name: connection.execute(table.select()).all() for table in tables}


def test_a_database_in_memory_begins_with_the_rows_that_the_migrations_write():
    (migrated := Database(None)).migrate()
    assert first_rows(database_in_memory({})) == first_rows(migrated)
