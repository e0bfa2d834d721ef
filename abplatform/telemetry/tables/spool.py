"""Hold a file's events on disk until every row has been checked, and give ids to rows that have none."""

import pickle
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

from abplatform.events import Event, Exposure, Grain
from abplatform.telemetry.tables.rows import NO_ID

CONTENT_ID, DAILY_ID = "row:", "day:"
PARTS = 64
CHUNK_EVENTS = 2000


class Chunk(NamedTuple):
    events: list[Event]
    exposures: list[Exposure]


class Spool:
    """Hands events back by a hash of the user, with each part's exposures last.

    Whoever reads the database halfway through an import then sees a random sample of whole users,
    even if the file was sorted by variant.
    """

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._waiting: defaultdict[int, list[Event]] = defaultdict(list)
        self._exposures: defaultdict[int, dict[tuple[object, ...], Exposure]] = defaultdict(dict)
        self.events = 0

    @property
    def exposed_units(self) -> int:
        return sum(len({key[:4] for key in part}) for part in self._exposures.values())

    def add(self, event: Event | Exposure, row_number: int) -> None:
        part = zlib.crc32(event.user.encode()) % PARTS
        if isinstance(event, Exposure):
            earliest = self._exposures[part].setdefault(event[:5], event)
            if event.time < earliest.time:
                self._exposures[part][event[:5]] = event
            return
        if event.id == NO_ID and event.grain == Grain.DAILY:
            event = event._replace(id=f"{daily_id_prefixes(event)[0]}{row_number}")
        self.events += 1
        self._waiting[part].append(event)
        if len(self._waiting[part]) >= CHUNK_EVENTS:
            with (self._directory / str(part)).open("ab") as file:
                pickle.dump([tuple(event) for event in self._waiting.pop(part)], file)

    def chunks(self) -> Iterator[Chunk]:
        for part in sorted(self._waiting.keys() | self._exposures.keys() | self._parts_on_disk()):
            seen: Counter[str] = Counter()
            for events in self._written(part):
                yield Chunk(_identified(events, seen), [])
            yield Chunk(_identified(self._waiting[part], seen), list(self._exposures[part].values()))

    def _parts_on_disk(self) -> set[int]:
        return {int(path.name) for path in self._directory.iterdir()}

    def _written(self, part: int) -> Iterator[list[Event]]:
        with suppress(FileNotFoundError, EOFError), (self._directory / str(part)).open("rb") as file:
            while True:
                yield list(map(Event._make, pickle.load(file)))


def _identified(events: list[Event], seen: Counter[str]) -> list[Event]:
    """A row with no id is known by its content, and its number among identical rows."""
    identified = []
    for event in events:
        if event.id == NO_ID:
            stem = f"{CONTENT_ID}{_digest(event, Event._fields)}:"
            event = event._replace(id=f"{stem}{seen[stem]}")
            seen[stem] += 1
        identified.append(event)
    return identified


def daily_id_prefixes(event: Event) -> tuple[str, str]:
    """How a daily total's id begins, and how those begin that it replaces besides.

    A total for all models replaces those for each, and the other way round.
    """
    day = f"{DAILY_ID}{_digest(event, ('user', 'time', 'type', 'name', 'client', 'surface'))}:"
    return (
        (f"{day}all:", day) if event.model is None else (f"{day}{_digest(event, ('model',))}:", f"{day}all:")
    )


def _digest(event: Event, names: tuple[str, ...]) -> str:
    # Stored ids depend on this text: changing it would count every re-imported row again.
    values = ((name, getattr(event, name)) for name in sorted(names))
    text = "\n".join(
        f"{name}={v:.12g}" if type(v) is float else f"{name}={v}" for name, v in values if v is not None
    )
    return blake2b(text.encode(), digest_size=12).hexdigest()
