"""What pages and the API can ask the analyst. Questions and answers travel, and are stored, as JSON."""

from abc import abstractmethod
from datetime import date, timedelta
from functools import cache
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, TypeVar

from pydantic import BaseModel, TypeAdapter
from pydantic_core import to_json

from abplatform import clock
from abplatform.analysis.analyse import analyse
from abplatform.analysis.ledger.report import WasteReport
from abplatform.analysis.ledger.stored import stored_report
from abplatform.analysis.planning.power import Power, power_if_any
from abplatform.analysis.results import Results
from abplatform.config.date_range import EVERY_DAY, DateRange
from abplatform.config.run import Run
from abplatform.render.sessions import thumbnails
from abplatform.render.sessions.thumbnails import FoundThumbnails, VariantThumbnails
from abplatform.store.access import digest
from abplatform.store.db import shared_settings
from abplatform.store.db.database import Database
from abplatform.store.events.rejections import unknown_variant_rejections
from abplatform.store.queries.sessions import period_sessions, variant_sessions
from abplatform.store.queries.usage import UsagePeriod, usage_by_day
from abplatform.store.runs import benches, history
from abplatform.store.runs.definitions import find_run
from abplatform.store.totals.versions import data_version, span_of_days

if TYPE_CHECKING:
    from sqlalchemy import Connection

T = TypeVar("T")
_RELEASE = version("abplatform")


class Versions(NamedTuple):
    """Digests of what an answer depends on. A page may lag behind `data`, but never behind `plan`."""

    plan: str
    data: str


class Question(BaseModel, Generic[T], frozen=True):
    answer_type: ClassVar[TypeAdapter[Any]]
    queue: ClassVar[str] = "runs"  # the analyst answers one question of each queue at a time
    needs_refresh: ClassVar[bool] = False  # of rollups and the ledger, to be answered in little memory

    @abstractmethod
    def compute(self, database: Database) -> T: ...

    def versions(self, connection: "Connection") -> Versions:
        plan, data = self._inputs(connection)
        data = shared_settings.read(connection, "revision"), data
        return Versions(
            self._plan_version(plan, shared_settings.read(connection, "deletions")), digest(repr(data))
        )

    def _plan_version(self, plan: object, deletions: str) -> str:
        # A deletion counts as part of the plan, so that no page names a user who has been forgotten.
        return digest(repr((_RELEASE, _shape_of(type(self)), deletions, plan)))

    def _inputs(self, connection: "Connection") -> tuple[object, object]:
        return shared_settings.time_zone(connection), data_version(connection)

    @property
    def name(self) -> str:
        return digest(repr(self))

    def dump(self, answer: T) -> str:
        return to_json(self.answer_type.dump_python(answer), inf_nan_mode="constants").decode()

    def parse(self, document: str) -> T:
        answer: T = self.answer_type.validate_json(document)
        return answer


@cache
def _shape_of(kind: type[Question[Any]]) -> str:
    """An install from git can change an answer's fields and keep its release number."""
    return digest(repr(kind.answer_type.json_schema()))


class _AboutRun(Question[T], frozen=True):
    key: str
    run: int

    def _run(self, connection: "Connection") -> Run:
        return find_run(connection, self.key, self.run)

    def plan_version_of(self, run: Run, deletions: str, now: int) -> str:
        """The same as in `versions`, with no query."""
        return self._plan_version((run, run.state(now)), deletions)

    def _inputs(self, connection: "Connection") -> tuple[object, object]:
        run, now = self._run(connection), clock.now()
        return (run, run.state(now)), (
            data_version(connection, before=run.cutoff()),
            unknown_variant_rejections(connection, run),
            benches.latest(connection, run),
            len(history.entries(connection, run)),
            _moves_with_time(run, now) and now // clock.MINUTE,
        )


def _moves_with_time(run: Run, now: int) -> bool:
    """While it enrols, and after that while its last tasks grow old enough for a metric that waits."""
    wait = max(metric.wait or 0 for metric in run.metrics.values())
    return run.is_enrolling(now) or bool(wait and now < (run.cutoff() or 0) + wait)


class AnalysisOf(_AboutRun[Results], frozen=True):
    answer_type = TypeAdapter(Results)
    needs_refresh = True
    by: tuple[str, ...] = ()
    days: DateRange = EVERY_DAY

    def compute(self, database: Database) -> Results:
        with database.read() as connection:
            run = self._run(connection)
        return analyse(database, run, now=clock.now(), by=self.by, days=self.days)


class SessionsOfRun(_AboutRun[dict[str, VariantThumbnails]], frozen=True):
    answer_type = TypeAdapter(dict[str, VariantThumbnails])
    queue = "sessions"
    count: int

    def compute(self, database: Database) -> dict[str, VariantThumbnails]:
        with database.read() as connection:
            run = self._run(connection)
        variants = variant_sessions(database, run, self.count)
        with database.read() as connection:
            return {name: thumbnails.of_variant(connection, found) for name, found in variants.items()}


class SessionsOfPeriod(Question[FoundThumbnails], frozen=True):
    """Of a period, or else of the last days that have any usage."""

    answer_type = TypeAdapter(FoundThumbnails)
    queue = "sessions"
    period: DateRange
    days: int | None
    search: str
    page: int
    size: int

    def compute(self, database: Database) -> FoundThumbnails:
        with database.read() as connection:
            since = _first_of_latest(connection, self.days) if self.days else self.period.since
            last = self.page * self.size
            total, found = period_sessions(
                connection, since, self.period.until, search=self.search, count=last
            )
            return FoundThumbnails(total, thumbnails.thumbnails(connection, found[last - self.size :]))


class DailyUsage(Question[UsagePeriod], frozen=True):
    """Of a period, or else of the last days that have any usage, however long ago they were."""

    answer_type = TypeAdapter(UsagePeriod)
    queue = "usage"
    period: DateRange
    days: int | None

    def compute(self, database: Database) -> UsagePeriod:
        with database.read() as connection:
            since = _first_of_latest(connection, self.days) if self.days else self.period.since
            return usage_by_day(connection, since, self.period.until)


class Spend(Question[WasteReport], frozen=True):
    """Of a period, or else of the last days that have any usage."""

    answer_type = TypeAdapter(WasteReport)
    queue = "spend"
    needs_refresh = True
    period: DateRange
    days: int | None

    def compute(self, database: Database) -> WasteReport:
        with database.read() as connection:
            since = _first_of_latest(connection, self.days) if self.days else self.period.since
        return stored_report(database, since, self.period.until)


def _first_of_latest(connection: "Connection", days: int) -> date:
    end, zone = span_of_days(connection)[1], shared_settings.time_zone(connection)
    return max(clock.to_datetime(max(end - 1, 0), zone).date() - timedelta(days=days - 1), date(1970, 1, 1))


class PowerFor(Question[Power | None], frozen=True):
    answer_type = TypeAdapter(Power | None)
    queue = "power"
    needs_refresh = True
    metric: str | None
    effect: float
    share: float

    def compute(self, database: Database) -> Power | None:
        return power_if_any(database, self.metric, self.effect, self.share, with_horizons=True)


KINDS: dict[str, type[Question[Any]]] = {
    kind.__name__: kind for kind in (AnalysisOf, SessionsOfRun, SessionsOfPeriod, DailyUsage, Spend, PowerFor)
}
