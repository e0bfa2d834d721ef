"""Decide which column of a table holds which field of an event."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from abplatform.config.dates import DateOrder
from abplatform.config.metric import ATTRIBUTE_PREFIX
from abplatform.errors import InputError, quote, unknown
from abplatform.event_checks import EVENT_FIELDS
from abplatform.events import CREDITS_PER_DOLLAR, RESULT_FIELDS, TOKEN_FIELDS
from abplatform.telemetry.tables.sources import FileError, Table
from abplatform.text import scalar_text

CostUnit = Literal["credits", "usd", "requests"]
DecimalMark = Literal["point", "comma"]

CREDITS_PER_REQUEST = 4.0
DERIVED_SUFFIX = " (as {})"  # of the name of a column that an export's declaration adds for a field
COUNT_FIELDS = (*TOKEN_FIELDS, "fresh_input_tokens")
NUMBER_FIELDS = (*COUNT_FIELDS, *RESULT_FIELDS, "web_searches", "credits", "duration_ms", "value")
SAVING_COLUMNS = ("tokens", "scope", "applied")
FIELDS = (
    *(
        name
        for name in EVENT_FIELDS
        if name not in ("attributes", "day", "user_is_pseudonym", "reporter", "other_usage")
    ),
    "fresh_input_tokens",
)

# Names that a column may have besides its field's own, best first.
_OTHER_NAMES = {
    "time": ("timestamp", "datetime", "created_at", "date", "day"),
    "user": ("user_id", "username", "login", "user_login"),
    "session": ("session_id", "conversation_id"),
    "id": ("event_id", "request_id"),
    "task": ("task_id",),
    "model": ("model_name",),
    "variant": ("arm",),
    "credits": ("ai_credits", "cost_usd", "usd", "requests_used", "premium_requests", "cost"),
    "input_tokens": ("prompt_tokens",),
    "output_tokens": ("completion_tokens",),
    "cache_read_tokens": ("cache_read_input_tokens", "cached_tokens", "cached_input_tokens"),
    "cache_write_tokens": ("cache_creation_tokens", "cache_creation_input_tokens"),
    "cache_write_1h_tokens": ("cache_creation_1h_tokens",),
}
_UNIT_WORDS: dict[CostUnit, str] = {"usd": r"usd|dollar|\$", "requests": "request", "credits": "credit|cents"}


@dataclass(frozen=True)
class ImportOptions:
    columns: Mapping[str, str] = field(default_factory=dict)  # field: column, A+B, or "" for none
    constants: Mapping[str, str] = field(default_factory=dict)
    signals: Mapping[str, str] = field(default_factory=dict)
    where: Mapping[str, list[str]] = field(default_factory=dict)
    cost_unit: CostUnit | None = None
    credits_per_request: float = CREDITS_PER_REQUEST
    date_order: DateOrder | None = None
    decimal_mark: DecimalMark | None = None
    skip_bad_rows: bool = False
    part: str | None = None  # the sheet, or the key of a JSON document, that holds the rows
    running_total: bool | None = None  # a row gives its session's usage so far. None asks, if in doubt
    ignored: Sequence[str] = ()  # columns
    words_for_no_cost: Mapping[str, float | None] = field(default_factory=dict)  # None: price the tokens
    rows_are_totals: bool = False  # of an hour or a day, though they have a time
    times_are_utc: bool = False  # where they have no offset

    def wanted_names(self) -> set[str]:
        named = [*self.columns.values(), *self.signals.values(), *self.where]
        parts = {plain(name) for text in named for name in (text, *text.split("+"))}
        return (parts | usual_names(FIELDS)) - {""}


@dataclass(frozen=True)
class Layout:
    """Columns are given by position. A field with several takes their sum."""

    fields: dict[str, list[int]]
    constants: dict[str, str]
    signals: dict[str, list[int]]
    where: dict[int, list[str]]
    cost_unit: CostUnit
    credits_per_unit: float

    @cached_property
    def positions(self) -> set[int]:
        """Of all columns that are read."""
        return {*self.where, *(n for at in (*self.fields.values(), *self.signals.values()) for n in at)}

    def is_chosen(self, cells: Sequence[Any]) -> bool:
        return all(self.matches(position, cells[position]) for position in self.where)

    def matches(self, position: int, cell: object) -> bool:
        return (scalar_text(cell) or str(cell or "")).casefold() in map(str.casefold, self.where[position])


def plain(name: str) -> str:
    """A column's name without its letter case, spacing and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def listed_columns(table: Table) -> str:
    added = tuple(map(DERIVED_SUFFIX.format, FIELDS))
    return ", ".join([quote(name) for name in table.columns if name and not name.endswith(added)][:30])


def usual_names(fields: Iterable[str]) -> set[str]:
    return {plain(name) for own in fields for name in (own, *_OTHER_NAMES.get(own, ()))}


