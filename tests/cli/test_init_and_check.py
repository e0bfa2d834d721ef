"""What `init` and `apply --check` do for a repository."""

import shutil
import subprocess
from pathlib import Path

import pytest
from support import experiment_text, exposure

GITIGNORE = Path(".gitignore")
NEW_WEIGHTS = experiment_text(variants="{control: {weight: 90}, new: {weight: 10}}")


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
@pytest.mark.parametrize("name", ["abplatform.db", "data/[ab]"])
def test_git_ignores_the_database_and_its_side_files_and_nothing_else(cli, monkeypatch, name):
    monkeypatch.setenv("ABPLATFORM_DATABASE_URL", f"sqlite:///{name}")
    subprocess.run(["git", "init", "-q"], check=True)
    assert "Wrote .gitignore" in cli("init").out
    assert "Kept .gitignore" in cli("init").out
    files = [name + side for side in ("", "-wal", "-shm", "-turn", "-stops")]
    asked = ["git", "check-ignore", *files, "data/a", f"{name}.md", "experiments/metrics.yaml"]
    assert subprocess.check_output(asked, text=True).split() == files


@pytest.mark.parametrize(
    ("before", "added"),
    [
        (b"caf\xe9\r\n.env", b"\r\n/abplatform.db\r\n/abplatform.db-*\r\n"),
        (b"*.db\n", b"/abplatform.db-*\n"),
        (b"!abplatform.db\n", b"/abplatform.db-*\n"),
        (b"abplatform.db*", b""),
    ],
)
def test_an_existing_gitignore_only_gains_what_it_lacks(cli, before, added):
    GITIGNORE.write_bytes(before)
    cli("init")
    assert GITIGNORE.read_bytes() == before + added


def test_a_database_that_is_elsewhere_needs_no_gitignore(cli, monkeypatch):
    monkeypatch.setenv("ABPLATFORM_DATABASE_URL", "sqlite:///../elsewhere.db")
    assert (cli("init").code, GITIGNORE.exists()) == (0, False)


def test_a_check_of_new_weights_is_refused_or_says_that_it_saw_no_database(lab, cli, monkeypatch):
    lab.write("test.yaml", NEW_WEIGHTS)
    assert "saw no database" in cli("apply", "--check").err  # an empty one, as a CI service is
    lab.define()
    lab.send(exposure("u", "new"))
    lab.write("test.yaml", NEW_WEIGHTS)
    refused = cli("apply", "--check")
    assert (refused.code, "weights cannot change" in refused.err, "saw no" in refused.err) == (1, True, False)
    monkeypatch.setenv("ABPLATFORM_DATABASE_URL", "sqlite:///missing.db")
    assert "saw no database" in cli("apply", "--check").err
