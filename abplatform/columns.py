"""Columns of numbers and of texts, and groups of their rows."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]  # with NaN for null. They hold times exactly
Mask = NDArray[np.bool_]


class Coded(NamedTuple):
    """A column that has few distinct values."""

    codes: Ints
    names: Sequence[Any]

    def among(self, wanted: Iterable[Any]) -> Mask:
        chosen = set(wanted)
        return np.array([name in chosen for name in self.names], dtype=bool)[self.codes]

    def distinct(self) -> "Coded":
        """With each name once."""
        codes, names = coded(self.names)
        return Coded(codes[self.codes], names)

    def take(self, rows: Ints | Mask) -> "Coded":
        return Coded(self.codes[rows], self.names)

    def decoded(self) -> list[Any]:
        return [self.names[code] for code in self.codes.tolist()]


def coded(values: Sequence[Hashable]) -> Coded:
    codes = {name: code for code, name in enumerate(dict.fromkeys(values))}
    return Coded(np.fromiter(map(codes.__getitem__, values), np.int64, len(values)), list(codes))


def grouped(*columns: Ints) -> Ints:
    """Number the distinct combinations, in order of the first column."""
    key = np.zeros(len(columns[0]), dtype=np.int64)
    for column in columns:
        if (int(key.max(initial=0)) + 1) * (size := int(column.max(initial=0)) + 1) >= 2**63:
            key = grouped(key)
        key = key * size + column
    # Events come nearly in order, which a stable sort is quick at.
    order = np.argsort(key, kind="stable")
    ordered = key[order]
    key[order] = np.cumsum(np.diff(ordered, prepend=ordered[:1]) != 0)
    return key


def examples(group: Ints) -> Ints:
    """The place of one member of each group."""
    found = np.zeros(group.max(initial=-1) + 1, dtype=np.int64)
    found[group] = np.arange(len(group))
    return found
