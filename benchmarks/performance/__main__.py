"""Print every performance figure beside its baseline, on simulated events. Needs Linux and wrk."""

import argparse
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
    with TemporaryDirectory() as folder:
        data = Dataset(Path(folder) / "bodies", options.events)
        data.write()
        print("| Database | Work | Measured | Baseline | Ratio |\n|---|---|---|---|--:|")
        baseline = 0.0
        for name, server in servers.items():
            with workspace(server) as space:
                measures = Measures(name, space, data)
                measures.ingest()
                baseline = baseline or min(
                    seconds(partial(sql_pass_and_tea_tasting, space.database)) for _ in range(3)
                )
                measures.analysis(baseline)
                measures.serving()
                measures.growth()
        for name, server in servers.items():
            with workspace(server) as space:
                Measures(name, space, data).importing()


if __name__ == "__main__":
    main()
