"""A backup is a SQLite file, whatever it was made from, so it also moves data between back ends."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import Connection, Table, delete, func, inspect, select

from abplatform.errors import InputError, UnavailableError
from abplatform.store.db import schema, shared_settings
from abplatform.store.db.database import Database
from abplatform.store.db.dialects import copy_rows, write_rows
from abplatform.store.totals.changes import queue_everything
from abplatform.store.totals.versions import last_received

CHUNK_ROWS = 10_000
# Nothing that is derived, since Citus has no one moment to read at, and no signed-in browsers.
_LEFT_OUT = (
    "rollups",
    "own_rollups",
    "user_days",
    "changed_days",
    "late_signals",
    "ledger_sheets",
    "untraced_days",
    "rollup_state",
    "stored_results",
    "passes",
)
_TABLES = [table for name, table in schema.metadata.tables.items() if name not in _LEFT_OUT]


def back_up(database: Database, path: Path) -> int:
    """Copy one moment of a database that may be in use. Returns the number of events."""
    if path.exists():
        raise InputError(f"{path}: exists already. Name a new file.")
    if not path.parent.is_dir():
        raise InputError(f"{path.parent}: no such folder.")
    with TemporaryDirectory(dir=path.parent, prefix=".unfinished-backup-") as folder:
        (unfinished := Path(folder) / "backup.db").touch(mode=0o600)
        with Database(unfinished) as copy:
            copy.migrate()
            with copy.write(time_limit=None) as target:
                copied = _copy(database, target)
        unfinished.rename(path)
    return copied


def restore(database: Database, path: Path) -> int:
    """Into an empty database, all or nothing. The backup is left as it is."""
    if (log := Path(f"{path.resolve()}-wal")).exists() and log.stat().st_size:
        raise InputError(
            f"{path}: is a database whose latest rows are in {log.name}. Run `abplatform backup` on it first."
        )
    with (
        TemporaryDirectory() as folder,
        Database(Path(shutil.copyfile(path, Path(folder) / path.name))) as backup,
    ):
        try:
            with backup.read() as source:
                is_ours = (
                    inspect(source).has_table("runs")
                    and source.exec_driver_sql("PRAGMA quick_check").scalar() == "ok"
                )
        except UnavailableError:
            is_ours = False
        if not is_ours:
            raise InputError(f"{path}: is not a whole abplatform backup.")
        backup.migrate()
        # Closing it lets go of the backup's file.
        with database, database.write(alone=True, time_limit=None) as target:
            if any(
                target.execute(select(table).limit(1)).first()
                for table in _TABLES
                if table is not schema.settings.settings
            ):
                raise InputError(f"{database} is not empty. Set ABPLATFORM_DATABASE_URL to a new database.")
            target.execute(delete(schema.settings.settings))
            copied = _copy(backup, target)
            for table in _TABLES:
                if not database.is_sqlite and (number := table.autoincrement_column) is not None:
                    counter = func.pg_get_serial_sequence(table.name, number.name)
                    target.execute(select(func.setval(counter, func.max(number))))
    return copied


def _copy(database: Database, target: Connection) -> int:
    with database.read(time_limit=None) as source:
        if database.is_sqlite and target.dialect.name == "sqlite":
            # The target's transaction reads one moment of the file, and no row passes through Python.
            target.exec_driver_sql("ATTACH ? AS source", (str(database.file),))
            for table in _TABLES:
                target.exec_driver_sql(f"INSERT INTO main.{table.name} SELECT * FROM source.{table.name}")
        else:
            for table in _TABLES:
                _copy_between_kinds(source, target, table)
        shared_settings.write(target, "last_arrival", str(last_received(source)))
    queue_everything(target)
    return target.execute(select(func.count()).select_from(schema.events.events)).scalar_one()


def _copy_between_kinds(source: Connection, target: Connection, table: Table) -> None:
    query = select(table).order_by(*table.primary_key)  # in which the target's index only grows at its end
    if target.dialect.name == "sqlite":
        for rows in source.execute(query, execution_options={"yield_per": CHUNK_ROWS}).partitions():
            write_rows(target, table, rows)
    else:
        with source.execute(query) as found:
            copy_rows(target, table, table.c.keys(), iter(found.cursor.fetchone, None))
