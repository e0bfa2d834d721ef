"""What the server keeps in memory, so that flags and keys need no query."""

import json
import threading

from abplatform import clock
from abplatform.flags import growthbook
from abplatform.flags.flag import Flag
from abplatform.flags.publishing import flags_of
from abplatform.store import access, shared_settings
from abplatform.store.database import Database
from abplatform.store.ingest import ingest
from abplatform.store.runs import latest_runs

MAX_WAITING_EXPOSURES = 200_000
MAX_REMEMBERED_EXPOSURES = 500_000
EXPOSURES_PER_WRITE = 5000


class Catalogue:
    """The flags and the live keys."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._revision: str | None = None
        self._published: object = None
        self._lock = threading.Lock()
        self.flags: dict[str, Flag] = {}
        self.keys: dict[str, access.Key] = {}
        self.heartbeat: int | None = None
        self.flags_json = self.features_json = ""
        self.refresh()

    def refresh(self) -> None:
        with self._lock:
            try:
                self._load_if_changed()
            finally:  # a start or an end passes during an outage too
                self._publish(clock.now())

    def _load_if_changed(self) -> None:
        with self._database.read() as connection:
            self.heartbeat = int(shared_settings.read(connection, "heartbeat", "0")) or None
            if (revision := shared_settings.read(connection, "revision")) != self._revision:
                self.flags = flags_of(latest_runs(connection).values())
                self.zone = shared_settings.time_zone(connection)
                self.simulated = shared_settings.is_simulated(connection)
                self.keys = access.live_keys(connection)
                self._revision = revision

    def _publish(self, now: int) -> None:
        flags = self.flags.values()
        if (state := (self._revision, [flag.is_enrolling(now) for flag in flags])) != self._published:
            self.flags_json = json.dumps({"flags": [flag.document for flag in flags]})
            self.features_json = json.dumps(growthbook.features(flags, now))
            self._published = state


class ExposureLog:
    """Exposures from flag evaluations, written in the background so that an answer never waits."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: dict[tuple[object, ...], dict[str, object]] = {}
        self._written: set[int] = set()
        self._flushing = threading.Lock()

    def has(self, unit: tuple[object, ...]) -> bool:
        return hash(unit) in self._written or unit in self._waiting

    def add(self, unit: tuple[object, ...], exposure: dict[str, object]) -> None:
        # One that finds no room is recorded at the unit's next evaluation.
        if len(self._waiting) < MAX_WAITING_EXPOSURES:
            self._waiting[unit] = exposure

    def flush(self) -> None:
        with self._flushing:
            units = list(self._waiting)
            for start in range(0, len(units), EXPOSURES_PER_WRITE):
                chunk = units[start : start + EXPOSURES_PER_WRITE]
                rejected = ingest(self._database, [self._waiting[unit] for unit in chunk], now=clock.now())
                if len(self._written) > MAX_REMEMBERED_EXPOSURES:
                    self._written.clear()
                refused = {rejection.position for rejection in rejected}
                self._written.update(
                    hash(unit) for position, unit in enumerate(chunk) if position not in refused
                )
                for unit in chunk:
                    del self._waiting[unit]
