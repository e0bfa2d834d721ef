"""Note a refused request of a client, for the status page."""

import re

from fastapi import Request

from abplatform import clock
from abplatform.server.auth import sent_secret
from abplatform.server.bodies import NOT_JSON
from abplatform.store.access import digest
from abplatform.store.events.refusals import Refusal, RefusalCause, Route
from abplatform.store.events.rejections import Tally

_ROUTES: dict[Route, tuple[str, ...]] = {
    "events": ("/v1/events",),
    "telemetry": ("/v1/logs", "/v1/traces", "/v1/metrics"),
    "flags": ("/v1/flags", "/ofrep/", "/api/features/", "/sub/"),
    "laptops": ("/v1/keys", "/v1/reports", "/v1/gateway/"),
}
# A flag that is not found is left out: clients may ask for one before its experiment starts.
_CAUSES: dict[int, RefusalCause] = {
    400: "bad body",
    401: "unknown key",
    403: "forbidden",
    413: "too large",
    415: "format",
    503: "unavailable",
}
_SECRET = re.compile(r"abp_\w+")


def count_refusal(request: Request, status: int, message: str) -> None:
    path = request.scope["path"]
    route = next((route for route, paths in _ROUTES.items() if path.startswith(paths)), None)
    if route is None or (why := _CAUSES.get(status)) is None:
        return
    secret = request.path_params.get("flags_key") or sent_secret(request)
    if status == 401 and not secret:
        why = "no key"
    elif message.startswith(NOT_JSON):
        why = "broken JSON"
    refusal = Refusal(route, why, digest(secret) if secret else "")
    request.app.state.services.refusals.add(refusal, Tally(1, clock.now(), _SECRET.sub("(a key)", message)))
