"""Attributes that look like cost or tokens. Those that no adapter reads are never passed over in silence."""

import re
from collections.abc import Collection, Iterable
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from abplatform.agents.labels import label
from abplatform.agents.otlp.records import Record
from abplatform.agents.usage.objects import snake_case
from abplatform.errors import InputError
from abplatform.events import MAX_OTHER_USAGE, MAX_TOKENS
from abplatform.text import MAX_TEXT_LENGTH

USAGE_METRICS = ("token.usage", "token_usage", "cost.usage", "input_tokens")
_MOST_REMEMBERED, _LONGEST_REMEMBERED = 512, 4000  # kinds of record, and the characters in the names of one


def _any_word(words: str) -> re.Pattern[str]:
    return re.compile(rf"(?:^|[._-])(?:{words})(?:$|[._-])")


_COST = _any_word("costs?|usd|dollars|cents|credits?|aiu")
_TOKENS = _any_word("tokens|token_(?:count|usage)|usage_details|web_search_requests")
_BILLED = _any_word("in|out|input|output|prompt|completion|cached?|total|usage|used|billed|billable")
_USAGE = re.compile(r"(?:gen_ai|llm|ai|anthropic|openai)\.(?:(?:aggregated_)?usage|token_count)\.")
# Settings, speeds and sizes, and parts of a count that cost what the rest of it does.
_NO_CHARGE = _any_word(
    r"max|limit|budget|threshold|remaining|balance|window|per|ms|duration|latency|before|after|saved"
    r"|established|reasoning|thinking|thoughts|count_tokens|multiplier|settings|ratio"
    r"|(?<=gen_ai\.)request|(?:context|estimated|definition|result)_tokens|messages|arguments|parameters"
)
_SETTING = _any_word("max|limit|budget|experimental")


class UnreadUsageError(InputError):
    def __init__(self, client: str, record: Record, names: Iterable[str]) -> None:
        advice = "Send it on the span of a model call, as gen_ai.usage.* or, in dollars, as llm.cost.total."
        super().__init__(
            f"A {record.kind} from {client} has cost or tokens that were not counted: "
            f"{', '.join(islice(names, 4))}. {advice}"
        )


class _Suspect(NamedTuple):
    name: str
    is_count: bool  # or else a cost
    is_clear: bool  # even outside a model call of a stock agent, which logs many sizes in tokens


_remembered: dict[tuple[str, ...], tuple[_Suspect, ...]] = {}


def unread(
    record: Record, read: Collection[str], *, is_call: bool, is_stock: bool = False
) -> dict[str, float]:
    """The amounts above 0 in attributes other than those that are `read`, by names that can be stored."""
    if (suspects := _remembered.get(names := tuple(record.attributes))) is None:
        suspects = _suspects(names)
    amounts: dict[str, float] = {}
    for name, is_count, is_clear in suspects:
        if name in read or (is_stock and not (is_call or is_clear)) or len(amounts) == MAX_OTHER_USAGE:
            continue
        if (amount := _amount(record, name)) and not (is_call and is_count and _repeats(record, name, read)):
            amounts[label(name[-64:]) or "unreadable"] = amount
    return amounts


def is_summary(record: Record) -> bool:
    """Whether a record that is not read says that a model was used."""
    if record.kind == "point":
        return bool(record.value and record.name.endswith(USAGE_METRICS))
    return bool(record.number("gen_ai.usage.input_tokens"))


def is_usage(name: str) -> bool:
    return bool(_USAGE.match(name))


def _amount(record: Record, name: str) -> float | None:
    if (number := record.number(name)) is not None:
        return number if 0 <= number <= MAX_TOKENS else 1
    # Such as "$0.30", or a usage object as JSON.
    return 1 if re.match(r"\s*[{$€£\d].*?[1-9]", (record.raw(name) or "")[:200], re.DOTALL) else None


def _repeats(record: Record, name: str, read: Collection[str]) -> bool:
    """An application often copies a count under a name of its own."""
    return not is_usage(name) and (record.number(name) or -1) in map(record.number, read)


def _suspects(names: tuple[str, ...]) -> tuple[_Suspect, ...]:
    found = tuple(_Suspect(name, *kind) for name in names if (kind := _kind(name[:MAX_TEXT_LENGTH])))
    if len(_remembered) >= _MOST_REMEMBERED:
        _remembered.clear()
    if sum(map(len, names)) <= _LONGEST_REMEMBERED:
        _remembered[names] = found
    return found


@lru_cache(maxsize=4096)
def _kind(name: str) -> tuple[bool, bool] | None:
    words = snake_case(name)
    if is_usage(name):
        return None if _SETTING.search(words) or "reasoning" in words else (not _COST.search(words), True)
    if _COST.search(words):
        return None if _NO_CHARGE.search(words) else (False, True)
    is_count = _TOKENS.search(words) and not _NO_CHARGE.search(words)
    return (True, bool(_BILLED.search(words))) if is_count else None
