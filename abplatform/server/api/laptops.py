"""What laptops and gateways ask and tell: a bound key, a conversation's variants, and status reports."""

from typing import Annotated, TypeVar

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field, ValidationError

from abplatform import clock
from abplatform.errors import InputError
from abplatform.server.auth import may_send
from abplatform.server.bodies import parse_json, read_body
from abplatform.server.services import Served
from abplatform.store.access import Key
from abplatform.store.laptops.bound_keys import MintRefusedError, cleaned_user, mint
from abplatform.store.laptops.gateways import find_note
from abplatform.store.laptops.own_user import may_act_as, refusal
from abplatform.store.laptops.reports import Report, store_report

MAX_BODY_BYTES = 128 * 1024
Sender = Annotated[Key, Depends(may_send)]
_Body = TypeVar("_Body", bound=BaseModel)

router = APIRouter()


class _Claim(BaseModel):
    user: str


class _NoteWanted(BaseModel):
    user: str
    id: Annotated[str, Field(pattern="^[0-9a-f]{32}$")]


@router.post("/v1/keys")
async def mint_key(request: Request, services: Served, parent: Sender) -> Response:
    if parent.is_bound:
        raise HTTPException(403, "This key is already bound to a user. Use the team's key to get another.")
    claim = await _read(request, _Claim)
    try:
        secret, key = await run_in_threadpool(mint, services.database, parent, claim.user, now=clock.now())
    except MintRefusedError as error:
        raise HTTPException(409, str(error)) from None
    answer = {"key": secret, "name": key.name, "user": key.user}
    return JSONResponse(answer, 201, {"Cache-Control": "no-store"})


@router.get("/v1/keys/self")
async def describe_key(key: Sender, user: str | None = None) -> Response:
    answer = {"name": key.name, "role": key.role, "user": key.user}
    asked = {} if user is None else {"sends_as_user": may_act_as(key, cleaned_user(user))}
    return JSONResponse({**answer, **asked})


@router.post("/v1/reports")
async def post_report(request: Request, services: Served, key: Sender) -> Response:
    report = await _read(request, Report)
    report.user = _user(key, report.user)
    await run_in_threadpool(store_report, services.database, report, sender=key.number, now=clock.now())
    return JSONResponse({})


@router.post("/v1/gateway/note")
async def read_note(request: Request, services: Served, key: Sender) -> Response:
    wanted = await _read(request, _NoteWanted)
    note = await run_in_threadpool(find_note, services.database, _user(key, wanted.user), wanted.id)
    return JSONResponse({"note": note})


def _user(key: Key, named: str) -> str:
    if not may_act_as(key, user := cleaned_user(named)):
        raise HTTPException(403, f"user: {refusal(key)}")
    return key.user or user


async def _read(request: Request, model: type[_Body]) -> _Body:
    try:
        return model.model_validate(parse_json(await read_body(request, MAX_BODY_BYTES)))
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise InputError(f"{place}: {first['msg']}." if place else "The body must be an object.") from None
