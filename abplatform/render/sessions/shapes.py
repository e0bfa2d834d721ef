"""A session's lines and bars. Detail that is finer than a screen can show is merged."""

from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np

from abplatform.analysis.sessions.lanes import Stretches, merged
from abplatform.analysis.sessions.session import Session
from abplatform.columns import Floats, Ints, Mask, grouped
from abplatform.ledger.runs import begins
from abplatform.render.sessions.time_axis import LONG_PAUSE, TimeAxis

FINEST = 0.1  # percent of the width
NARROWEST_BAR = 0.25


class Bar(NamedTuple):
    """`x` and `width` are percentages."""

    row: int
    x: float
    width: float
    lane: int = 0


def axis_of(session: Session, rows: Ints) -> TimeAxis:
    """A tool call that is long and silent counts as a pause, for it may have waited for a person."""
    start, end, lanes = session.lanes.start[rows], session.time[rows], session.lanes
    is_work = session.events.is_a("model_call")[rows] | (lanes.is_delegation & (lanes.lane > 0))[rows]
    reach = np.where(is_work, end, np.minimum(end, start + LONG_PAUSE / 2))
    return TimeAxis(np.concatenate([start, end]), np.concatenate([reach, end]))


def context_path(session: Session, axis: TimeAxis, chosen: Mask) -> str:
    """An SVG path with a line for each thread of these calls. Its y is the negative of their tokens."""
    calls = session.calls
    thread, size, x = calls.thread[chosen], calls.context[chosen], axis.place(calls.time[chosen]).round(1)
    column = grouped(thread, (x / FINEST).round().astype(np.int64))
    by_size, is_least = np.lexsort((size, column)), begins(column)
    kept = np.union1d(by_size[is_least], by_size[np.roll(is_least, -1)])
    points = zip(begins(thread[kept]).tolist(), x[kept].tolist(), size[kept].tolist(), strict=True)
    # A line of no length shows as a dot, which is all that a thread of one call has.
    path = "".join(f"M{x:g} {-y:.0f}h0" if is_first else f"H{x:g}V{-y:.0f}" for is_first, x, y in points)
    return path if len(kept) < 10_000 else _as_dots(x[kept], size[kept])


def _as_dots(x: Floats, size: Floats) -> str:
    """For more threads than could be told apart."""
    step = size.max() / 50
    cells = np.unique(np.column_stack([(x * 2).round() / 2, (size / step).round() * step]), axis=0)
    return "".join(f"M{x:g} {-y:.0f}h0" for x, y in cells.tolist())


def bars(axis: TimeAxis, row: Ints, start: Floats, end: Floats) -> list[Bar]:
    x = np.minimum(axis.place(start), 100 - NARROWEST_BAR)
    row, x, reach = merged(row, x, np.maximum(axis.place(end), x + NARROWEST_BAR), 0)
    return list(map(Bar, row.tolist(), x.round(2).tolist(), (reach - x).round(2).tolist()))


def subagent_bars(axis: TimeAxis, stretches: Stretches, most_rows: int) -> list[Bar]:
    """A row for each sub-agent, from 0. If there are too many, those that do not overlap share a row."""
    lane, start, end = stretches
    distinct, row = np.unique(lane, return_inverse=True)
    if len(distinct) > most_rows:
        row = np.minimum(_packed(start, end), most_rows - 1)
    x = np.minimum(axis.place(start), 100 - NARROWEST_BAR)
    width = np.maximum(axis.place(end) - x, NARROWEST_BAR)
    found = map(Bar, row.tolist(), x.round(2).tolist(), width.round(2).tolist(), lane.tolist())
    in_order = sorted(found, key=lambda bar: bar.width)
    return sorted({(bar.row, bar.x // NARROWEST_BAR): bar for bar in in_order}.values())


def _packed(start: Floats, end: Floats) -> Ints:
    """The first row that is free when each span begins."""
    row, free, busy = np.zeros(len(start), np.int64), list[int](), list[tuple[float, int]]()
    for n in np.argsort(start, kind="stable").tolist():
        while busy and busy[0][0] <= start[n]:
            heappush(free, heappop(busy)[1])
        row[n] = taken = heappop(free) if free else len(busy)
        heappush(busy, (end[n], taken))
    return row
