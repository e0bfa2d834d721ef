"""Who may call what. Every route but health, sign-in and static files depends on one of these."""

import hmac

from fastapi import HTTPException, Request
from fastapi.concurrency import run_in_threadpool

from abplatform import clock
from abplatform.server.services import Served, Services
from abplatform.store import access

_CHALLENGE = {"WWW-Authenticate": "Bearer"}
READERS = ("viewer", "admin")


def cookie_name(request: Request) -> str:
    # Cookies ignore ports, and the demo often runs beside a real server.
    return f"abplatform_{request.url.port or 'session'}"


def csrf_token(request: Request) -> str:
    """Only a page that was served to this session can know it."""
    return access.digest(f"csrf {request.cookies.get(cookie_name(request))}")


async def require_own_form(request: Request) -> None:
    sent = str((await request.form()).get("csrf", ""))
    if not hmac.compare_digest(sent.encode(errors="replace"), csrf_token(request).encode()):
        raise HTTPException(403, "This form is out of date, or came from another site. Reload the page.")


def sent_secret(request: Request) -> str | None:
    scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
    return bearer.strip() if scheme.lower() == "bearer" else request.headers.get("x-api-key")


async def find_key(services: Services, secret: str) -> access.Key | None:
    digest = access.digest(secret)
    if digest not in services.flag_cache.keys and secret.startswith("abp_"):
        await run_in_threadpool(services.flag_cache.refresh)  # it may have been made a moment ago
    key = services.flag_cache.keys.get(digest)
    return key._replace(user=access.user_in(secret)) if key and key.is_bound else key


def _a_key(*roles: access.Role) -> str:
    return f"{'an' if roles[0] == 'admin' else 'a'} {' or '.join(roles)} key"


class Requires:
    def __init__(self, *roles: access.Role, or_cookie: bool = False) -> None:
        self._roles, self._or_cookie = roles, or_cookie

    async def __call__(self, request: Request, services: Served) -> access.Key:
        if secret := sent_secret(request):
            if (key := await find_key(services, secret)) is None:
                raise HTTPException(401, "The key is unknown or revoked.", _CHALLENGE)
        elif (key := await self._signed_in(request, services)) is None:
            raise HTTPException(401, "Send a key, as `Authorization: Bearer KEY`.", _CHALLENGE)
        elif request.method == "POST":
            await require_own_form(request)
        request.state.key = key
        if key.role not in self._roles:
            raise HTTPException(403, f"This needs {_a_key(*self._roles)}, not {_a_key(key.role)}.")
        return key

    async def _signed_in(self, request: Request, services: Services) -> access.Key | None:
        if not self._or_cookie or not (session := request.cookies.get(cookie_name(request))):
            return None

        def look_up() -> access.Key | None:
            with services.database.read() as connection:
                return access.holder(connection, "session", session, now=clock.now())

        return await run_in_threadpool(look_up)


may_evaluate = Requires("flags", "client", "admin")
may_send = Requires("client", "admin")
may_read = Requires("viewer", "admin", or_cookie=True)
may_stop = Requires("admin", or_cookie=True)
