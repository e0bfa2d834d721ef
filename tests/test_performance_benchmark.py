import sys

import pytest
import typer
from support import ROOT

from abplatform.analysis.results import Results
from abplatform.cli.app import app
from abplatform.notebook.reader import NotebookResults, Reader
from abplatform.server.app import create_app
from abplatform.server.services import Services

pytest.importorskip("duckdb", reason="needs the extra `benchmark`")
sys.path.append(str(ROOT))  # benchmarks/ is not installed

from benchmarks.performance import commands, notebook, routes
from benchmarks.performance.dataset import KEY, Dataset
from benchmarks.performance.peers import Peers
from benchmarks.performance.report import Cell, Row, saved_cells, table


def names_of(group):
    for name, command in group.commands.items():
        yield from (
            (f"{name} {each}" for each in names_of(command)) if hasattr(command, "commands") else [name]
        )


def test_every_command_is_measured():
    entries = [*commands.ON_THE_DATA, *commands.COPYING, *commands.ON_NO_DATA, *commands.ON_A_LAPTOP]
    entries += commands.IN_PRACTICE
    measured = {" ".join(entry.split()[:words]) for entry in entries for words in (1, 2)}
    assert {"import", "keys create"} <= (offered := set(names_of(typer.main.get_command(app))))
    assert offered - measured == set()


def test_every_route_is_measured(lab):
    paths = create_app(Services(lab.database)).openapi()["paths"]
    offered = {f"{method.upper()} {path}" for path, methods in paths.items() for method in methods}
    assert "POST /v1/events" in offered
    assert offered - {route.partition("?")[0] for route in routes.ROUTES} == set()


def test_every_notebook_call_is_measured():
    calls = {f"store.{name}(" for name in vars(Reader) if not name.startswith("_")}
    calls |= {f"results.{name}(" for name in {*dir(NotebookResults)} - {*dir(Results)}}
    assert {call for call in calls if call not in " ".join(notebook.CALLS)} == set()


@pytest.mark.parametrize("shape", ["team", "heavy"])
def test_the_analysis_peer_computes_the_same_metrics(lab, shape):
    data = Dataset(shape, 10_000, lab.root)
    lab.define(KEY, **data.plan())
    lab.import_file(data.file(), experiment=KEY)
    ours, theirs = lab.results(KEY).variants["control"].metrics, Peers(data).analysis.control_values
    assert ours.keys() - theirs.keys() == {"subagent_overlap"}
    shared = ours.keys() & theirs.keys()
    assert {name: ours[name].value for name in shared} == pytest.approx(
        {name: theirs[name] for name in shared}
    )


def test_a_row_gives_its_ratio_only_where_it_has_a_peer():
    assert Row("Work", 3, "s", 2).text() == "3 s, 1.50× of 2 s"
    assert Row("Work", 0.25).text() == "250 ms"


def test_parts_that_ran_apart_are_joined_and_a_later_run_wins(tmp_path):
    cell = Cell("abc", "team", "1M", "SQLite", "pass", "A pass", "2 s")
    failed = cell._replace(database="PostgreSQL", work="pass", text="**failed**")
    for each in (cell, failed, cell._replace(text="1 s"), cell._replace(database="PostgreSQL")):
        each.append_to(tmp_path / "rows")
    cell._replace(size="10k").append_to(tmp_path / "rows")
    assert list(table(saved_cells(tmp_path / "rows")))[1:] == [
        "| team, 1M | A pass | 1 s | 2 s |",
        "| team, 10k | A pass | 2 s |  |",
    ]
