"""History, alerts and status."""

from typing import Literal

from fastapi import APIRouter, Request, Response

from abplatform import clock
from abplatform.errors import NotFoundError, unknown
from abplatform.render import deliveries
from abplatform.render.alerts import page_of, severity
from abplatform.server.pages.filters import PageNumber, Paging
from abplatform.server.pages.templates import page
from abplatform.server.services import Served
from abplatform.server.status.look_up import look_up
from abplatform.store.events.rejections import RECENT
from abplatform.store.runs import history
from abplatform.store.runs.definitions import latest_runs
from abplatform.store.runs.delivery_reports import count_alerts, page_of_alerts

PAGE_SIZE = 50
router = APIRouter()


@router.get("/history")
def history_page(
    request: Request, services: Served, experiment: str = "", number: PageNumber = 1
) -> Response:
    with services.database.read() as connection:
        known = latest_runs(connection)
        if experiment and experiment not in known:
            raise NotFoundError(unknown("experiment", experiment, known))
        paged = Paging.nearest(number, PAGE_SIZE, history.count(connection, experiment))
        entries = history.latest(connection, experiment, limit=PAGE_SIZE, offset=paged.offset)
    return page(
        request,
        "history.html",
        entries=entries,
        experiment=experiment,
        experiments=known,
        paged=paged,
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
        paged = Paging.nearest(number, PAGE_SIZE, counts.total)
        alerts = page_of_alerts(
            connection,
            offset=paged.offset,
            limit=PAGE_SIZE,
            undelivered_first=order == "undelivered",
            now=now,
        )
    return page(
        request,
        "alerts.html",
        alerts=alerts,
        undelivered=counts.undelivered,
        has_receivers=bool(services.receivers),
        order=order,
        paged=paged,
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
