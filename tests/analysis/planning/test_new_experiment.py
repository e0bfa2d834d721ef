import json

import pytest
from support import call, instant

from abplatform import clock
from abplatform.store.db import shared_settings


@pytest.fixture(autouse=True)
def _on_the_fifteenth(monkeypatch):
    monkeypatch.setattr(clock, "now", lambda: instant(14 * 24 + 12))


def test_it_writes_the_design_that_power_recommends(lab, cli):
    lab.send(
        *(
            call(f"u{n}", 1 + 24 * day, credits=n * (5 + (n + day) % 3))
            for n in range(1, 30)
            for day in range(14)
        )
    )
    with lab.database.write() as connection:
        shared_settings.write(connection, "simulated", "yes")
    options = ("--effect", "8%", "--share", "30%")
    advice = json.loads(cli("power", *options, "--json").out)["recommendation"]
    said = cli("new", "lean", *options).out
    assert said.startswith("Simulated data") and advice["summary"] in said.replace("\n", " ")
    assert "simulated data" in (lab.folder / "lean.yaml").read_text()
    assert cli("apply").code == 0
    run = lab.run("lean")
    assert (run.plan.unit, run.plan.judge) == (advice["design"]["unit"], advice["design"]["judge"])
    assert (run.starts_at, run.ends_at) == (instant(15 * 24), instant((15 + advice["days"]) * 24))
    assert run.plan.shares == pytest.approx({"control": 0.7, "new": 0.3})


def test_with_no_history_it_takes_day_units_and_leaves_no_database(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("ABPLATFORM_DATABASE_URL", f"sqlite:///{tmp_path}/none.db")
    monkeypatch.setenv("ABPLATFORM_EXPERIMENTS", str(tmp_path / "fresh"))
    assert "the default: day units" in cli("new", "lean").out
    assert not (tmp_path / "none.db").exists()
    assert "end: 2025-10-14" in (tmp_path / "fresh" / "lean.yaml").read_text()
    assert cli("apply").out == "lean: run 1 added (scheduled)\n"


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        ("mine", "exists already"),
        ("gone", "already has an experiment"),
        ("Prices", "the file of your prices"),
        ("../outside", "only letters"),
        ("lean --metric credits_per_tsk", "credits_per_task"),
        ("lean --share 100%", "below 100%"),
    ],
)
def test_it_refuses_and_changes_nothing(lab, cli, words, problem):
    lab.define("gone")
    (lab.folder / "gone.yaml").rename(lab.folder / "mine.yml")
    before = {path: path.read_text() for path in lab.root.rglob("*.y*ml")}
    done = cli("new", *words.split())
    assert (done.code, problem in done.err) == (1, True)
    assert {path: path.read_text() for path in lab.root.rglob("*.y*ml")} == before
