"""What routes work with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Annotated

from fastapi import Depends, Request

from abplatform import clock
from abplatform.analysis.results import Results
from abplatform.events import SessionLink
from abplatform.monitor import instruments
from abplatform.server.memory import Catalogue, ExposureLog
from abplatform.server.recent_results import RecentResults
from abplatform.store.database import Database
from abplatform.store.ingest import Rejected, ingest
from abplatform.store.runs import find_run

LONGEST_PASS = 2 * clock.MINUTE


@dataclass
class Services:
    database: Database
    check_seconds: float = 10
    started_at: int = field(default_factory=clock.now)
    is_closing: Callable[[], bool] = lambda: False
    file_errors: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.catalogue = Catalogue(self.database)
        self.exposures = ExposureLog(self.database)
        self.recent = RecentResults(self.database)

    def ingest(
        self, source: str, batch: Sequence[object], links: Sequence[SessionLink] | None = None
    ) -> list[Rejected]:
        with instruments.ingest_seconds.labels(source).time():
            rejected = ingest(self.database, batch, now=clock.now(), links=links)
        instruments.events.labels(source, "accepted").inc(len(batch) - len(rejected))
        instruments.events.labels(source, "rejected").inc(len(rejected))
        return rejected

    def monitor_is_alive(self) -> bool:
        allowed = max(LONGEST_PASS, 3 * self.check_seconds * clock.SECOND)
        return clock.now() - max(self.catalogue.heartbeat or 0, self.started_at) < allowed

    def results(self, key: str, run_number: int | None, by: Sequence[str] = ()) -> Results:
        self.exposures.flush()
        with self.database.read() as connection:
            run = find_run(connection, key, run_number)
        return self.recent.get(run, by=tuple(by))


async def _services(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


Served = Annotated[Services, Depends(_services)]
