"""Backups, forgetting, retention and upgrades."""

import gzip
import json
import shutil
import threading

import pytest
from databases import POSTGRES_URL, new_database
from reporters import claim, claude_transcript
from sqlalchemy import select
from support import ROOT, Lab, Server, at, call, event, exposure, instant, on_both_databases, wait_for

from abplatform import clock
from abplatform.analysis.analyse import analyse
from abplatform.errors import InputError
from abplatform.monitor.retention import apply_retention
from abplatform.store.db import schema
from abplatform.store.opening import open_database
from abplatform.store.totals import refresh
from abplatform.store.upkeep.deletion import forget
from abplatform.text import pseudonym

DAY = 24


DERIVED = (
    "rollups",
    "own_rollups",
    "ledger_sheets",
    "untraced_days",
    "user_days",
    "changed_days",
    "late_signals",
    "rollup_state",
    "settings",
)


def settings_of(database):
    return {
        name: value
        for name, value in rows_of(database)["settings"]
        if name not in ("deletions", "last_arrival")
    }


def fill(lab, **keys):
    lab.define(**keys)
    for arm, cost in (("control", 10), ("new", 8)):
        lab.enrol(
            arm,
            15,
            lambda user, n, cost=cost: [
                call(user, -DAY, credits=n, session="before"),
                call(user, credits=cost + n % 3, session="s", attributes={"team": "é"}),
                event("task", user, ok=n > 0),
            ],
        )


def rows_of(database, *, but=()):
    with database.read() as connection:
        tables = (table for name, table in schema.metadata.tables.items() if name not in but)
        return {table.name: set(map(tuple, connection.execute(select(table)))) for table in tables}


@pytest.fixture(params=["sqlite", "postgresql"])
def other_url(request, tmp_path):
    if request.param == "sqlite":
        yield f"sqlite:///{tmp_path}/other.db"
    elif not POSTGRES_URL:
        pytest.skip("needs PostgreSQL: set ABPLATFORM_TEST_POSTGRES_URL")
    else:
        with new_database(POSTGRES_URL) as url:
            yield url


@on_both_databases
def test_a_backup_restores_whole_into_either_kind_and_work_goes_on(lab, cli, other_url, monkeypatch):
    fill(lab)
    lab.import_text("user,time,credits\nimported,2025-09-01T10:00:00Z,3")
    lab.key("admin")
    assert "Backed up 91 events" in cli("backup", "copy.db").out
    assert (lab.root / "copy.db").stat().st_mode & 0o777 == 0o600
    assert "exists already" in cli("backup", "copy.db").err
    assert "is not empty" in cli("restore", "copy.db").err
    monkeypatch.setenv("ABPLATFORM_DATABASE_URL", other_url)
    assert "Restored 91 events" in cli("restore", "copy.db").out
    with open_database(other_url) as restored:
        assert rows_of(restored, but=DERIVED) == rows_of(lab.database, but=DERIVED)
        assert settings_of(restored).items() >= settings_of(lab.database).items()
        again = Lab(restored, lab.root)
        assert again.value("credits_per_user_day") == 9
        assert again.stop() == {"new": True}
        assert again.import_text("user,time,credits\nlater,2025-09-01T10:00:00Z,3").new_events == 1


@on_both_databases
def test_a_backup_under_writes_holds_all_that_came_before_and_adds_up(lab, cli, tmp_path):
    fill(lab)
    sent, ending = [], threading.Event()

    def write():
        while not ending.is_set():
            lab.send(exposure(user := f"late-{len(sent)}", "new"), call(user, credits=1))
            sent.append(user)

    (writer := threading.Thread(target=write)).start()
    before = wait_for(lambda: len(sent))
    cli("backup", "copy.db")
    ending.set()
    writer.join()
    with open_database(f"sqlite:///{tmp_path}/copy.db") as copy:
        late = sum(row.user.startswith("late") for row in Lab(copy, tmp_path).events())
        assert late >= before
        assert (
            Lab(copy, tmp_path).results().variants["new"].metrics["credits_per_user_day"].numerator
            == 135 + late
        )


