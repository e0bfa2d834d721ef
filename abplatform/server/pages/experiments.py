"""An experiment's page, its downloads, and stopping it."""

from typing import Annotated
from urllib.parse import quote, urlencode

from fastapi import APIRouter, Depends, Form, Request, Response
from fastapi.responses import RedirectResponse

from abplatform import clock
from abplatform.config.date_range import DateRange
from abplatform.errors import InputError, NotFoundError, unknown
from abplatform.render import downloads
from abplatform.server.auth import may_stop
from abplatform.server.pages.templates import download, page
from abplatform.server.processes.questions import AnalysisOf
from abplatform.server.services import Served
from abplatform.store.access import Key
from abplatform.store.runs import history
from abplatform.store.runs.definitions import load_runs
from abplatform.store.runs.stops import WHAT_USERS_GET, stop_by_hand

router = APIRouter()


@router.get("/experiments/{key}")
def experiment_page(
    request: Request,
    key: str,
    services: Served,
    run: int | None = None,
    variant: str = "",
    by: str = "",
    since: str = "",
    until: str = "",
) -> Response:
    found = services.run(key, run)
    days = DateRange.of(since, until, found.zone)
    [view] = services.results.latest(
        [AnalysisOf(key=key, run=found.number, by=(by,) if by else (), days=days)]
    )
    results = view.value
    if variant and variant not in results.treatments:
        raise NotFoundError(unknown("variant", variant, results.treatments))
    with services.database.read() as connection:
        numbers, entries = (
            [each.number for each in load_runs(connection, [key])[key]],
            history.entries(connection, found),
        )
    name = variant or next(iter(results.treatments))
    return page(
        request,
        "experiment.html",
        results=results,
        name=name,
        by=by,
        days=days,
        query=urlencode({"run": found.number} | days.model_dump(exclude_none=True)),
        dimensions=dict.fromkeys(
            ("surface", "client", *found.plan.segments, *found.plan.targeting, by or "surface")
        ),
        as_of=view.as_of,
        runs=numbers,
        history=entries,
        can_stop=found.number == numbers[-1]
        and name not in found.stops
        and (results.state in ("running", "scheduled") or found.shipped == name),
        what_users_get=WHAT_USERS_GET,
    )


@router.get("/experiments/{key}/scorecard.csv")
def scorecard_download(
    key: str, services: Served, run: int | None = None, since: str = "", until: str = ""
) -> Response:
    results = services.current_results(key, run, since=since, until=until)
    return download(downloads.scorecard_csv(results), downloads.file_name(results, "csv"), "text/csv")


@router.get("/experiments/{key}/report.html")
def report_download(
    key: str, services: Served, run: int | None = None, since: str = "", until: str = ""
) -> Response:
    results = services.current_results(key, run, since=since, until=until)
    with services.database.read() as connection:
        entries = history.entries(connection, services.run(key, results.run))
    report = downloads.report(results, entries, now=clock.now())
    return download(report, downloads.file_name(results, "html"), "text/html")


@router.post("/experiments/{key}/stop")
def stop(
    key: str,
    services: Served,
    admin: Annotated[Key, Depends(may_stop)],
    variant: Annotated[str | None, Form()] = None,
    reason: Annotated[str, Form()] = "",
    run: Annotated[int | None, Form()] = None,
) -> Response:
    if run is not None and run != services.run(key, None).number:
        raise InputError("That page showed an earlier run, so nothing was stopped.")
    stop_by_hand(services.database, key, variant, reason=reason, actor=admin.name, now=clock.now())
    services.flag_cache.refresh()
    return RedirectResponse(f"/experiments/{quote(key)}?variant={quote(variant or '', safe='')}", 303)
