"""The planner: whether a team can confirm a change, and the file that tests it."""

from fastapi import APIRouter, Request, Response

from abplatform.analysis.planning.changes import new_command, variants_for
from abplatform.analysis.planning.designs import DEFAULT_EFFECT
from abplatform.config.fields import parse_percent
from abplatform.config.metric import builtin_metrics
from abplatform.errors import InputError
from abplatform.render.planner import planned_command, planner_sections
from abplatform.server.pages.templates import page
from abplatform.server.processes.questions import PowerFor
from abplatform.server.services import Served

router = APIRouter()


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
