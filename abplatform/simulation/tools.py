"""The tools that a simulated agent calls. The mix and the sizes are made up."""

from collections.abc import Mapping
from typing import NamedTuple


class Tool(NamedTuple):
    name: str
    kind: str | None
    median_tokens: int
    median_seconds: float
    attributes: Mapping[str, object] = {}

    @property
    def is_noisy(self) -> bool:
        return self.attributes.get("command") in ("test", "build", "install", "lint")


def _command(category: str, median_tokens: int, median_seconds: float) -> Tool:
    return Tool("shell", "shell", median_tokens, median_seconds, {"command": category})


VIEW = Tool("view", "read", 900, 0.05)
EDIT = Tool("edit", "edit", 90, 0.04)
SEARCH = Tool("search", "search", 350, 0.3)
BUILD = _command("build", 800, 8)
SUBAGENT = Tool("subagent", "subagent", 900, 0)
READ_JOB = Tool("read_job", None, 300, 0.01, {"background": True})
JOB_NEWS = Tool("job_news", None, 300, 0.01)  # the same output, handed over unasked
# Each with its share of calls, in percent.
MIX = (
    (VIEW, 28),
    (EDIT, 22),
    (SEARCH, 13),
    (_command("test", 900, 9), 10),
    (BUILD, 4),
    (_command("lint", 300, 4), 3),
    (_command("install", 1600, 12), 1),
    (_command("read", 700, 0.1), 6),
    (_command("other", 200, 1), 9),
    (Tool("other", None, 1100, 2, {"mcp": True}), 4),
)
TOOLS, SHARES = zip(*MIX, strict=True)
