"""Stop an import that would pass over cost or tokens, and ask what they are."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow.compute as pc

from abplatform.errors import quote
from abplatform.events import CREDITS_PER_DOLLAR
from abplatform.telemetry.tables.accounting.sifting import Numbers, numbers
from abplatform.telemetry.tables.arrays import Column, Mask, values, where
from abplatform.telemetry.tables.by_row.reader import RowReader
from abplatform.telemetry.tables.exports.added_columns import as_texts
from abplatform.telemetry.tables.exports.recognition import Recognised, declared_columns
from abplatform.telemetry.tables.layout import ImportOptions, Layout, plain, usual_names
from abplatform.telemetry.tables.sources import Batch, FileError

# These match a name's words, in lower case with spaces between.
_MONEY = re.compile(
    r"\b(costs?|spend|spent|price|amount|(sur)?charge[sd]?|fees?|billed|credits?|dollars?|cents|usd|eur|gbp"
    r"|premium requests)\b|[$€£]"
)
_TOKENS = re.compile(
    r"tokens?\b|\b(toks?|web search(es)?|cache (read|write|creation))\b|^(usage )?(input|output|cached)$"
)
_NOT_AN_AMOUNT = re.compile(
    r"\b(max|limit|quota|budget|remaining|balance|saved|savings?|center|centre|id|type|rate|ratio|share|pct"
    r"|percent|time|ms|seconds|minutes|hours|latency|unit price|per (?!(call|request|task|session)\b)\w+)\b"
)
_HAS_A_FIELD = re.compile("input|output|prompt|completion|cache")
_TOTAL = re.compile(r"(usage )?(total tokens?( count)?|tokens( total)?)")
# And these match cells.
_AMOUNT = r"^(?:[A-Z]{2,3} ?)?[-+$€£ ]*[0-9.,' ]*[1-9][0-9.,' ]*(?:[eE][-+]?[0-9]+)?(?:[$€£]| ?[A-Z]{3})?$"
_JSON_WITH_USAGE = (
    r"""(?is)^[\[{].*["']\w*(?:(?:put|prompt|completion|cached|total)_?tokens|cost\w*)["']: ?"?[0-9.]*[1-9]"""
)


class UnreadColumns:
    """A column is passed over only if it is empty, its numbers are read elsewhere, or the user said so."""

    def __init__(self, found: Recognised, given: ImportOptions, layout: Layout, reader: RowReader) -> None:
        self._export, self._table, self._layout, self._reader = found.export, found.table, layout, reader
        # To name the cost is to choose it over the other columns, in the rows that have one.
        self._cost_was_chosen = "credits" in (*given.columns, *given.constants)
        answered = declared_columns(found.export) | usual_names(n for n, c in given.columns.items() if not c)
        holds_calls = layout.constants.get("type", "model_call").lower() == "model_call"
        self._words = {
            position: _words(name)
            for position, name in enumerate(self._table.columns)
            if holds_calls and position not in layout.positions and plain(name) not in answered
            if not re.fullmatch(found.export.repeats, plain(name))
        }
        amounts = {n: words for n, words in self._words.items() if not _NOT_AN_AMOUNT.search(words)}
        self._money = [n for n, words in amounts.items() if _MONEY.search(words)]
        self._tokens = [n for n, words in amounts.items() if _TOKENS.search(words) and n not in self._money]

    def check(self, batch: Batch, costs: Numbers) -> dict[str, float]:
        """Returns the sums of the other columns of money that the user's choice of cost leaves out."""
        if not len(costs):
            return {}
        self._check_currency(batch)
        lacks_cost = np.isnan(costs) & ("credits" not in self._layout.constants)
        money = {n: self._numbers(batch, "value", [n]) for n in self._money}
        is_split = self._is_the_cost(sum(map(np.nan_to_num, money.values())), costs)
        suspects, passed_over = [], {}
        for n, amounts in money.items():
            is_extra = _holds(batch.columns[n], _AMOUNT) & ~is_split & ~self._is_the_cost(amounts, costs)
            suspects.append(
                (n, is_extra & (lacks_cost | (not self._is_part(n) and not self._cost_was_chosen)))
            )
            if is_extra.any() and not self._is_part(n):
                passed_over[self._table.columns[n]] = float(np.nansum(amounts[is_extra]))
        suspects += self._unread_tokens(batch, lacks_cost)
        if found := [(n, rows) for n, rows in suspects if rows.any()]:
            raise self._question(batch, found)
        return passed_over

    def _is_the_cost(self, amounts: Any, costs: Numbers) -> Any:
        """In the cost's own unit, in credits or in dollars."""
        rates = {self._layout.credits_per_unit, 1, CREDITS_PER_DOLLAR}
        return np.logical_or.reduce([np.isclose(amounts * rate, costs, rtol=0.001, atol=0) for rate in rates])

    def _is_part(self, position: int) -> bool:
        return bool(re.fullmatch(self._export.parts_of_cost, plain(self._table.columns[position])))

    def _unread_tokens(self, batch: Batch, lacks_cost: Mask) -> Iterator[tuple[int, Mask]]:
        adds_up = self._tokens_add_up(batch)
        for n in self._tokens:
            words = self._words[n]
            is_read = adds_up & bool(_TOTAL.fullmatch(words) or re.search("reasoning|thinking", words))
            # Beside a reported cost, tokens matter only if a field could hold them.
            matters = bool(_HAS_A_FIELD.search(words)) and not (self._cost_was_chosen or self._is_part(n))
            yield n, _holds(batch.columns[n], _AMOUNT) & ~is_read & (lacks_cost | matters)
        for n in sorted(self._words.keys() - {*self._money, *self._tokens}) if lacks_cost.any() else ():
            yield n, _holds(batch.columns[n], _JSON_WITH_USAGE) & lacks_cost

    def _tokens_add_up(self, batch: Batch) -> Any:
        """For each row, whether a column of total tokens says that all were read."""
        fields, kinds = self._layout.fields, ["input_tokens", "output_tokens"]
        if "fresh_input_tokens" in fields:
            kinds += ["fresh_input_tokens", "cache_read_tokens", "cache_write_tokens"]
        for n in (n for n in self._tokens if _TOTAL.fullmatch(self._words[n])):
            read = self._numbers(batch, "input_tokens", [at for kind in kinds for at in fields.get(kind, [])])
            return self._numbers(batch, "input_tokens", [n]) <= read
        return np.zeros(len(batch.numbers), bool)

    def _check_currency(self, batch: Batch) -> None:
        for n in (n for n, words in self._words.items() if words.endswith("currency")):
            cells = batch.columns[n]
            is_foreign = _holds(cells, "^[A-Za-z]{3}$|[€£¥]") & ~_holds(cells, "(?i)usd")
            if "credits" in self._layout.fields and is_foreign.any():
                place, cell = self._example(batch, n, is_foreign)
                raise FileError(
                    f"{place}: the cost is in {cell}, but only US dollars are supported. Convert it, or "
                    f"pass --ignore {_typed(self._table.columns[n])} to read the amounts without converting "
                    "them. Nothing was stored."
                )

    def _question(self, batch: Batch, found: list[tuple[int, Mask]]) -> FileError:
        position, rows = found[0]
        name, (place, cell) = self._table.columns[position], self._example(batch, position, rows)
        if position in self._money:
            read = [self._table.columns[n] for n in self._layout.fields.get("credits", [])]
            what, answer = (
                "cost",
                f"pass --map {_typed('credits=' + '+'.join([*read, name]))} and --cost-unit",
            )
        elif position in self._tokens:
            what = "usage"
            answer = f"pass --map {_typed(f'FIELD={name}')}, where FIELD is a field such as output_tokens"
        else:
            what, answer = "cost or tokens", "move its numbers into separate columns"
        others = ", ".join(quote(self._table.columns[n]) for n, _ in found[1:20])
        return FileError(
            f"{place}: the column {quote(name)} is not read, but its value {cell} looks like {what}. "
            f"Does it count? If so, {answer}. If not, pass --ignore {_typed(name)}. "
            + f"The same goes for {others}. " * bool(others)
            + "Nothing was stored."
        )

    def _example(self, batch: Batch, position: int, rows: Mask) -> tuple[str, str]:
        first = batch.at(np.flatnonzero(rows)[:1])
        return self._table.place(first.numbers[0]), quote(values(first.columns[position])[0])

    def _numbers(self, batch: Batch, name: str, positions: list[int]) -> Numbers:
        return numbers(self._reader, self._layout, batch, name, positions)


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+|[$€£]", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).casefold()))


def _holds(column: Column, pattern: str) -> Mask:
    return where(pc.match_substring_regex(as_texts(column), pattern))


def _typed(argument: str) -> str:
    return argument if re.fullmatch(r"[\w.=+-]+", argument) else quote(argument)
