"""Arithmetic on columns whose equal keys stand together."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from abplatform.columns import Coded, Floats, Ints, Mask

Array = TypeVar("Array", bound=NDArray[Any])


def begins(key: Ints) -> Mask:
    return np.diff(key, prepend=-1).astype(bool)


def previous(values: Array) -> Array:
    """The first place gets the last value."""
    rolled: Array = np.roll(values, 1)
    return rolled


def first_of(is_first: Mask) -> Ints:
    """For each place, where its run begins."""
    return np.maximum.accumulate(np.where(is_first, np.arange(len(is_first)), 0))


def running_sum(values: NDArray[Any], is_first: Mask) -> Ints:
    """Of whole numbers, anew in each run."""
    total = np.cumsum(values, dtype=np.int64)
    before: Ints = (total - values.astype(np.int64))[first_of(is_first)]
    return total - before


def running_max(values: Floats, is_first: Mask) -> Floats:
    """Anew in each run: NumPy orders complex numbers by their real part first."""
    return np.maximum.accumulate(np.cumsum(is_first) + 1j * values).imag


def next_after(key: Ints, time: Floats, asked_key: Ints, asked_time: Floats) -> Ints:
    """In sorted keys and times, the first place with the key asked for and a later time; or -1."""
    place = np.searchsorted(key + 1j * time, asked_key + 1j * asked_time, "right")
    return np.where(np.append(key, -1)[place] == asked_key, place, -1)


def alphabetical(column: Coded) -> Ints:
    """Codes that do not depend on the order of the rows."""
    order = sorted(range(len(column.names)), key=lambda code: column.names[code] or "")
    return np.argsort(np.array(order, np.int64))[column.codes]
