"""Read numbers, booleans and times from cells, in the conventions that the file itself shows."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from abplatform.config.dates import DateOrder, date_order_shown_by, parse_moment
from abplatform.errors import InputError, quote
from abplatform.telemetry.tables.arrays import grouped, taken, values, where
from abplatform.telemetry.tables.layout import (
    COUNT_FIELDS,
    NUMBER_FIELDS,
    DecimalMark,
    ImportOptions,
    Layout,
    plain,
)
from abplatform.telemetry.tables.sources import FileError, Table
from abplatform.text import scalar_text

BLANKS = frozenset(("", "-", "na", "n/a", "null", "none"))
_BOOLEANS = dict.fromkeys(("true", "yes", "1", "1.0"), True) | dict.fromkeys(
    ("false", "no", "0", "0.0"), False
)
_SPACE_BETWEEN_THOUSANDS = re.compile(r"(?<=\d)[ '’](?=\d{3}(?!\d))")
ROUND_THOUSANDS = re.compile(r"^[1-9][0-9]{0,2}\.000$")
DOLLARS = re.compile(r"^(?:US)?\$ ?|^USD ?| ?(?:\$|USD)$", re.IGNORECASE)
ID_FIELDS = ("user", "session", "task", "thread", "id")
ROUNDED_ID = re.compile(r"[0-9](?:[.,][0-9]+)?[eE]\+[0-9]+")
NUMBERS: dict[DecimalMark, re.Pattern[str]] = {
    "point": re.compile(
        r"[-+]?(?:(?:[1-9]\d{0,2}(?:,\d{3})+|\d+)(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d{1,3})?", re.ASCII
    ),
    "comma": re.compile(
        r"[-+]?(?:(?:[1-9]\d{0,2}(?:\.\d{3})+|\d+)(?:,\d*)?|,\d+)(?:[eE][-+]?\d{1,3})?", re.ASCII
    ),
}


def is_blank(cell: object) -> bool:
    return cell is None or (isinstance(cell, str) and cell.lower() in BLANKS)


def check_id(text: object) -> None:
    if isinstance(text, str) and ROUNDED_ID.fullmatch(text):
        raise InputError(
            f"{quote(text)} is an id that a spreadsheet rounded, so several ids may have become one. "
            "Use the original export, or load the column into the spreadsheet as text"
        )


def boolean(cell: object) -> bool | None:
    return _BOOLEANS.get((scalar_text(cell) or "").lower())


class CellReader:
    def __init__(self, table: Table, layout: Layout, options: ImportOptions) -> None:
        self._table, self._layout, self._options = table, layout, options

    def number(self, cell: Any, *, is_cost: bool = False) -> float | None:
        if type(cell) is str and cell.isascii() and cell.isdigit():
            return float(cell)
        if is_blank(cell):
            return None
        if isinstance(cell, int | float | Decimal) and not isinstance(cell, bool):
            return float(Decimal(cell))  # a huge integer becomes infinity, which is refused later
        text = _tidy(str(cell))
        if is_cost and text.lower() in self._options.words_for_no_cost:
            return self._options.words_for_no_cost[text.lower()]
        if is_cost and DOLLARS.search(text) and self._layout.cost_unit != "usd":
            raise FileError(f"{self._table.path}: {quote(cell)} is in dollars. Pass --cost-unit usd.")
        text = DOLLARS.sub("", text) if is_cost else text
        if not (marks := _marks_that_fit(text)):
            raise InputError(f"{quote(cell)} is not a number")
        mark = self.decimal_mark if "," in text or "." in text else "point"
        if mark is None:
            raise FileError(
                f"{self._table.path}: the mark in {quote(cell)} could separate thousands or decimals. "
                "Say which mark the file uses for decimals: pass --decimal point or --decimal comma."
            )
        if mark not in marks:
            raise InputError(f"{quote(cell)} does not fit the other numbers, which use a decimal {mark}")
        return float(text.replace(",", "") if mark == "point" else text.replace(".", "").replace(",", "."))

    def count(self, cell: Any) -> float | None:
        """Beside a cost of 0.07 that a spreadsheet kept as text, 9.000 tokens may well be nine thousand."""
        is_in_doubt = self._table.separator not in (",", None) and not self._options.decimal_mark
        if is_in_doubt and ROUND_THOUSANDS.fullmatch(str(cell)) and self.decimal_mark == "point":
            raise FileError(
                f"{self._table.path}: the point in {quote(cell)} seems to separate thousands, but other "
                "numbers use a decimal point. Remove the thousands separators, or pass --decimal point "
                "if it is a decimal point too."
            )
        return self.number(cell)

    def moment(self, cells: Sequence[Any]) -> date:
        moment = self._moment(cells)
        if not isinstance(moment, datetime):
            return moment
        if self._options.rows_are_totals and moment.tzinfo and not _is_midnight(moment):
            with suppress(OverflowError):  # such a year is refused later
                moment = moment.astimezone(UTC)  # vendors add up by the days of UTC
        is_day = self._options.rows_are_totals or (_is_midnight(moment) and self._holds_only_days)
        return moment.date() if is_day else moment

    @cached_property
    def _holds_only_days(self) -> bool:
        """pandas and spreadsheets write a column of dates as midnights."""
        positions = self._layout.fields.get("time", [])
        names = [plain(self._table.columns[n]).removeprefix("usage") for n in positions]
        if names not in (["date"], ["day"]):
            return False
        for column in (batch.columns[positions[0]] for batch in self._table.batches()):
            for cell in values(taken(column, grouped(column).firsts)):
                with suppress(InputError):
                    if not _is_midnight(self._moment([cell])):
                        return False
        return True

    def _moment(self, cells: Sequence[Any]) -> date:
        if len(cells) == 1 and isinstance(cells[0], date):
            return cells[0]
        if not (text := " ".join(scalar_text(cell) or str(cell) for cell in cells if not is_blank(cell))):
            raise InputError("is empty")
        return parse_moment(text, self._date_order)

    def _date_order(self, text: str) -> DateOrder:
        if order := self._options.date_order or self._date_order_shown:
            return order
        raise FileError(
            f"{self._table.path}: {quote(text)} could be day first or month first, "
            "and no other date says which. Pass --dates day-first or --dates month-first."
        )

    @cached_property
    def _date_order_shown(self) -> DateOrder | None:
        texts = (text for _, text in self._texts(self._layout.fields.get("time", [])[:1], "[-/.]"))
        return next(filter(None, map(date_order_shown_by, texts)), None)

    @cached_property
    def decimal_mark(self) -> DecimalMark | None:
        """The first number that can be read only one way settles it for the file."""
        if self._options.decimal_mark:
            return self._options.decimal_mark
        fields = self._layout.fields
        numeric = [fields[name] for name in NUMBER_FIELDS if name in fields] + list(
            self._layout.signals.values()
        )
        whole = {position for name in COUNT_FIELDS for position in fields.get(name, ())}
        by_whole_numbers: DecimalMark | None = None
        has_comma = False
        for position, cell in self._texts([n for positions in numeric for n in positions], "[^0-9]"):
            text = DOLLARS.sub("", _tidy(cell))
            if len(marks := _marks_that_fit(text)) == 1:
                return marks[0]
            has_comma |= bool(marks) and "," in text
            if marks and position in whole and not text.isdigit() and not text.endswith("000"):
                # Tokens come whole, so the mark in 1.234 tokens separates thousands.
                by_whole_numbers = "point" if "," in text else "comma" if "." in text else by_whole_numbers
        points_are_usual = self._table.separator in (",", None) and not has_comma
        return "point" if points_are_usual else by_whole_numbers

    def _texts(self, positions: Sequence[int], pattern: str) -> Iterator[tuple[int, str]]:
        """The file's texts in these columns, in order. Rows where none holds the pattern may be left out."""
        for batch in self._table.batches():
            columns = [batch.columns[n] for n in positions]
            telling = np.full(len(batch.numbers), any(isinstance(column, list) for column in columns))
            for column in columns:
                if getattr(column, "type", None) == pa.string():
                    telling |= where(pc.match_substring_regex(column, pattern))
            for cells in zip(*(values(taken(c, np.flatnonzero(telling))) for c in columns), strict=True):
                yield from (
                    (n, cell) for n, cell in zip(positions, cells, strict=True) if isinstance(cell, str)
                )


def _is_midnight(moment: date) -> bool:
    return not isinstance(moment, datetime) or moment.time() == time()


def _tidy(text: str) -> str:
    return _SPACE_BETWEEN_THOUSANDS.sub("", unicodedata.normalize("NFKC", text).replace("−", "-"))


def _marks_that_fit(text: str) -> list[DecimalMark]:
    return [mark for mark, pattern in NUMBERS.items() if pattern.fullmatch(text)]
