"""History, alerts and status."""

import math
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response

from abplatform import clock
from abplatform.errors import NotFoundError, unknown
from abplatform.render import deliveries
from abplatform.render.alerts import page_of, severity
from abplatform.server.pages.templates import page
from abplatform.server.services import Served
from abplatform.server.status.look_up import look_up
from abplatform.store.events.rejections import RECENT
from abplatform.store.runs import history
from abplatform.store.runs.definitions import latest_runs
from abplatform.store.runs.delivery_reports import count_alerts, page_of_alerts

PAGE_SIZE = 50
PageNumber = Annotated[int, Query(alias="page")]
router = APIRouter()


def _paged(number: int, total: int) -> tuple[int, int]:
    """The nearest page that exists, and how many rows come before it."""
    number = max(min(number, math.ceil(total / PAGE_SIZE)), 1)
    return number, (number - 1) * PAGE_SIZE


@router.get("/history")
def history_page(
    request: Request, services: Served, experiment: str = "", number: PageNumber = 1
) -> Response:
    with services.database.read() as connection:
        known = latest_runs(connection)
        if experiment and experiment not in known:
            raise NotFoundError(unknown("experiment", experiment, known))
        number, offset = _paged(number, total := history.count(connection, experiment))
        entries = history.latest(connection, experiment, limit=PAGE_SIZE, offset=offset)
    return page(
        request,
        "history.html",
        entries=entries,
        experiment=experiment,
        experiments=known,
        paged=(number, PAGE_SIZE, total),
    )


@router.get("/alerts")
def alerts_page(
    request: Request,
    services: Served,
    order: Literal["undelivered", "newest"] = "undelivered",
    number: PageNumber = 1,
) -> Response:
    with services.database.read() as connection:
        counts = count_alerts(connection, now=(now := clock.now()))
        number, offset = _paged(number, counts.total)
        alerts = page_of_alerts(
            connection, offset=offset, limit=PAGE_SIZE, undelivered_first=order == "undelivered", now=now
        )
    return page(
        request,
        "alerts.html",
        alerts=alerts,
        undelivered=counts.undelivered,
        has_receivers=bool(services.receivers),
        order=order,
        paged=(number, PAGE_SIZE, counts.total),
        page_of=page_of,
        severity=severity,
        deliveries=deliveries,
    )


@router.get("/status")
def status_page(
    request: Request, services: Served, user: str = "", session: str = "", context: str = ""
) -> Response:
    pairs = (pair.partition("=") for pair in context.split(",") if "=" in pair)
    attributes = {name.strip(): value.strip() for name, _, value in pairs}
    flags = services.flag_cache.flags.values() if user.strip() else ()
    return page(
        request,
        "status.html",
        status=services.status.read(),
        recent_hours=RECENT // clock.HOUR,
        asked={"user": user, "session": session, "context": context},
        answers=list(look_up(flags, user, session.strip() or None, attributes, clock.now())),
    )
