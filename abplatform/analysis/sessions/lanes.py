"""When the main thread and each sub-agent were at work."""

from typing import NamedTuple

import numpy as np

from abplatform import clock
from abplatform.columns import Floats, Ints, Mask, coded
from abplatform.events import SAVING
from abplatform.ledger.calls import Calls
from abplatform.ledger.runs import begins, previous, running_max
from abplatform.ledger.table import EventTable

MAIN_LANE = 0
RESUMED_AFTER = 5 * clock.MINUTE  # a sub-agent that is silent for longer has stopped for a while
_SLACK = 0.05  # of a stretch at each end, since one that follows another may seem to touch it


class Stretches(NamedTuple):
    """Spans of time, in order of lane and then of time."""

    lane: Ints
    start: Floats
    end: Floats


class Lanes(NamedTuple):
    start: Floats  # of each event. Its own time is its end
    lane: Ints  # of each event. Sub-agents are numbered from 1, in the order in which they began
    subagents: Stretches
    is_delegation: Mask  # a tool call that ran a sub-agent

    @property
    def subagent_count(self) -> int:
        return int(self.subagents.lane.max(initial=0))


class Overlap(NamedTuple):
    subagents: int
    most_at_once: int
    alone: int  # sub-agents that never ran beside another


def find_lanes(events: EventTable, calls: Calls) -> Lanes:
    """Where no thread is a sub-agent's, the tool calls that ran sub-agents stand for them."""
    end, threads, is_tool = events.number("time"), events.text("thread"), events.is_a("tool_call")
    is_work = is_tool | events.is_a("model_call")
    start = np.maximum(end - np.nan_to_num(events.number("duration_ms")) * 1000 * is_work, 0)
    is_delegation = is_tool & events.text("kind").among(["subagent"])
    is_theirs = np.isin(threads.codes, threads.codes[calls.row[calls.in_subagent]]) & ~events.is_a(SAVING)
    rows = np.flatnonzero(is_theirs if is_theirs.any() else is_delegation)
    rows = rows[np.argsort(start[rows], kind="stable")]
    lane = np.full(len(events), MAIN_LANE)
    lane[rows] = 1 + coded((threads.codes[rows] if is_theirs.any() else rows).tolist()).codes
    rows = rows[is_work[rows]]
    return Lanes(start, lane, merged(lane[rows], start[rows], end[rows], RESUMED_AFTER), is_delegation)


def merged(lane: Ints, start: Floats, end: Floats, gap: float) -> Stretches:
    """Join the spans of a lane that are no further apart than `gap`."""
    order = np.lexsort((start, lane))
    lane, start, is_first = lane[order], start[order], begins(lane[order])
    reach = running_max(end[order], is_first)
    opens = is_first | (start - previous(reach) > gap)
    return Stretches(lane[opens], start[opens], reach[np.roll(opens, -1)])


def overlap_of(lanes: Lanes) -> Overlap:
    lane, start, end = lanes.subagents
    slack = np.minimum(_SLACK * (end - start), clock.SECOND)
    start, end = start + slack, np.maximum(end - slack, start + slack + 1)
    starts, ends = np.sort(start), np.sort(end)
    at_once = np.searchsorted(starts, start, "right") - np.searchsorted(ends, start, "right")
    met = np.searchsorted(starts, end) - np.searchsorted(ends, start, "right")
    count = lanes.subagent_count
    return Overlap(count, int(at_once.max(initial=0)), count - len(np.unique(lane[met > 1])))
