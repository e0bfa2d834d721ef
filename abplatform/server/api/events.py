"""Events in, results out."""

from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse

from abplatform import clock
from abplatform.client.server_clock import time_header
from abplatform.server.auth import may_read, may_send
from abplatform.server.bodies import parse_json, read_body
from abplatform.server.services import Served, Services
from abplatform.store.access import Key
from abplatform.store.events.batches import Batch
from abplatform.store.laptops.own_user import keep_to_user

MAX_BODY_BYTES = 8 * 1024 * 1024
MAX_BATCH_EVENTS = 10_000

router = APIRouter()


@router.post("/v1/events")
async def post_events(request: Request) -> Response:
    # By hand: having FastAPI resolve them takes as long as checking dozens of events.
    services: Services = request.app.state.services
    key = await may_send(request, services)
    batch = await run_in_threadpool(_check, await read_body(request, MAX_BODY_BYTES), key)
    rejected = await services.group_commit.store("events", batch)
    reasons = [{"index": position, "reason": str(error)} for position, error in rejected]
    return JSONResponse({"accepted": batch.size - len(rejected), "rejected": reasons}, headers=time_header())


def _check(body: bytes, key: Key) -> Batch:
    sent = parse_json(body)
    if not isinstance(sent, dict) or not isinstance(batch := sent.get("events"), list):
        raise HTTPException(400, 'The body must be an object like {"events": [...]}.')
    if len(batch) > MAX_BATCH_EVENTS:
        raise HTTPException(413, f"The batch has {len(batch):,} events; the limit is {MAX_BATCH_EVENTS:,}.")
    return keep_to_user(Batch(batch, now=clock.now(), sender=key.number), key)


@router.get("/api/experiments/{key}", dependencies=[Depends(may_read)])
def get_results(
    key: str,
    services: Served,
    run: Annotated[int | None, Query()] = None,
    by: Annotated[list[str] | None, Query(max_length=8)] = None,
    since: str = "",
    until: str = "",
) -> Response:
    results = services.current_results(key, run, by or (), since, until)
    return Response(results.model_dump_json(), media_type="application/json")
