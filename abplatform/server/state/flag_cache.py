"""The flags, keys and heartbeats in memory, so that answering needs no query."""

import json
import threading

from abplatform import clock
from abplatform.flags import growthbook
from abplatform.flags.publishing import PublishedFlag, flags_json, flags_of
from abplatform.monitor.silence import ALLOWED_SILENCE, Heartbeats, stale_flags_alarm
from abplatform.store import access
from abplatform.store.db import shared_settings
from abplatform.store.db.database import Database
from abplatform.store.runs.alerts import hand_over
from abplatform.store.runs.definitions import latest_runs
from abplatform.store.runs.stops import runs_version

LOOKS_BEFORE_ALARM = 3  # after an outage, the next refresh needs a moment


class FlagCache:
    def __init__(self, database: Database, check_seconds: float = 1) -> None:
        self._database = database
        self._version: object = None
        self._published: object = None
        self._lock = threading.Lock()
        self.flags: dict[str, PublishedFlag] = {}
        self.keys: dict[str, access.Key] = {}
        self.heartbeats = Heartbeats(check_seconds)
        self.flags_json = self.features_json = ""
        self._refreshed_at = self._looks_while_stale = 0
        self.refresh()

    def refresh(self) -> None:
        with self._lock:
            try:
                self._load_if_changed()
            finally:  # a start or an end passes during an outage too
                self._publish(clock.now())
            self._refreshed_at = clock.now()

    def warn_if_stale(self) -> None:
        """From a thread of its own. Flags that are stale although the database answers would hide a stop."""
        looks, self._looks_while_stale = self._looks_while_stale, 0
        if clock.now() - self._refreshed_at > ALLOWED_SILENCE // 2:
            with self._database.read(urgent=True) as connection:
                runs_version(connection)  # if this fails, the watchdog raises the alarm
            self._looks_while_stale = looks + 1
            if looks >= LOOKS_BEFORE_ALARM:
                hand_over(self._database, stale_flags_alarm(), ())

    def unchecked(self) -> list[str]:
        """The running experiments that the kill switch is not guarding."""
        return [each.run.key for each in self.heartbeats.unchecked()]

    def _load_if_changed(self) -> None:
        with self._database.read(urgent=True) as connection:
            deletions = shared_settings.read(connection, "deletions")
            if (version := (runs_version(connection), deletions)) != self._version:
                self._runs = latest_runs(connection).values()
                self.flags = flags_of(self._runs, deletions, shared_settings.pseudonymous_seeds(connection))
                self.zone = shared_settings.time_zone(connection)
                self.simulated = shared_settings.is_simulated(connection)
                self.keys = access.live_keys(connection)
                self._version = version
            self.heartbeats.load(connection, self._runs)

    def _publish(self, now: int) -> None:
        flags = self.flags.values()
        if (state := (self._version, [flag.is_enrolling(now) for flag in flags])) != self._published:
            self.flags_json = flags_json(self.flags, self._runs)
            self.features_json = json.dumps(growthbook.features(flags, now))
            self._published = state
