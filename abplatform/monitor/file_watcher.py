"""Apply the definition files when they change."""

import json
import logging
from contextlib import suppress
from pathlib import Path

from abplatform import clock
from abplatform.analysis.decision import judge
from abplatform.config.folder import definition_files
from abplatform.errors import InputError
from abplatform.store.db import shared_settings
from abplatform.store.db.database import Database
from abplatform.store.runs.apply import UNCHANGED, apply
from abplatform.store.runs.definitions import load_runs

logger = logging.getLogger(__name__)


class FileWatcher:
    """Polls, because change notices do not cross network and container mounts."""

    def __init__(self, database: Database, directory: Path) -> None:
        self._database, self._directory = database, directory
        self._applied: object = None
        self._unshipped: dict[str, str] = {}
        self._last_seen = self._look()

    def apply_changes(self) -> None:
        seen, self._last_seen = self._last_seen, self._look()
        # A file that is still being written could be valid and wrong, so it must rest for one poll.
        if seen != self._last_seen or (seen == self._applied and not self._was_overruled()):
            return
        self._unshipped = {}
        try:
            applied = apply(self._database, self._directory, actor="serve", now=clock.now(), judge=judge)
        except InputError as error:
            logger.warning("%s", error)
        else:
            self._unshipped = applied.unshipped
            for key, outcome in applied.outcomes.items():
                if outcome != UNCHANGED:
                    logger.info("%s: %s", key, outcome)
            for problem in applied.errors:
                logger.error("%s (The last good definition goes on serving.)", problem)
            with self._database.write() as connection:
                shared_settings.write(connection, "file_errors", json.dumps(applied.errors))
        self._applied = seen

    def _was_overruled(self) -> bool:
        """Whether `apply --reason` has shipped what was refused here, so that the error is out of date."""
        if not self._unshipped:
            return False
        with self._database.read() as connection:
            runs = load_runs(connection, self._unshipped)
        return any(
            each[-1].shipped == self._unshipped[key] and each[-1].state(clock.now()) == "shipped"
            for key, each in runs.items()
        )

    def _look(self) -> list[tuple[Path, int, int, int]]:
        seen = []
        for path in definition_files(self._directory) if self._directory.is_dir() else [self._directory]:
            with suppress(OSError):
                status = path.stat()
                seen.append((path, status.st_mtime_ns, status.st_ctime_ns, status.st_size))
        return seen
