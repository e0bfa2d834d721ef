"""Changes that `abplatform new --change` can write, as a stock agent or a team's own harness makes them."""

import re
import shlex
from collections.abc import Mapping
from typing import NamedTuple

from abplatform.agents.stock import AGENTS
from abplatform.errors import InputError, quote, unknown
from abplatform.text import PLAIN_VALUE

# Claude Code compacts this far below the window that it is given, which must be 100,000 or more.
_CLAUDE_RESERVE, _CLAUDE_SMALLEST_WINDOW = 33_000, 100_000
# Each maker's small model. Codex starts no sub-agent on a model that is not in its own list.
SMALL_MODELS = {"claude": "claude-haiku-5-5", "codex": "gpt-6-luna"}


class Change(NamedTuple):
    title: str
    hypothesis: str  # `{}` stands for what `--to` gives
    variant: str
    flag: tuple[object, object]  # for a team's own harness, the two arms' values, or the key for `--to`
    knob_for: tuple[str, ...] = ()  # the stock agents that have a setting for it
    profiles: Mapping[str, str] = {}  # for the stock agents that need one
    needs: str | None = None  # what `--to` must give
    metrics: tuple[str, ...] = ("model_calls_per_task",)

    def suits(self, agent: str | None) -> bool:
        return agent is None or agent in self.knob_for or agent in self.profiles


CHANGES = {
    "longer-cache": Change(
        "Keep the cache for an hour",
        "A cache that lasts an hour saves more after pauses than its dearer writes cost.",
        "one-hour",
        ("5m", "1h"),
        knob_for=("claude",),
        metrics=("cache_hit_rate",),
    ),
    "compress-output": Change(
        "Compress noisy output",
        "Compressing install, build and test output cuts cost, with no rise in repeated work.",
        "compressed",
        ("off", "selective"),
        profiles=dict.fromkeys(AGENTS, "compress-output"),
        metrics=("model_calls_per_task", "recoveries_per_task"),
    ),
    "smaller-context": Change(
        "Halve the starting context",
        "A smaller starting context cuts the cost of every call, and the agent works just as well.",
        "smaller",
        ("full", "half"),
        # The last two cannot be given other instructions in place of the project's.
        profiles=dict.fromkeys(("claude", "codex"), "short-instructions")
        | dict.fromkeys(("copilot", "gemini"), "one-server-less"),
        metrics=("model_calls_per_task", "prompt_tokens_per_session"),
    ),
    "earlier-compaction": Change(
        "Compact long conversations earlier",
        "Compacting at {:,} tokens saves more than the compactions and the repeated reads cost.",
        "earlier",
        (None, "compact_at_tokens"),
        knob_for=("claude", "codex"),
        needs="a number of tokens, like 100000",
        metrics=("model_calls_per_task", "recoveries_per_task"),
    ),
    "batch-background": Change(
        "Batch background results",
        "Collecting background results together saves the model calls that only fetch one.",
        "batched",
        (False, True),
        profiles=dict.fromkeys(AGENTS, "no-polling"),
    ),
    "cheaper-subagents": Change(
        "Run sub-agents on a cheaper model",
        "Sub-agents do their work as well, and for less, on {}.",
        "cheaper",
        (None, "subagent_model"),
        knob_for=("claude", "codex"),
        needs="a model, like claude-haiku-5-5",
        metrics=("model_calls_per_task", "credits_per_successful_task"),
    ),
}


class Variants(NamedTuple):
    """One change, for one agent."""

    change: str
    to: str | None
    title: str
    hypothesis: str
    name: str
    control: object
    value: object
    metrics: tuple[str, ...]
    agent: str | None  # None for a team's own harness
    profile: str | None


def variants_for(name: str, agent: str | None, to: str | None) -> Variants:
    if name not in CHANGES:
        raise InputError(f"--change: {unknown('change', name, CHANGES)}")
    if agent is not None and agent not in AGENTS:
        raise InputError(f"--agent: {unknown('agent', agent, AGENTS)}")
    change = CHANGES[name]
    if not change.suits(agent):
        raise InputError(f"--agent: {agent} has no setting for {name}.")
    given = _given(name, to)
    (control, value), profile = change.flag, change.profiles.get(agent or "")
    if agent:
        control, value = {}, {agent: {"profile": profile} if profile else _knob(name, agent, given)}
    elif given:
        control, value = {}, {value: given}
    hypothesis = change.hypothesis.format(given)
    return Variants(
        name, to, change.title, hypothesis, change.variant, control, value, change.metrics, agent, profile
    )


def new_command(change: str, agent: str | None, to: str | None) -> str:
    """The start of the command that writes it."""
    options = {"--change": change, "--agent": agent, "--to": to}
    return shlex.join(
        ["abplatform", "new", *(word for pair in options.items() if pair[1] for word in map(str, pair))]
    )


def _given(name: str, to: str | None) -> int | str | None:
    if not (needs := CHANGES[name].needs):
        if to is not None:
            raise InputError(f"--to: {name} takes no value.")
        return None
    if to is None:
        raise InputError(f"{name} needs --to, with {needs}.")
    if name == "earlier-compaction":
        if re.fullmatch(r"[1-9][0-9]{3,6}", to):
            return int(to)
    elif PLAIN_VALUE.fullmatch(to):
        return to
    raise InputError(f"--to: {name} needs {needs}, and not {quote(to)}.")


def _knob(name: str, agent: str, to: int | str | None) -> dict[str, object]:
    if agent == "codex":
        key = "model_auto_compact_token_limit" if isinstance(to, int) else "agents.default_subagent_model"
        return {"args": ["-c", f"{key}={to}"]}
    if name == "longer-cache":
        return {"env": {"ENABLE_PROMPT_CACHING_1H": 1}}
    if not isinstance(to, int):
        return {"env": {"CLAUDE_CODE_SUBAGENT_MODEL": to}}
    if to < (least := _CLAUDE_SMALLEST_WINDOW - _CLAUDE_RESERVE):
        raise InputError(f"--to: Claude Code cannot compact sooner than at {least:,} tokens.")
    return {"args": ["--autocompact", to + _CLAUDE_RESERVE]}
