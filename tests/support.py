"""Builders that the tests share."""

import itertools
import os
import re
import secrets
import socket
import subprocess
import sys
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import pytest
from forked import Forked

from abplatform import clock
from abplatform.analysis.analyse import analyse
from abplatform.analysis.decision import judge
from abplatform.flags.hashing import bucket
from abplatform.monitor.kill_switch import KillSwitch
from abplatform.store.access import create_key
from abplatform.store.events.ingest import ingest
from abplatform.store.events.repricing import reprice
from abplatform.store.imports.importer import import_table
from abplatform.store.queries.usage import as_dicts, usage
from abplatform.store.runs.apply import apply
from abplatform.store.runs.definitions import find_run
from abplatform.store.runs.stops import stop_by_hand
from abplatform.store.upkeep.deletion import forget
from abplatform.telemetry.tables.layout import ImportOptions

ROOT = Path(__file__).parent.parent
START = datetime(2025, 9, 1, tzinfo=UTC)
on_both_databases = pytest.mark.parametrize("url", ["sqlite", "postgresql"], indirect=True)
COMMAND = str(Path(sys.executable).with_name("abplatform"))
RAMP = {"rollout": "10%", "ramp": "[{after: 1d, rollout: 50%}, {after: 2 days, rollout: 100%}]"}
_ids = itertools.count()


def shared(name):
    path = ROOT.parent / "shared" / name
    if not path.exists():
        pytest.skip(f"needs outside data that is not here: shared/{name}")
    return path


def node_modules():
    if not (folder := os.environ.get("ABPLATFORM_TEST_NODE_MODULES")):
        pytest.skip(
            "needs Node.js and the npm packages that .ci/run installs: set ABPLATFORM_TEST_NODE_MODULES"
        )
    return Path(folder)


def free_port():
    """Below the ports that the system gives to outgoing connections, which could take it meanwhile."""
    while True:
        with (
            suppress(OSError),
            socket.create_server(("127.0.0.1", 10_000 + secrets.randbelow(20_000))) as own,
        ):
            return own.getsockname()[1]


def at(hours=0):
    return (START + timedelta(hours=hours)).isoformat()


def instant(hours=0):
    return clock.to_instant(START + timedelta(hours=hours))


def event(kind, /, user="u", hours=1, **fields):
    return {"id": f"e{next(_ids)}", "type": kind, "time": at(hours), "user": user} | fields


def call(user="u", hours=1, **fields):
    return event("model_call", user, hours, **fields)


def exposure(user, variant, hours=0, **fields):
    return event("exposure", user, hours, **{"experiment": "test", "variant": variant} | fields)


def saving(user="u", hours=1, **fields):
    usual = {"experiment": "test", "session": "s", "tokens": 1000, "scope": "from_here", "applied": False}
    return event("saving", user, hours, **usual | fields)


def experiment_text(**keys):
    usual = {"start": "2025-09-01", "variants": "[control, new]", "primary": "credits_per_user_day"}
    return "".join(f"{key}: {value}\n" for key, value in (usual | keys).items() if value is not None)


def steady(cost=1.0, days=1, **fields):
    return lambda user, n: [
        call(user, 1 + 24 * day, credits=cost * (1 + n % 5), **fields) for day in range(days)
    ]


def both(lab, users=60, control=None, variant=None):
    lab.enrol("control", users, control or steady())
    lab.enrol("new", users, variant or steady())


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


