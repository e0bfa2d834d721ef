"""Pages read the analyst's rows, and the API is always current."""

import os
import re
import sqlite3
from contextlib import closing

import pytest
from fastapi.testclient import TestClient
from forked import program_after
from support import Server, both, call, exposure, on_both_databases, wait_for

from abplatform import clock
from abplatform.server.app import create_app
from abplatform.server.processes import questions
from abplatform.server.processes.analyst import Analyst
from abplatform.server.processes.analyst_api import analyst_app
from abplatform.server.processes.questions import AnalysisOf, SessionsOfRun
from abplatform.server.processes.recorder import Recorder, recorder_app
from abplatform.server.services import Services
from abplatform.server.state import result_reader
from abplatform.server.state.result_reader import ResultReader
from abplatform.store.runs import stored_results
from abplatform.store.upkeep.deletion import forget

QUESTION = AnalysisOf(key="test", run=1)
SESSIONS = SessionsOfRun(key="test", run=1, count=3)


class Frozen:
    def answer(self, *_):
        raise TimeoutError

    refresh_soon = answer


@pytest.fixture
def analyst(lab):
    """With a stored answer to QUESTION, from 60 users in each arm."""
    lab.define()
    both(lab)
    (analyst := Analyst(lab.database)).answer(QUESTION)
    analyst.save()
    return analyst


@pytest.fixture
def slow(monkeypatch):
    monkeypatch.setattr(result_reader, "QUICK_SECONDS", 0)
    monkeypatch.setattr(result_reader, "REST", -1)


def shown(lab, analyst):
    return ResultReader(lab.database, analyst).latest([QUESTION])[0].value


def documents(lab):
    with lab.database.read() as connection:
        return connection.exec_driver_sql("SELECT document FROM stored_results").scalars().all()


@on_both_databases
def test_a_slow_page_lags_behind_events_until_it_is_refreshed_and_the_api_never_does(lab, analyst, slow):
    lab.send(exposure("late", "new"))
    assert shown(lab, analyst).variants["new"].units == 60
    analyst.refresh_wanted()
    analyst.save()
    assert shown(lab, Frozen()).variants["new"].units == 61  # as on any server that shares the database
    for credits in (2, 3):
        lab.send(call("late", credits=credits))
        assert ResultReader(lab.database, analyst).current(QUESTION) == lab.results()
        analyst.save()


def test_live_updates_do_not_repeat_the_analysis_of_an_unknown_split(lab, analyst, monkeypatch):
    asked, answer = [], analyst.answer
    monkeypatch.setattr(analyst, "answer", lambda each, *rest: asked.append(each.by) or answer(each, *rest))
    http = TestClient(create_app(Services(lab.database, analyst=analyst)), headers=lab.bearer("viewer"))
    for _ in range(3):
        assert "has the attribute" in http.get("/experiments/test?by=team").text
    assert asked.count(("team",)) == 1
    lab.send(call("new-0-0", credits=1, attributes={"team": "web"}))
    later = clock.now() + clock.MINUTE
    monkeypatch.setattr(clock, "now", lambda: later)
    assert "By team of each event" in http.get("/experiments/test?by=team").text


def test_a_page_says_when_its_figures_are_old(lab, analyst, slow, monkeypatch):
    pages = ("/", "/experiments/test", "/experiments/test/sessions", "/usage")
    http = TestClient(create_app(Services(lab.database, analyst=analyst)), headers=lab.bearer("viewer"))
    assert not any("are being updated" in http.get(page).text for page in pages)
    analyst.save()
    lab.send(call())
    later = clock.now() + clock.HOUR
    monkeypatch.setattr(clock, "now", lambda: later)
    assert all("are being updated" in http.get(page).text for page in pages)


def test_a_slow_page_never_lags_behind_an_edit_or_a_stop(lab, analyst, slow):
    lab.define(hypothesis="Edited.")
    assert shown(lab, analyst).hypothesis == "Edited."
    analyst.save()
    lab.stop()
    assert shown(lab, analyst).variants["new"].stopped


def test_a_quick_page_is_current_and_does_without_an_analyst_that_hangs(lab, analyst, monkeypatch):
    monkeypatch.setattr(result_reader, "QUICK_SECONDS", 60)
    monkeypatch.setattr(result_reader, "PATIENCE_SECONDS", 60)
    lab.send(exposure("late", "new"))
    assert [shown(lab, each).variants["new"].units for each in (Frozen(), analyst)] == [60, 61]
    http = TestClient(create_app(Services(lab.database, analyst=Frozen())), headers=lab.bearer("viewer"))
    assert http.get("/api/experiments/test").status_code == 503


