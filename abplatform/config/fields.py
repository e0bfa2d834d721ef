"""Field types that the definition files share. Files hand them each value as it was typed."""

import re
import unicodedata
from datetime import date, datetime
from typing import Annotated, Any

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainSerializer,
    PlainValidator,
    WithJsonSchema,
    model_validator,
)

from abplatform import clock
from abplatform.config.dates import evident_order, parse_moment
from abplatform.errors import InputError, quote, unknown
from abplatform.text import clean_text

_TIME_UNITS = {
    "second": clock.SECOND,
    "minute": clock.MINUTE,
    "hour": clock.HOUR,
    "day": clock.DAY,
    "week": 7 * clock.DAY,
}
Place = tuple[str | int, ...]
SCALAR_SCHEMA = {"type": ["string", "number", "boolean"]}


class PlacedError(InputError):
    """A mistake at a path of keys below the part of the file that was being checked."""

    def __init__(self, message: str, *place: str | int) -> None:
        super().__init__(message)
        self.place: Place = place


class Definition(BaseModel):
    """A mapping in a file. A key with no value counts as left out."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        for key in given:
            if key not in cls.model_fields:
                raise PlacedError(unknown("key", key, cls.model_fields), key)
        return {key: value for key, value in given.items() if value is not None}


def keyword(*words: str) -> BeforeValidator:
    """Accept one of a few words, in any letter case."""

    def check(given: object) -> str:
        word = str(given).strip().lower()
        if word not in words:
            raise InputError(unknown("value", given, words))
        return word

    return BeforeValidator(check)


def as_list(given: object) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def parse_percent(given: object) -> float:
    """Read "5%" as 0.05. A bare 5 or 0.5 could mean two things, so the sign is required."""
    text = unicodedata.normalize("NFKC", str(given)).strip()
    if match := re.fullmatch(r"(\d{1,6}(?:[.,]\d{1,9})?) ?%|0", text):
        return float((match[1] or "0").replace(",", ".") + "e-2")
    raise InputError(f"{quote(given)} is not a percentage. Write it with its sign, like 5%")


def format_percent(share: float) -> str:
    return f"{share * 100:.9f}".rstrip("0").rstrip(".") + "%"


def _moment(given: object) -> datetime:
    moment = given if isinstance(given, date) else parse_moment(str(given).strip(), evident_order)
    if not 2000 <= moment.year < 3000:
        raise InputError(f"{quote(given)} is not between the years 2000 and 2999")
    return moment if isinstance(moment, datetime) else datetime(moment.year, moment.month, moment.day)


def _duration(given: object) -> int:
    match = re.fullmatch(r"(\d{1,8}(?:\.\d{1,3})?) ?([a-z]+)", str(given).strip().lower())
    for word, size in _TIME_UNITS.items():
        is_unit = match and match[2] != "ms" and word.startswith(match[2].removesuffix("s") or "s")
        if match and is_unit and float(match[1]) * size <= 366 * clock.DAY:
            return round(float(match[1]) * size / clock.SECOND) * clock.SECOND
    raise InputError(f"{quote(given)} is not a length of time up to a year. Write it like 30m, 12h or 2d")


def _name(given: object) -> str:
    if not (name := clean_text(given)):
        raise InputError("a name cannot be empty")
    return name


def _prose(given: object) -> str:
    if not isinstance(given, str):
        raise InputError("must be text. Put it in quotes")
    text = " ".join(unicodedata.normalize("NFC", given).split())
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in text):
        raise InputError(f"{quote(text)} holds a control character")
    return text


Name = Annotated[str, PlainValidator(_name), WithJsonSchema(SCALAR_SCHEMA)]
Prose = Annotated[str, BeforeValidator(_prose)]
Percent = Annotated[
    float,
    PlainValidator(parse_percent),
    PlainSerializer(format_percent),
    WithJsonSchema({"type": "string", "pattern": r"^[0-9]+([.,][0-9]+)? ?%$"}),
]
Moment = Annotated[
    datetime,
    PlainValidator(_moment),
    PlainSerializer(lambda moment: moment.isoformat()),
    WithJsonSchema({"type": "string"}),
]
Duration = Annotated[
    int,
    PlainValidator(_duration),
    PlainSerializer(lambda span: f"{span // clock.SECOND}s"),
    WithJsonSchema({"type": "string"}),
]
