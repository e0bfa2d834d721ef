"""Print one table of speed and memory, beside peers, on simulated usage. Needs Linux."""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.performance import commands, long_list, notebook, routes, stop_latency, workloads
from benchmarks.performance.dataset import Dataset
from benchmarks.performance.peers import Peers
from benchmarks.performance.report import Cell, Row, failure, saved_cells, table
from benchmarks.performance.stage import Stage
from benchmarks.workspace import workspace

# In this order: each leaves its data for the next, and the last ones add experiments and history.
STEPS: dict[str, Callable[[Stage], Iterator[Row]]] = {
    "import": workloads.importing,
    "first": workloads.first_commands,
    "frame": workloads.frame,
    "results": workloads.full_results,
    "pass": workloads.kill_switch,
    "notebook": notebook.every_call,
    "routes": routes.every_route,
    "copying": commands.copying,
    "commands": commands.on_the_data,
    "laptop": commands.on_no_data,
    "ingest": workloads.ingest,
    "stop": stop_latency.stop,
    "new": workloads.new_experiment,
    "twenty": workloads.twenty_experiments,
    "history": workloads.twice_the_history,
    "memory": workloads.memory,
    "list": long_list.two_hundred,
}
INTERFACES = ["notebook", "routes", "copying", "commands", "laptop"]
GROUPS = {"interfaces": INTERFACES, "workloads": [step for step in STEPS if step not in INTERFACES]}
WITH_THEIR_OWN_DATABASE = {"frame", "laptop", "memory"}
SIZES = {"10k": 10_000, "1M": 1_000_000, "10M": 10_000_000}
SHAPES = ["team", "heavy", "agents"]


def measure(stage: Stage, steps: Sequence[str]) -> Iterator[tuple[str, Row]]:
    if "import" not in steps and set(steps) - WITH_THEIR_OWN_DATABASE:
        stage.load()
    for step in steps:
        try:
            if step != "first":
                stage.settle()
            yield from ((step, row) for row in STEPS[step](stage))
        except Exception as error:  # an hour's run should not be lost to one row
            yield step, failure(step, error)


def cells(options: argparse.Namespace) -> Iterator[Cell]:
    described = ["git", "-C", str(Path(__file__).parent), "describe", "--always", "--dirty", "--exclude=*"]
    commit = subprocess.check_output(described, text=True).strip()
    chosen = {step for name in options.rows for step in GROUPS.get(name, [name])} - set(options.skip)
    servers = {} if options.no_sqlite else {"SQLite": None}
    servers |= {"PostgreSQL": options.postgres} if options.postgres else {}
    for size, shape in product(options.sizes, options.shapes):
        peers = Peers(data := Dataset(shape, SIZES[size], options.files))
        for database, server in servers.items():
            # What does not depend on the database, the size or the shape is measured once.
            skipped = {"frame"} if server else set()
            skipped |= {"memory"} if shape != "team" else set()
            skipped |= {"laptop"} if server or (size, shape) != ("1M", "team") else set()
            skipped |= {"list"} if (size, shape) != ("10k", "team") else set()
            steps = [step for step in STEPS if step in chosen - skipped]
            with workspace(server) as space:
                for step, row in measure(Stage(space, data, peers), steps):
                    yield Cell(commit, shape, size, database, step, row.work, row.text())


def write_files(options: argparse.Namespace) -> None:
    for size, shape in product(options.sizes, options.shapes):
        for earlier in (False, True):
            Dataset(shape, SIZES[size], options.files).file(earlier=earlier)
        Dataset("crowd", SIZES[size], options.files).file()


def _place(cell: Cell) -> tuple[object, ...]:
    return cell.step in INTERFACES, -SIZES[cell.size], SHAPES.index(cell.shape), list(STEPS).index(cell.step)


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", metavar="URL", help="of a PostgreSQL user who may create databases")
    parser.add_argument("--no-sqlite", action="store_true")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES), help="in events")
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=SHAPES[:2])
    parser.add_argument("--rows", nargs="*", choices=[*GROUPS, *STEPS], default=list(GROUPS))
    parser.add_argument("--skip", nargs="+", choices=STEPS, default=[], help="rows to leave out")
    parser.add_argument(
        "--quick", action="store_true", help="the team at 1M events, but for history and memory"
    )
    parser.add_argument("--files", type=Path, metavar="FOLDER", help="keeps the data for later runs today")
    parser.add_argument("--prepare", action="store_true", help="only write the data into --files")
    parser.add_argument(
        "--save",
        type=Path,
        metavar="FILE",
        help="gets each row at once. The table has all its rows, and an empty --rows only prints it",
    )
    options = parser.parse_args()
    if options.quick:
        options.sizes, options.shapes = ["1M"], ["team"]
        options.skip += ["history", "memory"]  # each imports as much again
    return options


def main() -> None:
    options, started = _options(), time.monotonic()
    with TemporaryDirectory() as folder:
        options.files, saved = (options.files or Path(folder)).resolve(), options.save or Path(folder, "rows")
        if options.prepare:
            return write_files(options)
        saved.touch()
        for cell in cells(options):
            cell.append_to(saved)
            progress = (cell.shape, cell.size, cell.database, cell.work, cell.text)
            print(f"{time.monotonic() - started:5.0f} s", *progress, sep=" | ", file=sys.stderr)
        found = sorted(saved_cells(saved), key=_place)
    print(*table(found), f"\nMeasured at {', '.join(sorted({cell.commit for cell in found}))}.", sep="\n")
    sys.exit(any(cell.text.startswith("**failed") for cell in found))


if __name__ == "__main__":
    main()
