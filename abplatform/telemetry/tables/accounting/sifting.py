"""Choose a batch's rows by --where and the export's rules, and add up the cost of those that do not count."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from abplatform.errors import InputError, quote
from abplatform.telemetry.tables.accounting.tally import Tally
from abplatform.telemetry.tables.arrays import Column, Mask, grouped, taken, values
from abplatform.telemetry.tables.by_column.fields import FieldReader
from abplatform.telemetry.tables.by_row.reader import RowReader
from abplatform.telemetry.tables.exports.added_columns import text_of
from abplatform.telemetry.tables.exports.declaration import Effect, Rule
from abplatform.telemetry.tables.layout import Layout, find_column
from abplatform.telemetry.tables.sources import Batch, FileError, Table

Numbers = NDArray[np.float64]


class Sifted(NamedTuple):
    batch: Batch
    costs: Numbers  # in credits, of each row of `batch`; NaN where it has none that can be read
    left_out: int
    tally: Tally


class Sieve:
    def __init__(self, table: Table, layout: Layout, rules: tuple[Rule, ...], reader: RowReader) -> None:
        self._table, self._layout, self._reader = table, layout, reader
        # To choose rows by the one column that a rule looks at overrules it.
        self._rules = [
            rule
            for rule in rules
            if rule.effect not in (Effect.LEFT_OUT, Effect.QUESTION)
            or any(find_column(table, name) not in layout.where for name in rule.when)
        ]

    def sift(self, batch: Batch) -> Sifted:
        costs = numbers(self._reader, self._layout, batch, "credits", self._layout.fields.get("credits", []))
        tally = Tally(float(np.nansum(costs)))

        def note(cause: str, these: Mask) -> None:
            tally.note(cause, int(these.sum()), float(np.nansum(costs[these])))

        kept = np.ones(len(costs), bool)
        for position in self._layout.where:
            kept &= _each(batch.columns[position], partial(self._layout.matches, position))
        note("that --where leaves out", ~kept)
        undecided = kept.copy()
        for rule in self._rules:
            if not (these := self._matching(rule, batch, undecided)).any():
                continue
            if rule.effect is Effect.QUESTION:
                raise self._question(rule, batch.only(these))
            undecided &= ~these
            note(rule.cause, these)
            if rule.effect is Effect.LEFT_OUT:
                kept &= ~these
            else:
                cost = 0 if rule.effect is Effect.FREE else None
                batch, costs[these] = self._with_cost(batch, these, cost), np.nan if cost is None else cost
        return Sifted(batch.only(kept), costs[kept], int((~kept).sum()), tally)

    def _matching(self, rule: Rule, batch: Batch, among: Mask) -> Mask:
        these = among.copy()
        for name, pattern in rule.when.items():
            matches = re.compile(pattern, re.IGNORECASE | re.DOTALL).fullmatch
            if (position := find_column(self._table, name)) is None:
                these &= bool(matches(""))
            else:
                column = taken(batch.columns[position], np.flatnonzero(these))
                these[these.copy()] = _each(column, lambda cell, test=matches: bool(test(text_of(cell))))
        if rule.days and "time" in self._layout.fields:
            column = taken(batch.columns[self._layout.fields["time"][0]], np.flatnonzero(these))
            these[these.copy()] = _each(column, partial(self._is_within, *rule.days))
        return these

    def _is_within(self, first: date, last: date, cell: object) -> bool:
        with suppress(InputError):  # the row reader will name the line
            return first.toordinal() <= self._reader.cells.moment([cell]).toordinal() <= last.toordinal()
        return False

    def _with_cost(self, batch: Batch, these: Mask, cost: int | None) -> Batch:
        columns = list(batch.columns)
        for n in self._layout.fields.get("credits", []):
            if isinstance(columns[n], list):
                columns[n] = [
                    cost if is_one else cell for is_one, cell in zip(these, columns[n], strict=True)
                ]
            else:
                columns[n] = pc.if_else(pa.array(these), pa.scalar(cost).cast(columns[n].type), columns[n])
        return batch._replace(columns=columns)

    def _question(self, rule: Rule, batch: Batch) -> FileError:
        position = find_column(self._table, next(iter(rule.when))) or 0
        name, cell = self._table.columns[position], values(batch.columns[position])[0]
        return FileError(
            f"{self._table.place(batch.numbers[0])}: the {name} {quote(cell)} {rule.cause}. Do such rows "
            f"count? Pass --where {name}=VALUE for each value that does. Nothing was stored."
        )


def numbers(reader: RowReader, layout: Layout, batch: Batch, name: str, positions: list[int]) -> Numbers:
    """The sum of some columns, read as the named field is. It is NaN where they hold no finite number."""
    with suppress(FileError, UnicodeError):  # the row reader will meet it again, if the row counts
        if positions and len(batch.numbers):
            fields = FieldReader(reader, layout, len(batch.numbers))
            found = fields.number(name, [batch.columns[n] for n in positions]).to_numpy(zero_copy_only=False)
            return np.where(np.abs(found) < 1e100, found, np.nan)
    return np.full(len(batch.numbers), np.nan)


def _each(column: Column, test: Callable[..., bool]) -> Mask:
    of_row, firsts = grouped(column)
    passed: Mask = np.array([test(cell) for cell in values(taken(column, firsts))], bool)[of_row]
    return passed
