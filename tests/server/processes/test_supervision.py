"""A server outlives a hung process and the loss of its temporary folder, whether it forks or spawns."""

import os
import re
import shutil
import signal
import sys
import time
from pathlib import Path

import pytest
from forked import program_after
from receiver import SECRET, Receiver
from support import Server, both, call, steady, wait_for

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="finds a server's processes in /proc")
SUPERVISOR = "from abplatform.server.processes import supervisor"
# What differs on macOS: it spawns, and has no /dev/shm.
AS_ON_MACOS = (
    SUPERVISOR,
    "supervisor.CAN_FORK = False",
    "import multiprocessing.heap, os",
    "multiprocessing.heap.Arena._dir_candidates = []",
    "del os.fork",
)


def send(server, headers):
    assert server.http.post("/v1/events", json={"events": [call()]}, headers=headers).json()["accepted"] == 1


def count(server, headers, series):
    found = re.search(
        rf"^abplatform_{series} (\S+)$", server.http.get("/metrics", headers=headers).text, re.M
    )
    return float(found[1]) if found else 0


def accepted(server, headers):
    return count(server, headers, 'events_total{outcome="accepted",source="events"}')


def test_frozen_processes_are_replaced_with_an_alert_and_harm_is_then_stopped(lab, monkeypatch):
    lab.define()
    admin = lab.bearer("admin")
    with Receiver() as receiver:
        monkeypatch.setenv("ABPLATFORM_WEBHOOK_URLS", receiver.url)
        monkeypatch.setenv("ABPLATFORM_WEBHOOK_SECRET", SECRET)
        with Server(lab.root, program=program_after(SUPERVISOR, "supervisor.HUNG_SECONDS = 6")) as server:
            send(server, admin)
            assert accepted(server, admin) == 1
            assert server.http.get("/api/experiments/test", headers=admin).status_code == 200
            wait_for(lambda: count(server, admin, 'checks_total{outcome="done"}'))
            for pid in (frozen := server.children):
                os.kill(pid, signal.SIGSTOP)
            wait_for(lambda: not any(Path(f"/proc/{pid}/fd/1").exists() for pid in frozen), 90)

            def announced(name):
                return any(f"The {name} did not answer".encode() in sent.body for sent in receiver.requests)

            wait_for(lambda: all(map(announced, ("worker 1", "monitor", "analyst", "recorder"))), 60)
            both(lab, variant=steady(5))
            wait_for(lambda: receiver.of_type("stopped"), 90)
            server.http.headers["Connection"] = "close"
            assert server.http.get("/api/experiments/test", headers=admin).json()["variants"]["new"][
                "stopped"
            ]
            send(server, admin)
            assert accepted(server, admin) == 2


def test_suspending_the_whole_server_replaces_nothing(lab):
    with Server(lab.root, program=program_after(SUPERVISOR, "supervisor.HUNG_SECONDS = 4")) as server:
        assert server.http.get("/usage", headers=lab.bearer("viewer")).status_code == 200
        everybody = [server.process.pid, *server.children]
        for number, seconds in ((signal.SIGSTOP, 4.5), (signal.SIGCONT, 0.5)):
            for pid in everybody:
                os.kill(pid, number)
            time.sleep(seconds)
        assert server.children == everybody[1:]


@pytest.mark.parametrize("platform", [(), AS_ON_MACOS], ids=["linux", "macos"])
def test_everything_works_after_the_temporary_folder_is_deleted(lab, monkeypatch, platform):
    (folder := lab.root / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    lab.define()
    admin = lab.bearer("admin")
    with Server(lab.root, program=program_after(*platform), options=["--workers", "2"]) as server:
        server.http.headers["Connection"] = "close"  # so that both workers are used
        send(server, admin)
        inside = list(folder.iterdir())
        shutil.rmtree(folder)
        for _ in range(9):
            send(server, admin)
        both(lab, variant=steady(5))
        wait_for(lambda: count(server, admin, "stops_total") == 1, 90)
        assert (
            server.http.get("/api/experiments/test", headers=admin).json()["variants"]["new"]["units"] == 60
        )
        wait_for(lambda: accepted(server, admin) == 10)
        assert "started again" not in server.output
        for path in inside:  # Python 3.11 complains at exit if multiprocessing's own empty folder is gone
            path.mkdir(parents=True)
