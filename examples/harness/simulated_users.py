"""SIMULATED users, who each have the harness review the sample project: python simulated_users.py COUNT."""

import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from agent import solve
from model import Model

import abplatform


def work(client: abplatform.Client, user: str) -> None:
    session = client.session(user)
    with TemporaryDirectory() as folder:
        shutil.copytree(Path(__file__).parent / "project", folder, dirs_exist_ok=True)
        solve(
            "Have a sub-agent review each file, and write REVIEW.md.",
            Path(folder),
            Model.from_environment(),
            session,
        )
        session.signal("task_success", int((Path(folder) / "REVIEW.md").exists()))


with abplatform.Client(client="simulated", startup_seconds=10) as client, ThreadPoolExecutor(20) as pool:
    for done in [pool.submit(work, client, f"simulated-{n}") for n in range(int(sys.argv[1]))]:
        done.result()
    sys.exit(0 if client.flush(30) else "The events did not reach the server.")
