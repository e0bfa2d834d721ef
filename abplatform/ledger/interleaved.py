"""Find the main conversation among calls that name no thread.

A sub-agent's calls would look like a compaction followed by sudden growth. But a call reads from the cache
about what its own thread last sent, and a thread seldom shrinks.
"""

import math
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

import numpy as np

from abplatform.columns import Floats, Ints, Mask
from abplatform.ledger.runs import begins, previous

NEAR = 0.1  # a context that shrinks by no more has only dropped some thinking
USUAL_GROWTH = 0.25
MAX_START_TOKENS = 50_000  # of a sub-agent, as a rule
MAX_OPEN = 12  # contexts that a call may continue
# Where more of a session's calls than this are smaller than the one before, no guess is worth making.
MAX_FALLING_SHARE, FEW_FALLS = 1 / 3, 5


class _Run(NamedTuple):
    """Calls that plainly continue each other."""

    session: int
    start: int
    end: int
    model: int
    first_size: float
    first_read: float
    last_size: float


@dataclass
class _Context:
    runs: list[_Run] = field(default_factory=list)
    tokens: float = 0
    is_enclosed: bool = False  # an earlier one went on after it began


def strays(session: Ints, model: Ints, size: Floats, read: Floats) -> Mask:
    """Of calls in order of session and time, those that are not of the main conversation."""
    is_first, before = begins(session), previous(size)
    session = np.cumsum(is_first) - 1
    falls, switches = ~is_first & (size < (1 - NEAR) * before), ~is_first & (model != previous(model))
    fallen = np.bincount(session, falls)
    is_hopeless = fallen > np.maximum(MAX_FALLING_SHARE * np.bincount(session), FEW_FALLS)
    is_mixed = ~is_hopeless & (np.bincount(session, falls | switches) > 0)
    reads_last = (read <= before) & (read >= (1 - NEAR) * before)
    follows = np.where(read > 0, reads_last, size <= (1 + USUAL_GROWTH) * before)
    starts = np.flatnonzero(is_first | falls | switches | ~follows)
    ends = np.append(starts[1:], len(size))[: len(starts)]
    starts, ends = (each[is_mixed[session[starts]]] for each in (starts, ends))
    columns = session[starts], starts, ends, model[starts], size[starts], read[starts], size[ends - 1]
    runs = map(_Run._make, zip(*(each.tolist() for each in columns), strict=True))

    is_stray: Mask = (is_hopeless | is_mixed)[session]
    for _, theirs in groupby(runs, lambda run: run.session):
        for context in _main(_contexts(list(theirs))):
            for run in context.runs:
                is_stray[run.start : run.end] = False
    return is_stray


def _contexts(runs: list[_Run]) -> list[_Context]:
    contexts: list[_Context] = []
    recent: list[_Context] = []
    outer: list[_Context] = []  # those that none has enclosed yet
    for before, run in zip(runs[:1] + runs, runs, strict=False):
        best, least = None, math.inf
        for place, context in enumerate(recent):
            if (distance := _distance(context, before, run)) < least:
                best, least = place, distance
        if best is None:
            contexts.append(context := _Context())
            outer.append(context)
        else:
            context = recent.pop(best)
        context.runs.append(run)
        context.tokens += (run.end - run.start) * (run.first_size + run.last_size)
        while outer[-1].runs[0].start > context.runs[0].start and not _is_tiny(context, outer[-1]):
            outer.pop().is_enclosed = True
        recent = [context, *recent[: MAX_OPEN - 1]]
    return contexts


def _distance(context: _Context, before: _Run, run: _Run) -> float:
    """The smaller, the likelier that the run goes on from the context."""
    last = context.runs[-1]
    size, is_next = last.last_size, last.end == run.start
    if run.model != last.model:  # a switch of model sends the same text, which counts as other tokens
        is_switch = is_next and run.first_size > MAX_START_TOKENS and 2 / 3 < run.first_size / size < 3 / 2
        return 2 if is_switch else math.inf
    if run.first_size < size * (1 - NEAR * is_next):
        return math.inf
    if (gap := abs(run.first_read - size) / size) <= NEAR:
        return gap * (NEAR if is_next else 1)
    # The cache was lost, or none is used, and only sizes are left to go by.
    growth = abs(run.first_size - size) / size
    if is_next:
        return 1 + growth * (growth > NEAR)
    may_be_compaction = run.model == before.model and run.first_size < before.last_size
    is_unlikely = may_be_compaction or context.is_enclosed or run.first_read > size or growth > 1
    return math.inf if is_unlikely else 1 + growth


def _is_tiny(context: _Context, beside: _Context) -> bool:
    """As are the calls that write a title or check a command."""
    return context.runs[-1].last_size < beside.runs[0].first_size / 3


def _main(contexts: list[_Context]) -> list[_Context]:
    """Those that follow each other, after a compaction or a switch of model."""
    outer = [context for context in contexts if not context.is_enclosed]
    largest = max(outer, key=lambda context: context.tokens)
    model = largest.runs[0].model
    return [each for each in outer if each.runs[0].model == model or not _is_tiny(each, largest)]
