"""How the experiment file writes a guardrail's margin and a condition of targeting."""

import re
from typing import Annotated, Literal

from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

from abplatform.config.fields import SCALAR_SCHEMA, as_list, format_percent, parse_percent
from abplatform.config.versions import looks_like_range, parse_range
from abplatform.errors import InputError, quote


def _margin(given: object) -> float | Literal["watch"] | None:
    if given is None:
        raise InputError("needs a margin, like 5%, or the word watch or off")
    if (word := str(given).strip().lower()) == "watch":
        return "watch"
    return None if word in ("off", "false") else float(parse_percent(given))


Margin = Annotated[
    float | Literal["watch"] | None,
    PlainValidator(_margin),
    PlainSerializer(lambda margin: format_percent(margin) if isinstance(margin, float) else margin or "off"),
    WithJsonSchema({"anyOf": [{"type": "string", "pattern": "%$"}, {"enum": ["watch", "off", False]}]}),
]


def _condition(given: object) -> list[str] | str:
    if isinstance(given, str) and looks_like_range(given.strip()):
        parse_range(given)
        return given
    if isinstance(given, str) and re.search(r",|^v?[\d.]+\.[x*]$", given):
        raise InputError(
            f"{quote(given)} would be read as a single value. "
            'Write a list, like [cli, app], or a range, like ">=1 <2"'
        )
    values = as_list(given)
    if not values or not all(isinstance(value, str) for value in values):
        raise InputError('must be a list of values, like [cli, app], or a version range, like ">=1.2 <2"')
    if any(looks_like_range(value) for value in values):
        raise InputError('a version range cannot be in a list. Write it without brackets, like ">=1.2 <2"')
    return [value.lower() if value.lower() in ("true", "false") else value for value in values]


Condition = Annotated[
    list[str] | str,
    PlainValidator(_condition),
    WithJsonSchema({"anyOf": [SCALAR_SCHEMA, {"type": "array", "items": SCALAR_SCHEMA}]}),
]
