"""The demo's story: the example experiments on a simulated team, four finished, one under way and a draft."""

import re
import threading
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path

from abplatform import clock
from abplatform.config.run import Run
from abplatform.config.starter import example_text
from abplatform.errors import InputError
from abplatform.simulation.agent import LARGE_MODEL, PRICE_FILE, SMALL_MODEL, SentEvent
from abplatform.simulation.conversation import (
    BATCH,
    COMPRESS,
    FEWER_TOOLS,
    MODEL,
    NUMBERS,
    PROMPT,
    conversation_events,
)
from abplatform.simulation.team import Session, Team
from abplatform.simulation.traffic import served
from abplatform.store.db import shared_settings
from abplatform.store.db.database import Database
from abplatform.store.events.ingest import ingest
from abplatform.store.events.repricing import reprice
from abplatform.store.runs.apply import apply
from abplatform.store.runs.definitions import latest_runs
from abplatform.store.runs.replays import backdate_stop
from abplatform.store.totals.ledger.refresh import refresh_ledger
from abplatform.store.totals.refresh import refresh

USERS = 200
HISTORY_DAYS, FINISHED_DAYS, LIVE_DAYS = 7, 14, 5
LIVE = COMPRESS
LIVE_SESSIONS_PER_SECOND = 8
BATCH_EVENTS = 5000
FINISHED = (MODEL, NUMBERS, BATCH, PROMPT)
DRAFT = """\
# A draft: everybody gets the control, and the harness reports what the variant would remove.
hypothesis: Leaving out the MCP tools that nobody calls cuts cost and does no harm.
owner: developer-tools
unit: day

variants:
  control: {value: all}
  fewer: {value: used}

primary: credits_per_user_day
goal: no_harm
"""


def with_simulated_models(example: str) -> str:
    return re.sub(r"claude-sonnet[\w.-]*", LARGE_MODEL, re.sub(r"claude-haiku[\w.-]*", SMALL_MODEL, example))


class Demo:
    def __init__(self, database: Database, directory: Path, *, now: int) -> None:
        self._database, self._directory = database, directory
        self._team = Team(USERS, seed=1)
        self._live_from = HISTORY_DAYS + FINISHED_DAYS
        self._first_midnight = (now // clock.DAY - self._live_from - LIVE_DAYS) * clock.DAY

    def fill_the_past(self) -> None:
        with self._database.write() as connection:
            shared_settings.write(connection, "simulated", "yes")
        files = {"metrics.yaml": example_text("metrics.yaml"), "prices.yaml": PRICE_FILE}
        files[f"{FEWER_TOOLS}.yaml"] = DRAFT
        for key in (*FINISHED, LIVE):
            days = (
                {"start": self._live_from} if key == LIVE else {"start": HISTORY_DAYS, "end": self._live_from}
            )
            dates = "".join(
                f"{name}: {clock.to_datetime(self._midnight(day)).date()}\n" for name, day in days.items()
            )
            files[f"{key}.yaml"] = with_simulated_models(example_text(f"{key}.yaml")) + dates
        files[f"{PROMPT}.yaml"] = files[f"{PROMPT}.yaml"].replace("value: half", "value: half-careless")
        for name, text in files.items():
            (self._directory / name).write_text(text, encoding="utf-8")
        if errors := apply(self._database, self._directory, actor="demo", now=clock.now()).errors:
            raise InputError("\n".join(errors))
        reprice(self._database)
        self._send(self._sessions(range(self._live_from)), self._runs())
        refresh(self._database)  # now, so that the first page does not wait for it
        refresh_ledger(self._database)

    def replay(self, ending: threading.Event) -> None:
        for _ in self.live_steps():
            if ending.wait(1):
                return

    def live_steps(self) -> Iterator[None]:
        """Send the live days, a few sessions at each step.

        They lie in the past, so all that is sent after a stop would count as from before it. The stop is
        therefore moved back to the end of the day that the replay has reached, and every arm skips the rest
        of that day. The stopped variant's comparison then stays as the kill switch saw it.
        """
        sessions = self._sessions(range(self._live_from, self._live_from + LIVE_DAYS))
        reached = self._midnight(self._live_from)
        while sessions:
            yield
            runs = self._runs()
            for variant, stop in runs[LIVE].stops.items():
                if stop.at > reached:
                    backdate_stop(self._database, runs[LIVE], variant, reached)
                    sessions = [session for session in sessions if session.starts_at >= reached]
            some, sessions = sessions[:LIVE_SESSIONS_PER_SECOND], sessions[LIVE_SESSIONS_PER_SECOND:]
            midnights = (clock.day_around(session.starts_at, clock.UTC)[1] for session in some)
            reached = max(reached, self._send(some, runs) + 1, *midnights)

    def _midnight(self, day: int) -> int:
        return self._first_midnight + day * clock.DAY

    def _sessions(self, days: range) -> list[Session]:
        return [session for day in days for session in self._team.sessions(day, self._midnight(day))]

    def _runs(self) -> dict[str, Run]:
        with self._database.read() as connection:
            return latest_runs(connection)

    def _send(self, sessions: Iterable[Session], runs: Mapping[str, Run]) -> int:
        """Returns the time of the latest event. A late session of yesterday may not have ended yet."""
        now, latest = clock.to_datetime(clock.now()).isoformat(), clock.to_datetime(0).isoformat()
        events = (event for event in self._events(sessions, runs) if event["time"] <= now)
        while batch := list(islice(events, BATCH_EVENTS)):
            if rejected := ingest(self._database, batch, now=clock.now()):
                raise rejected[0].error
            latest = max(latest, *(event["time"] for event in batch))
        return clock.to_instant(clock.read_iso(latest))

    def _events(self, sessions: Iterable[Session], runs: Mapping[str, Run]) -> Iterator[SentEvent]:
        first, live = self._midnight(HISTORY_DAYS), self._midnight(self._live_from)
        for session, variants, exposures in served(sessions, list(runs.values())):
            running = (LIVE,) if session.starts_at >= live else FINISHED if session.starts_at >= first else ()
            yield from exposures
            yield from conversation_events(session, variants, (*running, FEWER_TOOLS))
