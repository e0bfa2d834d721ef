"""The list of experiments, with the first steps and what shipped changes have saved."""

from collections.abc import Mapping, Sequence

from fastapi import APIRouter, Request, Response

from abplatform import clock
from abplatform.analysis.results import Results
from abplatform.analysis.shipped.savings import Shipping, shipped_savings
from abplatform.config.date_range import EVERY_DAY
from abplatform.config.run import Run
from abplatform.render.front_page import overview, shipped
from abplatform.render.front_page.first_steps import Step, first_steps
from abplatform.server.pages.filters import USUAL_DAYS, PageNumber, Paging
from abplatform.server.pages.templates import json_answer, page
from abplatform.server.processes.questions import AnalysisOf, Spend
from abplatform.server.services import Served
from abplatform.server.state.list_reader import RunKey
from abplatform.store.db import shared_settings
from abplatform.store.runs.definitions import has_exposures

router = APIRouter()


@router.get("/")
def experiment_list(
    request: Request,
    services: Served,
    show: str = "",
    q: str = "",
    metric: str = "credits_per_user_day",
    number: PageNumber = 1,
) -> Response:
    now = clock.now()
    with services.database.read() as connection:
        file_errors = shared_settings.file_errors(connection)
    runs = (shipping := Shipping.read(services.database, now)).runs
    latest = [each[-1] for each in runs.values()]
    running = {(run.key, run.number): run for run in latest if run.is_enrolling(now)}
    wanted = running | shipping.needed | {(run.key, run.number): run for run in latest}
    known = services.listing.known(wanted.values())

    rows = overview.listed(latest, known, show=show, words=q, now=now)
    paged = Paging.nearest(number, overview.PAGE_SIZE, len(rows))
    on_screen = [row.run for row in rows[paged.rows]]
    # The analyst looks after the latest runs by itself, but not after the earlier ones that savings rest on.
    earlier = [run for run in shipping.needed.values() if run is not runs[run.key][-1]]
    watched = {(run.key, run.number) for run in (*on_screen, *shipping.holdouts, *earlier)}
    current, as_of = services.listing.bring_up_to_date(key for key in watched if known.get(key))
    known |= current
    ready = {key: results for key, results in known.items() if results}
    shown = overview.listed(on_screen, known, show="", words="", now=now)
    compared = [row.results for row in shown if row.results]
    metrics = {name: info.label for results in compared for name, info in results.metrics.items()}
    metric = metric if metric in metrics else next(iter(metrics), metric)
    return page(
        request,
        "list.html",
        rows=shown,
        matches=len(rows),
        total=len(latest),
        number=paged.number,
        pending=len(wanted) - len(known),
        as_of=as_of,
        filters={"show": show, "q": q, "metric": metric},
        metrics=metrics,
        side_by_side=overview.side_by_side(compared, metric),
        savings=shipped_savings(shipping, ready),
        shipped=shipped,
        steps=_first_steps(request, services, shipping, ready),
        file_errors=file_errors,
    )


def _first_steps(
    request: Request, services: Served, shipping: Shipping, ready: Mapping[RunKey, Results]
) -> Sequence[Step]:
    """None are left once any run has usage from the users whom it exposed."""
    if any(results.last_event for results in ready.values()):
        return []
    every_run: list[Run] = [run for runs in shipping.runs.values() for run in runs]
    with services.database.read() as connection:
        if any(has_exposures(connection, run) for run in every_run if (run.key, run.number) not in ready):
            return []
    spend = services.results.stored(Spend(period=EVERY_DAY, days=USUAL_DAYS))
    return first_steps(
        [runs[-1] for runs in shipping.runs.values()],
        has_usage=shipping.usage_ends_at > 0,
        has_seen_spend=bool(spend and spend.calls),
        address=str(request.base_url).rstrip("/"),
        now=shipping.now,
    )


@router.get("/savings.json")
def savings_download(services: Served) -> Response:
    shipping = Shipping.read(services.database, clock.now())
    results = {
        (key, run): services.results.current(AnalysisOf(key=key, run=run)) for key, run in shipping.needed
    }
    savings = shipped_savings(shipping, results).model_dump(mode="json")
    return json_answer({"simulated": services.flag_cache.simulated} | savings)
