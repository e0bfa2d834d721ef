"""What a browser shows in place of a page that it cannot have."""

from urllib.parse import quote

from fastapi import Request, Response

from abplatform.server.pages.sign_in import own_page, sign_in_form
from abplatform.server.pages.templates import page

_RELOAD_SECONDS = 5
_PLAINER = {
    "Not Found": "There is no page at this address.",
    "Method Not Allowed": "This address cannot be opened on its own.",
}


def problem_page(request: Request, status: int, message: str) -> Response:
    is_visit, path, query = (
        request.method == "GET",
        quote(request.scope["path"]),
        request.scope["query_string"],
    )
    came_from = "" if is_visit else _page_of_the_form(request)
    if status == 401 and is_visit:
        return sign_in_form(request, 401, wanted=f"{path}?{query.decode('latin-1')}".removesuffix("?"))
    if status == 401:
        problem = "You were signed out, so nothing was changed. Sign in, and then try again."
        return sign_in_form(request, 401, wanted=came_from, problem=problem)
    reloads = is_visit and status == 503
    response = page(
        request,
        "problem.html",
        status,
        status=status,
        message=_PLAINER.get(message, message),
        unfiltered=own_page(path) if is_visit and query and status in (400, 404) else "",
        came_from=came_from,
        reloads=reloads,
    )
    if reloads:
        response.headers["Refresh"] = str(_RELOAD_SECONDS)
    return response


def _page_of_the_form(request: Request) -> str:
    referer, origin = request.headers.get("referer", ""), f"{request.url.scheme}://{request.url.netloc}"
    return own_page(referer.removeprefix(origin))