class Lab:
    """A database and an experiments folder, driven through the functions that commands call."""

    def __init__(self, database, root):
        self.database, self.root, self.folder = database, root, root / "experiments"
        self.folder.mkdir(exist_ok=True)

    def write(self, name, text):
        (self.folder / name).write_text(text, encoding="utf-8")

    def apply(self, now=None, **options):
        applied = apply(
            self.database, self.folder, actor="test", now=now or clock.now(), judge=judge, **options
        )
        reprice(self.database)
        return applied

    def errors_of(self, key="test", now=None, **keys):
        self.write(f"{key}.yaml", experiment_text(**keys))
        return "\n".join(self.apply(now).errors)

    def define(self, key="test", now=None, **keys):
        assert self.errors_of(key, now, **keys) == ""
        return self.run(key)

    def run(self, key="test", number=None):
        with self.database.read() as connection:
            return find_run(connection, key, number)

    def rejections(self, events):
        return {n: str(error) for n, error in ingest(self.database, list(events), now=clock.now())}

    def send(self, *events):
        assert self.rejections(events) == {}

    def enrol(self, variant, users, usage_of=lambda user, n: [], hours=0):
        """Expose that many users, each with the events that `usage_of` gives."""
        names = [f"{variant}-{hours}-{n}" for n in range(users)]
        self.send(
            *(e for n, user in enumerate(names) for e in (exposure(user, variant, hours), *usage_of(user, n)))
        )

    def import_text(self, text, name="usage.csv", *, experiment=None, replace=False, **options):
        path = self.root / name
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return self.import_file(path, experiment=experiment, replace=replace, **options)

    def import_file(self, path, *, experiment=None, replace=False, **options):
        options = ImportOptions(**options)
        return import_table(
            self.database, path, options, now=clock.now(), experiment=experiment, replace=replace
        )

    def usage(self, by=None, **dates):
        with self.database.read() as connection:
            rows = as_dicts(usage(connection, by, **dates), by)
        return rows if by else rows[0]

    def results(self, key="test", number=None, now=None):
        return analyse(self.database, self.run(key, number), now=now or clock.now())

    def value(self, metric, variant="new"):
        return self.results().variants[variant].metrics[metric].value

    def health(self):
        return {check.check: check for check in self.results().health}

    def check(self):
        return KillSwitch(self.database).check()

    def stop(self, variant=None, now=None):
        return stop_by_hand(
            self.database, "test", variant, reason="seen enough", actor="test", now=now or clock.now()
        )

    def key(self, role):
        return create_key(self.database, f"{role}-{next(_ids)}", role, now=clock.now())

    def erase(self, user):
        """As if they had never been: unlike after `forget`, their old events can be sent again."""
        forget(self.database, user)
        with self.database.write() as connection:
            connection.exec_driver_sql("DELETE FROM forgotten")

    def stored_bytes(self):
        return b"".join(path.read_bytes() for path in self.root.glob("abplatform.db*"))

    def events(self):
        with self.database.read() as connection:
            return connection.exec_driver_sql("SELECT * FROM events ORDER BY time, id").all()

    def units(self, key="test"):
        return {name: arm.units for name, arm in self.results(key).variants.items()}

    def bearer(self, role):
        return {"Authorization": f"Bearer {self.key(role)}"}


class Server:
    def __init__(self, directory, command="serve", program=None, port=0, options=()):
        self._log, arguments = (
            directory / f"server-{next(_ids)}.log",
            [command, "--port", str(port), *options],
        )
        with self._log.open("w") as log:
            if program:
                self.process = subprocess.Popen([*program, *arguments], cwd=directory, stdout=log, stderr=log)
            else:
                self.process = Forked(arguments, cwd=directory, log=self._log)

    def __enter__(self):
        try:
            wait_for(lambda: "ign in" in self.output or self.process.poll() is not None, 120)
            assert self.process.poll() is None, self.output
        except BaseException:
            self.process.kill()
            raise
        self.url = re.search(r"http://[\d.]+:\d+", self.output)[0]
        self.http = httpx.Client(base_url=self.url, timeout=60, trust_env=False)
        return self

    def __exit__(self, *_):
        self.http.close()
        self.process.terminate()
        self.process.wait(30)
        assert "Traceback" not in self.output, self.output

    @property
    def output(self):
        return self._log.read_text()

    @property
    def children(self):
        pid = self.process.pid
        return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]

    @property
    def link(self):
        return re.search(r"http://\S+token=\S+", self.output)[0]

    def evaluate(self, headers, user, key="test", **context):
        body = {"context": {"targetingKey": user, **context}}
        return self.http.post(f"/ofrep/v1/evaluate/flags/{key}", json=body, headers=headers).json()


def arm_of(unit_id):
    """In the first run of the usual experiment."""
    return "new" if bucket("test:1:", unit_id) >= 5000 else "control"


def day_from_now(days):
    return (datetime.now(UTC) + timedelta(days)).date().isoformat()


def user_with(arms):
    """Somebody who has these arms, by the number of days from today."""
    users = (f"u{n}" for n in itertools.count())
    return next(u for u in users if all(arm_of(f"{u}:{day_from_now(n)}") == arm for n, arm in arms.items()))
