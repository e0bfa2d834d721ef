import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, call, exposure


def test_init_writes_files_that_apply_and_keeps_edited_ones(cli):
    assert cli("init").code == 0
    assert "view-line-numbers: run 1 added (draft)" in cli("apply", "--check").out
    assert not Path("abplatform.db").exists()
    Path("experiments/metrics.yaml").write_text("# mine")
    assert "Kept experiments/metrics.yaml" in cli("init").out
    assert Path("experiments/metrics.yaml").read_text() == "# mine"
    assert cli("apply").code == 0
    assert "No data yet: the file has no start" in cli("results", "view-line-numbers").out


def test_the_committed_schemas_are_what_init_writes(cli):
    cli("init")
    for written in Path("experiments/schemas").iterdir():
        assert (ROOT / written).read_text() == written.read_text(), "run `abplatform init` in the checkout"


def test_results_show_names_as_text(lab, cli):
    lab.define(variants="[control, '[/bold]']", hypothesis="'[red]cheap :smile:'")
    lab.send(exposure("[/x]", "[/bold]"), call("[/x]", credits=12.5))
    shown = cli("results", "test", "--all").out
    assert all(
        text in shown
        for text in ("[red]cheap :smile:", "[/bold]: Keep going", "$0.125", "Active days per user")
    )
    assert "[/x]" in cli("usage", "--by", "user").out


def test_stop_by_hand_is_latched(lab, cli):
    lab.define(variants="[control, new, other]")
    assert "new stopped" in cli("stop", "test", "--variant", "new", "--reason", "first").out
    again = cli("stop", "test", "--reason", "second").out
    assert ("new was stopped already" in again, "other stopped" in again) == (True, True)
    assert {name: stop.reason for name, stop in lab.run().stops.items()} == {
        "new": "first",
        "other": "second",
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("results tset", 'unknown experiment "tset". Did you mean "test"?'),
        ("results test --run 3", "test has no run 3"),
        ("stop test --variant control --reason x", "is the control"),
        ("stop test --variant neww --reason x", 'Did you mean "new"?'),
        ("stop test --reason=", "The reason must be"),
        ("apply nowhere", "no such file or folder"),
        ("apply experiments/test.yaml --prune", "needs the whole folder"),
        ("import nowhere.csv", "no such file"),
        ("import usage.csv --map user", "write it as NAME=VALUE"),
        ("import usage.csv --map usr=user", 'unknown field "usr". Did you mean "user"?'),
        ("import usage.csv --map credits=creds", 'unknown column "creds". Did you mean "credits"?'),
        ("import usage.csv --where user=nobody", "no row matches --where"),
        ("import usage.csv --experiment test", "Pass --map variant=COLUMN"),
        ("keys revoke nobody", 'unknown key "nobody"'),
        ("keys create x --role boss", "boss"),
    ],
)
def test_mistakes_get_a_message(lab, cli, arguments, message):
    lab.define()
    Path("usage.csv").write_text("user,time,credits\nu,2025-09-01T10:00Z,1\n")
    done = cli(*arguments.split())
    assert done.code != 0
    assert message in done.err


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("TIMEZONE", "Europe/Berln", 'ABPLATFORM_TIMEZONE: unknown time zone "Europe/Berln". Did you mean'),
        ("CHECK_SECONDS", "soon", "ABPLATFORM_CHECK_SECONDS:"),
        (
            "DATABASE_URL",
            "mysql://root:hunter2@localhost/x",
            "must name a SQLite file or a PostgreSQL database",
        ),
        ("DATABASE_URL", "hunter2", "not a database URL"),
        ("DATABASE_URL", "sqlite:///no/such/folder.db", "unable to open database file"),
        ("DATABASE_URL", "sqlite:///notes.txt", "not a database"),
        ("DATABASE_URL", "postgresql://me:hunter2@/x?host=./no-socket-here", "The database is not available"),
    ],
)
def test_bad_settings_get_a_message_that_holds_no_password(cli, monkeypatch, name, value, message):
    Path("notes.txt").write_text("not a database " * 100)
    monkeypatch.setenv(f"ABPLATFORM_{name}", value.replace("=./", f"={Path.cwd()}/"))
    error = cli("usage").err
    assert message in error
    assert "hunter2" not in error


def test_help_loads_no_heavy_library():
    script = "import sys, abplatform.cli.app; print({'numpy', 'sqlalchemy', 'fastapi', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
