"""Usage over time and the planner, which both work before any experiment exists."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import JSONResponse

from abplatform.analysis.planning.changes import new_command, variants_for
from abplatform.analysis.planning.designs import DEFAULT_EFFECT
from abplatform.config.fields import parse_percent
from abplatform.config.metric import builtin_metrics
from abplatform.errors import InputError
from abplatform.render import downloads, usage_figures
from abplatform.render.planner import planned_command, planner_sections
from abplatform.server.pages.templates import download, page
from abplatform.server.processes.questions import DailyUsage, PowerFor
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


@router.get("/planner")
def planner_page(
    request: Request,
    services: Served,
    effect: str = "",
    share: str = "50",
    metric: str = "",
    change: str = "",
    agent: str = "",
    to: str = "",
) -> Response:
    """Splitting the history takes seconds, so it waits to be asked."""
    found, problem, variants = None, None, None
    try:
        if change:
            variants = variants_for(change, agent or None, to or None)
        if effect:
            size, split = (parse_percent(text.removesuffix("%") + "%") for text in (effect, share))
            found = services.results.current(PowerFor(metric=metric or None, effect=size, share=split))
    except InputError as error:
        problem = str(error)
    asked = {"effect": effect or f"{100 * DEFAULT_EFFECT:g}", "share": share, "metric": metric}
    chosen = {"change": change, "agent": agent, "to": to} if variants else {}
    start = new_command(change, agent, to) if variants else "abplatform new KEY"
    return page(
        request,
        "planner.html",
        400 if problem else 200,
        power=found,
        parts=list(planner_sections(found)) if found else [],
        problem=problem,
        asked=asked,
        chosen=chosen,
        variants=variants,
        command=found and planned_command(start, found, metric),
        metrics=builtin_metrics(),
    )
