"""Flags over the OpenFeature Remote Evaluation Protocol."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from pydantic_core import to_json

from abplatform import clock
from abplatform.client.server_clock import time_header
from abplatform.days import day_in, is_day
from abplatform.errors import InputError, UnavailableError, quote
from abplatform.flags.flag import Answer, Flag
from abplatform.flags.serving import serve
from abplatform.monitor import instruments
from abplatform.server.api.refusals import count_refusal
from abplatform.server.auth import may_evaluate
from abplatform.server.bodies import parse_json, read_body
from abplatform.server.services import Served, Services
from abplatform.server.state.exposure_buffer import Caller
from abplatform.store.access import Key
from abplatform.store.laptops.own_user import may_act_as, refusal
from abplatform.text import clean_text, scalar_text

MAX_BODY_BYTES = 64 * 1024
_KEY_IN_PATH = {"name": "key", "in": "path", "required": True, "schema": {"type": "string"}}
_evaluations = cache(instruments.evaluations.labels)

router = APIRouter(prefix="/ofrep/v1/evaluate")


class OfrepError(Exception):
    def __init__(self, code: str, details: str, status: int = 400) -> None:
        self.code, self.details, self.status = code, details, status


def error_response(request: Request, error: OfrepError) -> Response:
    count_refusal(request, error.status, error.details)
    body = {"errorCode": error.code, "errorDetails": error.details}
    return JSONResponse(request.path_params | body, error.status)


@router.post("/flags/{key}", openapi_extra={"parameters": [_KEY_IN_PATH]})
async def evaluate_flag(request: Request) -> Response:
    # By hand: having FastAPI resolve them takes longer than the evaluation.
    services: Services = request.app.state.services
    key = request.path_params["key"]
    caller = await _read_caller(request, await may_evaluate(request, services))
    if key not in services.flag_cache.flags:
        with suppress(UnavailableError):
            await run_in_threadpool(services.flag_cache.refresh)  # it may have been applied a moment ago
    if (flag := services.flag_cache.flags.get(key)) is None:
        raise OfrepError(
            "FLAG_NOT_FOUND", f"There is no experiment {quote(key)}, or it is still a draft.", 404
        )
    now = clock.now()
    day = flag.day_of(now, caller.attributes.get("day"))
    answer, exposures = serve(flag, caller.user, caller.session, caller.attributes, now, day)
    for exposed_to, assigned in exposures:
        services.exposures.add(exposed_to, assigned, caller, now, day)
    return Response(to_json(_evaluation(flag, answer, day)), media_type="application/json")


@router.post("/flags")
async def evaluate_all_flags(
    request: Request, services: Served, key: Annotated[Key, Depends(may_evaluate)]
) -> Response:
    """Exposes nobody: the client has fetched every flag and may use none."""
    caller, now = await _read_caller(request, key), clock.now()
    flags = []
    for flag in services.flag_cache.flags.values():
        day = flag.day_of(now, caller.attributes.get("day"))
        answer, _ = serve(flag, caller.user, caller.session, caller.attributes, now, day)
        flags.append(_evaluation(flag, answer, day))
    # A conversation must know its day even if no experiment asks for it yet.
    today = {"today": day_in(services.flag_cache.zone, now)}
    response = JSONResponse({"flags": flags, "metadata": today}, headers=time_header())
    # From the answer itself, so that another context can never be told "not modified" wrongly.
    etag = f'"{hashlib.blake2b(response.body, digest_size=12).hexdigest()}"'
    if etag.strip('"') in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers={"ETag": etag})
    response.headers["ETag"] = etag
    return response


async def _read_caller(request: Request, key: Key) -> Caller:
    try:
        sent = parse_json(await read_body(request, MAX_BODY_BYTES))
    except HTTPException as error:
        raise OfrepError("PARSE_ERROR", error.detail, error.status_code) from None
    if not isinstance(sent, dict) or not isinstance(context := sent.get("context", {}), dict):
        raise OfrepError(
            "INVALID_CONTEXT", 'The body must look like {"context": {"targetingKey": "user id"}}.'
        )
    if (user := _id(context, "targetingKey")) is None:
        raise OfrepError("TARGETING_KEY_MISSING", "The context needs a targetingKey, which is the user's id.")
    if key.is_bound and not may_act_as(key, clean_text(user)):
        raise HTTPException(403, f"targetingKey: {refusal(key)}")
    return Caller(user, _id(context, "session"), context | {"user": user}, key.number)


def _id(context: Mapping[str, object], name: str) -> str | None:
    """The id as it was sent, which is what other SDKs hash."""
    try:
        return (
            None if context.get(name) is None or not clean_text(context[name]) else scalar_text(context[name])
        )
    except InputError as error:
        raise OfrepError("INVALID_CONTEXT", f"{name} {error}.") from None


def _evaluation(flag: Flag, answer: Answer, day: str | None) -> dict[str, Any]:
    _evaluations(answer.reason).inc()
    return {
        "key": flag.key,
        "value": answer.value,
        "variant": answer.variant,
        "reason": answer.reason,
        "metadata": {
            "run": flag.run,
            "why": answer.why,
            "holdout": flag.is_holdout,
            "scope": flag.exposure_scope,
        }
        | ({"keeps": ",".join(flag.asked_about)} if flag.asked_about else {})
        | ({"day": day, "scope": flag.exposure_scope + day} if day and is_day(day) else {}),
    }
