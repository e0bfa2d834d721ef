"""`abplatform.open` and `abplatform.from_frame`."""

import shutil
import weakref
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from tempfile import mkdtemp
from typing import TYPE_CHECKING, Any, get_args

import pandas as pd
import plotly.graph_objects as go
from pydantic import ValidationError

from abplatform import clock
from abplatform.analysis.analyse import analyse, take_snapshot
from abplatform.analysis.comparison import Comparison
from abplatform.analysis.ledger.stored import stored_report
from abplatform.analysis.planning.power import Power, power
from abplatform.analysis.results import Results
from abplatform.config.changes import new_run
from abplatform.config.date_range import DateRange, Day
from abplatform.config.experiment import Experiment, Judge
from abplatform.config.metric import METRICS
from abplatform.config.run import Run
from abplatform.config.settings import load_settings
from abplatform.errors import InputError, unknown
from abplatform.notebook import frames
from abplatform.notebook.frame_table import as_table, with_keywords
from abplatform.notebook.model import fit
from abplatform.notebook.waste import NotebookWaste
from abplatform.render.charts import of_results
from abplatform.render.charts.interactive import as_figure
from abplatform.render.charts.side_by_side import side_by_side
from abplatform.render.templates import fragment
from abplatform.store.db import shared_settings
from abplatform.store.db.database import Database, is_missing_file
from abplatform.store.imports.importer import import_table
from abplatform.store.queries.usage import Grouping, Usage, fields_of, raw_events, usage
from abplatform.store.runs.definitions import find_run, latest_runs, save_run
from abplatform.store.totals.loading import load_totals
from abplatform.telemetry.tables.layout import CostUnit, ImportOptions

if TYPE_CHECKING:
    from statsmodels.regression.linear_model import RegressionResultsWrapper

FRAME_KEY = "frame"
MAX_ROWS_IN_MEMORY = 1_000_000


class NotebookResults(Results):
    """Results that show themselves, and give frames and figures."""

    def _repr_html_(self) -> str:
        return fragment("notebook.html", results=self)

    def scorecard(self) -> pd.DataFrame:
        return frames.scorecard(self)

    def direct(self) -> pd.DataFrame:
        return frames.direct(self)

    def effect_figure(self, variant: str | None = None) -> go.Figure | None:
        """None until there is an estimate."""
        return as_figure(of_results.effect_over_time(self, _variant(variant, self.treatments)))

    def why_figure(self, variant: str | None = None) -> go.Figure | None:
        return as_figure(of_results.why_cost_moved(self, _variant(variant, self.treatments)))


def _variant(name: str | None, treatments: Collection[str]) -> str:
    if name and name not in treatments:
        raise InputError(unknown("variant", name, treatments))
    return name or next(iter(treatments))


