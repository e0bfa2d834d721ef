"""Mark events that lack a model call which must have been made, whatever the harness does."""

import numpy as np

from abplatform import clock
from abplatform.columns import Floats, grouped
from abplatform.store.totals.event_columns import EventColumns

_MILLISECOND = clock.SECOND // 1000


def lost_call_marks(events: EventColumns) -> dict[str, Floats]:
    """A task has a model call, and its first tool call follows one. One call may ask for many tools."""
    is_task, is_tool = events.is_a("task"), events.is_a("tool_call")
    if not (is_task.any() or is_tool.any()):
        return {}
    rows = np.flatnonzero(~events.is_a("signal"))
    # A tool can end before the call that asked for it has.
    begun = np.nan_to_num(events.number("duration_ms")) * events.is_a("model_call") * _MILLISECOND
    moment = 3 * (events.number("time") - begun).astype(np.int64) + is_tool + 2 * is_task
    session = grouped(events.day[rows], events.text("session").codes[rows])
    order = np.lexsort((moment[rows], session))
    rows, session = rows[order], session[order]
    is_task, is_tool, task = is_task[rows], is_tool[rows], events.text("task").take(rows)

    # Where some event of a session names no task, a task's work is what came since the task before it.
    by_time = (np.bincount(session, task.among([None])) > 0)[session]
    work = grouped(session, np.where(by_time, np.cumsum(is_task) - is_task, task.codes))
    first_call, first_tool = np.full((2, work.max() + 1), len(rows))
    for first, places in (
        (first_call, np.flatnonzero(~is_task & ~is_tool)),
        (first_tool, np.flatnonzero(is_tool)),
    ):
        np.minimum.at(first, work[places], places)
    has_call = first_call[work] < len(rows)
    bare = np.flatnonzero(is_task & ~has_call)
    # Some clients send a task as it begins. Then a session ends with work, which makes up for its first task.
    last = np.flatnonzero(np.diff(session, append=-1))
    ends_with_work = (by_time & ~is_task & has_call)[last]
    bare = bare[~(ends_with_work[session[bare]] & (np.diff(session[bare], prepend=-1) > 0))]

    tools = first_tool[first_tool < len(rows)]
    marks = {}
    for name, places in (
        ("task_without_call", bare),
        ("first_tool", tools),
        ("first_tool_without_call", tools[first_call[work[tools]] > tools]),
    ):
        marks[name] = np.full(len(events.day), np.nan)
        marks[name][rows[places]] = 1
    return marks
