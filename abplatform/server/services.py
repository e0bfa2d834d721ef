"""What routes work with."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated

from fastapi import Depends, Request

from abplatform.analysis.results import Results
from abplatform.server.memory import Catalogue, ExposureLog
from abplatform.server.recent_results import RecentResults
from abplatform.store.database import Database
from abplatform.store.runs import find_run


@dataclass
class Services:
    database: Database
    is_closing: Callable[[], bool] = lambda: False
    file_errors: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.catalogue = Catalogue(self.database)
        self.exposures = ExposureLog(self.database)
        self.recent = RecentResults(self.database)

    def results(self, key: str, run_number: int | None) -> Results:
        self.exposures.flush()
        with self.database.read() as connection:
            run = find_run(connection, key, run_number)
        return self.recent.get(run)


async def _services(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


Served = Annotated[Services, Depends(_services)]
