"""The list of experiments."""

from fastapi import APIRouter, Request, Response

from abplatform import clock
from abplatform.render import overview
from abplatform.server.pages.templates import page
from abplatform.server.processes.questions import AnalysisOf
from abplatform.server.services import Served
from abplatform.store.db import shared_settings
from abplatform.store.events.reports import last_heard_from
from abplatform.store.runs.definitions import latest_runs

router = APIRouter()


@router.get("/")
def experiment_list(
    request: Request, services: Served, show: str = "", q: str = "", metric: str = "credits_per_user_day"
) -> Response:
    with services.database.read() as connection:
        heard, file_errors = last_heard_from(connection), shared_settings.file_errors(connection)
        questions = [AnalysisOf(key=key, run=run.number) for key, run in latest_runs(connection).items()]
    analyses = services.results.latest(questions)
    everything = [analysis.value for analysis in analyses]
    rows = overview.listed(everything, show=show, words=q, now=clock.now())
    return page(
        request,
        "list.html",
        rows=rows,
        total=len(everything),
        as_of=min((analysis.as_of for analysis in analyses), default=clock.now()),
        filters={"show": show, "q": q, "metric": metric},
        metrics={name: info.label for results in everything for name, info in results.metrics.items()},
        chart=overview.side_by_side_json([row.results for row in rows], metric),
        file_errors=file_errors,
        address=str(request.base_url).rstrip("/"),
        last_heard=max(heard.values(), default=None),
    )
