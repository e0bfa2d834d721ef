"""Styles and scripts. Their addresses change with their content, so browsers can keep them for good."""

from functools import cache
from hashlib import sha256
from importlib.metadata import version
from importlib.resources import files

from fastapi import Response
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.staticfiles import StaticFiles
from starlette.types import ASGIApp, Scope


@cache
def _query() -> str:
    own = sorted((files("abplatform.dashboards") / "static").iterdir(), key=str)
    content = b"".join(file.read_bytes() for file in own) + version("plotly").encode()
    return f"v={sha256(content).hexdigest()[:12]}"


def address(name: str) -> str:
    return f"/static/{name}?{_query()}"


class _CachedFiles(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        is_current = scope["query_string"] == _query().encode()
        response.headers["Cache-Control"] = "max-age=31536000, immutable" if is_current else "no-cache"
        return response


def application() -> ASGIApp:
    served = _CachedFiles(packages=[("abplatform.dashboards", "static"), ("plotly", "package_data")])
    return GZipMiddleware(served, compresslevel=3)  # higher levels take twice as long to save a tenth
