"""An axis of time on which long pauses are cut short."""

import numpy as np

from abplatform import clock
from abplatform.analysis.sessions.lanes import merged
from abplatform.columns import Floats

LONG_PAUSE = 2 * clock.MINUTE
# What one pause and all of them may take, as shares of the time that is drawn to scale.
_ONE_PAUSE, _ALL_PAUSES = 0.015, 0.2


class TimeAxis:
    """Places are percentages of its width. The spans that it is given are drawn to one scale."""

    def __init__(self, start: Floats, end: Floats, long_pause: float = LONG_PAUSE) -> None:
        _, start, end = merged(np.zeros(len(start), np.int64), start, end, long_pause)
        self.busy = float((end - start).sum())
        pause = max(self.busy * min(_ONE_PAUSE, _ALL_PAUSES / len(start)), 1)
        self._times = np.column_stack([start, end]).ravel()
        widths = np.diff(self._times, prepend=start[0])
        widths[2::2] = pause
        self._places = 100 * np.cumsum(widths) / widths.sum() if widths.any() else np.array([50.0, 50.0])

    def place(self, times: Floats) -> Floats:
        places: Floats = np.interp(times, self._times, self._places)
        return places

    def time_at(self, place: float) -> int:
        """Inside a pause, its end."""
        after = min(int(np.searchsorted(self._places, place)), len(self._places) - 1)
        return int(np.interp(place, self._places, self._times) if after % 2 else self._times[after])

    @property
    def pauses(self) -> tuple[Floats, Floats]:
        """Where each begins and ends."""
        return self._places[1:-1:2], self._places[2::2]
