"""A page, with the headers that every page gets."""

from typing import Any

from fastapi.responses import HTMLResponse

from abplatform.render.templates import fragment

# Plotly styles its charts inline. Scripts stay strict.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
    "connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def page(template: str, status: int = 200, **values: Any) -> HTMLResponse:
    defaults = {"simulated": False, "signed_in": status != 401}
    return HTMLResponse(fragment(template, **defaults | values), status, _HEADERS)
