"""Let pages of any origin evaluate flags and send events. These routes take keys, and never a cookie."""

from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from abplatform.client.server_clock import TIME_HEADER

_PATHS = ("/ofrep/", "/v1/flags", "/v1/events", "/api/features/", "/sub/")


class CrossOrigin:
    def __init__(self, app: ASGIApp) -> None:
        self._closed = app
        self._open = CORSMiddleware(
            app,
            allow_origins=["*"],
            allow_methods=["GET", "POST"],
            allow_headers=["*"],
            expose_headers=["ETag", "Retry-After", "x-sse-support", TIME_HEADER],
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._open if scope.get("path", "").startswith(_PATHS) else self._closed
        await app(scope, receive, send)
