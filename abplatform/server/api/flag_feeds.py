"""Flag definitions for clients that evaluate locally: our SDK and launcher, and GrowthBook's SDKs."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from typing import Annotated
from weakref import WeakKeyDictionary

from fastapi import APIRouter, Depends, HTTPException, Response
from fastapi.responses import StreamingResponse
from starlette.types import Message, Send

from abplatform.client.server_clock import time_header
from abplatform.server.auth import find_key, may_evaluate
from abplatform.server.services import Served, Services
from abplatform.server.state.flag_cache import FlagCache
from abplatform.store.access import Key

HEARTBEAT_SECONDS = 5
WATCH_SECONDS = 0.05
_UNCACHED = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
_STREAM = _UNCACHED | {"Connection": "close"}
_watches: WeakKeyDictionary[FlagCache, asyncio.Task[None]] = WeakKeyDictionary()

router = APIRouter()


class _BrokenOff(StreamingResponse):
    """A stream that ends as a lost connection does, after which GrowthBook for Python waits and retries.

    After a proper end it reconnects at once, and gives up for good if that meets a closing server.
    """

    async def stream_response(self, send: Send) -> None:
        async def send_all_but_the_end(message: Message) -> None:
            if message.get("more_body", True):
                await send(message)

        await super().stream_response(send_all_but_the_end)


# Uvicorn takes that for a mistake.
logging.getLogger("uvicorn.error").addFilter(lambda record: "without completing" not in str(record.msg))


async def _key_in_the_path(flags_key: str, services: Served) -> Key:
    if (key := await find_key(services, flags_key)) is None:
        raise HTTPException(401, "The key is unknown or revoked.")
    if key.role != "flags":
        raise HTTPException(403, "Use a key with the role flags here, because URLs often end up in logs.")
    return key


@router.get("/v1/flags", dependencies=[Depends(may_evaluate)])
async def get_flags(services: Served) -> Response:
    headers = _UNCACHED | time_header()
    return Response(services.flag_cache.flags_json, headers=headers, media_type="application/json")


@router.get("/v1/flags/stream")
async def stream_flags(services: Served, key: Annotated[Key, Depends(may_evaluate)]) -> Response:
    changes = _changes(services, key, "flags", lambda: services.flag_cache.flags_json)
    return StreamingResponse(changes, headers=_STREAM, media_type="text/event-stream")


@router.get("/api/features/{flags_key}", dependencies=[Depends(_key_in_the_path)])
async def get_features(services: Served) -> Response:
    headers = _UNCACHED | {"x-sse-support": "enabled"}
    return Response(services.flag_cache.features_json, headers=headers, media_type="application/json")


@router.get("/sub/{flags_key}")
async def stream_features(services: Served, key: Annotated[Key, Depends(_key_in_the_path)]) -> Response:
    changes = _changes(services, key, "features", lambda: services.flag_cache.features_json)
    return _BrokenOff(changes, headers=_STREAM, media_type="text/event-stream")


async def _changes(
    services: Services, key: Key, event: str, current: Callable[[], str]
) -> AsyncIterator[str]:
    """A stream that finds no room ends after one event. Its client comes back in seconds, and so polls."""
    sent, cache = None, services.flag_cache
    with services.streams.admission() as may_stay:
        while not services.is_closing():
            change = _next_change(services)  # before reading, so that none is missed
            if key.digest not in cache.keys:
                return
            document = current()
            yield ": still current\n\n" if document == sent else f"event: {event}\ndata: {document}\n\n"
            if not may_stay:
                return
            sent = document
            await asyncio.shield(change)


def _next_change(services: Services) -> asyncio.Task[None]:
    """One task for all of a worker's streams, which ends at a change or when a heartbeat is due."""
    cache = services.flag_cache

    def state() -> object:
        return cache.flags_json, cache.features_json, cache.keys, services.is_closing()

    async def watch(seen: object, deadline: float) -> None:
        while state() == seen and time.monotonic() < deadline:
            await asyncio.sleep(WATCH_SECONDS)

    if cache not in _watches or _watches[cache].done():
        _watches[cache] = asyncio.create_task(watch(state(), time.monotonic() + HEARTBEAT_SECONDS))
    return _watches[cache]
