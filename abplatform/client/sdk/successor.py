"""A small process that outlives a worker of a pool, and sends what the worker left in the spool.

A pool ends its workers with SIGTERM. A handler for it would keep alive a worker that is stuck in C code.
"""

import json
import os
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import abplatform
from abplatform.client.connection import Connection
from abplatform.client.sdk.sender import EXIT_SECONDS, Sender
from abplatform.client.sdk.spool import Spool
from abplatform.client.server_clock import ServerClock

# Its input ends when the worker does, however that happens.
_SCRIPT = f"""
import json, sys
sys.path.append(sys.argv[1])
settings = json.load(sys.stdin)
from {__name__} import send_what_is_left
send_what_is_left(*settings)
"""


def appoint_successor(connection: Connection, folder: Path, max_bytes: int) -> None:
    if not getattr(sys, "frozen", False):  # there `sys.executable` is the harness itself
        with suppress(OSError):  # then the events wait for the next client
            _start(
                os.getpid(), json.dumps([connection.url, connection.key, str(folder.absolute()), max_bytes])
            )


@cache
def _start(_worker: int, settings: str) -> subprocess.Popen[bytes]:
    """Cached, so that a worker has one successor, and its pipe stays open."""
    command = [sys.executable, "-I", "-S", "-c", _SCRIPT, str(Path(abplatform.__file__).parent.parent)]
    successor = subprocess.Popen(
        command,
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        start_new_session=True,  # out of Ctrl-C's reach, as the next line puts it on Windows
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )
    if successor.stdin:
        successor.stdin.write(settings.encode())
    return successor


def send_what_is_left(url: str, key: str, folder: str, max_bytes: int) -> None:
    Sender(Connection(url, key, ServerClock()), Spool(Path(folder), max_bytes)).close(EXIT_SECONDS)
