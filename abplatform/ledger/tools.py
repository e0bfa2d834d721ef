"""The tool results that each call was sent."""

from typing import NamedTuple

import numpy as np

from abplatform.columns import Coded, Floats, Ints, Mask, examples, grouped
from abplatform.ledger.calls import Calls
from abplatform.ledger.causes import REPEATS, TOOL_RESULTS, Cause
from abplatform.ledger.runs import alphabetical, begins, running_sum
from abplatform.ledger.table import EventTable

CHARS_PER_TOKEN = 4  # that of prose. Code and logs take more tokens, up to about twice as many
WRAPPING_TOKENS = 60  # around each result
MAX_TOOLS_IN_THREAD = 40  # that are told apart
BACKGROUND, OTHER = Cause(TOOL_RESULTS, "background"), Cause(TOOL_RESULTS, "other")
_TRUE = ("true", "True", "1", True)


class Results(NamedTuple):
    """In order of the call that first held them."""

    call: Ints
    cause: Coded
    least: Floats  # tokens; NaN where no size was reported
    most: Floats
    is_repeat: Mask
    is_fetch: Mask


def tool_results(events: EventTable, calls: Calls) -> Results:
    rows = np.flatnonzero(events.is_a("tool_call") & (calls.next_call >= 0))
    call, cause = calls.next_call[rows], _causes(events, rows)
    counted = events.number("result_tokens")[rows]
    least = np.where(
        np.isnan(counted), np.ceil(events.number("result_chars")[rows] / CHARS_PER_TOKEN), counted
    )
    most = np.ceil(least * np.where(np.isnan(counted), 2, 1.25)) + WRAPPING_TOKENS
    order = np.lexsort((most, least, alphabetical(cause), events.number("time")[rows], call))
    call, cause = call[order], cause.take(order)
    is_repeat = cause.among(each for each in cause.names if each.part == REPEATS)
    few = _at_most(cause, calls.thread[call])
    return Results(call, few, least[order], most[order], is_repeat, cause.among([BACKGROUND]))


def _causes(events: EventTable, rows: Ints) -> Coded:
    columns = [events.text("name"), events.text("kind")]
    columns += map(events.attribute, ("command", "mcp", "repeat", "background"))
    alike = grouped(*(column.codes[rows] for column in columns))
    values = (column.take(rows[examples(alike)]).decoded() for column in columns)
    return Coded(alike, list(map(_cause, *values))).distinct()


def _cause(*said: str | None) -> Cause:
    name, kind, command, mcp, repeat, background = said
    if background in _TRUE:
        return BACKGROUND
    if mcp and mcp != "false":
        detail = "mcp" if mcp in _TRUE else f"mcp:{mcp}"
    else:
        detail = f"shell:{command}" if command else kind if kind == "shell" else name or kind or OTHER.detail
    return Cause(REPEATS if repeat in _TRUE else TOOL_RESULTS, detail)


def _at_most(cause: Coded, thread: Ints) -> Coded:
    """Time and memory grow with the causes in a thread, so those that come after many others are joined."""
    if len(cause.names) <= MAX_TOOLS_IN_THREAD:
        return cause
    _, firsts, pair = np.unique(grouped(thread, cause.codes), return_index=True, return_inverse=True)
    is_new = np.zeros(len(thread), bool)
    is_new[firsts] = True
    is_late = running_sum(is_new, begins(thread))[firsts[pair]] > MAX_TOOLS_IN_THREAD
    return Coded(np.where(is_late, len(cause.names), cause.codes), [*cause.names, OTHER]).distinct()
