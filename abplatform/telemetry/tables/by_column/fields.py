"""Read a field from a whole column. Only the plainest cells are converted here; the row reader says what the
others mean, once for each distinct cell."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache, reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from abplatform import clock
from abplatform.config.metric import ATTRIBUTE_PREFIX
from abplatform.errors import InputError
from abplatform.event_checks import check_field
from abplatform.event_fields import PLAIN_TEXT
from abplatform.events import RESULT_FIELDS, TOKEN_FIELDS, Grain
from abplatform.telemetry.tables.arrays import Column, Mask, Places, grouped, taken, values, where
from abplatform.telemetry.tables.by_column.times import from_unix_times, split_hours
from abplatform.telemetry.tables.by_row.cells import BLANKS, DOLLARS, NUMBERS, ROUND_THOUSANDS
from abplatform.telemetry.tables.by_row.reader import NULL_WORDS, RowReader
from abplatform.telemetry.tables.layout import COUNT_FIELDS, Layout
from abplatform.telemetry.tables.sources import FileError
from abplatform.text import MAX_TEXT_LENGTH

_GRAINS = len(Grain)  # an instant and its grain travel as one number


class FieldReader:
    """For one batch. A row with a cell that cannot be read for sure is marked `odd`."""

    def __init__(self, reader: RowReader, layout: Layout, rows: int) -> None:
        self._reader, self._layout = reader, layout
        self.odd: Mask = np.zeros(rows, bool)

    def text(self, name: str, column: Column, *, must_be_plain: bool = False) -> pa.Array:
        def read(cell: object) -> str | None:
            if (value := self._reader.value(name, [cell])) is None:
                return None
            if (text := check_field(name, value)) is None or must_be_plain:
                raise InputError("the row reader must see it as it is")
            return str(text)

        if _is(column, pa.types.is_integer):
            return column.cast(pa.string())
        plain = None
        if _is(column, pa.types.is_string):
            distinct = column if name == "id" else pc.unique(column)
            sizes = pc.binary_length(distinct)
            is_plain = where(pc.match_substring_regex(distinct, PLAIN_TEXT))
            is_plain &= where(pc.less_equal(sizes, MAX_TEXT_LENGTH))
            is_plain &= ~where(pc.match_substring(distinct, "+"))  # as in an id that a spreadsheet rounded
            if where(pc.less_equal(sizes, max(map(len, NULL_WORDS)))).any():
                is_plain &= ~where(pc.is_in(pc.ascii_lower(distinct), pa.array(NULL_WORDS)))
            if is_plain.all():
                return column
            plain = pc.if_else(pc.is_in(column, distinct.filter(is_plain)), column, None)
        return self._completed(plain, [column], read, pa.string())

    def attributes(self, columns: dict[str, Column]) -> pa.Array:
        def read(*cells: object) -> Any:
            pairs = (
                (name, self._reader.value(name, [cell])) for name, cell in zip(columns, cells, strict=True)
            )
            given = {name.removeprefix(ATTRIBUTE_PREFIX): value for name, value in pairs if value is not None}
            return check_field("attributes", given)

        return self._completed(None, list(columns.values()), read, pa.string())

    def number(self, name: str, parts: Sequence[Column]) -> pa.Array:
        """Not yet `checked`."""
        numbers = [
            self._completed(
                self._plain_numbers(name, part), [part], lambda c: self._reader.number(name, c), pa.float64()
            )
            for part in parts
        ]
        total = reduce(lambda a, b: pc.coalesce(pc.add(a, b), a, b), numbers)
        rate = self._layout.credits_per_unit if name == "credits" else 1
        return pc.multiply(pc.add(total, 0.0), float(rate))  # a sum is never -0

    def _plain_numbers(self, name: str, column: Column) -> pa.Array | None:
        if _is(column, pa.types.is_integer) or _is(column, pa.types.is_floating):
            return column.cast(pa.float64(), safe=False)
        if _is(column, pa.types.is_decimal):
            return column.cast(pa.string()).cast(pa.float64())  # a direct cast can be off in the last digit
        if not _is(column, pa.types.is_string):
            return None
        if (is_plain := where(pc.ascii_is_decimal(column))).all():
            return column.cast(pa.float64())
        if (
            name == "credits"
            and self._layout.cost_unit == "usd"
            and where(pc.match_substring(column, "$")).any()
        ):
            column = pc.replace_substring_regex(column, f"(?i){DOLLARS.pattern}", "")
        has_comma, has_point = (where(pc.match_substring(column, mark)).any() for mark in ",.")
        if mark := self._reader.cells.decimal_mark if has_comma or has_point else "point":
            is_plain = where(pc.match_substring_regex(column, f"^(?:{NUMBERS[mark].pattern})$"))
        if has_point and mark == "point" and name in COUNT_FIELDS:
            is_plain &= ~where(pc.match_substring_regex(column, ROUND_THOUSANDS.pattern))
        if has_point and mark == "comma":
            column = pc.replace_substring(column, ".", "")
        if has_comma:
            column = pc.replace_substring(column, ",", "." if mark == "comma" else "")
        return pc.if_else(pa.array(is_plain), column, None).cast(pa.float64())

    def checked(self, name: str, numbers: pa.Array) -> pa.Array:
        """What a field allows of each sign is one range, so the extremes speak for all between them."""
        kind = pa.int64() if name in (*TOKEN_FIELDS, *RESULT_FIELDS, "web_searches") else pa.float64()
        known = numbers.fill_null(0).to_numpy()
        signs = [each for each in (known[known > 0], known[known < 0]) if len(each)]
        with suppress(InputError, pa.ArrowInvalid):  # the cast refuses fractions
            extremes = [float(pick(each)) for each in signs for pick in (np.min, np.max)]
            if not np.isnan(known).any() and all(check_field(name, each) == each for each in extremes):
                return numbers.cast(kind)

        def read(number: float | None) -> Any:
            if (stored := check_field(name, number)) != number:
                raise InputError("the row reader must see it as it is")
            return stored

        return self._completed(None, [numbers], read, kind)

    def times(self, parts: Sequence[Column], read: Callable[..., int]) -> tuple[Places, Places]:
        """Instants and grains. `read` is a `time_reader`."""
        column = parts[0] if len(parts) == 1 else _joined_texts(parts)
        if _is(column, pa.types.is_string) and where(pc.match_substring(column, ":")).any():
            placed = self._by_the_hour(column, read)
        elif any(
            _is(column, test) for test in (pa.types.is_string, pa.types.is_integer, pa.types.is_floating)
        ):
            placed = self._by_the_hour(from_unix_times(column), read)
        else:
            placed = self._by_the_hour(column, read) if _is(column, pa.types.is_timestamp) else None
        instants, grains = np.divmod(
            self._completed(placed, parts, read, pa.int64()).fill_null(0).to_numpy(), _GRAINS
        )
        return instants, grains

    def _by_the_hour(self, times: pa.Array, read: Callable[..., int]) -> pa.Array:
        """Null unless the row reader finds the ends of the hour as far apart as they look."""
        hours, past = split_hours(times)
        of_row, firsts = grouped(hours)
        ends = split_hours(starts := hours.take(firsts), last=True).cells
        lengths = split_hours(ends).past.tolist()
        placed: list[int | None] = [None] * len(firsts)
        for n, (start, end) in enumerate(zip(starts.to_pylist(), ends.to_pylist(), strict=True)):
            with suppress(_Unreadable):
                if 0 < lengths[n] < clock.HOUR and read(end) - read(start) == lengths[n] * _GRAINS:
                    placed[n] = read(start)
        return pc.add(pa.array(placed, pa.int64()).take(of_row), past * _GRAINS)

    def _completed(
        self, known: pa.Array | None, columns: Sequence[Column], read: Callable[..., Any], kind: pa.DataType
    ) -> pa.Array:
        """Fill in the nulls of `known` by reading each distinct set of cells."""
        if known is not None and not known.null_count:
            return known
        missing = np.ones(len(self.odd), bool) if known is None else where(known.is_null())
        places = np.flatnonzero(missing)
        rest = [taken(column, places) for column in columns]
        of_row, firsts = grouped(*rest)
        found, refused = [None] * len(firsts), np.zeros(len(firsts), bool)
        for n, cells in enumerate(zip(*(values(taken(column, firsts)) for column in rest), strict=True)):
            try:
                found[n] = read(*cells)
            except FileError:
                raise
            except (InputError, _Unreadable):
                refused[n] = True
        self.odd[places] |= refused[of_row]
        filled = pa.array(found, kind).take(of_row)
        return filled if known is None else pc.replace_with_mask(known, pa.array(missing), filled)


class _Unreadable(Exception):
    """A cell that is no time. Unlike an `InputError`, it is never a fault of the whole file."""


def time_reader(reader: RowReader) -> Callable[..., int]:
    """The same hours come in batch after batch, and a spelled-out date is slow to read."""

    def read(*cells: object) -> int:
        try:
            instant, grain = reader.placed(reader.value("time", cells))
        except FileError:
            raise
        except InputError:
            raise _Unreadable from None
        return instant * _GRAINS + grain

    remembered = lru_cache(maxsize=100_000)(read)
    return lambda *cells: (remembered if all(type(cell) is str for cell in cells) else read)(*cells)


def _is(column: Column | None, test: Callable[[pa.DataType], bool]) -> bool:
    return isinstance(column, pa.Array) and test(column.type)


def _joined_texts(parts: Sequence[Column]) -> pa.Array | None:
    """A date and a time of day as one text, which is null where either is blank."""
    tests = (pa.types.is_string, pa.types.is_date, pa.types.is_time)
    if not all(any(_is(part, test) for test in tests) for part in parts):
        return None
    texts = [part.cast(pa.string()) for part in parts]
    filled = [pc.if_else(pc.is_in(pc.ascii_lower(text), pa.array(BLANKS)), None, text) for text in texts]
    return pc.binary_join_element_wise(*filled, " ")
