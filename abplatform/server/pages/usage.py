"""Usage over time, which works before any experiment exists."""

from typing import Literal

from fastapi import APIRouter, Request, Response

from abplatform.errors import InputError
from abplatform.render import downloads
from abplatform.render.charts import usage_figures
from abplatform.server.pages.filters import USUAL_DAYS, Days, Period
from abplatform.server.pages.templates import download, json_answer, page
from abplatform.server.processes.questions import DailyUsage
from abplatform.server.services import Served
from abplatform.store.queries.usage import Grouping, Usage, fields_of

RATIOS = ("credits_per_user_day", "credits_per_active_hour")
router = APIRouter()


def _question(services: Served, period: Period) -> DailyUsage:
    return DailyUsage(period=period.date_range(services.flag_cache.zone), days=period.days)


@router.get("/usage")
def usage_page(
    request: Request, services: Served, days: Days = USUAL_DAYS, since: str = "", until: str = ""
) -> Response:
    usage, as_of, problem, period = None, None, None, Period(since, until, days)
    try:
        period = period.in_iso(services.flag_cache.zone)
        [(usage, as_of)] = services.results.latest([_question(services, period)])
    except InputError as error:
        problem = str(error)
    simulated = services.flag_cache.simulated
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
        period=period,
        charts=charts,
    )


@router.get("/usage.{form}")
def usage_download(
    form: Literal["csv", "json"], services: Served, days: Days = USUAL_DAYS, since: str = "", until: str = ""
) -> Response:
    usage = services.results.current(_question(services, Period(since, until, days)))
    simulated = services.flag_cache.simulated
    rows = [_with_ratios(day, "day") for day in usage.days]
    if form == "json":
        return json_answer({"simulated": simulated, "days": rows, "total": _with_ratios(usage.total, None)})
    return download(downloads.as_csv(rows, simulated=simulated), "usage.csv", "text/csv")


def _with_ratios(row: Usage, by: Grouping | None) -> dict[str, object]:
    return {name: getattr(row, name) for name in (*fields_of(by), *RATIOS)}
