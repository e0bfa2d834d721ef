"""Usage over time, which works before any experiment exists."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import JSONResponse

from abplatform.render import downloads, usage_figures
from abplatform.server.pages.templates import download, page
from abplatform.server.processes.questions import DailyUsage
from abplatform.server.services import Served
from abplatform.store.queries.usage import as_dicts

Days = Annotated[int, Query(ge=1, le=3660)]
router = APIRouter()


@router.get("/usage")
def usage_page(request: Request, services: Served, days: Days = 30) -> Response:
    [(rows, as_of)] = services.results.latest([DailyUsage(days=days)])
    charts = {
        per: usage_figures.cost_per(per, rows, simulated=services.flag_cache.simulated)
        for per in ("user_days", "active_hours")
    }
    return page(
        request,
        "usage.html",
        days=days,
        rows=rows,
        as_of=as_of,
        charts={per: chart and chart.to_json() for per, chart in charts.items()},
    )


@router.get("/usage.{form}")
def usage_download(form: Literal["csv", "json"], services: Served, days: Days = 30) -> Response:
    rows = as_dicts(services.results.current(DailyUsage(days=days)), "day")
    simulated = services.flag_cache.simulated
    if form == "json":
        return JSONResponse({"simulated": simulated, "days": rows})
    return download(downloads.as_csv(rows, simulated=simulated), "usage.csv", "text/csv")
