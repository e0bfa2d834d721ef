"""What a variant may change in a request. No address, key, header or prompt is among the settings."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from abplatform.agents.labels import label, model_name
from abplatform.client.gateway.bodies import Api, Body
from abplatform.errors import InputError, unknown
from abplatform.events import GATEWAY

FOR_MODELS = "for_models"
MIN_THINKING_BUDGET = 1024


class Setting(NamedTuple):
    wanted: str
    is_valid: Callable[[Any], object]
    paths: Mapping[Api, str]  # in the APIs that have it


def _paths(messages: str, responses: str, chat: str, gemini: str) -> dict[Api, str]:
    gemini = gemini and f"generationConfig.{gemini}"
    paths: dict[Api, str] = {"messages": messages, "responses": responses, "chat": chat, "gemini": gemini}
    return {api: path for api, path in paths.items() if path}


SETTINGS = {
    "model": Setting("the name of one of the proxy's models", lambda v: v and model_name(v) == v, {}),
    "effort": Setting(
        "a word such as low",
        label,
        _paths("output_config.effort", "reasoning.effort", "reasoning_effort", ""),
    ),
    "thinking_budget": Setting(
        f"a number of tokens from {MIN_THINKING_BUDGET} up",
        lambda v: type(v) is int and v >= MIN_THINKING_BUDGET,
        _paths("thinking", "", "", "thinkingConfig.thinkingBudget"),
    ),
    "max_tokens": Setting(
        "a number of tokens",
        lambda v: type(v) is int and v > 0,
        _paths("max_tokens", "max_output_tokens", "max_completion_tokens", "maxOutputTokens"),
    ),
    "temperature": Setting(
        "a number from 0 to 2",
        lambda v: type(v) in (int, float) and 0 <= v <= 2,
        _paths("temperature", "temperature", "temperature", "temperature"),
    ),
    "verbosity": Setting("a word such as low", label, _paths("", "text.verbosity", "verbosity", "")),
    "service_tier": Setting(
        "a word such as flex", label, _paths("service_tier", "service_tier", "service_tier", "")
    ),
}


class SettingError(InputError):
    def __init__(self, message: str, name: str = "") -> None:
        super().__init__(message)
        self.name = name


class Change(NamedTuple):
    for_models: tuple[str, ...] = ()  # names, in which * stands for anything
    settings: Mapping[str, Any] = {}

    @property
    def model(self) -> str | None:
        return self.settings.get("model")

    def is_for(self, model: str) -> bool:
        return any(model == name or fnmatchcase(model, name) for name in self.for_models)


def part_of(value: object) -> dict[str, Any] | None:
    """What a variant's value has for the gateway. Anything but a mapping there is a harness's own word."""
    part = value.get(GATEWAY) if isinstance(value, dict) else None
    return part if isinstance(part, dict) else None


def read_change(part: Mapping[str, Any] | None) -> Change:
    if part is None:
        return Change()
    settings = {name: value for name, value in part.items() if name != FOR_MODELS}
    for name, value in settings.items():
        if name not in SETTINGS:
            raise SettingError(unknown("setting", name, [FOR_MODELS, *SETTINGS]), name)
        if not SETTINGS[name].is_valid(value):
            raise SettingError(f"{name} must be {SETTINGS[name].wanted}.", name)
    names = [given] if isinstance(given := part.get(FOR_MODELS), str) else given
    if not (isinstance(names, list) and names and all(name and isinstance(name, str) for name in names)):
        raise SettingError(f"{FOR_MODELS} must list the models whose calls are to change.")
    return Change(tuple(names), settings)


def changed_fields(body: Body, settings: Mapping[str, Any], most_output: int | None) -> dict[str, Any]:
    """The top-level fields to replace. The body itself is left as it is."""
    fields = {"model": settings["model"]} if "model" in settings else {}
    paths = {name: path for name, setting in SETTINGS.items() if (path := setting.paths.get(body.api))}
    if body.api == "chat" and "max_tokens" in body.fields:
        paths["max_tokens"] = "max_tokens"
    wanted = {name: value for name, value in settings.items() if name in paths}
    limit = wanted.get("max_tokens") or _at(body.fields, paths["max_tokens"])
    if limit and most_output and limit > most_output:
        limit = wanted["max_tokens"] = most_output
    if body.api == "messages" and not wanted.keys().isdisjoint(("thinking_budget", "max_tokens")):
        thinking = body.fields.get("thinking") or {"type": "disabled"}
        budget = wanted.pop("thinking_budget", thinking.get("budget_tokens"))
        # Anthropic refuses a budget that is not below the limit.
        if budget and thinking["type"] != "disabled":
            if limit <= MIN_THINKING_BUDGET:
                limit = wanted["max_tokens"] = MIN_THINKING_BUDGET + 1
            wanted["thinking_budget"] = {
                **thinking,
                "type": "enabled",
                "budget_tokens": min(budget, limit - 1),
            }
    for name, value in wanted.items():
        top, *rest = paths[name].split(".")
        fields[top] = _with(fields.get(top, body.fields.get(top)), rest, value)
    return fields


def _at(holder: Any, path: str) -> Any:
    for name in path.split("."):
        holder = (holder or {}).get(name)
    return holder


def _with(holder: Any, path: list[str], value: object) -> Any:
    if not path:
        return value
    return {**(holder or {}), path[0]: _with((holder or {}).get(path[0]), path[1:], value)}
