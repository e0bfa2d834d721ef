"""Pages and downloads, with the headers that each gets."""

from typing import Any
from urllib.parse import quote

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, JSONResponse

from abplatform.render.templates import fragment
from abplatform.server.auth import csrf_token
from abplatform.server.pages import static_files

# Plotly adds two style elements: an empty one that it fills through the DOM, and one for maps.
# We draw no maps, so if a release changes that one, the browser only notes that it was refused.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self' "
    "'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU=' "
    "'sha256-+T/hjl2XrgJTzSRmeB5fsPRFBPiVBrjXputZE8EKXwg='; "
    "img-src 'self' data:; connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def page(request: Request, template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    flag_cache, key = request.app.state.services.flag_cache, getattr(request.state, "key", None)
    usual = {"key_holder": key, "simulated": bool(key) and flag_cache.simulated, "zone": flag_cache.zone}
    usual |= {"path": request.url.path, "csrf": csrf_token(request), "unchecked": flag_cache.unchecked()}
    usual |= {"static": static_files.address, "marker": request.app.state.services.status.marker()}
    return HTMLResponse(fragment(template, **usual | values), status, _HEADERS)


def json_answer(content: object) -> JSONResponse:
    return JSONResponse(content, headers=_HEADERS)


def download(text: str, name: str, media_type: str) -> Response:
    attachment = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name)}"}
    return Response(text, headers=_HEADERS | attachment, media_type=media_type)
