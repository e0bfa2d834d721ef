"""What routes work with."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import InitVar, dataclass, field
from pathlib import Path
from typing import Annotated

from fastapi import Depends, Request

from abplatform.analysis.results import Results
from abplatform.config.date_range import DateRange
from abplatform.config.run import Run
from abplatform.server.processes.analyst import Analyst
from abplatform.server.processes.analyst_api import AnalystClient
from abplatform.server.processes.counters import Counters, Tally
from abplatform.server.processes.questions import AnalysisOf
from abplatform.server.state.exposure_buffer import ExposureBuffer
from abplatform.server.state.flag_cache import FlagCache
from abplatform.server.state.group_commit import GroupCommit
from abplatform.server.state.list_reader import ListReader
from abplatform.server.state.refusal_buffer import RefusalBuffer
from abplatform.server.state.result_reader import ResultReader
from abplatform.server.state.stream_limit import StreamLimit
from abplatform.server.status.board import StatusBoard
from abplatform.store.db.database import Database
from abplatform.store.runs.definitions import find_run

FLUSH_SECONDS = 2


@dataclass
class Services:
    """The defaults suit a server that is all in one process."""

    database: Database
    check_seconds: float = 1
    is_closing: Callable[[], bool] = lambda: False
    streams: StreamLimit = field(default_factory=lambda: StreamLimit(500))
    counters: Counters = field(default_factory=lambda: Counters({"server": Tally()}, "server"))
    receivers: Sequence[str] = ()  # of alerts, by name
    experiments: Path | None = None  # the folder that the server watches
    analyst: InitVar[AnalystClient | None] = None

    def __post_init__(self, analyst: AnalystClient | None) -> None:
        self.flag_cache = FlagCache(self.database, self.check_seconds)
        self.exposures = ExposureBuffer(self.database)
        self.refusals = RefusalBuffer(self.database)
        self.status = StatusBoard(
            self.database, self.flag_cache, self.refusals, self.receivers, self.experiments
        )
        self._flusher = ThreadPoolExecutor(1)
        self.group_commit = GroupCommit(self.database)
        answering = analyst or Analyst(self.database)
        self.results = ResultReader(self.database, answering)
        self.listing = ListReader(self.database, answering)

    def current_results(
        self, key: str, number: int | None, by: Sequence[str] = (), since: str = "", until: str = ""
    ) -> Results:
        run = self.run(key, number)
        days = DateRange.of(since, until, run.zone)
        flush = self._flusher.submit(self.exposures.flush)
        wait([flush], FLUSH_SECONDS)  # no longer: results stay readable while nothing can be written
        flush.cancel()
        return self.results.current(AnalysisOf(key=key, run=run.number, by=tuple(by), days=days))

    def run(self, key: str, number: int | None) -> Run:
        with self.database.read() as connection:
            return find_run(connection, key, number)


async def _services(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


Served = Annotated[Services, Depends(_services)]
