"""The model calls in one usage object. A number that is not understood makes its call unpriced."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from abplatform.agents.labels import label, model_name
from abplatform.agents.usage.objects import get, members, snake_case, word
from abplatform.events import COMPACTION, CREDITS_PER_DOLLAR, MAX_OTHER_USAGE, MAX_TOKENS, tier_of

_MAX_DEPTH = 4
_INPUT, _OUTPUT = r"(?:prompt|input)_tokens?_details\.", r"(?:completion|output|candidates)_tokens?_details\."
# What each path in a usage object means. Anthropic and Bedrock count the cache beside the input.
_MEANINGS = {
    "input": "input_tokens",
    "whole_input": "prompt_tokens|prompt_token_count",
    "tool_input": "tool_use_prompt_token_count",
    "read_beside": "cache_read_input_tokens",
    "written_beside": "cache_(?:creation|write)_input_tokens",
    "read": rf"{_INPUT}(?:cached_tokens|cache_read)|cached_content_token_count|prompt_cache_hit_tokens"
    "|cached_tokens|cached_input_tokens|cache_read_tokens",
    "written": rf"{_INPUT}(?:cache_write_tokens|cache_creation(?:_tokens)?)|cache_write_tokens",
    "written_1h": r"(?:.*\.)?ephemeral_1h_input_tokens|cache_details\.1h_tokens|cache_write_1h_tokens",
    "output": "output_tokens|completion_tokens|candidates_token_count",
    "thoughts": "thoughts_token_count",
    "reasoning": rf"{_OUTPUT}(?:reasoning|thinking)(?:_tokens)?|reasoning(?:_output)?_tokens",
    "total": "total_tokens|total_token_count",
    "web_searches": rf"(?:server_tool_use(?:_details)?\.|{_INPUT})web_search_requests",
    "input_audio_tokens": rf"{_INPUT}audio(?:_tokens)?",
    "output_audio_tokens": rf"{_OUTPUT}audio(?:_tokens)?",
    "output_image_tokens": rf"{_OUTPUT}image_tokens",
    "dollars": r"cost|cost\.total_cost",
    "upstream_dollars": r"cost_details\.upstream_inference_cost",
    # These are free, or are parts of another count that cost what the rest of it does.
    "nothing": rf"(?:{_INPUT}|(?:cache|tool_use_prompt)_tokens_details\.)(?:text|image|video|document)_tokens"
    rf"|{_OUTPUT}(?:text|accepted_prediction|rejected_prediction)_tokens|prompt_cache_miss_tokens|requests"
    r"|(?:.*\.)?(?:ephemeral_5m_input|ttl_30m)_tokens|cache_details\.5m_tokens|cost(?:_details)?\..*"
    r"|server_tool_use\.(?:web_fetch|tool_search)_requests|.*_(?:time|ms)|request_usage_entries\..*",
}
_MEANING = re.compile("|".join(f"(?P<{meaning}>{paths})" for meaning, paths in _MEANINGS.items()))
_PRICED_APART = ("input_audio_tokens", "output_audio_tokens", "output_image_tokens")
_TIER_PREFIX = re.compile("^(?:on_demand|traffic_type|service_tier)_")  # as Google spells them
_SERVING = ("message", "fallback_message")


class Tokens(NamedTuple):
    """Input includes the cache, and output includes reasoning."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    cache_write_1h_tokens: int | None = None


class Call(NamedTuple):
    tokens: Tokens = Tokens()
    model: str | None = None
    name: str | None = None
    service_tier: str | None = None
    web_searches: int | None = None
    other_usage: Mapping[str, float] | None = None
    credits: float | None = None

    def with_usage(self, amounts: Mapping[str, float]) -> Call:
        every = list({**(self.other_usage or {}), **amounts}.items())
        return self._replace(other_usage=dict(every[:MAX_OTHER_USAGE])) if amounts else self

    def fields(self) -> dict[str, Any]:
        """As a model_call event has them."""
        fields = self._asdict()
        fields.update(fields.pop("tokens")._asdict())
        return {name: value for name, value in fields.items() if value is not None}


