"""An experiment's page, its downloads, and stopping it."""

from typing import Annotated
from urllib.parse import quote, urlencode

from fastapi import APIRouter, Depends, Form, Query, Request, Response
from fastapi.responses import RedirectResponse

from abplatform import clock
from abplatform.analysis.explain.segments import BREAKDOWNS
from abplatform.config.date_range import DateRange
from abplatform.errors import InputError, NotFoundError, unknown
from abplatform.render import downloads
from abplatform.render.results import scorecard
from abplatform.server.auth import may_stop
from abplatform.server.pages.templates import download, page
from abplatform.server.processes.questions import AnalysisOf
from abplatform.server.services import Served
from abplatform.store.access import Key
from abplatform.store.runs import history
from abplatform.store.runs.definitions import load_runs
from abplatform.store.runs.stops import WHAT_USERS_GET, stop_by_hand

router = APIRouter()
Splits = Annotated[list[str] | None, Query(max_length=8)]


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
    late: int | None = None,
) -> Response:
    """`late` is the time of the reader's own stop, if another came before it."""
    found, by = services.run(key, run), by.strip()
    whole = AnalysisOf(key=key, run=found.number, days=DateRange.of(since, until, found.zone))
    split = services.results.latest_or_refusal(whole.model_copy(update={"by": (by,)})) if by else ""
    refusal = split if isinstance(split, str) else ""
    results, as_of = services.results.latest([whole])[0] if isinstance(split, str) else split
    if variant and variant not in results.treatments:
        raise NotFoundError(unknown("variant", variant, results.treatments))
    with services.database.read() as connection:
        numbers = [each.number for each in load_runs(connection, [key])[key]]
        entries = history.entries(connection, found)
    name = variant or scorecard.in_order_of_attention(results)[0]
    splits = [by] if by and not refusal else []
    shown = {"run": found.number, **whole.days.model_dump(exclude_none=True), "by": splits}
    is_served = results.state in ("running", "scheduled") or found.shipped == name
    return page(
        request,
        "experiment.html",
        results=results,
        name=name,
        typed_split=by,
        by=splits,
        refusal=refusal,
        days=whole.days,
        query=urlencode(shown, doseq=True),
        dimensions=dict.fromkeys(
            ("surface", "client", *BREAKDOWNS, *found.plan.segments, *found.plan.targeting)
        ),
        as_of=as_of,
        runs=numbers,
        history=entries,
        late=late,
        can_stop=found.number == numbers[-1] and is_served and name not in found.stops,
        what_users_get=WHAT_USERS_GET,
    )


@router.get("/experiments/{key}/scorecard.csv")
def scorecard_download(
    key: str, services: Served, run: int | None = None, by: Splits = None, since: str = "", until: str = ""
) -> Response:
    results = services.current_results(key, run, by or (), since, until)
    return download(
        downloads.scorecard_csv(results, by or ()), downloads.file_name(results, "csv"), "text/csv"
    )


@router.get("/experiments/{key}/report.html")
def report_download(
    key: str, services: Served, run: int | None = None, by: Splits = None, since: str = "", until: str = ""
) -> Response:
    results = services.current_results(key, run, by or (), since, until)
    found = services.run(key, results.run)
    with services.database.read() as connection:
        entries = history.entries(connection, found)
    report = downloads.report(results, entries, by=by or (), now=clock.now())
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
    now = clock.now()
    stopped = stop_by_hand(services.database, key, variant, reason=reason, actor=admin.person, now=now)
    services.flag_cache.refresh()
    query = {"variant": variant or ""} | ({} if any(stopped.values()) else {"late": now})
    return RedirectResponse(f"/experiments/{quote(key)}?{urlencode(query)}", 303)
