"""Results for the list. It shows hundreds of runs every few seconds, so it reads each stored row once."""

import time
from collections.abc import Iterable
from typing import NamedTuple

from fastapi import HTTPException

from abplatform import clock
from abplatform.analysis.results import Results
from abplatform.config.run import Run
from abplatform.errors import InputError, UnavailableError
from abplatform.server.processes.analyst import Analyst
from abplatform.server.processes.analyst_api import AnalystClient
from abplatform.server.processes.questions import AnalysisOf
from abplatform.server.state.result_reader import catch_up
from abplatform.store.db import shared_settings
from abplatform.store.db.database import Database
from abplatform.store.runs.stored_results import StoredResult, stored_result, stored_versions

RunKey = tuple[str, int]
# A page waits for the few results that an edit has outdated, but not for all those of a new release.
FEW = 5
SECONDS_FOR_FEW = 10
SECONDS_FOR_MANY = 0.3
_UNLISTED: dict[str, object] = {name: {} for name in ("splits", "quantiles", "enrolment")} | {
    name: [] for name in ("interactions", "trend", "by_day", "by_days_since_exposure")
}


class _Held(NamedTuple):
    row: StoredResult  # with no document
    results: Results


class ListReader:
    def __init__(self, database: Database, analyst: Analyst | AnalystClient) -> None:
        self._database, self._analyst = database, analyst
        self._held: dict[RunKey, _Held] = {}

    def known(self, runs: Iterable[Run]) -> dict[RunKey, Results | None]:
        """They may lag behind events, but never behind a stop or an edit.

        A run is left out while it is being computed, and has None if that failed.
        """
        found: dict[RunKey, Results | None] = {}
        missing, now = [], clock.now()
        with self._database.read() as connection:
            stored, deletions = stored_versions(connection), shared_settings.read(connection, "deletions")
            for run in runs:
                question, key = AnalysisOf(key=run.key, run=run.number), (run.key, run.number)
                plan, row = question.plan_version_of(run, deletions, now), stored.get(question.name)
                held = each if (each := self._held.get(key)) and each.row.plan_version == plan else None
                is_newer = row and row.plan_version == plan and (not held or row.as_of > held.row.as_of)
                if (
                    is_newer
                    and (row := stored_result(connection, question.name))
                    and row.plan_version == plan
                ):
                    held = self._hold(question, row)
                if held:
                    found[key] = held.results
                else:
                    missing.append(question)
        deadline = time.monotonic() + (SECONDS_FOR_FEW if len(missing) <= FEW else SECONDS_FOR_MANY)
        for question in missing:
            try:
                found[question.key, question.run] = self._ask(question, deadline).results
            except (TimeoutError, UnavailableError):
                break
            except (HTTPException, InputError):  # its own page gives the cause, and the others stay listed
                found[question.key, question.run] = None
        return found

    def bring_up_to_date(self, keys: Iterable[RunKey]) -> tuple[dict[RunKey, Results], int]:
        """For the known runs that are on screen. Also returns the time of the oldest figures."""
        now, held = (
            clock.now(),
            {AnalysisOf(key=key, run=number): self._held[key, number] for key, number in keys},
        )
        with self._database.read() as connection:
            versions = {question: question.versions(connection) for question in held}
        behind = {
            question: row
            for question, (row, _) in held.items()
            if (row.plan_version, row.data_version) != versions[question]
        }
        for question, document in catch_up(self._analyst, behind.copy()):
            row = StoredResult(
                question.name, *versions[question], now, behind.pop(question).seconds, document
            )
            held[question] = self._hold(question, row)
        found = {(question.key, question.run): each.results for question, each in held.items()}
        return found, min((row.as_of for row in behind.values()), default=now)

    def _ask(self, question: AnalysisOf, deadline: float) -> _Held:
        now, started = clock.now(), time.monotonic()
        if started >= deadline:
            raise TimeoutError
        with self._database.read() as connection:
            versions = question.versions(connection)
        document = self._analyst.answer(question, deadline - started)
        return self._hold(
            question, StoredResult(question.name, *versions, now, time.monotonic() - started, document)
        )

    def _hold(self, question: AnalysisOf, row: StoredResult) -> _Held:
        results = question.parse(row.document)
        brief = {name: variant.model_copy(update=_UNLISTED) for name, variant in results.treatments.items()}
        held = _Held(
            row._replace(document=""), results.model_copy(update={"variants": results.variants | brief})
        )
        self._held[question.key, question.run] = held
        return held
