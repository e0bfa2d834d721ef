"""The processes of `serve`: workers, the monitor, the analyst and the recorder, under a supervisor."""

import gc
import logging
import os
import secrets
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import uvicorn
from anyio.to_thread import current_default_thread_limiter
from fastapi import FastAPI

from abplatform.config.settings import Settings
from abplatform.errors import InputError, UnavailableError
from abplatform.monitor.background import end_repeats, repeat
from abplatform.monitor.file_watcher import FileWatcher
from abplatform.monitor.jobs import start_monitor
from abplatform.monitor.watchdog import Watchdog
from abplatform.server.app import create_app
from abplatform.server.processes.analyst import Analyst
from abplatform.server.processes.analyst_api import AnalystClient, analyst_app
from abplatform.server.processes.connections import ImpatientProtocol, raise_file_limit
from abplatform.server.processes.counters import Counters, Tally
from abplatform.server.processes.private_port import Address
from abplatform.server.processes.recorder import Recorder, RecorderClient, recorder_app
from abplatform.server.processes.supervisor import Heartbeat, supervise
from abplatform.server.services import Services
from abplatform.server.state.stream_limit import StreamLimit
from abplatform.store.db import shared_settings
from abplatform.store.db.database import Database

MEMORY_SECONDS = 0.2
LEDGER_SECONDS = 60  # so that the Spend page finds little left to trace
ANALYST_NICENESS = 10
# Requests that wait for the analyst or for a stuck writer each hold one, and must leave some for the rest.
REQUEST_THREADS = 200


@dataclass(frozen=True)
class _Process:
    """What a role works with, in its own process."""

    settings: Settings
    database: Database
    counters: Counters
    heartbeat: Heartbeat


def log_to_the_terminal() -> None:
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("abplatform").setLevel(logging.INFO)


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), backlog=2048, family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, TypeError) as error:
        raise InputError(
            f"Cannot listen on {host}, port {port}: {error}. Try another --host or --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def serve(
    database: Database,
    listener: socket.socket,
    settings: Settings,
    *,
    workers: int,
    on_ready: Callable[[], None],
) -> None:
    watchdog = Watchdog(database, settings)
    FileWatcher(database, settings.experiments).apply_changes()
    with database.write() as connection:
        shared_settings.write(connection, "address", address_of(listener))
    database.close()
    # We hold all ports, so connections wait while a process is replaced.
    with listen("127.0.0.1", 0) as questions, listen("127.0.0.1", 0) as results:
        secret = secrets.token_hex(32)
        analyst, recorder = (Address(address_of(port), secret) for port in (questions, results))
        receivers = [receiver.name for receiver in watchdog.courier.receivers]
        roles: dict[str, Callable[[_Process], None]] = {
            **{f"worker {n + 1}": partial(_work, listener, analyst, receivers) for n in range(workers)},
            "monitor": _monitor,
            "analyst": partial(_analyse, questions, recorder),
            "recorder": partial(_record, results, secret),
        }
        tallies = {name: Tally() for name in (*roles, "supervisor")}

        def started() -> None:
            repeat(Counters(tallies, "supervisor").publish, 1)
            watchdog.start()
            on_ready()

        gc.freeze()  # or each forked process would copy the pages that the collector touches
        supervise(
            {name: partial(_take_up, name, role, settings, tallies) for name, role in roles.items()},
            on_started=started,
            on_replaced=watchdog.announce_replaced,
        )
    end_repeats()
    with suppress(UnavailableError):
        database.empty_log()  # so that a copy of the file alone is whole


def _take_up(
    name: str,
    role: Callable[[_Process], None],
    settings: Settings,
    tallies: dict[str, Tally],
    heartbeat: Heartbeat,
) -> None:
    """A spawned process inherits nothing, so each process sets all of this up for itself."""
    log_to_the_terminal()
    repeat((counters := Counters(tallies, name)).publish, 1)
    role(_Process(settings, Database(settings.database_url), counters, heartbeat))


def _work(listener: socket.socket, analyst: Address, receivers: list[str], process: _Process) -> None:
    gc.set_threshold(50_000)  # a batch makes thousands of objects, and none are in cycles
    sys.setswitchinterval(0.001)  # so that flags do not wait long for a thread that checks events
    files = raise_file_limit()
    ImpatientProtocol.max_connections = files * 3 // 4
    services = Services(
        process.database,
        process.settings.check_seconds,
        streams=StreamLimit(files // 2),
        counters=process.counters,
        receivers=receivers,
        experiments=process.settings.experiments,
        analyst=AnalystClient(analyst),
    )
    server = _server(create_app(services), process.heartbeat)
    services.is_closing = lambda: server.should_exit
    # Not the default: waiting exposures must still be written.
    signal.signal(signal.SIGTERM, lambda *_: setattr(server, "should_exit", True))
    repeat(services.flag_cache.refresh, MEMORY_SECONDS)
    repeat(services.flag_cache.warn_if_stale, 1)
    repeat(services.exposures.flush, MEMORY_SECONDS)
    repeat(services.refusals.flush, 1)
    repeat(services.status.keep_fresh, 1)
    server.run([listener])
    services.refusals.flush()
    with suppress(UnavailableError):
        services.exposures.flush()


def _monitor(process: _Process) -> None:
    start_monitor(process.database, process.settings)
    while True:
        process.heartbeat()
        time.sleep(1)


def _analyse(questions: socket.socket, recorder: Address, process: _Process) -> None:
    os.nice(ANALYST_NICENESS)
    analyst = Analyst(Database(process.settings.database_url, read_only=True), RecorderClient(recorder))
    repeat(analyst.prepare_pages, 1)
    repeat(analyst.refresh_wanted, MEMORY_SECONDS)
    repeat(analyst.save, MEMORY_SECONDS)
    _server(analyst_app(analyst, recorder.secret), process.heartbeat).run([questions])


def _record(results: socket.socket, secret: str, process: _Process) -> None:
    sys.setswitchinterval(0.001)  # so that a write does not wait long for the thread that traces
    recorder = Recorder(process.database)
    repeat(recorder.refresh, LEDGER_SECONDS)
    _server(recorder_app(recorder, secret), process.heartbeat).run([results])


def _server(app: FastAPI, heartbeat: Heartbeat) -> uvicorn.Server:
    async def on_tick() -> None:
        """From the event loop, so that a blocked loop counts as a hung process."""
        current_default_thread_limiter().total_tokens = REQUEST_THREADS
        heartbeat()

    config = uvicorn.Config(
        app,
        http=ImpatientProtocol,
        ws="none",
        log_level="warning",
        access_log=False,  # it would hold sign-in links and flags keys
        callback_notify=on_tick,
        timeout_notify=0,
        timeout_graceful_shutdown=10,
    )
    return uvicorn.Server(config)
