"""Store a usage table: every row is checked before any is stored."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from abplatform.errors import InputError
from abplatform.store.db import shared_settings
from abplatform.store.db.database import Database
from abplatform.store.events.users import claim_users, find_users
from abplatform.store.imports.chunk_writer import ChunkWriter, Counts, total
from abplatform.store.imports.forgotten_rows import SpoolWithoutForgotten
from abplatform.store.imports.import_log import TakenOut, has_other_imports, register, take_out
from abplatform.store.imports.other_tools import other_tools
from abplatform.store.imports.repeats import check_ids
from abplatform.store.imports.running_totals import as_steps, ask_if_running_totals
from abplatform.store.imports.shared_rows import note_file
from abplatform.store.runs.definitions import find_run, load_runs
from abplatform.store.totals.ledger.refresh import refresh_ledger
from abplatform.store.upkeep.forgotten import Forgotten
from abplatform.telemetry.tables.arrays import in_threads
from abplatform.telemetry.tables.by_row.reader import Destination
from abplatform.telemetry.tables.fingerprint import fingerprint
from abplatform.telemetry.tables.ids import alike_users
from abplatform.telemetry.tables.layout import ImportOptions
from abplatform.telemetry.tables.reading import Reading, read_table
from abplatform.telemetry.tables.sources import Table


@dataclass(frozen=True)
class Imported:
    reading: Reading
    time_zone: str
    events: int
    counts: Counts
    forgotten_events: int
    kept_events: int  # of a replaced import, because other imports hold them too
    forgotten_credits: float
    alike_users: tuple[str, str] | None

    @property
    def new_events(self) -> int:
        return self.counts.new_events

    @property
    def replaced_events(self) -> int:
        return self.counts.replaced_events

    @property
    def exposed_units(self) -> int:
        return self.counts.exposed_units

    @property
    def repeated_credits(self) -> float:
        """Of rows that an earlier row or import had brought."""
        return self.reading.reported_credits - self.forgotten_credits - self.counts.credits


def import_table(
    database: Database,
    source_file: Path | Table,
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
        spool = SpoolWithoutForgotten(Forgotten(connection))
    reading = read_table(source_file, options, destination, spool, lambda share: progress("Checking", share))
    with database.read() as connection:
        users = find_users(connection, spool.users)
    path, this = reading.table.path, fingerprint(reading, options, destination)
    chunks = spool.chunks(users, whole_users=bool(options.running_total))
    if options.running_total:
        as_written = reading.reported_credits
        chunks = as_steps(database, reading, chunks, replace=replace)
        reading.tally.note(
            "whose running totals repeat earlier rows", reading.rows, as_written - reading.reported_credits
        )
    elif options.running_total is None and not reading.export.name:
        ask_if_running_totals(reading, chunks)
    others = other_tools(database, path, chunks, this, replace=replace) if reading.daily_events else set()
    has_ids = "id" in (*reading.layout.fields, *reading.layout.constants)
    needed = check_ids(database, path, chunks, this, replace=replace) if has_ids else [None] * len(chunks)

    taken = take_out(database, this, run) if replace else TakenOut()
    counts = [Counts(replaced_events=taken.events)]
    with database.write(alone=True) as connection:
        if claim_users(connection, spool.users) != users:
            raise InputError(
                f"{path}: one of its users was first stored from another source during this import. "
                "Run the import again."
            )
        source = register(connection, path, this, replace=replace, now=now)._replace(other_tools=others)
        may_share = has_other_imports(connection, source)
        if reading.used_time_zone:
            shared_settings.write(connection, "timezone_is_fixed", "yes")
    writer = ChunkWriter(
        database, source, destination.experiments, reading.export, replace=replace, has_ids=has_ids, now=now
    )
    prepared = in_threads(lambda n: writer.prepare(chunks[n], needed[n]), range(len(chunks)))
    # SQLite has one writer, and a database in memory belongs to this thread.
    # A day's exposures need all of their user's events stored, and one user can fill several chunks.
    in_order = database.is_sqlite or (spool.has_exposures and destination.day_runs)
    for stored in map(writer.store, prepared) if in_order else in_threads(writer.store, prepared):
        progress("Storing", len(counts) / len(chunks))
        counts.append(stored)
    if may_share:
        note_file(
            database,
            source.id,
            chunks,
            writer.identified,
            with_events=total(counts).new_events < spool.events,
        )
    refresh_ledger(database)
    return Imported(
        reading,
        destination.zone.key,
        spool.events,
        total(counts),
        spool.forgotten_events,
        taken.kept_events,
        spool.forgotten_credits,
        alike_users(users.values()),
    )
