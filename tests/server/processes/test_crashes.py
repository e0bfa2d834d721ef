"""Nothing that was acknowledged is lost, and nothing counts twice."""

import itertools
import os
import random
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
from databases import OwnPostgres
from support import COMMAND, Lab, Server, call, exposure, free_port, on_both_databases, wait_for

from abplatform.store.opening import open_database

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="finds a server's processes in /proc")
BATCH = 50
ARMS = ("control", "new")


class Load:
    """Clients that send batches of 1-credit calls, each until it is acknowledged and never after."""

    def __init__(self, url, headers):
        self._url, self._headers, self._ending = url, headers, threading.Event()
        self.acknowledged, self.refusals = [], []
        self._clients = [threading.Thread(target=self._send, args=(n,), daemon=True) for n in range(3)]

    def __enter__(self):
        for client in self._clients:
            client.start()
        return self

    def __exit__(self, *_):
        self._ending.set()
        for client in self._clients:
            client.join(60)

    def wait_for_more(self):
        before = len(self.acknowledged)
        wait_for(lambda: len(self.acknowledged) > before + 2, 60)

    def _send(self, client):
        with httpx.Client(headers=self._headers, timeout=30, trust_env=False) as http:
            for number in itertools.count():
                if self._ending.is_set():
                    return
                users = [f"u{(number + n) % 40}" for n in range(BATCH)]
                events = [call(user, id=f"{client}-{number}-{n}", credits=1) for n, user in enumerate(users)]
                while not self._is_taken(
                    http, events + [exposure(user, ARMS[int(user[1:]) % 2]) for user in users]
                ):
                    time.sleep(0.05)
                self.acknowledged.append(BATCH)

    def _is_taken(self, http, events):
        with suppress(httpx.TransportError):
            answer = http.post(f"{self._url}/v1/events", json={"events": events})
            if answer.status_code == 200:
                return answer.json()["accepted"] == len(events)
            self.refusals.append((answer.status_code, answer.headers.get("retry-after")))
        return False


def counted(results):
    return sum(arm["metrics"]["credits_per_user_day"]["numerator"] for arm in results["variants"].values())


@pytest.fixture(autouse=True)
def _a_busy_monitor(monkeypatch):
    monkeypatch.setenv("ABPLATFORM_CHECK_SECONDS", "0.5")


@on_both_databases
def test_twenty_kills_under_load(lab):
    lab.define()
    port, pause = free_port(), random.Random(0)
    with Load(f"http://127.0.0.1:{port}", lab.bearer("client")) as load:
        for _ in range(20):
            with Server(lab.root, port=port, options=["--workers", "2"]) as server:
                load.wait_for_more()
                time.sleep(pause.random() / 10)
                # The supervisor first, or it could start a replacement that still holds the port.
                children = server.children
                for pid in (server.process.pid, *children):
                    with suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)
            wait_for(lambda pids=children: not any(map(is_running, pids)))
        with Server(lab.root, port=port):
            load.__exit__()
    assert counted(lab.results().model_dump()) == len(lab.events()) == sum(load.acknowledged)


def is_running(pid):
    with suppress(OSError):
        return any(Path(f"/proc/{pid}/fd").iterdir()) or len(list(Path(f"/proc/{pid}/task").iterdir())) > 1
    return False


def test_a_process_that_dies_is_replaced_and_none_outlives_the_server(lab):
    lab.define()
    admin = lab.bearer("admin")
    with Server(lab.root) as server:
        for pid in (first := server.children):
            os.kill(pid, signal.SIGKILL)
        wait_for(lambda: len(set(server.children) - set(first)) == 4)
        assert server.http.get("/experiments/test", headers=admin).status_code == 200
        children = server.children
        server.process.kill()
        wait_for(lambda: not any(map(is_running, children)))


def test_flags_and_ingest_do_not_wait_for_the_monitor_or_the_analyst(lab):
    lab.define()
    client = lab.bearer("client")
    with Server(lab.root) as server:
        wait_for(lambda: server.http.get("/healthz").json()["monitor"]["last_check"])
        _, *others = server.children
        with lab.database.write():  # so that none is frozen in a write of its own
            for pid in others:
                os.kill(pid, signal.SIGSTOP)
        assert server.evaluate(client, "u")["reason"] == "SPLIT"
        assert (
            server.http.post("/v1/events", json={"events": [call()]}, headers=client).json()["accepted"] == 1
        )
        for pid in others:
            os.kill(pid, signal.SIGCONT)


def test_a_postgresql_crash_under_load(tmp_path, monkeypatch):
    with OwnPostgres() as postgres, open_database(postgres.url) as database:
        monkeypatch.setenv("ABPLATFORM_DATABASE_URL", postgres.url)
        lab = Lab(database, tmp_path)
        lab.define()
        client = lab.bearer("client")
        with Server(tmp_path, options=["--workers", "2"]) as server, Load(server.url, client) as load:
            wait_for(lambda: len(load.acknowledged) > 30)
            postgres.crash()
            wait_for(lambda: len(load.refusals) > 10)
            answer = server.evaluate(client, "during-the-outage")
            postgres.start()
            load.wait_for_more()
        assert answer["reason"] == "SPLIT"
        assert set(load.refusals) == {(503, "5")}
        assert sum(lab.units().values()) == 41
        assert counted(lab.results().model_dump()) == len(lab.events()) == sum(load.acknowledged)


def test_a_full_disk_under_load(lab):
    (disk := lab.root / "disk").mkdir()
    mount = [
        "unshare",
        "-rm",
        "sh",
        "-ec",
        f'mount -t tmpfs -o size=200m none {disk}; cp abplatform.db* {disk}; exec "$@"',
        "sh",
    ]
    if not shutil.which("unshare") or subprocess.run([*mount, "true"], capture_output=True).returncode:
        pytest.skip("needs to mount a small disk in a namespace of its own")
    lab.define()
    admin = lab.bearer("admin")
    program = [*mount, "env", f"ABPLATFORM_DATABASE_URL=sqlite:///{disk}/abplatform.db", COMMAND]
    with Server(lab.root, program=program) as server:
        with Load(server.url, admin) as load:
            load.wait_for_more()
            filler = Path(f"/proc/{server.process.pid}/root{disk}/filler")
            with pytest.raises(OSError, match="No space"):
                filler.write_bytes(bytes(200 * 2**20))
            wait_for(lambda: len(load.refusals) > 10)
            assert server.evaluate(admin, "u0")["reason"] == "SPLIT"
            filler.unlink()
            load.wait_for_more()
        assert set(load.refusals) == {(503, "5")}
        assert counted(server.http.get("/api/experiments/test", headers=admin).json()) == sum(
            load.acknowledged
        )