def calls_in(usage: Mapping[Any, Any]) -> list[Call]:
    """The request itself, then each of Anthropic's iterations that its counts leave out."""
    field = usage.get
    tier = field("service_tier") or field("serviceTier"), field("traffic_type") or field("trafficType")
    place = (*tier, field("inference_geo"))
    first = _call(usage, vendor_tier(*place, field("speed")))
    iterations = field("iterations")
    if not iterations or (len(iterations) == 1 and _type(iterations[0]) == "message"):
        return [first]

    serving = next((_model(each) for each in iterations if _type(each) == "fallback_message"), None)
    own, others = [], []
    for iteration in iterations:
        kind, model = _type(iteration), _model(iteration)
        call = _call(members(iteration), vendor_tier(*place))._replace(model=model)
        if kind == COMPACTION:
            others.append(call._replace(name=COMPACTION, service_tier=first.service_tier))
        elif kind == "advisor_message":
            others.append(call._replace(name="advisor").with_usage({} if model else {"unnamed_advisor": 1}))
        elif kind not in _SERVING:
            others.append(call.with_usage({f"iterations.{label(kind)}": 1}))
        elif serving and model != serving:
            # Declined before any output, it is billed or not by a reason that the usage does not give.
            is_billed = call.tokens.output_tokens
            others.append(call._replace(name="declined").with_usage({} if is_billed else {"declined": 1}))
        else:
            own.append(call)
    served, reported = _sum(own), _sum([first])
    if others and reported.input_tokens == _sum([*own, *others]).input_tokens:
        first = first._replace(tokens=served)  # LiteLLM adds all iterations up, whatever their models
    elif (served.input_tokens or 0) > (reported.input_tokens or 0):
        # After an advisor, the request's own input may be that of its first iteration alone.
        rest = Tokens(*(max((whole or 0) - (part or 0), 0) for whole, part in zip(served, reported)))
        others.append(Call(rest, name="continuation", service_tier=first.service_tier))
    return [first, *(call if first.credits is None else call._replace(credits=0) for call in others)]


def _sum(calls: list[Call]) -> Tokens:
    return Tokens(*(sum(filter(None, counts)) for counts in zip(Tokens(), *(call.tokens for call in calls))))


def vendor_tier(*values: object) -> str | None:
    return _vendor_tier(*[value if type(value) is str else value and word(value) for value in values])


@lru_cache(maxsize=256)
def _vendor_tier(*words: str | None) -> str | None:
    return tier_of(*(label(_TIER_PREFIX.sub("", each.lower())) or "unreadable" for each in words if each))


def _type(iteration: object) -> str | None:
    return word(get(iteration, "type"))


def _model(iteration: object) -> str | None:
    return model_name(get(iteration, "model"))


def _call(usage: Mapping[Any, Any], tier: str | None) -> Call:
    known: dict[str, Any] = {}
    other: dict[str, float] = {}
    _collect(usage, "", known, other)
    amount = known.get
    read, written = amount("read_beside", amount("read")), amount("written_beside", amount("written"))
    if (whole := amount("whole_input")) is not None:
        whole += amount("tool_input", 0)
    elif (whole := amount("input")) is not None and "read" not in known and "written" not in known:
        whole += (read or 0) + (written or 0)
    output = amount("output", 0) + amount("thoughts", 0) if "output" in known or "thoughts" in known else None
    if whole is not None and (beyond := amount("total", 0) - whole - (output or 0)) > 0:
        if beyond == amount("reasoning"):  # xAI's output leaves it out
            output = (output or 0) + beyond
        else:
            other["tokens_beyond_input_and_output"] = beyond
    for_an_hour = min(known["written_1h"], written or 0) if "written_1h" in known else None
    for name in _PRICED_APART:
        if amount(name):
            other[name] = known[name]
    # A gateway gives 0 for a model that it does not know. With a team's own key, `cost` is only its fee.
    dollars = amount("dollars", 0) + (amount("upstream_dollars", 0) if usage.get("is_byok") else 0)
    tokens = Tokens(whole, output, read, written, for_an_hour)
    credits = dollars * CREDITS_PER_DOLLAR or None
    return Call(tokens, None, None, tier, amount("web_searches") or None, None, credits).with_usage(other)


def _collect(holder: Mapping[Any, Any], prefix: str, known: dict[str, Any], other: dict[str, float]) -> None:
    for name, value in holder.items():
        if value is None:
            continue
        path, meaning = _path_and_meaning(prefix, name)
        if type(value) is int or (type(value) is not bool and isinstance(value, (int, float))):
            if meaning and 0 <= value <= MAX_TOKENS:
                known[meaning] = value
            elif value:
                other[path] = value if 0 < value <= MAX_TOKENS else 1
        elif isinstance(value, (str, bool)) or (type(value) is not dict and word(value)):
            if meaning not in (None, "nothing") or path.endswith(("tokens", "cost")):
                other[path] = 1
        elif path != "iterations" and prefix.count(".") < _MAX_DEPTH:
            parts = dict(map(_part, value)) if isinstance(value, (list, tuple)) else members(value)
            _collect(parts, f"{path}.", known, other)


def _part(entry: object) -> tuple[str, object]:
    """Gemini lists tokens by modality, and Bedrock its cache writes by lifetime."""
    if kind := word(get(entry, "modality") or get(entry, "ttl")):
        return f"{kind}_tokens", get(entry, "token_count") or get(entry, "input_tokens")
    return "entry", entry


@lru_cache(maxsize=1024)
def _path_and_meaning(prefix: str, name: object) -> tuple[str, str | None]:
    path = prefix + (label(snake_case(name)) or "unreadable")
    match = _MEANING.fullmatch(path)
    return path, match.lastgroup if match else None
