"""What the launcher must know of a stock agent.

A knob is listed only if it can neither run code nor redirect a credential. Prompts are not among them:
whoever writes an agent's prompt can make it run anything.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from abplatform.agents.systems import SystemPath

ANY_OTLP_ENDPOINT = r"OTEL_EXPORTER_OTLP_(LOGS_|TRACES_|METRICS_)?ENDPOINT"
COMMON_CHORES = frozenset(
    {"auth", "login", "logout", "mcp", "plugin", "plugins", "skill", "skills", "hooks", "config", "sandbox"}
    | {"update", "upgrade", "install", "doctor", "completion"}
    | {"help", "version", "sessions", "models", "logs"}
)


class Telemetry(NamedTuple):
    """Settings are named as in `Setting`."""

    switches: Mapping[str, str]  # what turns it on, with content logging off, whatever the collector
    towards: Callable[[str, str], Mapping[str, str]]  # all that sends it to this URL, with this header
    endpoint: str  # the variable that takes a collector's URL, if there is one
    own_collector: str  # a pattern that shows a user's collector, in a variable, an argument or a file
    files: tuple[str, ...] = ()  # where the user's settings can be
    managed_files: tuple[SystemPath, ...] = ()  # where an administrator's can be
    file_flag: str | None = None  # the flag that names another such file


class Transcripts(NamedTuple):
    """Where an agent keeps its conversations, and how a command line picks one without its id."""

    home: str
    home_variable: str  # which takes the place of `home`
    pattern: str  # a glob, in which `id` is the start of a conversation's id
    latest: frozenset[str]  # the arguments that pick the folder's latest conversation
    any_folder: str | None = None  # the argument that widens that choice
    are_numbered: bool = False  # in the order that they began, which then also says which is the latest


class Agent(NamedTuple):
    command: str
    client: str  # the name that its events carry
    knobs: tuple[tuple[str, ...], ...]  # each knob's spellings. The model comes first, then any effort
    resuming: frozenset[str]  # the arguments that go on with an earlier conversation
    transcripts: Transcripts
    telemetry: Telemetry
    chores: frozenset[str] = COMMON_CHORES  # the subcommands that hold no conversation
    config_flags: tuple[str, ...] = ()  # those that take `key=value`
    file_flags: frozenset[str] = frozenset()  # those that name a file or a folder, which must be there

    def spellings_of(self, name: str) -> tuple[str, ...]:
        """Every way to set the same thing. Empty if it is no known knob."""
        return next((knob for knob in self.knobs if name in knob), ())


def each(*names: str) -> Iterator[tuple[str]]:
    """Knobs that have one spelling."""
    return zip(names)
