"""How an event's texts, counts and objects are checked and spelt, each by itself."""

import json
from collections.abc import Mapping
from typing import Annotated

from pydantic import Field, PlainValidator, Tag

from abplatform.errors import InputError, quote
from abplatform.events import MAX_OTHER_USAGE, MAX_TOKENS, tier_of
from abplatform.text import MAX_ATTRIBUTES, MAX_TEXT_LENGTH, clean_text, scalar_text


def required_text(value: object) -> str:
    if not (text := clean_text(value)):
        raise InputError("is empty")
    return text


def optional_text(value: object) -> str | None:
    return None if value is None else clean_text(value) or None


def _token_count(value: object) -> int | None:
    if type(value) is float and value.is_integer():
        value = int(value)
    if value is not None and (type(value) is not int or not 0 <= value <= MAX_TOKENS):
        raise InputError(f"must be a whole number from 0 to {MAX_TOKENS:,}")
    return value


def stored_json(entries: Mapping[str, object]) -> str | None:
    """The one spelling of an object in a column, so that equal objects are equal texts."""
    return json.dumps(entries, ensure_ascii=False, sort_keys=True) if entries else None


def encode_attributes(attributes: object) -> str | None:
    if attributes is None:
        return None
    if not isinstance(attributes, dict):
        raise InputError("must be an object")
    if len(attributes) > MAX_ATTRIBUTES:
        raise InputError(f"has more than {MAX_ATTRIBUTES} entries")
    texts = {}
    for name, value in attributes.items():
        if value is None:
            continue
        if (text := scalar_text(value)) is None:
            raise InputError(f"{quote(name)} must be text, a finite number or a boolean: nothing nests here")
        texts[required_text(name)] = clean_text(text)
    return stored_json(texts)


def service_tier(value: object) -> str | None:
    return tier_of(optional_text(value))


def other_usage(amounts: object) -> str | None:
    if amounts is None:
        return None
    if not isinstance(amounts, dict) or len(amounts) > MAX_OTHER_USAGE:
        raise InputError(f"must be an object of at most {MAX_OTHER_USAGE} names, each with an amount")
    for name, amount in amounts.items():
        if amount is not None and (type(amount) not in (int, float) or not 0 <= amount <= MAX_TOKENS):
            raise InputError(f"{quote(name)} must be a number from 0 to {MAX_TOKENS:,}")
    used = {required_text(name): n if n % 1 else int(n) for name, n in amounts.items() if n}
    return stored_json(used)


# What needs no cleaning is checked without a call into Python. All else goes on to the validator.
PLAIN_TEXT = r"^[!-~]+$"
PLAIN = "plain"
_PlainText = Annotated[str, Field(strict=True, max_length=MAX_TEXT_LENGTH, pattern=PLAIN_TEXT), Tag(PLAIN)]
_PlainCount = Annotated[int, Field(strict=True, ge=0, le=MAX_TOKENS), Tag(PLAIN)]
_IN_ORDER = Field(union_mode="left_to_right")
Id = Annotated[_PlainText | Annotated[str, PlainValidator(required_text)], _IN_ORDER]
Text = Annotated[_PlainText | Annotated[str | None, PlainValidator(optional_text)], _IN_ORDER]
Tokens = Annotated[_PlainCount | Annotated[int | None, PlainValidator(_token_count)], _IN_ORDER]
