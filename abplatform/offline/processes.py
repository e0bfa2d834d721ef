"""Run a command so that neither it nor its children outlast their time."""

import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from abplatform.errors import InputError, quote

POLL_SECONDS = 0.25
GRACE_SECONDS = 3


def check_installed(command: Sequence[str]) -> None:
    if not shutil.which(command[0]):
        raise InputError(f"{quote(command[0])} is not installed, or not on PATH.")


def run_until(
    command: Sequence[str],
    *,
    folder: Path,
    environment: Mapping[str, str],
    stdin: IO[bytes] | int,
    log: IO[bytes],
    seconds: float,
    must_end: Callable[[], bool],
) -> int | None:
    """The exit status, or None if it was ended."""
    deadline = time.monotonic() + seconds
    with subprocess.Popen(
        command, cwd=folder, env=environment, stdin=stdin, stdout=log, stderr=log, start_new_session=True
    ) as process:
        try:
            while time.monotonic() < deadline and not must_end():
                with suppress(subprocess.TimeoutExpired):
                    return process.wait(POLL_SECONDS)
            # As Ctrl+C would, so that an agent sends the usage that it still holds.
            with suppress(subprocess.TimeoutExpired, ProcessLookupError):
                os.killpg(process.pid, signal.SIGINT)
                process.wait(GRACE_SECONDS)
            return None
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
