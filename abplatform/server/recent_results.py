"""Results for pages, computed again only when something that they depend on has changed."""

import threading
from typing import NamedTuple

from abplatform import clock
from abplatform.analysis.analyse import analyse
from abplatform.analysis.results import Results
from abplatform.config.run import Run
from abplatform.store import shared_settings
from abplatform.store.database import Database
from abplatform.store.ingest import unknown_variant_rejections
from abplatform.store.versions import data_version


class _Kept(NamedTuple):
    plan: object
    data: object
    at: int
    results: Results


class RecentResults:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._kept: dict[tuple[str, int], _Kept] = {}
        self._lock = threading.Lock()  # one analysis at a time, however many people look

    def get(self, run: Run, *, by: tuple[str, ...] = (), may_lag: int = 0) -> Results:
        """Results that leave out no more than the last `may_lag` of events, and no stop or edit."""
        with self._lock:
            now = clock.now()
            plan = (run, run.state(now), by)
            kept = self._kept.get((run.key, run.number))
            if kept and kept.plan == plan and now - kept.at < may_lag:
                return kept.results
            with self._database.read() as connection:
                data = (
                    data_version(connection, before=run.cutoff()),
                    unknown_variant_rejections(connection, run),
                    shared_settings.time_zone(connection),
                    now // clock.MINUTE if run.is_enrolling(now) else None,
                )
            is_current = kept is not None and (kept.plan, kept.data) == (plan, data)
            results = kept.results if kept and is_current else analyse(self._database, run, now=now, by=by)
            self._kept[run.key, run.number] = _Kept(plan, data, now, results)
            return results
