"""The stock agents, their tuning knobs, and what a variant's value asks of them.

Only knobs that can neither run code nor redirect a credential are listed. Prompts are not among them:
whoever writes an agent's prompt can make it run anything.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from abplatform.text import scalar_text

CONFIG_FLAGS = ("-c", "--config")  # Codex's `-c key=value`, which is spelled here as "-c key"


class Agent(NamedTuple):
    command: str
    client: str  # the name that its events carry
    knobs: tuple[tuple[str, ...], ...]  # each knob's spellings: flags and environment variables

    def spellings_of(self, name: str) -> tuple[str, ...]:
        """Every way to set the same thing. Empty if it is no known knob."""
        return next((knob for knob in self.knobs if name in knob), ())


def _each(*names: str) -> Iterator[tuple[str]]:
    return zip(names)


# An agent's first knob is its model, and its second, except for Gemini, its effort.
AGENTS = {
    "claude": Agent(
        "claude",
        "claude-code",
        (
            ("--model", "ANTHROPIC_MODEL"),
            ("CLAUDE_CODE_EFFORT_LEVEL", "--effort"),
            *_each("CLAUDE_CODE_SUBAGENT_MODEL", "CLAUDE_CODE_MAX_OUTPUT_TOKENS", "MAX_THINKING_TOKENS"),
            *_each(
                "BASH_MAX_OUTPUT_LENGTH", "MAX_MCP_OUTPUT_TOKENS", "CLAUDE_CODE_FILE_READ_MAX_OUTPUT_TOKENS"
            ),
            *_each("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE", "ENABLE_PROMPT_CACHING_1H", "--autocompact"),
            *_each("--max-turns", "--max-budget-usd", "--fallback-model"),
        ),
    ),
    "copilot": Agent(
        "copilot",
        "copilot-cli",
        (
            ("COPILOT_MODEL", "--model"),
            ("--reasoning-effort", "--effort"),
            ("--auto-tier", "COPILOT_AUTO_TIER"),
            *_each("--context", "--max-ai-credits", "COPILOT_PROVIDER_MAX_OUTPUT_TOKENS"),
        ),
    ),
    "codex": Agent(
        "codex",
        "codex",
        (
            ("-c model", "--model", "-m"),
            *_each("-c model_reasoning_effort", "-c model_verbosity", "-c model_reasoning_summary"),
            *_each("-c tool_output_token_limit", "-c model_auto_compact_token_limit"),
        ),
    ),
    "gemini": Agent("gemini", "gemini-cli", (("--model", "-m", "GEMINI_MODEL"),)),
}


class Setting(NamedTuple):
    name: str  # a variable, a flag, "-c key", or a stray word
    value: str | None

    @property
    def is_argument(self) -> bool:
        return self.name.startswith("-")


def settings_in(value: object, agent: Agent) -> list[Setting]:
    """What a variant's value asks of one agent: its part for all agents, then its part for this one."""
    if not isinstance(value, dict):
        return []
    own = [
        part
        for key in dict.fromkeys((agent.command, agent.client))
        if isinstance(part := value.get(key), dict)
    ]
    settings = []
    for part in (value, *own):
        if isinstance(env := part.get("env"), dict):
            settings += [Setting(name.lstrip("-"), scalar_text(given)) for name, given in env.items()]
        if isinstance(args := part.get("args"), list):
            settings += parse_arguments([scalar_text(word) or "" for word in args], agent)
    for part in own:
        for word, knob in zip(("model", "effort"), agent.knobs, strict=False):
            if word in part:
                settings.append(Setting(knob[0], scalar_text(part[word])))
    return list({agent.spellings_of(setting.name) or setting.name: setting for setting in settings}.values())


def parse_arguments(words: Sequence[str], agent: Agent) -> list[Setting]:
    """Pair each flag with its value. A word that follows no flag comes back with no value."""
    settings: list[Setting] = []
    for word in words:
        if word == "--":
            break
        if word.startswith("--"):
            name, equals, value = word.partition("=")
            settings.append(Setting(name, value if equals else None))
        elif word.startswith("-"):
            settings.append(Setting(word[:2], word[2:].removeprefix("=") or None))
        elif settings and settings[-1].is_argument and settings[-1].value is None:
            settings[-1] = Setting(settings[-1].name, word)
        else:
            settings.append(Setting(word, None))
    return [
        _config_setting(s) if agent.command == "codex" and s.name in CONFIG_FLAGS else s for s in settings
    ]


def _config_setting(setting: Setting) -> Setting:
    key, _, value = (setting.value or "").partition("=")
    return Setting(f"-c {key.strip()}", value.strip().strip("\"'"))


def intended_models(value: object) -> list[str]:
    """The models that a variant's value names, for any agent or under a plain `model` key."""
    named = [value.get("model")] if isinstance(value, dict) else []
    for agent in AGENTS.values():
        named += [setting.value for setting in settings_in(value, agent) if setting.name in agent.knobs[0]]
    return list(dict.fromkeys(name for name in named if name and isinstance(name, str)))


def is_model(reported: str, intended: str) -> bool:
    """An alias such as `haiku` fits any model with that word. A full name fits itself at any date."""
    reported, intended = _plain_model(reported), _plain_model(intended)
    if intended.isalpha():
        return intended in reported.split("-")
    return reported == intended or reported.endswith(f"-{intended}")


def _plain_model(name: str) -> str:
    dashed = re.sub(r"[^a-z0-9]+", "-", re.sub(r"\[.*\]$", "", name.lower()))
    return re.sub(r"(-\d{4}-?\d\d-?\d\d|-latest)?(-v\d-\d)?$", "", dashed, count=1)
