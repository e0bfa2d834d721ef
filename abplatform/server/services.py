"""What routes work with."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Request

from abplatform import clock
from abplatform.analysis.analyse import analyse
from abplatform.config.run import Run
from abplatform.events import SessionLink
from abplatform.monitor import instruments
from abplatform.render.view import View
from abplatform.server.kept import Kept, Value
from abplatform.server.memory import Catalogue, ExposureLog
from abplatform.store import benches, history
from abplatform.store.database import Database
from abplatform.store.ingest import Rejected, ingest, unknown_variant_rejections
from abplatform.store.runs import find_run, latest_runs
from abplatform.store.versions import data_version

T = TypeVar("T")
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
        self._views: Kept[View] = Kept()
        self._others: Kept[Any] = Kept()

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

    def run(self, key: str, number: int | None) -> Run:
        with self.database.read() as connection:
            return find_run(connection, key, number)

    def view(self, run: Run, *, by: Sequence[str] = (), may_lag: bool = True) -> Value[View]:
        """It may lag behind events if it is slow to compute, but never behind a stop or an edit."""

        def compute() -> View:
            with self.database.read() as connection:
                entries = history.entries(connection, run)
            view = View(analyse(self.database, run, now=clock.now(), by=by), entries)
            if may_lag:
                view.charts  # noqa: B018 (drawn now, so that no later page waits for it)
            return view

        def data() -> object:
            self.exposures.flush()
            with self.database.read() as connection:
                changes = (
                    data_version(connection, before=run.cutoff()),
                    unknown_variant_rejections(connection, run),
                    benches.latest(connection, run),
                )
            return changes, run.is_enrolling(clock.now()) and clock.now() // clock.MINUTE

        return self._views.get(
            (run.key, run.number, *by), compute, data=data, plan=_plan(run), may_lag=may_lag
        )

    def keep(
        self,
        key: Hashable,
        compute: Callable[[], T],
        *,
        plan: object = None,
        data: Callable[[], object] | None = None,
    ) -> Value[T]:
        """By default, until any event changes."""
        return self._others.get(key, compute, data=data or self._data_version, plan=plan)

    def prepare_pages(self) -> None:
        """So that the first visitor after a start or a change does not wait."""
        with self.database.read() as connection:
            runs = latest_runs(connection).values()
        for run in runs:
            if not self._views.has((run.key, run.number), _plan(run)):
                self.view(run)

    def _data_version(self) -> int:
        with self.database.read() as connection:
            return data_version(connection)


def _plan(run: Run) -> object:
    return run, run.state(clock.now())


async def _services(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


Served = Annotated[Services, Depends(_services)]
