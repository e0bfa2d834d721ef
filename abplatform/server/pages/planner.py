"""The planner: whether a team can confirm a change, and the file that tests it."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel

from abplatform import clock
from abplatform.analysis.planning.changes import Variants, variants_for
from abplatform.analysis.planning.designs import DEFAULT_EFFECT
from abplatform.analysis.planning.new_experiment import Wish, checked_key, free_key, new_file
from abplatform.analysis.planning.power import known_metrics
from abplatform.config.fields import parse_percent
from abplatform.config.settings import load_settings
from abplatform.errors import InputError, quote
from abplatform.render import planner
from abplatform.server.pages.templates import page
from abplatform.server.processes.questions import PowerFor
from abplatform.server.services import Served

router = APIRouter()


class Asked(BaseModel):
    """As it was typed, so that the form can show it again."""

    effect: str = ""
    share: str = "50"
    metric: str = ""
    key: str = ""
    change: str = ""
    agent: str = ""
    to: str = ""


@router.get("/planner")
def planner_page(request: Request, services: Served, asked: Annotated[Asked, Query()]) -> Response:
    """Splitting the history takes seconds, so it waits to be asked."""
    variants, problem, plan = None, None, {}
    is_asked, asked.effect = asked.effect or asked.change, asked.effect or f"{100 * DEFAULT_EFFECT:g}"
    try:
        if asked.change:
            variants = variants_for(asked.change, asked.agent or None, asked.to or None)
        if is_asked:
            plan = _plan(services, asked, variants)
    except InputError as error:
        problem = str(error)
    metrics = {name: metric.label or name for name, metric in known_metrics(services.database).items()}
    shown = {"asked": asked, "variants": variants, "metrics": metrics, "problem": problem, "planner": planner}
    return page(request, "planner.html", 400 if problem else 200, **shown, **plan)


def _plan(services: Served, asked: Asked, variants: Variants | None) -> dict[str, Any]:
    database, settings, metric = services.database, load_settings(), asked.metric or None
    effect = _percentage("expected improvement", asked.effect.strip().removeprefix("-"))
    share = _percentage("variant's share", asked.share.strip())
    power = services.results.current(PowerFor(metric=metric, effect=effect, share=share))
    key, key_problem = free_key(database, settings.experiments, asked.change or "my-experiment"), None
    try:
        key = checked_key(database, settings.experiments, asked.key.strip() or key)
    except InputError as error:
        key_problem = str(error)
    wish = Wish(variants, metric, effect, share, is_draft=True)  # a copied file may wait days for a review
    new = new_file(database, settings, key, wish, power, now=clock.now())
    return {"power": power, "new": new, "key_problem": key_problem}


def _percentage(name: str, text: str) -> float:
    try:
        return parse_percent(text.removesuffix("%") + "%")
    except InputError:
        raise InputError(f"The {name} must be a number such as 5 or 2.5, and not {quote(text)}.") from None
