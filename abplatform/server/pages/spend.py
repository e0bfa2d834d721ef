"""The bill by its causes, and what to test next."""

from typing import Annotated, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Request, Response
from fastapi.encoders import jsonable_encoder
from fastapi.responses import JSONResponse

from abplatform.config.date_range import DateRange
from abplatform.errors import InputError
from abplatform.render import downloads, opportunities, waste
from abplatform.render.waste_tables import TableName, waste_table
from abplatform.server.pages.templates import download, page
from abplatform.server.processes.questions import Spend
from abplatform.server.services import Served

USUAL_DAYS = 30
Days = Annotated[int, Query(ge=1, le=3660)]
By = Literal["client", "surface", "team", "model"]
router = APIRouter()


def _question(services: Served, days: int, since: str, until: str) -> Spend:
    period = DateRange.of(since, until, services.flag_cache.zone)
    return Spend(period=period, days=None if period else days)


@router.get("/spend")
def spend_page(
    request: Request,
    services: Served,
    days: Days = USUAL_DAYS,
    since: str = "",
    until: str = "",
    by: By = "client",
) -> Response:
    report, as_of, problem, dates = None, None, None, {"since": since, "until": until}
    try:
        question = _question(services, days, since, until)
        [(report, as_of)] = services.results.latest([question])
        dates = {name: str(day or "") for name, day in question.period}
    except InputError as error:
        problem = str(error)
    chosen = {name: day for name, day in dates.items() if day}
    return page(
        request,
        "spend.html",
        400 if problem else 200,
        report=report,
        as_of=as_of,
        problem=problem,
        by=by,
        days=None if chosen else days,
        dates=dates,
        period=urlencode(chosen or {"days": days}),
        waste=waste,
        opportunities=opportunities,
    )


@router.get("/spend.{form}")
def spend_download(
    form: Literal["csv", "json"],
    services: Served,
    days: Days = USUAL_DAYS,
    since: str = "",
    until: str = "",
    table: TableName = "details",
) -> Response:
    report = services.results.current(_question(services, days, since, until))
    if form == "json":
        return JSONResponse(jsonable_encoder(report))
    rows = [
        {"first_day": str(report.first_day), "last_day": str(report.last_day)} | row
        for row in waste_table(report, table).rows * bool(report.calls)
    ]
    return download(downloads.as_csv(rows, simulated=report.simulated), f"spend-{table}.csv", "text/csv")
