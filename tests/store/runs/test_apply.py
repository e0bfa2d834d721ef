from contextlib import contextmanager

import pytest
from sqlalchemy import event
from support import call, experiment_text, exposure, instant, on_both_databases

from abplatform import clock
from abplatform.flags.publishing import flag_of
from abplatform.store.runs import checked_files, history


@on_both_databases
def test_applying_twice_changes_nothing(lab):
    lab.define(rollout="33.3%", guardrails="{seconds_per_task: off}", targeting='{v: ">=1", s: [cli]}')
    assert lab.apply().outcomes == {"test": "unchanged"}


def test_unchanged_files_add_nothing_to_the_time_that_other_writers_wait(lab, monkeypatch):
    write, read, work = lab.database.write, checked_files.read_experiment, []

    @contextmanager
    def watched(**options):
        with write(**options) as connection, monkeypatch.context() as patch:
            event.listen(connection, "before_cursor_execute", lambda *_: work.append("statement"))
            patch.setattr(checked_files, "read_experiment", lambda *a: work.append("file") or read(*a))
            yield connection

    def work_for_an_edit(others):
        for n in range(others):
            lab.write(f"other-{n}.yaml", experiment_text())
        lab.define()
        work.clear()
        lab.define(hypothesis="Edited.")
        return work.copy()

    monkeypatch.setattr(lab.database, "write", watched)
    alone = work_for_an_edit(0)
    assert set(alone) == {"statement"}
    assert work_for_an_edit(10) == alone


def test_a_file_that_was_unchanged_a_moment_ago_still_overrules_another_apply(lab):
    lab.define(hypothesis="Mine.")

    def after_another(**options):
        monkeypatch.undo()
        lab.define(hypothesis="Theirs.")
        return lab.database.write(**options)

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(lab.database, "write", after_another)
        lab.apply()
    assert lab.run().plan.hypothesis == "Mine."


def test_a_broken_file_keeps_its_definition_and_the_others_apply(lab):
    lab.define(hypothesis="first")
    lab.write("test.yaml", "variants: [")
    lab.write("other.yaml", "variants: [a, b]\nprimary: credits_per_task")
    assert len(lab.apply(prune=True).errors) == 1
    assert (lab.run().plan.hypothesis, lab.run().state(clock.now())) == ("first", "running")
    assert lab.run("other").plan.control == "a"


def test_a_broken_metrics_file_keeps_the_last_good_metrics(lab):
    lab.write("metrics.yaml", "mine: {numerator: tasks, denominator: users, better: higher}")
    lab.define(primary="mine")
    lab.write("metrics.yaml", "mine: {")
    assert "metrics.yaml" in lab.errors_of(primary="mine", owner="us")
    assert lab.run().plan.owner == "us"


@pytest.mark.parametrize(
    "edit",
    [
        {"variants": "[control, newer]"},
        {"variants": "[new, control]"},
        {"variants": "{control: {weight: 1}, new: {weight: 2}}"},
        {"variants": "{control: , new: {value: other}}"},
        {"unit": "session", "primary": "credits_per_task"},
        {"start": "2025-08-30"},
        {"start": None},
        {"rollout": "49%"},
    ],
    ids=str,
)
def test_an_edit_that_would_mix_the_arms_needs_a_new_run(lab, edit):
    edit = {"rollout": "50%"} | edit
    lab.define(rollout="50%")
    assert lab.errors_of(**edit) == ""
    lab.define(rollout="50%")
    lab.send(exposure("u", "new"))
    assert "Set `run: 2` to start afresh" in lab.errors_of(**edit)
    assert lab.errors_of(**edit, run=2) == ""


def test_harmless_edits_are_taken_during_a_run(lab):
    lab.define(rollout="10%")
    lab.send(exposure("u", "new"))
    run = lab.define(
        rollout="50%", hypothesis="new words", variants="{control: {weight: 5}, new: {weight: 5}}"
    )
    assert (run.plan.rollout, run.plan_edited) == (0.5, False)


def test_run_never_falls_and_earlier_runs_stay_readable(lab):
    lab.define()
    lab.send(exposure("u", "new"), call("u", credits=3))
    lab.define(run=2)
    assert "cannot fall from 2 to 1" in lab.errors_of(run=1)
    assert lab.results(number=1).variants["new"].metrics["credits_per_user_day"].value == 3
    assert lab.results().variants["new"].units == 0


@on_both_databases
def test_a_stop_outlives_edits_and_blocks_shipping(lab):
    lab.define()
    lab.stop()
    assert "new" in lab.define(hypothesis="edited", on_harm="alert").stops
    assert "has a stopped variant" in lab.errors_of(variants="[control, renamed]")
    assert '"new" was stopped' in lab.errors_of(ship="new")
    assert lab.define(run=2).stops == {}


def test_a_shipped_variant_can_be_stopped_and_its_file_still_applies(lab):
    lab.define(ship="new")
    lab.stop()
    run = lab.define(ship="new", owner="us")
    assert flag_of(run).evaluate("u", {}, clock.now())[:3] == ("control", "control", "DISABLED")


def test_ship_ends_the_analysis_for_good(lab):
    lab.define(now=instant(0))
    lab.send(exposure("u", "new"), call("u", 1, credits=3), call("u", 3, credits=100))
    lab.define(now=instant(2), ship="new", conclusion="We need it.")
    assert lab.value("credits_per_user_day") == 3
    assert lab.define().state(clock.now()) == "ended"
    assert lab.value("credits_per_user_day") == 3


def test_an_end_that_users_lived_through_cannot_move_later(lab):
    lab.define(now=instant(0), end="2025-09-08")
    lab.send(exposure("u", "new"))
    assert lab.errors_of(now=instant(24), end="2025-09-10") == ""
    assert "its end cannot move later" in lab.errors_of(end="2025-09-20")


def test_a_missing_file_ends_nothing_until_it_is_pruned(lab):
    lab.define()
    lab.send(exposure("u", "new"))
    (lab.folder / "test.yaml").unlink()
    lab.apply()
    assert lab.results().state == "running"
    lab.apply(prune=True)
    assert (lab.results().state, lab.results().variants["new"].units) == ("ended", 1)


@on_both_databases
def test_check_stores_nothing(lab):
    lab.define()
    lab.write("test.yaml", "variants: [a, b]\nprimary: credits_per_task")
    assert "changed" in lab.apply(check=True).outcomes["test"]
    assert lab.run().plan.control == "control"


def test_changes_and_stops_are_in_the_history(lab):
    lab.define()
    lab.define(rollout="80%")
    lab.stop()
    with lab.database.read() as connection:
        entries = history.entries(connection, lab.run())
    assert [entry.message for entry in entries] == [
        "run 1 added (running)",
        'changed rollout from "100%" to "80%" (running)',
        "new: seen enough",
    ]


def test_a_run_that_an_edit_ended_does_not_resume(lab):
    lab.define()
    lab.send(exposure("u", "new"))
    lab.define(end="2025-09-05")
    assert lab.define().state(clock.now()) == "ended"
    assert "raise `run`" in lab.apply().outcomes["test"]
