"""Tell the server's status page what this laptop could not read or apply.

Only counts, the words of `CAUSES` and names from an experiment's file travel. Nothing here raises.
"""

from __future__ import annotations

import json
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from abplatform.client.connection import FAILURES, Connection

# Each says why, after "because". {name} is a space and the name in quotes, where there is one.
CAUSES = {
    "profile_missing": "the profile{name} is not installed",
    "profile_invalid": "the profile{name} cannot be read",
    "profile_lacks_agent": "the profile{name} has nothing for this agent",
    "knob_not_allowed": "the laptop's owner has not allowed the setting{name}",
    "knob_unknown": "the setting{name} is not known for this agent",
    "bad_value": "the setting{name} has a value that cannot be used",
    "file_missing": "a file that the setting or profile{name} needs is missing",
    "program_missing": "a program that the profile{name} needs is not installed",
    "hook_failed": "a hook of the profile{name} failed or took too long",
    "mcp_server_missing": "the MCP server{name} is not set up",
    "needs_launcher": "the setting or profile{name} needs `abplatform run`, and the agent started without it",
    "user_setting": "the user's own choice overrides the setting{name}",
    "conflict": "another experiment changes the same setting{name}",
    "model_unknown": "the gateway has no model{name}",
    "model_not_permitted": "their key may not use the model{name}, or has a budget for each model",
    "effort_ignored": "the model{name} takes no effort",
    "window_too_small": "a request was too long for the model{name}",
    "signed_thinking": "another model could refuse the signed reasoning so far",
    "context_size": "the context is too long for the control's model",
    "other": "of a cause that `abplatform run --dry-run` shows on the laptop",
}
MAX_ENTRIES = 200  # of each kind, in a report
REPEAT_SECONDS = 24 * 3600  # the server drops an obstacle that is not repeated
RETRY_SECONDS = 600
VERSION = re.compile(r"\d[0-9A-Za-z.+-]{0,39}")
_NAME = re.compile(r"[\w-][\w.:-]{0,63}")


class RowCounts(NamedTuple):
    """Of the transcript rows that one sync looked at. `read` includes the other two."""

    agent: str
    version: str
    read: int
    unknown: int = 0
    unreadable: int = 0


class Obstacle(NamedTuple):
    """Why a laptop cannot take part in an experiment or, if `enrolled`, cannot apply its variant."""

    cause: str
    variant: str = ""
    name: str = ""  # of the profile, setting or MCP server
    enrolled: bool = False


def report_rows(
    connection: Connection, user: str, counts: Sequence[RowCounts], *, timeout: float = 5
) -> bool:
    """Returns whether the server has them."""
    entries = [
        each._replace(version=each.version if VERSION.fullmatch(each.version or "") else "")._asdict()
        for each in sorted(counts, key=lambda each: -each.unknown - each.unreadable)[:MAX_ENTRIES]
        if each.read
    ]
    return not entries or _post(connection, {"user": user, "transcripts": entries}, timeout)


def report_obstacles(
    connection: Connection,
    user: str,
    *,
    agent: str,
    found: Mapping[str, Obstacle | None],
    memory: Path,
    timeout: float = 1,
) -> bool:
    """None clears an experiment's obstacle. `memory` spares a request where the server knows it all."""
    said, now = _remembered(memory), time.time()
    due = {}
    for experiment, obstacle in found.items():
        entry = {"experiment": experiment, "agent": agent, **_fields(obstacle)}
        last = said.get(key := f"{agent} {experiment}")
        is_known = last and last["entry"] == entry and 0 < last["until"] - now <= REPEAT_SECONDS
        if (obstacle or last) and not is_known:
            due[key] = entry
    if not (due := dict(list(due.items())[:MAX_ENTRIES])):
        return True
    is_sent = _post(connection, {"user": user, "experiments": list(due.values())}, timeout)
    for key, entry in due.items():
        said[key] = {"entry": entry, "until": now + (REPEAT_SECONDS if is_sent else RETRY_SECONDS)}
        if is_sent and entry["cause"] is None:
            del said[key]
    with suppress(OSError):
        memory.parent.mkdir(parents=True, exist_ok=True)
        memory.write_text(json.dumps(dict(list(said.items())[-MAX_ENTRIES:])), encoding="utf-8")
    return is_sent


def report_finding(connection: Connection, user: str, agent: str, experiment: str, found: Obstacle) -> bool:
    entry = {"experiment": experiment, "agent": agent, **_fields(found)}
    return _post(connection, {"user": user, "experiments": [entry]}, timeout=5)


def _fields(obstacle: Obstacle | None) -> dict[str, Any]:
    if obstacle is None:
        return {"cause": None}
    return obstacle._replace(
        cause=obstacle.cause if obstacle.cause in CAUSES else "other",
        name=obstacle.name if _NAME.fullmatch(obstacle.name or "") else "",
    )._asdict()


def _remembered(memory: Path) -> dict[str, dict[str, Any]]:
    try:
        saved = json.loads(memory.read_bytes())
        return {key: {"entry": each["entry"], "until": float(each["until"])} for key, each in saved.items()}
    except (*FAILURES, AttributeError):
        return {}


def _post(connection: Connection, report: dict[str, Any], timeout: float) -> bool:
    try:
        connection.ask("/v1/reports", report, timeout=timeout)
    except FAILURES:
        return False
    return True
