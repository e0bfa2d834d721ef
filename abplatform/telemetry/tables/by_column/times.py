"""Split a column of times into hours, which are few, and the time since the hour began."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from abplatform import clock
from abplatform.telemetry.tables.arrays import Places, where

_ZERO, _COLON = ord("0"), ord(":")
_UNIX_TIME = r"^(?:\d{10}(?:\.\d+)?|(?:\d{13}|\d{16}|\d{19})(?:\.0+)?)$"


class Hours(NamedTuple):
    cells: pa.Array  # spelled as the times were, at the first or the last moment of each one's hour
    past: Places  # microseconds


def split_hours(times: pa.Array, *, last: bool = False) -> Hours:
    """A guess that needs no knowledge of dates. The caller proves it by reading both ends of each hour."""
    if pa.types.is_timestamp(times.type):
        instants = times.view(pa.int64()).fill_null(0).to_numpy()
        past = instants % clock.HOUR
        moved = pa.array(instants - past + (clock.HOUR - 1) * last, mask=where(times.is_null()))
        return Hours(moved.view(times.type), past)

    # The minutes follow the first colon. Seconds may follow them, and then a fraction.
    offsets = np.frombuffer(times.buffers()[1], np.int32, len(times) + 1, 4 * times.offset)
    data = np.concatenate([np.frombuffer(times.buffers()[2] or b"", np.uint8), np.zeros(20, np.uint8)])
    found = pc.find_substring(times, ":").fill_null(-1).to_numpy()
    at, ends, goes_on = offsets[:-1].astype(np.int64) + found, offsets[1:], found >= 0
    past = np.zeros(len(times), np.int64)

    def take_digit(step: int, worth: int, highest: int) -> None:
        nonlocal goes_on, past
        digits = data[places := at + step] - np.uint8(_ZERO)
        goes_on &= (places < ends) & (digits <= highest)
        past += (digits * goes_on).astype(np.int64) * worth
        data[places[goes_on]] = _ZERO + highest * last

    for step, worth in ((0, clock.MINUTE), (3, clock.SECOND)):
        goes_on &= data[at + step] == _COLON
        take_digit(step + 1, 10 * worth, 5)
        take_digit(step + 2, worth, 9)
    goes_on &= (data[at + 6] == ord(".")) | (data[at + 6] == ord(","))
    for place in range(1, 10):
        if goes_on.any():
            take_digit(6 + place, clock.SECOND // 10**place, 9)
    buffers = [*times.buffers()[:2], pa.py_buffer(data)]
    return Hours(pa.Array.from_buffers(pa.string(), len(times), buffers, offset=times.offset), past)


def from_unix_times(cells: pa.Array) -> pa.Array:
    """Null where a cell is no Unix time. They are rounded as `datetime.fromtimestamp` rounds."""
    if cells.type == pa.string():
        first = pc.utf8_slice_codeunits(cells, 0, 1)
        is_unix = pc.and_(pc.match_substring_regex(cells, _UNIX_TIME), pc.not_equal(first, "0"))
        cells = pc.if_else(is_unix, cells, None)
    numbers = cells.cast(pa.float64(), safe=False).fill_null(0).to_numpy()
    seconds = np.zeros(len(numbers))
    for scale in (1, 1e3, 1e6, 1e9):
        fits = (
            (numbers >= 1e9 * scale)
            & (numbers < 9e9 * scale)
            & ((numbers == np.floor(numbers)) | (scale == 1))
        )
        seconds[fits] = numbers[fits] / scale
    fraction, whole = np.modf(seconds)
    instants = whole.astype(np.int64) * clock.SECOND + np.rint(fraction * clock.SECOND).astype(np.int64)
    return pa.array(instants, mask=seconds == 0).view(pa.timestamp("us", "UTC"))
