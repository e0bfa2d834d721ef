"""How workers reach their server's analyst."""

from typing import Annotated, Any

import httpx
from fastapi import Depends, FastAPI, HTTPException, Request, Response

from abplatform.server.processes.analyst import Analyst
from abplatform.server.processes.private_port import ERRORS, Address, private_app, private_client
from abplatform.server.processes.questions import KINDS, Question

LONGEST_SECONDS = 600
REFRESH_SECONDS = 0.2


def analyst_app(analyst: Analyst, secret: str) -> FastAPI:
    async def read_question(kind: str, request: Request) -> Question[Any]:
        return KINDS[kind].model_validate_json(await request.body())

    app = private_app(secret)

    @app.post("/{kind}/answer")
    def answer(question: Annotated[Question[Any], Depends(read_question)]) -> Response:
        return Response(analyst.answer(question), media_type="application/json")

    @app.post("/{kind}/refresh")
    async def refresh(question: Annotated[Question[Any], Depends(read_question)]) -> None:
        analyst.refresh_soon(question)

    return app


class AnalystClient:
    """The methods of `Analyst` that workers call."""

    def __init__(self, address: Address) -> None:
        self._http = private_client(address)

    def answer(self, question: Question[Any], seconds: float | None = None) -> str:
        response = self._post(question, "answer", seconds or LONGEST_SECONDS)
        if response.status_code in ERRORS:
            raise ERRORS[response.status_code](response.text)
        if response.is_error:
            raise HTTPException(500, "These results could not be computed. The server's log has the cause.")
        return response.text

    def refresh_soon(self, question: Question[Any]) -> None:
        self._post(question, "refresh", REFRESH_SECONDS)

    def _post(self, question: Question[Any], action: str, seconds: float) -> httpx.Response:
        path = f"/{type(question).__name__}/{action}"
        try:
            return self._http.post(path, content=question.model_dump_json(), timeout=seconds)
        except httpx.TransportError:
            raise TimeoutError from None