def test_what_is_no_backup_or_no_database_is_refused(lab, cli, monkeypatch):
    fill(lab)
    cli("backup", "copy.db")
    whole = (lab.root / "copy.db").read_bytes()
    monkeypatch.setenv("ABPLATFORM_DATABASE_URL", "sqlite:///typo.db")
    assert "no such database" in cli("backup", "other.db").err
    for content in (b"", b"user,credits", whole[: len(whole) // 2]):
        (lab.root / "bad.db").write_bytes(content)
        assert "is not a whole abplatform backup" in cli("restore", "bad.db").err


def test_rows_that_are_still_in_the_log_are_never_left_behind(lab, cli, monkeypatch):
    client = lab.bearer("client")
    with Server(lab.root) as server:
        server.http.post("/v1/events", json={"events": [call()]}, headers=client)
        monkeypatch.setenv("ABPLATFORM_DATABASE_URL", "sqlite:///new.db")
        assert "latest rows are in abplatform.db-wal" in cli("restore", "abplatform.db").err
    shutil.copy(lab.root / "abplatform.db", lab.root / "copy.db")
    assert "Restored 1 event to" in cli("restore", "copy.db").out


@on_both_databases
def test_a_forgotten_user_leaves_no_trace_and_no_effect(lab, cli):
    fill(lab)
    before, name = lab.results().variants, "someone@example.com"
    for user in (name, pseudonym(name)):
        lab.send(exposure(user, "new"), call(user, credits=500, session="s"))
        lab.rejections([exposure(user, "typo")])
    assert lab.value("credits_per_user_day") > 50
    assert "Deleted 2 events and 1 exposure." in cli("forget", name).out
    assert lab.results().variants == before
    stored = repr(rows_of(lab.database)).encode() + lab.stored_bytes()
    assert (name.encode() in stored, pseudonym(name).encode() in stored) == (False, False)
    assert "Nothing is stored" in cli("forget", name).err
    lab.send(exposure(name, "new"), call(name, credits=9))
    assert lab.value("credits_per_user_day") == 9


def test_an_analysis_under_way_does_not_bring_a_forgotten_user_back(lab, monkeypatch):
    lab.define()
    lab.send(exposure("gone", "new"), call("gone", credits=1))
    compute = refresh.rollup_rows
    monkeypatch.setattr(lab.database, "empty_log", lambda: None)  # it would wait for the analysis
    monkeypatch.setattr(
        refresh, "rollup_rows", lambda *given: (forget(lab.database, "gone"), compute(*given))[1]
    )
    lab.results()
    assert "gone" not in repr(rows_of(lab.database))


@on_both_databases
def test_retention_keeps_finished_results_and_what_a_running_experiment_needs(lab):
    fill(lab, end="2025-09-15")
    lab.define("later", start=at(60 * DAY))
    lab.send(
        *(call("u", days * DAY, credits=days) for days in (45, 47, 61)),
        exposure("u", "new", 60 * DAY, experiment="later"),
    )
    finished, running = lab.results(), lab.results("later")
    assert apply_retention(lab.database, 30, now=instant(10 * DAY)) == 0
    assert apply_retention(lab.database, 30, now=instant(200 * DAY)) == 91
    assert [row.credits for row in lab.events()] == [47, 61]
    assert "control-0-1" not in repr(rows_of(lab.database))
    assert (lab.results(), lab.results("later").variants) == (finished, running.variants)
    assert "retention has deleted" in lab.errors_of(end="2025-10-15")
    lab.define(end="2025-09-15", ship="new", conclusion="We need it.")
    assert (lab.results().state, lab.results().variants) == ("shipped", finished.variants)
    with pytest.raises(InputError, match="cannot be split"):
        analyse(lab.database, lab.run(), now=clock.now(), by=["team"])


@pytest.mark.parametrize(("days", "left"), [("", 2), ("30", 1)])
def test_serve_deletes_old_events_only_when_asked(lab, monkeypatch, days, left):
    monkeypatch.setenv("ABPLATFORM_RETENTION_DAYS", days)
    lab.send(call(), call(time=clock.to_datetime(clock.now() - 29 * clock.DAY).isoformat()))
    with Server(lab.root) as server:
        wait_for(lambda: server.http.get("/healthz").json()["monitor"]["last_check"])
        wait_for(lambda: len(lab.events()) == left)


@pytest.mark.parametrize(
    ("name", "later_credits"), [("0001", 0), ("0005", 12 * 5 + 40), ("0008", 12 * 5 + 40)]
)
def test_a_database_of_each_format_opens_whole(cli, other_url, tmp_path, monkeypatch, name, later_credits):
    """The files were written by abplatform, on simulated usage, and must never be written again."""
    (tmp_path / "saved.db").write_bytes(gzip.decompress((ROOT / f"tests/formats/{name}.db.gz").read_bytes()))
    monkeypatch.setenv("ABPLATFORM_DATABASE_URL", other_url)
    cli("restore", "saved.db")
    for url in ("sqlite:///saved.db", other_url):
        monkeypatch.setenv("ABPLATFORM_DATABASE_URL", url)
        stopped, kept = (json.loads(cli("results", key, "--json").out) for key in ("stopped", "kept"))
        assert json.loads(cli("usage", "--json").out)["credits"] == 20 * 10 + 20 * 30 + later_credits
        assert stopped["variants"]["new"]["metrics"]["credits_per_user_day"]["effect"] == pytest.approx(
            2, rel=1e-4
        )
        assert stopped["variants"]["new"]["stop"]["by"] == "kill switch"
        assert stopped["offline"]["bench"]["runs"] == 2
        assert kept["variants"]["new"]["metrics"]["credits_per_user_day"]["value"] == 30
        assert "reader\tviewer" in cli("keys", "list").out
        assert "stopped new" in cli("alerts", "list").out
        if (
            name == "0008"
        ):  # it also has a corrected late outcome, a server's exposure, an alias and a decision
            late = json.loads(cli("results", "late", "--json").out)
            success = late["variants"]["new"]["metrics"]["task_success_rate"]
            assert (success["numerator"], success["denominator"], late["conclusion"]) == (
                0,
                1,
                "A test of the format.",
            )
            assert late["decision"] is not None
        if (
            later_credits
        ):  # it also has rollups of an own metric, a day in the queue, and rows that name their key
            arms = json.loads(cli("results", "live", "--json").out)["variants"].values()
            totals = [
                sum(arm["metrics"]["go_cost"][part] for arm in arms) for part in ("numerator", "denominator")
            ]
            assert totals == [12 * 5, 12 + 1]
            assert cli("keys", "withdraw", "laptops", "--since", "2025-01-01").code == 0
            assert json.loads(cli("usage", "--json").out)["credits"] == 20 * 10 + 20 * 30


def test_the_saved_database_of_laptops_and_reporters_opens_whole(cli, other_url, tmp_path, monkeypatch):
    """Format 0008's file with simulated additions. It must never be written again."""
    (tmp_path / "saved.db").write_bytes(gzip.decompress((ROOT / "tests/formats/0010.db.gz").read_bytes()))
    monkeypatch.setenv("ABPLATFORM_DATABASE_URL", other_url)
    cli("restore", "saved.db")
    for url in ("sqlite:///saved.db", other_url):
        monkeypatch.setenv("ABPLATFORM_DATABASE_URL", url)
        with open_database(url) as database:
            lab = Lab(database, tmp_path)
            # A call in a batch, two overlapping files, and a task in both telemetry and a transcript.
            assert lab.usage()["credits"] == pytest.approx(900 + 16.5 + 2 + 0.96)
            assert "\tana" in cli("keys", "list", "--bound").out
            lab.send(*claude_transcript(), call(user="gone", credits=7), claim(session="waiting", user="di"))
            credits = {
                row["user"]: row["credits"] for row in json.loads(cli("usage", "--by", "user", "--json").out)
            }
            assert (credits["ana"], credits["di"], "gone" in credits) == (0.96, 0.14, False)
