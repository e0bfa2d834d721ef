"""Lists of sessions, of an experiment or of a period, and the page of one session."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from abplatform.analysis.sessions.lanes import overlap_of
from abplatform.analysis.sessions.session import Session
from abplatform.errors import InputError, NotFoundError, quote
from abplatform.render import downloads
from abplatform.render.sessions import tables, words
from abplatform.render.sessions.picture import picture_of
from abplatform.render.spend import waste
from abplatform.server.pages.filters import MOST_DAYS, USUAL_DAYS, PageNumber, Paging, Period
from abplatform.server.pages.templates import download, page
from abplatform.server.processes.questions import SessionsOfPeriod, SessionsOfRun
from abplatform.server.services import Served
from abplatform.store.events.users import find_users
from abplatform.store.queries.enrolments import enrolments_of
from abplatform.text import clean_text

DEAREST_OF_VARIANT, SESSIONS_PER_PAGE, EVENTS_PER_PAGE = 10, 20, 200
MOST_PAGES = 10**6

router = APIRouter()


def _question(services: Served, key: str, run: int | None) -> SessionsOfRun:
    return SessionsOfRun(key=key, run=services.run(key, run).number, count=DEAREST_OF_VARIANT)


def _cleaned(subject: str, text: str) -> str:
    try:
        return clean_text(text)
    except InputError as error:
        raise InputError(f"{subject} {error}.") from None


@router.get("/experiments/{key}/sessions")
def variants_page(request: Request, key: str, services: Served, run: int | None = None) -> Response:
    [(variants, as_of)] = services.results.latest([question := _question(services, key, run)])
    return page(
        request, "sessions.html", key=key, run=question.run, variants=variants, as_of=as_of, words=words
    )


@router.get("/experiments/{key}/sessions.csv")
def dearest_download(key: str, services: Served, run: int | None = None) -> Response:
    variants = services.results.current(question := _question(services, key, run))
    rows = [
        {"variant": variant, **downloads.session_row(each.totals)}
        for variant, found in variants.items()
        for each in found.dearest
    ]
    return download(
        downloads.as_csv(rows, simulated=services.flag_cache.simulated),
        f"{key}-run-{question.run}-sessions.csv",
        "text/csv",
    )


@router.get("/sessions")
def period_page(
    request: Request,
    services: Served,
    days: Annotated[int | None, Query(ge=1, le=MOST_DAYS)] = None,
    since: str = "",
    until: str = "",
    q: str = "",
    number: PageNumber = 1,
) -> Response:
    """A search covers every day, unless it is given some."""
    found, as_of, problem, zone = None, None, None, services.flag_cache.zone
    period = Period(since, until, days or (None if q.strip() else USUAL_DAYS))
    try:
        period, q = period.in_iso(zone), _cleaned("The search", q.strip())
        number = min(max(number, 1), MOST_PAGES)
        asked = SessionsOfPeriod(
            period=period.date_range(zone), days=period.days, search=q, page=number, size=SESSIONS_PER_PAGE
        )
        [(found, as_of)] = services.results.latest([asked])
        if (number := Paging.nearest(number, SESSIONS_PER_PAGE, found.total).number) != asked.page:
            [(found, as_of)] = services.results.latest([asked.model_copy(update={"page": number})])
    except InputError as error:
        problem = str(error)
    return page(
        request,
        "sessions_of_period.html",
        400 if problem else 200,
        found=found,
        as_of=as_of,
        problem=problem,
        asked={"q": q, "since": period.since, "until": period.until, "days": period.days},
        number=number,
        size=SESSIONS_PER_PAGE,
        words=words,
    )


@router.get("/session")
def session_page(request: Request, services: Served, user: str, id: str, number: PageNumber = 1) -> Response:
    with services.database.read() as connection:
        (stored,) = find_users(connection, [_cleaned("The user's id", user)]).values()
        session = Session.load(connection, stored, id := _cleaned("The session's id", id))
        if not len(session.rows):
            raise NotFoundError(f"The user {quote(user)} has no session {quote(id)}.")
        enrolments = enrolments_of(connection, stored, id, session.started_at, session.ended_at)
    zone, firsts = services.flag_cache.zone, range(0, len(session.rows), EVENTS_PER_PAGE)
    paged = Paging.nearest(number, EVENTS_PER_PAGE, len(session.rows))
    shown = session.rows[paged.rows]
    whole = picture_of(session, session.rows, zone)
    return page(
        request,
        "session.html",
        user=user,
        id=id,
        session=session,
        enrolments=enrolments,
        how_subagents_ran=words.how_subagents_ran(overlap_of(session.lanes)),
        whole=whole,
        page_places=whole.axis.place(session.time[session.rows[firsts]]).round(2).tolist(),
        close_up=picture_of(session, shown, zone) if len(firsts) > 1 else None,
        costs=tables.cost_rows(session.sums),
        events=tables.event_rows(session, shown),
        number=paged.number,
        size=EVENTS_PER_PAGE,
        words=words,
        waste=waste,
    )
