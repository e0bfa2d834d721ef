"""Gather the status, and keep it in memory for the navigation of every page."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from abplatform import clock
from abplatform.errors import UnavailableError
from abplatform.server.state.flag_cache import FlagCache
from abplatform.server.state.refusal_buffer import RefusalBuffer
from abplatform.server.status import files, guarding, laptops, sending
from abplatform.server.status.record import Client, Marker, Problem, Status, Topic, moment
from abplatform.store.db.database import Database
from abplatform.store.events.refusals import all_refusals
from abplatform.store.events.rejections import RECENT, all_rejections
from abplatform.store.events.reports import last_heard_from, types_by_client
from abplatform.store.events.summaries import uncounted_usage
from abplatform.store.laptops.gateways import conversations_with_two_users, gateway_obstacles
from abplatform.store.laptops.reports import hindered_runs, skipped_rows
from abplatform.store.queries.unpriced import unpriced_calls
from abplatform.store.runs.definitions import latest_runs
from abplatform.store.runs.delivery_reports import receiver_records
from abplatform.store.runs.stops import unstored_stops

if TYPE_CHECKING:
    from sqlalchemy import Connection

FRESH_SECONDS = 5
WORK_SHARE = 0.05  # of a worker's time, at most, goes to keeping the marker fresh
_LATELY = f"in the last {RECENT // clock.HOUR} hours"


class StatusBoard:
    def __init__(
        self,
        database: Database,
        flag_cache: FlagCache,
        refusals: RefusalBuffer,
        receivers: Sequence[str],
        folder: Path | None,
    ) -> None:
        self._database, self._cache, self._refusals = database, flag_cache, refusals
        self._receivers, self._folder = receivers, folder
        self._kept: Status | None = None
        self._fresh_until, self._is_wanted = 0.0, True

    def marker(self) -> Marker:
        """From memory. Asking for it has `keep_fresh` read the rest again."""
        kept, self._is_wanted = self._kept, True
        stored = [each for each in kept.problems if each.topic != "kill_switch"] if kept else []
        problems = [*guarding.of_kill_switch(self._cache.heartbeats), *stored]
        return Marker.of(problems, kept.undelivered_alerts if kept else 0)

    def keep_fresh(self) -> None:
        if self._is_wanted and time.monotonic() > self._fresh_until:
            self._is_wanted = False
            self.read()

    def read(self) -> Status:
        """What the database cannot tell is a problem, and is never said to be well."""
        started, now = time.monotonic(), clock.now()
        found, clients, undelivered = list(guarding.of_kill_switch(self._cache.heartbeats)), [], 0
        well: dict[Topic, str] = {"kill_switch": guarding.kill_switch_in_words(self._cache.heartbeats)}
        self._refusals.flush()
        try:
            with self._database.read() as connection:
                records = receiver_records(connection, now=now)
                found += guarding.of_receivers(records, self._receivers, simulated=self._cache.simulated)
                well["alerts"] = guarding.receivers_in_words(records, self._receivers)
                undelivered = max((record.waiting for record in records), default=0)
                runs = latest_runs(connection)
                found += map(guarding.of_unstored, unstored_stops(connection))
                found += files.of_files(connection, runs, self._folder, now)
                well["files"] = "Every experiment's file is applied."
                found += (sending.of_refusal(each, now) for each in all_refusals(connection))
                well["requests"] = f"No request was refused {_LATELY}."
                clients = _clients(connection)
                found += map(laptops.of_run, hindered_runs(connection, runs, now=now))
                found += map(laptops.of_gateway, gateway_obstacles(connection, runs, now=now))
                found += laptops.of_formats(skipped_rows(connection, now=now))
                # The rest reads distributed tables, so a lost Citus node hides only that.
                found += (sending.of_uncounted(each, now) for each in uncounted_usage(connection, now=now))
                found += (sending.of_rejection(each, now) for each in all_rejections(connection))
                well["events"] = f"No event was rejected {_LATELY}."
                found += sending.of_unpriced(unpriced_calls(connection), now)
                well["prices"] = f"No call {_LATELY} is unpriced."
                if conversations := conversations_with_two_users(connection, now=now):
                    found.append(laptops.of_two_users(conversations))
                well["laptops"] = "No laptop or gateway reports a problem."
        except UnavailableError:
            title = "The database is not answering, so this status is incomplete."
            fix = "Look for the cause in the server's log. Flags are served as they were last known."
            found.append(Problem(topic="database", level="urgent", title=title, fix=fix))
        self._kept = status = Status.of(found, well, clients, undelivered)
        self._fresh_until = started + max(FRESH_SECONDS, (time.monotonic() - started) / WORK_SHARE)
        return status


def _clients(connection: "Connection") -> list[Client]:
    """The one that was heard from last is first."""
    heard, types = last_heard_from(connection), types_by_client(connection)
    names = sorted(types, key=lambda name: -(heard[name] or 0))
    return [Client(name=name, event_types=types[name], last_at=moment(heard[name])) for name in names]
