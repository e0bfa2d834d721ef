"""One simulated table in each container: `python -m benchmarks.containers [ROWS]`.

Each side runs in a process of its own, which is timed by its CPU and includes its start.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd


class Container(NamedTuple):
    write: Callable[[pd.DataFrame, Path], object]
    read: str  # how pandas reads it


class Cost(NamedTuple):
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.megabytes:,.0f} MB"


CONTAINERS = {
    "plain.csv": Container(lambda rows, path: rows.to_csv(path, index=False), "read_csv(path)"),
    "packed.csv.gz": Container(lambda rows, path: rows.to_csv(path, index=False), "read_csv(path)"),
    "utf-16.csv": Container(
        lambda rows, path: rows.to_csv(path, index=False, encoding="utf-16"),
        "read_csv(path, encoding='utf-16')",
    ),
    "array.json": Container(
        lambda rows, path: rows.to_json(path, orient="records", date_format="iso", indent=2),
        "read_json(path)",
    ),
    "sheet.xlsx": Container(
        lambda rows, path: rows.to_excel(path, index=False), "read_excel(path, engine='calamine')"
    ),
}
_PEER = "import sys, sqlite3, pandas; path = sys.argv[1]; rows = pandas.{}"
_STORING = "; rows.to_sql('events', sqlite3.connect(path + '.peer'))"
_READING = (
    "import sys, pathlib; from abplatform.telemetry.tables.files.opening import open_table\n"
    "for batch in open_table(pathlib.Path(sys.argv[1]), lambda name: name == 'user').batches(): pass"
)


def simulated_rows(count: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "timestamp": pd.Timestamp("2025-09-01") + pd.to_timedelta(random.integers(0, 10**6, count), "s"),
            "user": [f"zoë{n}" for n in random.integers(0, 1000, count)],
            "model": random.choice(["gpt-5", "gpt-5-mini"], count),
            "input_tokens": random.integers(1, 100_000, count),
            "output_tokens": random.integers(1, 4000, count),
            "cost_usd": random.random(count).round(4),
        }
    )


def cost_of(code: str, *arguments: object, database: str = "") -> Cost:
    # A forked child would begin with this process's peak memory, so a small one starts it and reports.
    meter = (
        "import resource, subprocess, sys\n"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)\n"
        "used = resource.getrusage(resource.RUSAGE_CHILDREN)\n"
        "print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)"
    )
    command = [sys.executable, "-c", meter, sys.executable, "-c", code, *map(str, arguments)]
    said = subprocess.check_output(command, env=os.environ | {"ABPLATFORM_DATABASE_URL": database})
    return Cost(*map(float, said.split()))


def main(count: int = 200_000) -> None:
    rows = simulated_rows(count)
    print("| File | Reading it | pandas | `import` | pandas and `to_sql` |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for name, container in CONTAINERS.items():
            container.write(rows, path := Path(folder, name))
            peer = _PEER.format(container.read)
            costs = [
                cost_of(_READING, path),
                cost_of(peer, path),
                cost_of(
                    "from abplatform.cli import main; main()", "import", path, database=f"sqlite:///{path}.db"
                ),
                cost_of(peer + _STORING, path),
            ]
            print(f"| `{name}` | {' | '.join(map(str, costs))} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
