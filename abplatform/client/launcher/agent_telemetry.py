"""Switch a stock agent's telemetry on, with content logging off, and keep a collector that the user has."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from abplatform.agents.agent import Agent
from abplatform.agents.own_files import read_text
from abplatform.agents.settings import Setting, parse_arguments
from abplatform.client.connection import Connection


def has_own_collector(agent: Agent, arguments: Sequence[str], connection: Connection) -> bool:
    telemetry = agent.telemetry
    if connection.url.rstrip("/") == os.getenv(telemetry.endpoint, "").rstrip("/"):
        return False
    texts = [
        f"{name}={value}"
        for name, value in os.environ.items()
        if value and name.startswith(("OTEL_", f"{agent.command.upper()}_"))
    ]
    texts += [word for word in arguments if word.startswith(("{", "otel."))]
    named = [value or "" for name, value in parse_arguments(arguments, agent) if name == telemetry.file_flag]
    paths = [Path(os.path.expanduser(os.path.expandvars(name))) for name in (*telemetry.files, *named)]  # noqa: PTH111 (Path raises with no home)
    for path in (*paths, *(file.here() for file in telemetry.managed_files)):
        texts += [line for line in read_text(path).splitlines() if not line.lstrip().startswith(("#", "//"))]
    return any(re.search(telemetry.own_collector, text) for text in texts)


def telemetry_settings(agent: Agent, connection: Connection | None) -> list[Setting]:
    """With no connection, the user's own collector and every choice of theirs stay as they are."""
    if connection is None:
        return [
            Setting(*switch) for switch in agent.telemetry.switches.items() if switch[0] not in os.environ
        ]
    url, header = connection.url.rstrip("/"), f"Authorization=Bearer {connection.key.strip()}"
    return [Setting(*setting) for setting in agent.telemetry.towards(url, header).items()]
