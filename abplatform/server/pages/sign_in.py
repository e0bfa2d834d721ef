"""Sign a browser in, by a single-use link or by a key, and out again."""

import re
from typing import Annotated

from fastapi import APIRouter, Depends, Form, HTTPException, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse

from abplatform import clock
from abplatform.server.auth import READERS, cookie_name, find_key, require_own_form
from abplatform.server.bodies import MAX_FORM_BYTES
from abplatform.server.pages.templates import page
from abplatform.server.services import Served
from abplatform.store import access

_DEAD_LINK = "That link has been used or revoked, or is more than a day old. Ask for a new one."
router = APIRouter(max_body_size=MAX_FORM_BYTES)


async def _from_our_own_page(request: Request) -> None:
    if request.headers.get("sec-fetch-site", "same-origin") != "same-origin":
        raise HTTPException(403, "This form can be sent only from the dashboard itself.")


def own_page(address: str) -> str:
    """The address if it is a path on this server, or else nothing. Browsers read `//x` as a host."""
    return address if re.fullmatch(r"/(?![/\\])[^\x00-\x1f]*", address) else ""


def sign_in_form(
    request: Request,
    status: int = 200,
    *,
    wanted: str,
    problem: str = "",
    token: str = "",
    link: access.Key | None = None,
) -> Response:
    values = {"next": own_page(wanted), "problem": problem, "token": token, "link": link}
    return page(request, "sign_in.html", status, **values)


@router.get("/sign-in")
def sign_in_page(
    request: Request, services: Served, token: str = "", wanted: Annotated[str, Query(alias="next")] = ""
) -> Response:
    """Opening a link does not use it up, since chat apps open links to preview them."""
    if not token:
        return sign_in_form(request, wanted=wanted)
    with services.database.read() as connection:
        if (key := access.holder(connection, "link", token, now=clock.now())) is None:
            return sign_in_form(request, 401, wanted=wanted, problem=_DEAD_LINK)
    return sign_in_form(request, wanted=wanted, token=token, link=key)


@router.post("/sign-in", dependencies=[Depends(_from_our_own_page)])
async def sign_in(
    request: Request,
    services: Served,
    key: Annotated[str, Form()] = "",
    token: Annotated[str, Form()] = "",
    person: Annotated[str, Form()] = "",
    wanted: Annotated[str, Form(alias="next")] = "",
) -> Response:
    database, now = services.database, clock.now()
    if token:
        session = await run_in_threadpool(access.sign_in_with_link, database, token, person=person, now=now)
        if session is None:
            return sign_in_form(request, 401, wanted=wanted, problem=_DEAD_LINK)
    elif (found := await find_key(services, key := key.strip())) is None:
        return sign_in_form(request, 401, wanted=wanted, problem="That key is unknown, or was revoked.")
    elif found.role not in READERS:
        problem = f"That is a {found.role} key, which is for programs. Use a viewer key or an admin key."
        return sign_in_form(request, 401, wanted=wanted, problem=problem)
    else:
        session = await run_in_threadpool(access.sign_in_with_key, database, key, now=now)
    response = RedirectResponse(own_page(wanted) or "/", 303)
    lifetime, secure = access.SESSION_LIFETIME // clock.SECOND, request.url.scheme == "https"
    response.set_cookie(cookie_name(request), session, lifetime, httponly=True, samesite="lax", secure=secure)
    return response


@router.post("/sign-out", dependencies=[Depends(require_own_form)])
def sign_out(request: Request, services: Served) -> Response:
    if session := request.cookies.get(cookie_name(request)):
        access.sign_out(services.database, session)
    response = RedirectResponse("/sign-in", 303)
    response.delete_cookie(cookie_name(request))
    return response
