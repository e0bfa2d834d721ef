"""How a server's processes reach each other: JSON over HTTP on a loopback port, with a secret."""

import hmac
from typing import Annotated, NamedTuple

import httpx
from fastapi import Depends, FastAPI, Header, HTTPException
from fastapi.responses import PlainTextResponse

from abplatform.errors import InputError, NotFoundError, UnavailableError

ERRORS: dict[int, type[Exception]] = {400: InputError, 404: NotFoundError, 503: UnavailableError}


class Address(NamedTuple):
    url: str
    secret: str  # other users of the machine can reach the port too


def private_app(secret: str) -> FastAPI:
    """Its routes read their own bodies, so that none is read before the secret is checked."""

    async def check(authorization: Annotated[str, Header()] = "") -> None:
        if not hmac.compare_digest(authorization.encode(), secret.encode()):
            raise HTTPException(401, "This port is only for the server's own processes.")

    app = FastAPI(openapi_url=None, dependencies=[Depends(check)])
    for status, error in ERRORS.items():
        app.exception_handler(error)(lambda _, raised, status=status: PlainTextResponse(str(raised), status))
    return app


def private_client(address: Address) -> httpx.Client:
    # No connection is kept, since the other process may have been replaced. There is no TLS to verify.
    headers = {"Authorization": address.secret, "Connection": "close"}
    return httpx.Client(base_url=address.url, headers=headers, trust_env=False, verify=False)
