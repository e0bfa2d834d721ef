"""Empty databases on the server that the tests were given, and a server of their own to crash."""

import os
import shutil
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import pytest
from sqlalchemy import NullPool, create_engine

from abplatform.store.db.database import parse_url

POSTGRES_URL = os.environ.get("ABPLATFORM_TEST_POSTGRES_URL")


def execute(url, statement, *values):
    with create_engine(url, isolation_level="AUTOCOMMIT", poolclass=NullPool).connect() as connection:
        result = connection.exec_driver_sql(statement, values or None)
        return result.all() if result.returns_rows else None


@contextmanager
def new_database(server_url, template_url=None):
    """On a Citus coordinator, the new database gets the same workers, and is no copy of the template."""
    server, name = parse_url(server_url), f"test_{uuid.uuid4().hex}"
    is_citus = execute(server, "SELECT 1 FROM pg_extension WHERE extname = 'citus'")
    nodes = (
        execute(server, "SELECT nodename, nodeport FROM pg_dist_node ORDER BY groupid") if is_citus else []
    )
    servers = [server, *(server.set(host=host, port=port) for host, port in nodes[1:])]
    copying = f" TEMPLATE {parse_url(template_url).database}" if template_url and not is_citus else ""
    for each in servers:
        execute(each, f"CREATE DATABASE {name}{copying}")
        if is_citus:
            execute(each.set(database=name), "CREATE EXTENSION citus")
    for n, node in enumerate(nodes):
        execute(
            server.set(database=name),
            f"SELECT {'citus_add_node' if n else 'citus_set_coordinator_host'}(%s, %s)",
            *node,
        )
    yield server.set(database=name).render_as_string(hide_password=False)
    for each in servers:
        execute(each, f"DROP DATABASE {name} WITH (FORCE)")


class OwnPostgres:
    def __enter__(self):
        found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
        if not (POSTGRES_URL and found):
            pytest.skip("needs PostgreSQL's programs, and ABPLATFORM_TEST_POSTGRES_URL")
        self._programs, self._folder = Path(found).resolve().parent, tempfile.mkdtemp()
        self._user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "--no-sync", "-U", "postgres", "-A", "trust", "-E", "UTF8")
        self.url = f"postgresql://postgres@/postgres?host={self._folder}"
        self.start()
        return self

    def __exit__(self, *_):
        self.crash()
        shutil.rmtree(self._folder)

    def start(self):
        # With a setting that would lose acknowledged events, had we not overridden it.
        options = f"-c listen_addresses='' -k {self._folder} -c synchronous_commit=off -c wal_writer_delay=10s -c fsync=off"
        self._run("pg_ctl", "start", "-w", "-l", "log", "-o", options)

    def crash(self):
        self._run("pg_ctl", "stop", "-m", "immediate")

    def _run(self, program, *arguments):
        command = [self._programs / program, "-D", "data", *arguments]
        subprocess.run(command, user=self._user, cwd=self._folder, check=True, stdout=subprocess.DEVNULL)
