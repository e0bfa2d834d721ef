"""Store a usage table: every row is checked before any is stored."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import Connection, bindparam, delete, func, insert, select, update

from abplatform import clock
from abplatform.errors import InputError
from abplatform.events import Grain
from abplatform.store import shared_settings
from abplatform.store.database import Database
from abplatform.store.event_writes import write_usage
from abplatform.store.runs import find_run, load_runs
from abplatform.store.schema import events, exposures, imports
from abplatform.store.versions import touch_days
from abplatform.telemetry.tables.layout import ImportOptions
from abplatform.telemetry.tables.reading import Reading, fingerprints, read_table
from abplatform.telemetry.tables.rows import Destination
from abplatform.telemetry.tables.spool import IdRange, Spool


@dataclass(frozen=True)
class Imported:
    reading: Reading
    time_zone: str
    events: int
    new_events: int
    replaced_events: int
    exposed_units: int


def import_table(
    database: Database,
    path: Path,
    options: ImportOptions,
    *,
    now: int,
    experiment: str | None = None,
    replace: bool = False,
    progress: Callable[[str, float], None] = lambda stage, share: None,
) -> Imported:
    """Writes in short transactions, so that a server can go on ingesting. If cut off, run it again."""
    with database.read() as connection:
        run = None if experiment is None else find_run(connection, experiment)
        destination = Destination(shared_settings.time_zone(connection), load_runs(connection), run, now)
    with TemporaryDirectory(prefix="abplatform-import-") as directory:
        spool = Spool(Path(directory))
        reading = read_table(path, options, destination, spool, lambda share: progress("Checking", share))
        content, how = fingerprints(reading, options, destination)
        with database.write(alone=True) as connection:
            source, replaced = _register(connection, path, content, how, replace=replace, now=now)
        new = stored = 0
        for chunk in spool.chunks():
            with database.write() as connection:
                replaced += _delete_daily_totals(connection, chunk.replaces, source)
                new += write_usage(connection, chunk.events, chunk.exposures, source=source)
            stored += len(chunk.events)
            progress("Storing", stored / (spool.events or 1))
    return Imported(reading, destination.zone.key, spool.events, new, replaced, spool.exposed_units)


def _register(
    connection: Connection, path: Path, content: str, how: str, *, replace: bool, now: int
) -> tuple[int, int]:
    """The import's number, and how many events of an earlier reading of the same file were taken out."""
    earlier = connection.execute(select(imports).filter_by(content=content)).first()
    if earlier is None:
        added = insert(imports).values(content=content, reading=how, at=now).returning(imports.c.id)
        return connection.execute(added).scalar_one(), 0
    if not replace:
        if earlier.reading == how:
            return earlier.id, 0
        raise InputError(
            f"{path}: was imported on {clock.describe(earlier.at)} with other columns, units or time zone, "
            "so its rows could count twice. Nothing was stored. Pass --replace to take that import out first."
        )
    connection.execute(update(imports).filter_by(id=earlier.id).values(reading=how, at=now))
    for table in (events, exposures):
        quarters = (
            select(table.c.user, table.c.time // clock.QUARTER_HOUR).filter_by(source=earlier.id).distinct()
        )
        moments = ((user, quarter * clock.QUARTER_HOUR) for user, quarter in connection.execute(quarters))
        touch_days(connection, moments, shared_settings.time_zone(connection))
    connection.execute(delete(exposures).filter_by(source=earlier.id))
    return earlier.id, connection.execute(delete(events).filter_by(source=earlier.id)).rowcount


def _delete_daily_totals(connection: Connection, ranges: list[IdRange], source: int) -> int:
    if not ranges:
        return 0
    earlier = delete(events).where(
        events.c.user == bindparam("owner"),
        events.c.id >= bindparam("first"),
        events.c.id <= bindparam("last"),
        events.c.grain == Grain.DAILY.value,
        func.coalesce(events.c.source, 0) != source,
    )
    gone = [
        (user, time)
        for user, first, last in ranges
        for time in connection.scalars(
            earlier.returning(events.c.time), {"owner": user, "first": first, "last": last}
        )
    ]
    touch_days(connection, gone, shared_settings.time_zone(connection))
    return len(gone)
