"""The HTTP application: its routes, and how errors become answers."""

import logging
from collections.abc import Mapping

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from abplatform.errors import InputError, NotFoundError, UnavailableError, quote
from abplatform.server import pages
from abplatform.server.api import client_files, events, flag_feeds, laptops, monitoring, ofrep, otlp
from abplatform.server.api.cross_origin import CrossOrigin
from abplatform.server.api.refusals import count_refusal
from abplatform.server.pages import sign_in, static_files
from abplatform.server.pages.problems import problem_page
from abplatform.server.services import Services

_API_PATHS = ("/api/", "/v1/", "/ofrep/", "/sub/", "/client/", "/metrics")
logger = logging.getLogger(__name__)


def create_app(services: Services) -> FastAPI:
    # FastAPI's own documentation pages load scripts from another host.
    app = FastAPI(docs_url=None, redoc_url=None, openapi_url=None)
    app.state.services = services
    app.add_middleware(CrossOrigin)
    for router in (
        ofrep.router,
        events.router,
        otlp.router,
        flag_feeds.router,
        laptops.router,
        monitoring.router,
        client_files.router,
        pages.router,
        sign_in.router,
    ):
        app.include_router(router)
    app.mount("/static", static_files.application())
    app.exception_handler(ofrep.OfrepError)(ofrep.error_response)

    @app.exception_handler(HTTPException)
    def refused(request: Request, error: HTTPException) -> Response:
        return _problem(request, error.status_code, error.detail, error.headers)

    @app.exception_handler(ClientDisconnect)
    def cut_short(request: Request, _: ClientDisconnect) -> Response:
        return _problem(request, 400, "The connection closed before the body ended.")

    @app.exception_handler(InputError)
    def bad_input(request: Request, error: InputError) -> Response:
        return _problem(request, 404 if isinstance(error, NotFoundError) else 400, str(error))

    @app.exception_handler(RequestValidationError)
    def bad_parameter(request: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        subject = f"The value of {quote(str(first['loc'][-1]))}"
        # Pydantic says, for example, "Input should be a valid integer, unable to parse string as an integer".
        _, should, rule = first["msg"].partition(", unable to")[0].partition(" should ")
        fault = should + rule if should else f" cannot be used: {first['msg'].lower()}"
        return _problem(request, 400, f"{subject}{fault}.")

    @app.exception_handler(UnavailableError)
    def unavailable(request: Request, error: UnavailableError) -> Response:
        logger.error("The database is not available: %s", error)
        return _problem(request, 503, "The database is not available. Try again.", {"Retry-After": "5"})

    @app.exception_handler(Exception)
    def unexpected(request: Request, _: Exception) -> Response:
        return _problem(request, 500, "This is a fault in abplatform. The server's log has the details.")

    return app


def _problem(
    request: Request, status: int, message: str, headers: Mapping[str, str] | None = None
) -> Response:
    count_refusal(request, status, message)
    if request.url.path in otlp.PATHS:
        return otlp.error_response(request, status, message, headers)
    if request.url.path.startswith(_API_PATHS):
        return JSONResponse({"error": message}, status, headers)
    return problem_page(request, status, message)
