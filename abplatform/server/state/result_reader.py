"""Results for routes: from stored rows where they will do, and otherwise from the analyst."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, Generic, NamedTuple, TypeVar

from fastapi import HTTPException

from abplatform import clock
from abplatform.errors import InputError, UnavailableError
from abplatform.server.processes.analyst import Analyst
from abplatform.server.processes.analyst_api import AnalystClient
from abplatform.server.processes.questions import Question
from abplatform.store.db.database import Database
from abplatform.store.runs.stored_results import StoredResult, stored_result

T = TypeVar("T")
Asked = TypeVar("Asked", bound=Question[Any])
QUICK_SECONDS = 0.4
PATIENCE_SECONDS = 1
REST = 1  # as long as it took to compute, so that watching a page leaves the server time for other work


class Dated(NamedTuple, Generic[T]):
    value: T
    as_of: int


class _Found(NamedTuple):
    row: StoredResult | None  # None unless it is of today's plan
    is_current: bool


def catch_up(
    analyst: Analyst | AnalystClient, behind: Mapping[Asked, StoredResult]
) -> Iterator[tuple[Asked, str]]:
    """New answers, if they are quick to compute. Otherwise the analyst is asked to store them later."""
    seconds, now = sum(row.seconds for row in behind.values()), clock.now()
    deadline = time.monotonic() + PATIENCE_SECONDS
    with suppress(TimeoutError, UnavailableError):
        for question, row in behind.items():
            if seconds < QUICK_SECONDS:
                yield question, analyst.answer(question, max(deadline - time.monotonic(), 0.01))
            elif now - row.as_of > (1 + REST) * seconds * clock.SECOND:
                analyst.refresh_soon(question)


class ResultReader:
    def __init__(self, database: Database, analyst: Analyst | AnalystClient) -> None:
        self._database, self._analyst = database, analyst
        self._refusals: dict[Question[Any], str] = {}
        self._refusals_until = 0

    def current(self, question: Question[T]) -> T:
        """For the API and downloads. It counts all that was stored before the call."""
        row, is_current = self._look_up(question)
        return question.parse(row.document if row and is_current else self._ask(question))

    def latest(self, questions: Sequence[Question[T]]) -> list[Dated[T]]:
        """For a page. What is slow to compute may lag behind events, but never behind a stop or an edit."""
        now, found = clock.now(), {question: self._look_up(question) for question in questions}
        behind = {question: row for question, (row, is_current) in found.items() if row and not is_current}
        for question, document in catch_up(self._analyst, behind):
            found[question] = _Found(behind[question]._replace(document=document), True)
        return [
            Dated(question.parse(row.document), now if is_current else row.as_of)
            if row
            else Dated(question.parse(self._ask(question)), now)
            for question, (row, is_current) in found.items()
        ]

    def latest_or_refusal(self, question: Question[T]) -> Dated[T] | str:
        """A refusal can take a whole analysis to find, so it stands for up to a minute of live updates."""
        if (now := clock.now()) >= self._refusals_until:
            self._refusals, self._refusals_until = {}, now + clock.MINUTE
        if refusal := self._refusals.get(question):
            return refusal
        try:
            return self.latest([question])[0]
        except InputError as error:
            self._refusals[question] = str(error)
            return str(error)

    def stored(self, question: Question[T]) -> T | None:
        """The last answer, if anybody has asked."""
        row = self._look_up(question).row
        return question.parse(row.document) if row else None

    def _look_up(self, question: Question[T]) -> _Found:
        with self._database.read() as connection:
            versions, row = question.versions(connection), stored_result(connection, question.name)
        if row is None or row.plan_version != versions.plan:
            return _Found(None, False)
        return _Found(row, row.data_version == versions.data)

    def _ask(self, question: Question[T]) -> str:
        try:
            return self._analyst.answer(question)
        except TimeoutError:
            message = "The process that computes results did not answer. Try again."
            raise HTTPException(503, message, {"Retry-After": "5"}) from None
