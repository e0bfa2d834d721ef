"""The dashboard's pages."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response

from abplatform import clock
from abplatform.analysis.results import Results
from abplatform.render.alerts import delivery_state
from abplatform.render.figures import effect_over_time
from abplatform.server.auth import may_read
from abplatform.server.services import Served
from abplatform.server.templates import page
from abplatform.store import history, shared_settings
from abplatform.store.alerts import recent_alerts
from abplatform.store.ingest import all_rejections
from abplatform.store.reports import types_by_client
from abplatform.store.runs import latest_runs, load_runs

LIST_MAY_LAG = 5 * clock.SECOND
_STATE_ORDER = ("running", "stopped", "ended", "shipped", "scheduled", "draft")

router = APIRouter(dependencies=[Depends(may_read)])


@router.get("/")
def experiment_list(services: Served) -> Response:
    with services.database.read() as connection:
        runs = latest_runs(connection)
        simulated = shared_settings.is_simulated(connection)
    experiments: list[Results] = [services.recent.get(run, may_lag=LIST_MAY_LAG) for run in runs.values()]
    experiments.sort(key=lambda results: _STATE_ORDER.index(results.state))
    return page("list.html", experiments=experiments, file_errors=services.file_errors, simulated=simulated)


@router.get("/experiments/{key}")
def experiment_page(key: str, services: Served, run: Annotated[int | None, Query()] = None) -> Response:
    results = services.results(key, run)
    with services.database.read() as connection:
        runs = {each.number: each for each in load_runs(connection, [key])[key]}
        zone = shared_settings.time_zone(connection)
        entries = history.entries(connection, runs[results.run])
    figures = {name: effect_over_time(results, name) for name in results.treatments}
    return page(
        "experiment.html",
        results=results,
        simulated=results.simulated,
        runs=list(runs),
        charts={name: figure and figure.to_json() for name, figure in figures.items()},
        history=[(clock.describe(entry.at, zone), entry) for entry in reversed(entries)],
    )


@router.get("/status")
def status_page(services: Served) -> Response:
    with services.database.read() as connection:
        zone = shared_settings.time_zone(connection)
        rejections = [
            (cause, n, clock.describe(at, zone), why) for cause, n, at, why in all_rejections(connection)
        ]
        clients, simulated = types_by_client(connection), shared_settings.is_simulated(connection)
        alerts = [
            (clock.describe(a.at, zone), a, delivery_state(sent)) for a, sent in recent_alerts(connection, 20)
        ]
    monitor = (
        services.monitor_is_alive(),
        (beat := services.catalogue.heartbeat) and clock.describe(beat, zone),
    )
    return page(
        "status.html",
        monitor=monitor,
        alerts=alerts,
        rejections=rejections,
        clients=clients,
        simulated=simulated,
    )
