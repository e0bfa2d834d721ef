"""The dashboard's templates, and the headers that every page gets."""

from typing import Any

from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from abplatform.analysis import wording
from abplatform.render import scorecard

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

_environment = Environment(
    loader=PackageLoader("abplatform.dashboards"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.globals |= {"scorecard": scorecard, "wording": wording}


def page(template: str, status: int = 200, **values: Any) -> HTMLResponse:
    defaults = {"simulated": False, "signed_in": status != 401}
    return HTMLResponse(_environment.get_template(template).render(defaults | values), status, _HEADERS)
