"""What the server keeps in memory, so that flags and keys need no query."""

import threading

from abplatform import clock
from abplatform.config.run import Run
from abplatform.store import access, shared_settings
from abplatform.store.database import Database
from abplatform.store.ingest import ingest
from abplatform.store.runs import latest_runs

MAX_WAITING_EXPOSURES = 200_000
MAX_REMEMBERED_EXPOSURES = 500_000
EXPOSURES_PER_WRITE = 5000


class Catalogue:
    """The latest runs and the live keys."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._revision: str | None = None
        self._lock = threading.Lock()
        self.runs: dict[str, Run] = {}
        self.keys: dict[str, access.Key] = {}
        self.refresh()

    def refresh(self) -> None:
        with self._lock, self._database.read() as connection:
            if (revision := shared_settings.read(connection, "revision")) != self._revision:
                self.runs, self.keys = latest_runs(connection), access.live_keys(connection)
                self._revision = revision


class ExposureLog:
    """Exposures from flag evaluations, written in the background so that an answer never waits."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: dict[tuple[object, ...], dict[str, object]] = {}
        self._written: set[int] = set()
        self._flushing = threading.Lock()

    def add(self, exposure: dict[str, object]) -> None:
        unit = tuple(exposure[name] for name in ("experiment", "run", "user", "session", "variant"))
        # One that finds no room is recorded at the unit's next evaluation.
        if hash(unit) not in self._written and len(self._waiting) < MAX_WAITING_EXPOSURES:
            self._waiting.setdefault(unit, exposure)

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
