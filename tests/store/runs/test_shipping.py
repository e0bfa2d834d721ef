"""`ship` records the verdict of its moment, and going against that takes a reason."""

import json

import pytest
from support import both, call, experiment_text, exposure, instant, on_both_databases, steady

from abplatform import clock
from abplatform.analysis import decision
from abplatform.config.decision import Standing
from abplatform.monitor.file_watcher import FileWatcher
from abplatform.monitor.retention import apply_retention
from abplatform.store.db import shared_settings
from abplatform.store.runs.apply import apply


@pytest.fixture
def undecided(lab):
    lab.define(now=instant(0))
    both(lab)
    return lab


@on_both_databases
def test_the_verdict_of_the_moment_stays_whatever_comes_later(lab, cli):
    lab.define(now=instant(0), end="2025-09-15")
    both(lab, control=steady(10, days=7), variant=steady(5, days=7))
    lab.define(end="2025-09-15", ship="new")
    lab.send(*(call(f"new-0-{n}", 2, credits=5000) for n in range(60)))
    results = json.loads(cli("results", "test", "--json").out)
    recorded = results["decision"]
    assert results["variants"]["new"]["verdict"] == "do_not_ship"
    assert (recorded["variant"], recorded["verdict"], recorded["against_verdict"]) == ("new", "ship", False)
    assert 'The verdict was "ship". Ship: cost per user-day is 50% lower' in cli("history", "test").out


@pytest.mark.parametrize("in_file", [True, False])
def test_shipping_against_the_verdict_needs_a_reason_which_the_report_shows(undecided, cli, in_file):
    lab, why = undecided, "Legal <b>needs</b> it"
    lab.write("test.yaml", experiment_text(ship="new", conclusion='" "'))
    for refused in (cli("apply", "--check"), cli("apply"), cli("apply", "--reason", " ")):
        assert refused.code == 1
        assert 'test.yaml:4: ship: "new" was not shipped' in refused.err
        assert 'The verdict was "continue"' in refused.err
    lab.write("test.yaml", experiment_text(ship="new", conclusion=why if in_file else None))
    reason = [] if in_file else ["--reason", why]
    assert cli("apply", "--check", *reason).code == 0
    assert (lab.run().shipped, lab.results().decision) == (None, None)
    assert cli("apply", *reason).code == 0
    assert lab.define(ship="new", owner="us").shipped == "new"  # later edits need no reason
    printed = cli("results", "test", "--html", "report.html").out
    report = (lab.root / "report.html").read_text()
    assert "against the verdict" in printed and "against the verdict" in report
    assert why in printed and why in cli("history", "test").out
    assert "Legal &lt;b&gt;needs&lt;/b&gt; it" in report
    assert cli("history", "test").out.count("The verdict was") == 1


def test_an_edit_in_the_same_file_or_a_higher_run_does_not_get_round_the_verdict(lab):
    lab.define(now=instant(0), end="2025-09-15")
    both(lab, control=steady(10), variant=steady(20))
    lenient = {"goal": "no_harm", "guardrails": "{credits_per_user_day: 900%}"}
    assert '"do not ship"' in lab.errors_of(end="2025-09-15", ship="new", **lenient)
    assert '"do not ship"' in lab.errors_of(run=2, ship="new")
    assert lab.run().number == 1
    assert lab.define(run=2, ship="new", variants="{control: {}, new: {value: mended}}").shipped == "new"


@pytest.mark.parametrize("start", [None, "2025-09-01"])
def test_a_flag_with_no_data_ships_and_the_record_says_so(lab, start):
    lab.define("later", start=start)
    for key in ("at-once", "later"):
        lab.define(key, start=start, ship="new")
        recorded = lab.results(key).decision
        assert (recorded.verdict, recorded.against_verdict) == (None, False)
        assert "no data" in recorded.summary


def test_a_rollback_is_stored_before_any_analysis_begins(undecided):
    lab = undecided
    lab.define("urgent", now=instant(0))
    lab.send(exposure("u", "new", experiment="urgent"))
    lab.write("test.yaml", experiment_text(ship="new"))
    lab.write("urgent.yaml", experiment_text(ship="control"))
    asked = []

    def judge(database, run, variant, now):
        lab.send(call("u"))  # nor does it keep other writers out
        asked.append((run.key, lab.run("urgent").shipped))
        return Standing("ship", "Ship.")

    applied = apply(lab.database, lab.folder, actor="test", now=clock.now(), judge=judge)
    assert (asked, applied.errors) == ([("test", "control")], [])
    assert sorted(run.key for run in applied.runs) == ["test", "urgent"]
    assert all("changed ship to" in outcome for outcome in applied.outcomes.values())


def test_where_the_analysis_fails_a_reason_still_ships(undecided, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(decision, "analyse", lambda *_, **__: 1 / 0)
        assert "the analysis failed with ZeroDivisionError" in undecided.errors_of(ship="new")
        undecided.define(ship="new", conclusion="It cannot wait.")
    recorded = undecided.results().decision
    assert (recorded.verdict, recorded.against_verdict, recorded.reason) == (None, True, "It cannot wait.")


def test_a_run_that_was_shipped_with_no_record_stays_shipped(undecided):
    undecided.define(ship="new", conclusion="Long ago.")
    with undecided.database.write() as connection:
        connection.exec_driver_sql("DELETE FROM decisions")
    assert undecided.define(ship="new", owner="us").shipped == "new"
    assert undecided.results().decision is None


def test_results_that_outlived_their_events_are_still_the_verdict(undecided):
    undecided.define(end="2025-09-15", now=instant(48))
    apply_retention(undecided.database, 14, now=clock.now())
    assert '"inconclusive"' in undecided.errors_of(end="2025-09-15", ship="new")
    undecided.define(end="2025-09-15", ship="new", conclusion="Simpler.")
    results = undecided.results()
    assert (results.decision.verdict, results.conclusion) == ("inconclusive", "Simpler.")


@pytest.mark.parametrize("in_file", [True, False])
def test_the_server_refuses_too_and_drops_its_error_once_there_is_a_reason(undecided, in_file):
    lab = undecided
    watcher = FileWatcher(lab.database, lab.folder)

    def errors():
        for _ in range(2):  # a file must rest for one poll
            watcher.apply_changes()
        with lab.database.read() as connection:
            return shared_settings.file_errors(connection)

    lab.write("test.yaml", experiment_text(ship="new"))
    assert ("needs a reason" in errors()[0], lab.run().shipped) == (True, None)
    if in_file:
        lab.write("test.yaml", experiment_text(ship="new", conclusion="Simpler."))
    else:
        lab.apply(reason="Simpler.")
    assert (errors(), lab.run().shipped) == ([], "new")
    assert (lab.results().decision.verdict, lab.results().decision.reason) == ("continue", "Simpler.")