def test_a_page_whose_results_now_fail_shows_the_error_and_not_old_figures(lab, analyst, slow, monkeypatch):
    lab.send(exposure("late", "new"))
    monkeypatch.setattr(questions, "analyse", lambda *_, **__: 1 / 0)
    shown(lab, analyst)
    with pytest.raises(ZeroDivisionError):
        analyst.refresh_wanted()
    analyst.save()
    with pytest.raises(ZeroDivisionError):
        shown(lab, analyst)


@on_both_databases
@pytest.mark.parametrize("is_saved_first", [True, False])
def test_no_row_names_a_user_who_is_forgotten(lab, analyst, is_saved_first):
    lab.send(exposure("leaver", "new"), call("leaver", session="s", credits=900))
    assert "leaver" in analyst.answer(SESSIONS)
    if is_saved_first:
        analyst.save()
        assert "leaver" in "".join(documents(lab))
    forget(lab.database, "leaver")
    analyst.save()
    assert "leaver" not in "".join([*documents(lab), analyst.answer(SESSIONS)])


def test_only_the_newest_rows_are_kept(lab, analyst, monkeypatch):
    monkeypatch.setattr(stored_results, "MAX_ROWS", 1)
    newest = analyst.answer(SESSIONS)
    analyst.save()
    assert documents(lab) == [newest]


def test_the_analysts_port_needs_the_secret(analyst):
    http, body = TestClient(analyst_app(analyst, "secret")), QUESTION.model_dump_json()
    answers = [
        http.post("/AnalysisOf/answer", content=body, headers={"Authorization": sent})
        for sent in ("", "secret")
    ]
    assert [answer.status_code for answer in answers] == [401, 200]


def test_the_recorders_port_needs_the_secret(lab):
    http = TestClient(recorder_app(Recorder(lab.database), "secret"))
    assert [http.post(path).status_code for path in ("/results", "/refresh")] == [401, 401]
    assert http.post("/refresh", headers={"Authorization": "secret"}).status_code == 200


@on_both_databases
def test_a_user_who_is_forgotten_while_results_are_on_their_way_is_in_no_row(lab):
    class Slow(Recorder):
        def store(self, new):
            assert "leaver" in new.results[0].document
            forget(lab.database, "leaver")
            super().store(new)

    lab.define()
    lab.send(exposure("leaver", "new"), call("leaver", session="s", credits=900))
    (analyst := Analyst(lab.database, Slow(lab.database))).answer(SESSIONS)
    analyst.save()
    assert documents(lab) == []


def test_no_process_with_a_low_priority_takes_the_write_lock(lab):
    lab.define()
    both(lab)
    program = program_after(
        "import os; from abplatform.store.db.database import Database; write = Database.write",
        "Database.write = lambda *a, **k: print('writes at', os.nice(0), flush=True) or write(*a, **k)",
    )
    admin = lab.bearer("admin")
    with Server(lab.root, program=program) as server:
        wait_for(lambda: documents(lab), 60)
        lab.send(call("late", session="s", model="gpt-5", input_tokens=1000, output_tokens=10))
        assert server.http.get("/api/experiments/test", headers=admin).status_code == 200
        with lab.database.read() as connection:
            assert connection.exec_driver_sql("SELECT count(*) FROM ledger_sheets").scalar()
    assert set(re.findall(r"writes at (-?\d+)\n", server.output)) == {str(os.nice(0))}


def test_a_page_names_the_time_zone(lab, cli, monkeypatch):
    monkeypatch.setenv("ABPLATFORM_TIMEZONE", "Europe/Berlin")
    cli("apply")
    lab.define()
    http = TestClient(create_app(Services(lab.database)), headers=lab.bearer("viewer"))
    assert "Sep 1, 2025 00:00 CEST" in http.get("/experiments/test").text


def test_a_server_prepares_its_pages_and_serves_new_results_beside_a_stuck_writer(lab):
    lab.define()
    both(lab)
    admin = lab.bearer("admin")
    with (
        Server(lab.root) as server,
        closing(sqlite3.connect(lab.root / "abplatform.db", timeout=60)) as writer,
    ):
        wait_for(lambda: documents(lab), 60)
        lab.send(exposure("late", "new"))
        writer.execute("BEGIN IMMEDIATE")
        server.evaluate(admin, "cannot-be-written")
        server.http.timeout = 25  # less than a writer waits for the lock
        assert (
            server.http.get("/api/experiments/test", headers=admin).json()["variants"]["new"]["units"] == 61
        )
        for path in ("/", "/experiments/test?by=model", "/experiments/test/sessions", "/usage"):
            assert server.http.get(path, headers=admin).status_code == 200
        assert server.http.get("/api/experiments/test?by=nothing", headers=admin).status_code == 400
