"""The shipped flags as this machine last saw them, for a launch that cannot reach the server."""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from abplatform.client.connection import FAILURES, Connection, parse_flags
from abplatform.client.files import write_whole
from abplatform.client.laptop import state_folder
from abplatform.flags.flag import Flag
from abplatform.text import pseudonym


def remember_shipped(connection: Connection, flags: Iterable[Flag]) -> None:
    shipped, path = [flag.document for flag in flags if flag.shipped], _path(connection)
    if shipped != [flag.document for flag in last_shipped(connection)]:
        with suppress(OSError):
            path.unlink(missing_ok=True)  # even on a full disk, a variant that was stopped must go
            write_whole(path, json.dumps({"flags": shipped}))


def last_shipped(connection: Connection) -> list[Flag]:
    with suppress(*FAILURES):
        return list(parse_flags(_path(connection).read_bytes()).values())
    return []


def _path(connection: Connection) -> Path:
    return state_folder() / "shipped" / f"{pseudonym(connection.url.rstrip('/'))}.json"