class Reader:
    """Reads a database and never writes to it, so it is safe beside a running server."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def experiments(self) -> pd.DataFrame:
        with self._database.read() as connection:
            rows = [
                (run.key, run.number, run.state(clock.now()), run.plan.hypothesis)
                for run in latest_runs(connection).values()
            ]
        return pd.DataFrame(rows, columns=["experiment", "run", "state", "hypothesis"]).set_index(
            "experiment"
        )

    def results(
        self,
        key: str = FRAME_KEY,
        *,
        run: int | None = None,
        by: str | Sequence[str] = (),
        trigger: str | None = None,
        since: Day = None,
        until: Day = None,
    ) -> NotebookResults:
        found = analyse(
            self._database,
            self._run(key, run),
            now=clock.now(),
            by=[by] if isinstance(by, str) else by,
            trigger=trigger,
            days=self._days(since, until),
        )
        return NotebookResults(**dict(found))

    def model(
        self,
        key: str = FRAME_KEY,
        metric: str | None = None,
        *,
        run: int | None = None,
        variant: str | None = None,
        judge: Judge | None = None,
        terms: str = "",
    ) -> "RegressionResultsWrapper":
        """The regression whose `variant` coefficient is a result's effect; by default, the one that decides.

        `terms` adds attributes of the exposures, as in "team + variant * surface".
        """
        found, now = self._run(key, run), clock.now()
        plan = found.plan
        metric, variant = metric or plan.primary, _variant(variant, plan.treatments)
        if metric not in found.metrics:
            raise InputError(unknown("metric", metric, found.metrics))
        with self._database.read() as connection:
            simulated = shared_settings.is_simulated(connection)
        snapshot = take_snapshot(self._database, found, found.cutoff(variant), now=now, in_full=True)
        judge = judge or (plan.judge if metric == plan.primary else "bill")
        return fit(Comparison(snapshot, variant), metric, judge, terms, simulated=simulated)

    def side_by_side(self, metric: str, keys: str | Sequence[str] = ()) -> go.Figure:
        keys = [keys] if isinstance(keys, str) else keys
        return side_by_side([self.results(key) for key in keys or self.experiments().index], metric)

    def power(self, *, metric: str | None = None, effect: float | None = None, share: float = 0.5) -> Power:
        return power(self._database, metric=metric, effect=effect, share=share)

    def waste(self, *, since: Day = None, until: Day = None) -> NotebookWaste:
        return NotebookWaste(stored_report(self._database, since, until))

    def units(self, key: str = FRAME_KEY, *, run: int | None = None) -> pd.DataFrame:
        found = self._run(key, run)
        return frames.units(found, load_totals(self._database, found, found.cutoff()))

    def usage(self, by: Grouping | None = None, *, since: Day = None, until: Day = None) -> pd.DataFrame:
        if by is not None and by not in get_args(Grouping):
            raise InputError(unknown("grouping", by, get_args(Grouping)))
        days = self._days(since, until)
        with self._database.read() as connection:
            rows = usage(connection, by, since=days.since, until=days.until)
        return pd.DataFrame(rows, columns=Usage._fields)[fields_of(by)]

    def sessions(self, *, since: Day = None, until: Day = None) -> pd.DataFrame:
        found = self.usage("session", since=since, until=until)
        return found[found["session"].notna()].drop(columns=["users", "sessions"])

    def events(
        self,
        *,
        user: str | None = None,
        session: str | None = None,
        since: Day = None,
        until: Day = None,
    ) -> pd.DataFrame:
        days = self._days(since, until)
        with self._database.read() as connection:
            zone = shared_settings.time_zone(connection)
            names, rows = raw_events(
                connection, user=user, session=session, since=days.since, until=days.until
            )
            found = pd.DataFrame(rows, columns=names)
        return found.assign(time=frames.times(found["time"], zone))

    def _days(self, since: Day, until: Day) -> DateRange:
        with self._database.read() as connection:
            return DateRange.of(since, until, shared_settings.time_zone(connection))

    def _run(self, key: str, number: int | None) -> Run:
        with self._database.read() as connection:
            return find_run(connection, key, number)


def open(database_url: str | None = None) -> Reader:
    """Open a database read-only. By default, that of ABPLATFORM_DATABASE_URL."""
    url = database_url or load_settings().database_url
    if is_missing_file(url):
        raise InputError(
            f"{url}: no such database. A path in a sqlite:/// URL is relative to the current folder."
        )
    database = Database(url, read_only=True)
    database.migrate()  # which only checks the format, when read-only
    return Reader(database)


def from_frame(
    frame: pd.DataFrame,
    *,
    columns: Mapping[str, str] | None = None,
    signals: Mapping[str, str] | None = None,
    cost_unit: CostUnit | None = None,
    ignore: Sequence[str] = (),
    own_metrics: Mapping[str, Any] | None = None,
    **experiment: Any,
) -> Reader:
    """Import a frame into a temporary store, as `abplatform import --experiment` would.

    The other keywords are the keys of an experiment file. `variants` is required, with the control first.
    """
    try:
        plan = Experiment.model_validate(
            {"start": "2000-01-01", "primary": "credits_per_user_day"} | experiment
        )
        metrics = METRICS.validate_python(own_metrics or {})
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(
            f"{'.'.join(map(str, first['loc']))}: {first['msg'].removeprefix('Value error, ')}".lstrip(": ")
        ) from None
    database = _scratch_database(len(frame))
    database.migrate()
    with database.write(alone=True) as connection:
        save_run(
            connection,
            new_run(FRAME_KEY, plan, metrics, zone=shared_settings.time_zone(connection), now=clock.now()),
        )
    options = ImportOptions(columns or {}, signals=signals or {}, cost_unit=cost_unit, ignored=ignore)
    try:
        import_table(database, as_table(frame), options, now=clock.now(), experiment=FRAME_KEY)
    except InputError as error:
        raise InputError(with_keywords(str(error))) from None
    database.is_read_only = True
    return Reader(database)


def _scratch_database(rows: int) -> Database:
    """A file is removed with the last reference to its database, or when Python exits."""
    if rows <= MAX_ROWS_IN_MEMORY:
        return Database(None)
    folder = Path(mkdtemp(prefix="abplatform-frame-"))
    database = Database(folder / "frame.db")
    weakref.finalize(database, shutil.rmtree, folder, ignore_errors=True)
    return database
