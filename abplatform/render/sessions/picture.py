"""A session on one axis of time: its contexts, its lanes and what went wrong."""

import math
from collections import defaultdict
from datetime import tzinfo
from typing import NamedTuple

import numpy as np

from abplatform import clock
from abplatform.analysis.sessions.lanes import MAIN_LANE, Stretches
from abplatform.analysis.sessions.session import Incident, Session
from abplatform.columns import Ints
from abplatform.ledger.threads import Aside
from abplatform.render.sessions import shapes, words
from abplatform.render.sessions.shapes import Bar
from abplatform.render.sessions.time_axis import TimeAxis

MOST_LANES = 16
MARK_SPACING = 0.8  # percent of the width
_TICKS = (0, 25, 50, 75, 100)


class Mark(NamedTuple):
    x: float
    title: str
    tokens: float  # the context of its call or of the next, or 0


class Tick(NamedTuple):
    x: float
    time: str
    day: str  # empty where it is that of the tick before


class Contexts(NamedTuple):
    """Paths that `shapes.context_path` gave."""

    most_tokens: int
    main: str
    subagents: str
    unknown: str  # calls that belong to no known thread
    lone: str  # threads of one call, which make no line


class Picture(NamedTuple):
    axis: TimeAxis
    ticks: list[Tick]
    pauses: list[Bar]
    contexts: Contexts | None
    model_calls: list[Bar]  # of the main thread, as are its tool calls
    tool_calls: list[Bar]
    subagents: list[Bar]
    lane_names: list[str]  # of the sub-agents' rows. They are empty where sub-agents share rows
    marks: dict[Incident, list[Mark]]
    counts: dict[Incident, int]


def picture_of(session: Session, rows: Ints, zone: tzinfo) -> Picture:
    """Of some events that follow one another."""
    events, lanes, axis = session.events, session.lanes, shapes.axis_of(session, rows)
    main = rows[(lanes.lane[rows] == MAIN_LANE) & ~lanes.is_delegation[rows]]

    def bars_of(event_type: str) -> list[Bar]:
        these = main[events.is_a(event_type)[main]]
        return shapes.bars(axis, 0 * these, lanes.start[these], session.time[these])

    is_seen = (lanes.subagents.start <= session.time[rows[-1]]) & (
        lanes.subagents.end >= session.time[rows[0]]
    )
    stretches = Stretches._make(each[is_seen] for each in lanes.subagents)
    subagents, numbers = shapes.subagent_bars(axis, stretches, MOST_LANES), np.unique(stretches.lane).tolist()
    shared = [""] * (1 + max((bar.row for bar in subagents), default=0))
    incidents = {kind: np.intersect1d(found, rows) for kind, found in session.incidents.items()}
    starts, ends = axis.pauses
    is_visible = ends - starts >= shapes.FINEST / 2
    return Picture(
        axis=axis,
        ticks=_ticks(axis, zone),
        pauses=[
            Bar(0, round(start, 2), round(end - start, 2))
            for start, end in zip(starts[is_visible].tolist(), ends[is_visible].tolist(), strict=True)
        ],
        contexts=_contexts(session, rows, axis),
        model_calls=bars_of("model_call"),
        tool_calls=bars_of("tool_call"),
        subagents=subagents,
        lane_names=list(map(words.lane_name, numbers)) if len(numbers) <= MOST_LANES else shared,
        marks={
            kind: _marks(session, axis, kind, each, zone) for kind, each in incidents.items() if len(each)
        },
        counts={kind: len(each) for kind, each in incidents.items()},
    )


def _contexts(session: Session, rows: Ints, axis: TimeAxis) -> Contexts | None:
    calls = session.calls
    is_seen = (calls.row >= rows[0]) & (calls.row <= rows[-1])
    is_step, is_stray = is_seen & (calls.aside == Aside.STEP), is_seen & (calls.aside == Aside.NO_THREAD)
    if not (most := calls.context[is_step | is_stray].max(initial=0)):
        return None
    step = 2 * 10 ** max(math.floor(math.log10(most / 2)), 0)  # so that half of the top is round too
    is_lone = is_step & (np.bincount(calls.thread, is_step)[calls.thread] == 1)
    chosen = is_step & ~calls.in_subagent, is_step & calls.in_subagent, is_stray, is_lone
    return Contexts(step * math.ceil(most / step), *(shapes.context_path(session, axis, n) for n in chosen))


def _marks(session: Session, axis: TimeAxis, kind: Incident, rows: Ints, zone: tzinfo) -> list[Mark]:
    """Those that would cover each other become one."""
    tokens = np.append(session.calls.context, 0)[session.calls.next_call]
    tokens[session.calls.row] = session.calls.context
    places, near = axis.place(session.time[rows]), defaultdict[int, list[int]](list)
    for n, place in enumerate(places.tolist()):
        near[round(place / MARK_SPACING)].append(n)

    def mark(first: int, others: int) -> Mark:
        at = clock.to_datetime(int(session.time[row := rows[first]]), zone)
        title = f"{at:%X} {words.INCIDENTS[kind].title}: {words.subject(session.events, row)}"
        return Mark(round(places[first], 2), title + f", and {others:,} more" * (others > 0), tokens[row])

    return [mark(each[0], len(each) - 1) for each in near.values()]


def _ticks(axis: TimeAxis, zone: tzinfo) -> list[Tick]:
    is_instant = axis.time_at(0) == axis.time_at(100)
    ticks, last_day = [], ""
    for x in (50,) if is_instant else _TICKS:
        at = clock.to_datetime(axis.time_at(x), zone)
        time = f"{at:%X}" if axis.busy < 10 * clock.MINUTE else f"{at:%H:%M}"
        day = f"{at:%b} {at.day}"
        ticks.append(Tick(x, time, day * (day != last_day)))
        last_day = day
    return ticks
