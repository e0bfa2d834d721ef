"""Store what transcripts say, as a laptop's `sync` would, so that other reports of it count once."""

import hashlib
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sqlalchemy import select

from abplatform.agents.transcripts.files import Rows, Transcript, read
from abplatform.errors import InputError
from abplatform.store.db.database import Database
from abplatform.store.db.schema.events import events, imports
from abplatform.store.events.ingest import ingest
from abplatform.store.imports.import_log import take_out
from abplatform.store.totals.ledger.refresh import refresh_ledger
from abplatform.store.upkeep.forgotten import Forgotten
from abplatform.telemetry.tables.fingerprint import Fingerprint

BATCH_EVENTS = 5000


@dataclass
class ImportedTranscripts:
    files: Counter[str] = field(default_factory=Counter)  # by client
    events: Counter[str] = field(default_factory=Counter)  # by type
    rejected: Counter[str] = field(default_factory=Counter)  # by reason
    rows: int = 0
    skipped: dict[Path, Rows] = field(default_factory=dict)  # of the files that have such rows
    replaced_events: int = 0
    forgotten_events: int = 0


def import_transcripts(
    database: Database,
    transcripts: Sequence[Transcript],
    user: str,
    *,
    now: int,
    surface: str | None = None,
    named_servers: Collection[str] = (),
    replace: bool = False,
    progress: Callable[[], None] = lambda: None,
) -> ImportedTranscripts:
    """Writes in short transactions. If cut off, run it again."""
    imported = ImportedTranscripts(replaced_events=_take_out_tables(database, transcripts, replace=replace))
    with database.read() as connection:
        forgotten_at = Forgotten(connection).among([user]).get(user, 0)
    waiting: list[dict[str, Any]] = []
    seen: set[int] = set()
    for transcript in transcripts:
        reading = read(transcript)
        imported.files[transcript.reader.agent.client] += 1
        imported.rows += reading.rows.read
        if reading.rows.skipped:
            imported.skipped[transcript.path] = reading.rows
        for activity in reading.activities:
            if activity.time < forgotten_at:
                imported.forgotten_events += 1
                continue
            waiting.append(activity.as_event(user, named_servers) | {"surface": surface})
            imported.events[activity.type] += (identity := hash(activity[:2])) not in seen
            seen.add(identity)
        while len(waiting) >= BATCH_EVENTS or (waiting and transcript is transcripts[-1]):
            batch, waiting[:BATCH_EVENTS] = waiting[:BATCH_EVENTS], []
            imported.rejected.update(str(error) for _, error in ingest(database, batch, now=now))
        progress()
    refresh_ledger(database)
    return imported


def _take_out_tables(database: Database, transcripts: Sequence[Transcript], *, replace: bool) -> int:
    """A transcript that was once imported as a table has other ids there, and would count twice."""
    with database.read() as connection:
        if not (tables := set(connection.scalars(select(imports.c.content)))):
            return 0
    taken_out = 0
    for path, _ in transcripts:
        with path.open("rb") as file:
            if (content := hashlib.file_digest(file, "sha256").hexdigest()) not in tables:
                continue
        if replace:
            taken_out += take_out(database, Fingerprint(content, {}, {}), None).events
            continue
        sources = select(imports.c.id).filter_by(content=content)
        with database.read() as connection:
            stored = select(events.c.id).where(events.c.source.in_(list(connection.scalars(sources))))
            if connection.scalar(stored.limit(1)):
                raise InputError(
                    f"{path}: was imported as a table before, so its calls would count twice. "
                    "Nothing was stored. Pass --replace to take that import out first."
                )
    return taken_out
