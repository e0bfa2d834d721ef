"""Cut the tokens that each call added to its context into slices, each with one cause."""

from typing import NamedTuple

import numpy as np

from abplatform.columns import Coded, Floats, Ints, Mask
from abplatform.ledger.calls import Calls
from abplatform.ledger.causes import (
    COMPACTION,
    OUTPUT,
    PROMPTS,
    STARTING_CONTEXT,
    TOOL_RESULTS,
    UNATTRIBUTED,
    Cause,
)
from abplatform.ledger.runs import begins, previous, running_sum
from abplatform.ledger.table import EventTable
from abplatform.ledger.threads import Aside
from abplatform.ledger.tools import Results

CARRIED = Cause(OUTPUT, "carried")


class Slices(NamedTuple):
    """In the order that they entered. None is empty."""

    call: Ints
    cause: Coded
    tokens: Ints


def slices_of(events: EventTable, calls: Calls, results: Results) -> Slices:
    """Results are certain to have entered, and output is not: thinking is often dropped. So results have
    the first claim on a call's growth, the last answer the next, and what has no known size the last.
    """
    count, growth = len(calls), (calls.context - calls.kept) * (calls.aside == Aside.STEP)
    is_sized = ~np.isnan(results.least)
    sized = results.call[is_sized]
    least, most = (np.bincount(sized, each[is_sized], count) for each in (results.least, results.most))
    grew = ~calls.is_first & ~calls.fell
    for_results = np.minimum(growth, least) * grew
    for_output = np.minimum(growth - for_results, previous(calls.output)) * grew
    rest = growth - for_results - for_output

    causes = [*results.cause.names, CARRIED]
    cause_of_rest, may_be_results = _cause_of_rest(events, calls, results, causes)
    more = np.minimum(rest, most - least) * may_be_results
    shares = _shared(for_results + more, sized, results.least[is_sized] + (least[sized] == 0))

    everyone = np.arange(count)
    call = np.concatenate([everyone, sized, everyone])
    cause = np.concatenate(
        [np.full(count, len(results.cause.names)), results.cause.codes[is_sized], cause_of_rest]
    )
    tokens = np.concatenate([for_output, shares, rest - more]).astype(np.int64)
    order = np.flatnonzero(tokens)
    order = order[np.argsort(call[order], kind="stable")]
    return Slices(call[order], Coded(cause[order], causes).distinct(), tokens[order])


def _cause_of_rest(
    events: EventTable, calls: Calls, results: Results, causes: list[Cause]
) -> tuple[Ints, Mask]:
    """Also whether there is none but that the results were larger than estimated. It adds to `causes`."""
    count, unsized = len(calls), np.isnan(results.least)
    lowest, highest = np.full(count, len(causes)), np.full(count, -1)
    np.minimum.at(lowest, results.call[unsized], results.cause.codes[unsized])
    np.maximum.at(highest, results.call[unsized], results.cause.codes[unsized])
    has_tools = np.bincount(calls.thread[results.call], minlength=count)[calls.thread] > 0
    is_prompted, has_unsized = _prompted(events, calls), highest >= 0
    known = {
        Cause(STARTING_CONTEXT): calls.is_first,
        Cause(COMPACTION, "summary"): calls.compacted,
        Cause(TOOL_RESULTS, "web_search"): events.number("web_searches")[calls.row] > 0,
        Cause(PROMPTS): is_prompted & ~has_unsized,
        Cause(TOOL_RESULTS, "several"): has_unsized & ~is_prompted,
        Cause(UNATTRIBUTED, "no_tool_calls"): ~has_tools,
        Cause(UNATTRIBUTED, "unexplained"): np.ones(count, bool),
    }
    which = np.argmax(list(known.values()), axis=0)
    is_one_tool = (which == list(known).index(Cause(TOOL_RESULTS, "several"))) & (lowest == highest)
    cause = np.where(is_one_tool, lowest, len(causes) + which)
    causes += known
    return cause, which == len(known) - 1


def _prompted(events: EventTable, calls: Calls) -> Mask:
    """Whether a task began since the last call. Its own event may be dated at its end, so ids come first."""
    tasks = events.text("task").take(calls.row)
    has_task = ~tasks.among([None])
    follows_one = np.zeros(len(calls) + 1, bool)
    follows_one[calls.next_call[events.is_a("task")]] = True
    return np.where(has_task & previous(has_task), tasks.codes != previous(tasks.codes), follows_one[:-1])


def _shared(tokens: Floats, call: Ints, weights: Floats) -> Floats:
    """Each call's tokens, shared among its results in whole numbers."""
    is_first = begins(call)
    so_far = np.round(tokens[call] * (running_sum(weights, is_first) / np.bincount(call, weights)[call]))
    shares: Floats = so_far - np.where(is_first, 0, previous(so_far))
    return shares
