"""Usage over time, which works before any experiment exists."""

from typing import Annotated, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import JSONResponse

from abplatform.config.date_range import DateRange
from abplatform.errors import InputError
from abplatform.render import downloads, usage_figures
from abplatform.server.pages.templates import download, page
from abplatform.server.processes.questions import DailyUsage
from abplatform.server.services import Served
from abplatform.store.queries.usage import Grouping, Usage, fields_of

USUAL_DAYS = 30
RATIOS = ("credits_per_user_day", "credits_per_active_hour")
Days = Annotated[int, Query(ge=1, le=3660)]
router = APIRouter()


def _question(services: Served, days: int, since: str, until: str) -> DailyUsage:
    period = DateRange.of(since, until, services.flag_cache.zone)
    return DailyUsage(period=period, days=None if period else days)


@router.get("/usage")
def usage_page(
    request: Request, services: Served, days: Days = USUAL_DAYS, since: str = "", until: str = ""
) -> Response:
    usage, as_of, problem, dates = None, None, None, {"since": since, "until": until}
    try:
        question = _question(services, days, since, until)
        [(usage, as_of)] = services.results.latest([question])
        dates = {name: str(day or "") for name, day in question.period}
    except InputError as error:
        problem = str(error)
    chosen, simulated = {name: day for name, day in dates.items() if day}, services.flag_cache.simulated
    charts = {
        ratio: usage and usage_figures.cost_per(ratio, usage.days, simulated=simulated) for ratio in RATIOS
    }
    return page(
        request,
        "usage.html",
        400 if problem else 200,
        usage=usage,
        as_of=as_of,
        problem=problem,
        days=None if chosen else days,
        dates=dates,
        period=urlencode(chosen or {"days": days}),
        charts=charts,
    )


@router.get("/usage.{form}")
def usage_download(
    form: Literal["csv", "json"], services: Served, days: Days = USUAL_DAYS, since: str = "", until: str = ""
) -> Response:
    usage, simulated = (
        services.results.current(_question(services, days, since, until)),
        services.flag_cache.simulated,
    )
    rows = [_with_ratios(day, "day") for day in usage.days]
    if form == "json":
        return JSONResponse({"simulated": simulated, "days": rows, "total": _with_ratios(usage.total, None)})
    return download(downloads.as_csv(rows, simulated=simulated), "usage.csv", "text/csv")


def _with_ratios(row: Usage, by: Grouping | None) -> dict[str, object]:
    return {name: getattr(row, name) for name in (*fields_of(by), *RATIOS)}
