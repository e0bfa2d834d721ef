"""The recorder writes for the analyst, which runs at a low priority and so must never hold a lock.

A busy machine can starve the analyst for many seconds, and ingest would wait for it all that time.
"""

from contextlib import suppress

import httpx
from fastapi import FastAPI, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import TypeAdapter

from abplatform.errors import UnavailableError
from abplatform.server.processes.private_port import Address, private_app, private_client
from abplatform.store.db.database import LOCK_WAIT_SECONDS, Database
from abplatform.store.runs.stored_results import NewResults, store_results
from abplatform.store.totals.ledger.refresh import refresh_ledger

REFRESH_SECONDS = 600
_JSON = TypeAdapter(NewResults)


class Recorder:
    def __init__(self, database: Database) -> None:
        self._database = database

    def store(self, new: NewResults) -> None:
        store_results(self._database, new)

    def refresh(self) -> None:
        """Rollups and the ledger, so that the analyst need not read a backlog of raw events."""
        refresh_ledger(self._database)


def recorder_app(recorder: Recorder, secret: str) -> FastAPI:
    app = private_app(secret)
    app.post("/refresh")(recorder.refresh)

    @app.post("/results")
    async def store(request: Request) -> None:
        await run_in_threadpool(recorder.store, _JSON.validate_json(await request.body()))

    return app


class RecorderClient:
    def __init__(self, address: Address) -> None:
        self._http = private_client(address)

    def store(self, new: NewResults) -> None:
        try:
            answer = self._http.post("/results", content=_JSON.dump_json(new), timeout=2 * LOCK_WAIT_SECONDS)
        except httpx.TransportError:
            raise UnavailableError("The process that stores results did not answer.") from None
        if answer.is_error:
            raise UnavailableError(f"Results could not be stored: {answer.text}")

    def refresh(self) -> None:
        with suppress(httpx.TransportError):  # results are the same without it, only slower
            self._http.post("/refresh", timeout=REFRESH_SECONDS)
