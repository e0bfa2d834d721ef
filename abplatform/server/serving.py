"""Listen, and run the application with its background work until told to stop."""

import signal
import socket
from collections.abc import Callable

import uvicorn

from abplatform.config.settings import Settings
from abplatform.errors import InputError
from abplatform.monitor.delivery import Courier
from abplatform.server.app import create_app
from abplatform.server.background import background_work
from abplatform.server.services import Services
from abplatform.store import shared_settings
from abplatform.store.database import Database


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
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
    database: Database, listener: socket.socket, settings: Settings, *, on_ready: Callable[[], None]
) -> None:
    services, courier = Services(database, settings.check_seconds), Courier(database, settings)
    with database.write() as connection:
        shared_settings.write(connection, "address", address_of(listener))
    # No access log: it would hold sign-in links and flags keys.
    config = uvicorn.Config(
        create_app(services), log_level="warning", access_log=False, timeout_graceful_shutdown=10
    )
    server = uvicorn.Server(config)
    services.is_closing = lambda: server.should_exit
    # Not an exception: one could be lost during start-up, and waiting exposures must still be written.
    for ending in (signal.SIGINT, signal.SIGTERM):
        signal.signal(ending, lambda *_: setattr(server, "should_exit", True))
    with background_work(services, settings.experiments, courier):
        on_ready()
        server.run([listener])
