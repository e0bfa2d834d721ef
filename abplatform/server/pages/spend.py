"""The bill by its causes, and what to test next."""

from typing import Literal

from fastapi import APIRouter, Request, Response
from fastapi.encoders import jsonable_encoder

from abplatform.errors import InputError
from abplatform.render import downloads
from abplatform.render.spend import opportunities, waste
from abplatform.render.spend.waste_tables import TableName, waste_table
from abplatform.server.pages.filters import USUAL_DAYS, Days, Period
from abplatform.server.pages.templates import download, json_answer, page
from abplatform.server.processes.questions import Spend
from abplatform.server.services import Served

By = Literal["client", "surface", "team", "model"]
router = APIRouter()


def _question(services: Served, period: Period) -> Spend:
    return Spend(period=period.date_range(services.flag_cache.zone), days=period.days)


@router.get("/spend")
def spend_page(
    request: Request,
    services: Served,
    days: Days = USUAL_DAYS,
    since: str = "",
    until: str = "",
    by: By = "client",
) -> Response:
    report, as_of, problem, period = None, None, None, Period(since, until, days)
    try:
        period = period.in_iso(services.flag_cache.zone)
        [(report, as_of)] = services.results.latest([_question(services, period)])
    except InputError as error:
        problem = str(error)
    return page(
        request,
        "spend.html",
        400 if problem else 200,
        report=report,
        as_of=as_of,
        problem=problem,
        by=by,
        period=period,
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
    report = services.results.current(_question(services, Period(since, until, days)))
    if form == "json":
        return json_answer(jsonable_encoder(report))
    rows = [
        {"first_day": str(report.first_day), "last_day": str(report.last_day)} | row
        for row in waste_table(report, table).rows * bool(report.calls)
    ]
    return download(downloads.as_csv(rows, simulated=report.simulated), f"spend-{table}.csv", "text/csv")
