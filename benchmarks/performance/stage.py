"""One dataset in one database, which every measurement shares."""

import json
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from abplatform import clock
from abplatform.config.run import Run, place_exposure
from abplatform.event_checks import parse_event
from abplatform.events import Exposure
from abplatform.store.db.dialects import write_rows
from abplatform.store.db.schema.events import exposures
from abplatform.store.events.ingest import ingest
from abplatform.store.runs.definitions import load_runs
from abplatform.store.runs.stops import stop_by_hand
from abplatform.store.totals.ledger.refresh import refresh_ledger
from benchmarks.performance.clients import Server
from benchmarks.performance.dataset import KEY, START, Dataset, Sent, bodies
from benchmarks.performance.meters import Cost, in_a_new_process, peak_memory
from benchmarks.performance.passes import pass_cost
from benchmarks.performance.peers import Peers
from benchmarks.workspace import COMMAND, Workspace, outside_a_transaction

REPEATS = 3
RESULTS = f"/api/experiments/{KEY}"
# Autovacuum itself waits for a tenth of a table to change.
_CHANGED_TABLES = """SELECT relname FROM pg_stat_user_tables
    WHERE greatest(n_mod_since_analyze, n_ins_since_vacuum, n_dead_tup) > n_live_tup / 50"""


class Ran(NamedTuple):
    seconds: float
    megabytes: float
    printed: str


@dataclass
class Stage:
    space: Workspace
    data: Dataset
    peers: Peers
    running: set[str] = field(default_factory=set)

    def define(self, key: str, start: int = START) -> Run:
        self.running.add(key)
        return self.space.define(key, json.dumps(self.data.plan(start)))

    def define_empty(self, key: str) -> None:
        """An experiment that the caller is going to stop."""
        self.space.define(key, "{start: 2025-01-01, variants: [control, new], primary: credits_per_user_day}")

    def load(self) -> Ran:
        self.define(KEY)
        return self.command("import", self.data.file(), "--experiment", KEY)

    def enrol(self, key: str, start: int) -> None:
        self.define(key, start)
        self.expose(key)

    def expose(self, key: str) -> None:
        """The exposures go straight into their table, because ingest is not measured here."""
        with self.space.database.read() as connection:
            runs, rows = load_runs(connection, [key]), []
        for sent in self.data.exposures(key, runs[key][0].starts_at or START, self.data.sessions()):
            exposure = parse_event(sent, now=clock.now())
            assert isinstance(exposure, Exposure)
            rows.append(place_exposure(exposure, runs))
        with self.space.database.write() as connection:
            write_rows(connection, exposures, sorted(rows), columns=Exposure._fields)

    def stop(self, *keys: str) -> None:
        for key in keys:
            self.running.remove(key)
            stop_by_hand(self.space.database, key, None, reason="Done", actor="benchmark", now=clock.now())

    def store(self, events: list[Sent]) -> None:
        for n in range(0, len(events), 10_000):
            if rejected := ingest(self.space.database, events[n : n + 10_000], now=clock.now()):
                raise rejected[0].error

    def command(self, *words: object, environment: Mapping[str, str] | None = None) -> Ran:
        started = time.perf_counter()
        with (
            subprocess.Popen(
                [COMMAND, *map(str, words)],
                cwd=self.space.folder,
                env=environment or self.space.environment(),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
            ) as process,
            peak_memory(process.pid) as peak,
        ):
            printed, errors = process.communicate()
        if process.returncode:
            raise RuntimeError(f"{words[0]} exited with {process.returncode}: {(errors or printed)[-500:]}")
        return Ran(time.perf_counter() - started, peak[0], printed)

    @property
    def round_size(self) -> int:
        """10,000 events, or a hundredth of a smaller dataset."""
        return min(10_000, self.data.events // 100)

    def new_bodies(self) -> list[bytes]:
        return bodies(self.data.new_events(self.round_size))

    def passes(self) -> Cost:
        rounds = [self.new_bodies() for _ in range(REPEATS)]
        return in_a_new_process(pass_cost, self.space.url, rounds, self.running)

    @contextmanager
    def serving(
        self, settings: Mapping[str, str] = {}, workers: int = 1, *, warm: bool = True
    ) -> Iterator[Server]:
        """A server whose kill switch has made its first pass. A `warm` one has made its first analysis."""
        started, key = clock.to_datetime(clock.now()), self.space.key("admin")
        with self.space.serving(settings, workers) as (url, pid):
            server, deadline = Server(url, pid, key), time.monotonic() + 900
            while (
                not (last := server.ask("/healthz")["monitor"]["last_check"])
                or datetime.fromisoformat(last) < started
            ):
                if time.monotonic() > deadline:
                    raise TimeoutError("The kill switch made no pass.")
                time.sleep(0.1)
            if warm:
                server.ask(RESULTS)
            yield server

    def settle(self) -> None:
        """What the refresher and autovacuum would soon do, so that they run during no measurement."""
        refresh_ledger(database := self.space.database)
        database.empty_log()
        if not database.is_sqlite:
            with database.read() as connection:
                changed = connection.exec_driver_sql(_CHANGED_TABLES).scalars().all()
            if changed:
                outside_a_transaction(database.url, f"VACUUM ANALYZE {', '.join(changed)}")