def lay_out(table: Table, options: ImportOptions) -> Layout:
    for name in (*options.columns, *options.constants):
        if name not in FIELDS and not name.startswith(ATTRIBUTE_PREFIX):
            raise InputError(unknown("field", name, FIELDS))
    fields = {name: _positions(table, column) for name, column in options.columns.items() if column}
    for name, positions in fields.items():
        if len(positions) > 1 and name not in (*NUMBER_FIELDS, "time"):
            raise InputError(f"--map {name}: only numbers, or a date and a time, can be joined with +.")
    signals = {name: _positions(table, column) for name, column in options.signals.items()}
    taken = {position for positions in (*fields.values(), *signals.values()) for position in positions}
    settled = {*options.columns, *options.constants}
    fields |= {
        name: [position]
        for name, position in _recognised(table, settled).items()
        if position not in taken or name not in NUMBER_FIELDS
    }
    if not {*fields, *options.constants} >= {"type", "tokens", "scope"}:  # or they are some other tokens
        fields = {name: at for name, at in fields.items() if name not in SAVING_COLUMNS or name in settled}
    if "fresh_input_tokens" in fields and "input_tokens" in fields:
        if "fresh_input_tokens" in settled and "input_tokens" in settled:
            raise InputError("Map input_tokens or fresh_input_tokens, not both.")
        del fields["input_tokens" if "fresh_input_tokens" in settled else "fresh_input_tokens"]

    if "user" not in fields and "user" not in options.constants:
        found = listed_columns(table)
        raise FileError(
            f"{table.path}: no column names the user. Pass --map user=COLUMN, or --user NAME if it is all "
            f"one user's. Its columns: {found}."
        )
    return _layout(table, options, fields, signals, unclear_unit=None)


def lay_out_named(table: Table, options: ImportOptions) -> Layout:
    """Only the columns that the options name, under any names. Just the cost can be a sum."""
    fields = {
        name: _positions(table, column) if name == "credits" else [position_of(table, column)]
        for name, column in options.columns.items()
    }
    return _layout(table, options, fields, {}, unclear_unit="credits")


def _layout(
    table: Table,
    options: ImportOptions,
    fields: dict[str, list[int]],
    signals: dict[str, list[int]],
    *,
    unclear_unit: CostUnit | None,
) -> Layout:
    unit = options.cost_unit or _cost_unit(table, fields.get("credits"), unclear_unit)
    rates = {"credits": 1.0, "usd": float(CREDITS_PER_DOLLAR), "requests": options.credits_per_request}
    where = {position_of(table, column): values for column, values in options.where.items()}
    return Layout(fields, dict(options.constants), signals, where, unit, rates[unit])


def _recognised(table: Table, settled: set[str]) -> dict[str, int]:
    found = {name: n for n, name in enumerate(table.columns) if name.startswith(ATTRIBUTE_PREFIX)}
    for name in (name for name in FIELDS if name not in settled):
        positions = (find_column(table, candidate) for candidate in (name, *_OTHER_NAMES.get(name, ())))
        if (position := next((p for p in positions if p is not None), None)) is not None:
            found[name] = position
    return {name: position for name, position in found.items() if name not in settled}


def find_column(table: Table, column: str) -> int | None:
    matches = [n for n, name in enumerate(table.columns) if plain(name) == plain(column) != ""]
    if len(matches) > 1:
        raise FileError(
            f"{table.path}: {quote(table.columns[matches[0]])} and {quote(table.columns[matches[1]])} "
            "look like the same column. Rename one, or choose with --map."
        )
    return matches[0] if matches else None


def position_of(table: Table, column: str) -> int:
    position = table.columns.index(column) if table.columns.count(column) == 1 else find_column(table, column)
    if position is None:
        raise FileError(f"{table.path}: {unknown('column', column, table.columns)}")
    return position


def _positions(table: Table, columns: str) -> list[int]:
    return [
        position_of(table, part.strip())
        for part in ([columns] if columns in table.columns else columns.split("+"))
    ]


def _cost_unit(table: Table, positions: list[int] | None, unclear_unit: CostUnit | None) -> CostUnit:
    if positions is None:
        return "credits"
    names = " ".join(table.columns[position] for position in positions)
    units = [unit for unit, words in _UNIT_WORDS.items() if re.search(words, names, re.IGNORECASE)]
    if "requests" in units and not re.search("used|premium|^requests$", names, re.IGNORECASE):
        units.remove("requests")  # "request_cost" is not a count of requests
    if len(units) == 1:
        return units[0]
    if unclear_unit and not units:
        return unclear_unit
    raise FileError(
        f"{table.path}: the cost column {quote(names)} does not say its unit. "
        "Pass --cost-unit usd, credits or requests."
    )
