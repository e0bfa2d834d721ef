"""What each call would have saved under a change. These sums add up, and are no part of the bill."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from abplatform import clock
from abplatform.columns import Floats
from abplatform.events import TOKEN_FIELDS
from abplatform.ledger.calls import Calls
from abplatform.ledger.causes import Cause
from abplatform.ledger.contexts import Contexts
from abplatform.ledger.growth import Slices
from abplatform.ledger.runs import first_of, previous, running_max

WHAT_IF = "what_if"
CACHE_KEPT, DEARER_WRITES = Cause(WHAT_IF, "cache_kept"), Cause(WHAT_IF, "dearer_writes")
NOISY_OUTPUT, HALF_THE_START = Cause(WHAT_IF, "noisy_output"), Cause(WHAT_IF, "half_the_start")
SUBAGENT_CALLS = Cause(WHAT_IF, "subagent_calls")
SUBAGENT_TOKENS = {field: Cause(WHAT_IF, f"subagent_{field}") for field in TOKEN_FIELDS}
NOISY_COMMANDS = ("shell:install", "shell:build", "shell:test", "shell:lint")

COMPACTION_SIZES = (100_000, 200_000, 400_000)
KEPT_TOKENS = 12_000  # above the starting context. In 87 compactions by Claude Code, the median was 11,300
SUMMARY_TOKENS = 5_000  # of those, what the model writes. Transcripts do not say, so this is assumed
_FULLEST = 0.8  # of the size. A thread that a compaction would leave fuller than this is left alone


def left_out_at(size: int) -> Cause:
    return Cause(WHAT_IF, f"left_out_at_{size}")


def compacting_at(size: int) -> Cause:
    return Cause(WHAT_IF, f"compacting_at_{size}")


class WhatIf(NamedTuple):
    """With a value for each call."""

    cause: Cause
    credits: Floats | None = None
    amount: Floats | None = None


def what_ifs(calls: Calls, slices: Slices, contexts: Contexts) -> Iterator[WhatIf]:
    start = -running_max(-calls.context, calls.is_first) * (calls.aside == 0)
    yield WhatIf(HALF_THE_START, _billed(calls, start / 2, start), start * calls.is_first)
    yield from _longer_cache(calls)
    yield from _without_noise(calls, slices, contexts)
    for size in COMPACTION_SIZES:
        yield from _compacting(calls, start, size)
    yield WhatIf(SUBAGENT_CALLS, amount=(counts := (calls.in_subagent & calls.is_split).astype(float)))
    tokens = calls.context, calls.read, calls.written, calls.written_1h, calls.output
    for cause, each in zip(SUBAGENT_TOKENS.values(), tokens, strict=True):
        yield WhatIf(cause, amount=each * counts)


def _stretches(calls: Calls) -> Iterator[tuple[Floats, Floats]]:
    """Where a call's read, written and fresh tokens end, each with its rate."""
    ends = calls.read, calls.read + calls.written, calls.context
    return zip(ends, (calls.rates.read, calls.rates.write, calls.rates.fresh), strict=True)


def _billed(calls: Calls, low: Floats, high: Floats) -> Floats:
    """What each call paid for the tokens between two positions in its context."""
    credits, below = np.zeros(len(calls)), low
    for end, rate in _stretches(calls):
        upto = np.clip(end, below, high)
        credits, below = credits + (upto - below) * rate, upto
    return credits


def _longer_cache(calls: Calls) -> Iterator[WhatIf]:
    rates, brief = calls.rates, calls.written - calls.written_1h
    # A cache that was already written for an hour was lost for some other reason.
    was_brief = (
        (calls.written_1h == 0) & (previous(calls.written_1h) == 0) & (rates.write_1h > rates.write_5m)
    )
    expired = was_brief & ~calls.switched & (calls.pause >= 5 * clock.MINUTE) & (calls.pause <= clock.HOUR)
    kept = np.minimum(calls.rebuilt, brief) * expired
    yield WhatIf(CACHE_KEPT, kept * (rates.write_5m - rates.read))
    yield WhatIf(DEARER_WRITES, (brief - kept) * (rates.write_1h - rates.write_5m))


def _without_noise(calls: Calls, slices: Slices, contexts: Contexts) -> Iterator[WhatIf]:
    """Unlike the bill's part for these results, this has their share of every rebuilt cache."""
    is_noise = slices.cause.among(each for each in slices.cause.names if each.detail in NOISY_COMMANDS)
    if is_noise.any():
        counter, credits, below = contexts.counter(is_noise), np.zeros(len(calls)), np.zeros(calls.steps)
        for end, rate in _stretches(calls):
            upto = counter.before(contexts.at(np.minimum(end, calls.context))).astype(float)
            credits[: calls.steps] += (upto - below) * rate[: calls.steps]
            below = upto
        yield WhatIf(NOISY_OUTPUT, credits)


def _compacting(calls: Calls, start: Floats, size: int) -> Iterator[WhatIf]:
    """Replay each thread with a compaction whenever it has outgrown the size. Its real ones stay."""
    begins, left = calls.is_first | calls.compacted, start + KEPT_TOKENS
    if not (is_over := (calls.context > size) & (left < _FULLEST * size) & ~np.roll(begins, -1)).any():
        return
    peak, first, ends = (
        running_max(calls.context, begins),
        first_of(begins),
        np.flatnonzero(np.roll(begins, -1)),
    )
    removed, compacts = np.zeros(len(calls)), np.zeros(len(calls), bool)
    changes = begins.copy()
    for at in np.unique(first[is_over]).tolist():
        last, gone = int(ends[ends.searchsorted(at)]), 0.0
        while (at := at + int(peak[at:last].searchsorted(size + gone, "right")) + 1) <= last:
            gone = removed[at] = peak[at - 1] - left[at - 1]
            changes[at] = compacts[at] = True
    removed = np.clip(removed[first_of(changes)], 0, np.maximum(calls.context - left, 0))
    yield WhatIf(left_out_at(size), _billed(calls, start, start + removed))

    # It sends the context once more, and the next call must write what the summary left.
    sent = np.maximum(previous(calls.context - removed), 0)
    rewriting = KEPT_TOKENS * calls.rates.write - _billed(calls, start + removed, left + removed)
    costs = _billed(calls, 0 * sent, sent) + SUMMARY_TOKENS * calls.rates.output + np.maximum(rewriting, 0)
    yield WhatIf(compacting_at(size), costs * compacts, 1.0 * compacts)
