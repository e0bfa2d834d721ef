"""A temporary database and folder, with a real server on request."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from abplatform import clock
from abplatform.config.run import Run
from abplatform.store.access import Role, create_key
from abplatform.store.apply import apply
from abplatform.store.database import Database
from abplatform.store.opening import open_database
from abplatform.store.runs import find_run

COMMAND = str(Path(sys.executable).with_name("abplatform"))


@dataclass
class Workspace:
    folder: Path
    database: Database

    def define(self, key: str, text: str) -> Run:
        (self.folder / f"{key}.yaml").write_text(text, encoding="utf-8")
        if errors := apply(self.database, self.folder, actor="benchmark", now=clock.now()).errors:
            raise ValueError(errors)
        with self.database.read() as connection:
            return find_run(connection, key)

    def key(self, role: Role) -> str:
        return create_key(self.database, os.urandom(4).hex(), role, now=clock.now())

    @contextmanager
    def serving(self, settings: Mapping[str, str] = {}) -> Iterator[str]:
        """Yields the URL of a server that has default settings but for those given."""
        environment = {
            name: value for name, value in os.environ.items() if not name.startswith("ABPLATFORM_")
        }
        environment |= {"ABPLATFORM_EXPERIMENTS": str(self.folder), **settings}
        command = [COMMAND, "serve", "--port", "0"]
        with subprocess.Popen(
            command, cwd=self.folder, env=environment, stdout=subprocess.PIPE, text=True
        ) as server:
            try:
                yield re.findall(r"http://\S+", next(iter(server.stdout or ())))[0]
            finally:
                server.terminate()


@contextmanager
def workspace() -> Iterator[Workspace]:
    with TemporaryDirectory() as folder, open_database(f"sqlite:///{folder}/abplatform.db") as database:
        yield Workspace(Path(folder), database)
