"""Computes all that is slow, and has it stored for pages. `serve` gives it a process of its own."""

import time
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

from abplatform import clock
from abplatform.errors import InputError, UnavailableError
from abplatform.server.processes.questions import KINDS, AnalysisOf, Question
from abplatform.server.processes.recorder import Recorder, RecorderClient
from abplatform.store.db import shared_settings
from abplatform.store.db.database import Database
from abplatform.store.runs import stored_results
from abplatform.store.runs.definitions import latest_runs
from abplatform.store.runs.stored_results import NewResults, StoredResult

UNWATCHED_PERIOD = 5 * clock.MINUTE
MAX_UNSAVED = 200


class Analyst:
    def __init__(self, database: Database, recorder: RecorderClient | None = None) -> None:
        self._recorder = recorder or Recorder(database)
        self._database, self._started_at = database, clock.now()
        # Few threads, however many people look: each keeps the memory that it has freed.
        self._queues = {kind.queue: ThreadPoolExecutor(1) for kind in KINDS.values()}
        self._queued: WeakValueDictionary[Question[Any], Future[str]] = WeakValueDictionary()
        self._wanted: dict[Question[Any], None] = {}  # by a page that is open
        self._unwatched: dict[Question[Any], None] = {}
        # No answer waits for a write, so results stay readable on a full disk. None discards a row.
        self._unsaved: dict[Question[Any], StoredResult | None] = {}
        self._prepared: Mapping[str, object] = {}

    def answer(self, question: Question[Any], seconds: float | None = None) -> str:
        """As JSON, from all that was stored when it was asked. Raises TimeoutError after `seconds`."""
        future = self._queued.get(question)
        if future is None or future.running() or future.done():
            future = self._queued[question] = self._queues[question.queue].submit(self._compute, question)
        return future.result(seconds)

    def refresh_soon(self, question: Question[Any]) -> None:
        self._wanted[question] = None

    def refresh_wanted(self) -> None:
        """One at a time, so that somebody who waits for an answer is never behind more than one."""
        while self._wanted or self._unwatched:
            # They take turns, so an open page waits for none of the hundreds that a start brings.
            for waiting in filter(None, (self._wanted, self._unwatched)):
                question = next(iter(waiting.copy()))
                try:
                    with suppress(InputError):
                        self.answer(question)
                finally:
                    del waiting[question]

    def prepare_pages(self) -> None:
        """So that a visitor does not wait after a start or an edit, nor finds a page hours old."""
        with self._database.read() as connection:
            runs, now = latest_runs(connection), clock.now()
        states = {key: (run, run.state(now), now // UNWATCHED_PERIOD) for key, run in runs.items()}
        for key, run in sorted(runs.items(), key=lambda item: not item[1].is_enrolling(now)):
            if states[key] != self._prepared.get(key):
                self._unwatched[AnalysisOf(key=key, run=run.number)] = None
        self._prepared = states

    def save(self) -> None:
        if not (unsaved := self._unsaved.copy()):
            return
        results = []
        with self._database.read() as connection:
            deletions = shared_settings.read(connection, "deletions")
            for question, result in unsaved.items():
                with suppress(InputError):  # the run is gone
                    if result and result.plan_version == question.versions(connection).plan:
                        results.append(result)
        failed = [question.name for question, result in unsaved.items() if result is None]
        self._recorder.store(NewResults(deletions, results, failed))
        for question, result in unsaved.items():
            if self._unsaved.get(question) is result:
                self._unsaved.pop(question, None)

    def _compute(self, question: Question[Any]) -> str:
        as_of, started, known = clock.now(), time.monotonic(), self._unsaved.get(question)
        with self._database.read() as connection:
            versions = question.versions(connection)
            stored = stored_results.stored_result(connection, question.name)
        known = known or stored
        # A row from before this process is computed again, which loads the totals for the next question.
        if known and (known.plan_version, known.data_version) == versions and known.as_of >= self._started_at:
            return known.document
        try:
            if question.needs_refresh:
                self._recorder.refresh()
            document = question.dump(question.compute(self._database))
        except Exception as error:
            if stored and not isinstance(error, UnavailableError):
                self._unsaved[question] = None  # the page then shows the error, and not old figures
            raise
        seconds = time.monotonic() - started
        self._unsaved[question] = StoredResult(question.name, *versions, as_of, seconds, document)
        for oldest in list(self._unsaved)[:-MAX_UNSAVED]:
            self._unsaved.pop(oldest, None)
        return document
