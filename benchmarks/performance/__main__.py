"""Print every performance figure beside its baseline, on simulated events. Needs Linux and wrk."""

import argparse
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.performance.baselines import sql_pass_and_tea_tasting
from benchmarks.performance.dataset import Dataset
from benchmarks.performance.measures import Measures, seconds
from benchmarks.workspace import workspace


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("postgres", help="the URL of a PostgreSQL user who may create databases")
    parser.add_argument("--events", type=int, default=5_000_000, help="from a hundredth as many users")
    options = parser.parse_args()
    servers = {"PostgreSQL": options.postgres, "SQLite": None}
    with TemporaryDirectory() as folder, ExitStack() as stack:
        data = Dataset(Path(folder) / "bodies", options.events)
        data.write()
        print("| Database | Work | Measured | Baseline | Ratio |\n|---|---|---|---|--:|")
        both = [
            Measures(name, stack.enter_context(workspace(server)), data) for name, server in servers.items()
        ]
        for measures in both:
            measures.ingest()
        baseline = min(seconds(partial(sql_pass_and_tea_tasting, both[0].space.database)) for _ in range(3))
        for measures in both:
            measures.analysis(baseline)
            measures.serving()
            measures.twice_the_history()
        for name, server in servers.items():
            with workspace(server) as space:
                Measures(name, space, data).importing()
        for measures in both:
            measures.ten_times_the_events()


if __name__ == "__main__":
    main()
