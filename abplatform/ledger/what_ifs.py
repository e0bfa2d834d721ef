"""What each call would have saved under a change. These sums add up, and are no part of the bill."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from abplatform import clock
from abplatform.columns import Floats, Mask
from abplatform.events import TOKEN_FIELDS
from abplatform.ledger.calls import Calls
from abplatform.ledger.causes import UNATTRIBUTED, Cause
from abplatform.ledger.contexts import Contexts
from abplatform.ledger.growth import CARRIED, Slices
from abplatform.ledger.runs import first_of, previous, running_max
from abplatform.ledger.tools import Results

WHAT_IF = "what_if"
CACHE_KEPT, DEARER_WRITES = Cause(WHAT_IF, "cache_kept"), Cause(WHAT_IF, "dearer_writes")
NOISY_OUTPUT, HALF_THE_START = Cause(WHAT_IF, "noisy_output"), Cause(WHAT_IF, "half_the_start")
BATCHED, SUBAGENT_CALLS = Cause(WHAT_IF, "batched"), Cause(WHAT_IF, "subagent_calls")
SUBAGENT_TOKENS = {field: Cause(WHAT_IF, f"subagent_{field}") for field in TOKEN_FIELDS}
NOISY_COMMANDS = ("shell:install", "shell:build", "shell:test", "shell:lint", "shell:search")

COMPACTION_SIZES = (100_000, 200_000, 400_000)
KEPT_TOKENS = 12_000  # above the starting context. In 87 compactions by Claude Code, the median was 11,300
SUMMARY_TOKENS = 5_000  # of those, what the model writes. Transcripts do not say, so this is assumed
_FULLEST = 0.8  # of the size. A thread that a compaction would leave fuller than this is left alone
_LOWEST_TIER, _DEARER = 128_000, 1.2  # the tokens from which any model charges more, and by how much at least


def left_out_at(size: int) -> Cause:
    return Cause(WHAT_IF, f"left_out_at_{size}")


def compacting_at(size: int) -> Cause:
    return Cause(WHAT_IF, f"compacting_at_{size}")


class WhatIf(NamedTuple):
    """With a value for each call."""

    cause: Cause
    credits: Floats | None = None
    amount: Floats | None = None


def what_ifs(
    calls: Calls, slices: Slices, contexts: Contexts, results: Results, fetches: Mask
) -> Iterator[WhatIf]:
    """`fetches` marks the calls that asked only for the result of background work."""
    start = -running_max(-calls.context, calls.is_first) * (calls.aside == 0)
    yield WhatIf(HALF_THE_START, _cutting(calls, start / 2, start), start * calls.is_first)
    yield from _longer_cache(calls)
    is_noise = slices.cause.among(each for each in slices.cause.names if each.detail in NOISY_COMMANDS)
    yield WhatIf(NOISY_OUTPUT, _dropping(calls, is_noise, contexts))
    if fetches.any():
        yield WhatIf(BATCHED, _batching(calls, slices, contexts, results, fetches))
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
    # A thread that began cold might have found its start in the cache of an earlier one.
    began_cold = calls.is_first & (calls.aside == 0) & (calls.read == 0) & (rates.write_1h > rates.write_5m)
    kept = np.where(began_cold, brief, np.minimum(calls.rebuilt, brief) * expired)
    yield WhatIf(CACHE_KEPT, kept * (rates.write_5m - rates.read))
    yield WhatIf(DEARER_WRITES, (brief - kept) * (rates.write_1h - rates.write_5m))


def _dropping(calls: Calls, is_dropped: Mask, contexts: Contexts) -> Floats:
    """What each call paid for some slices. Unlike a part of the bill, this has their rebuilt caches."""
    credits, tokens = np.zeros(len(calls)), np.zeros(len(calls))
    if not is_dropped.any():
        return credits
    counter, steps = contexts.counter(is_dropped), slice(calls.steps)
    for end, rate in _stretches(calls):
        upto = counter.before(contexts.at(np.minimum(end, calls.context)))
        credits[steps] += (upto - tokens[steps]) * rate[steps]
        tokens[steps] = upto
    return _with_lower_rates(calls, tokens, credits)


def _cutting(calls: Calls, low: Floats, high: Floats) -> Floats:
    return _with_lower_rates(calls, high - low, _billed(calls, low, high))


def _with_lower_rates(calls: Calls, removed: Floats, credits: Floats) -> Floats:
    """Adds what the rest of each call saves."""
    of_input, output_rate = _rates_after(calls, removed)
    if (of_input == 1).all():
        return credits
    rest = _billed(calls, 0 * removed, calls.context) - credits
    return credits + rest * (1 - of_input) + calls.output * (calls.rates.output - output_rate)


def _rates_after(calls: Calls, removed: Floats) -> tuple[Floats, Floats]:
    """Some models charge more for all of a long call, which a cut can end.

    Returns the share of its input rates that each call would still pay, and its output rate.
    """
    rates, begins = calls.rates, calls.is_first | calls.switched
    usual = first_of(begins)
    is_long = (calls.context > _LOWEST_TIER) & (rates.fresh > _DEARER * rates.fresh[usual])
    if not (is_long := is_long & calls.is_split[usual]).any():
        return np.ones(len(calls)), rates.output
    # The limit lies somewhere below the smallest call that paid more.
    limit = -running_max(np.where(is_long, -calls.context, -calls.context.max()), begins)
    is_cheaper = is_long & (calls.context - removed < limit)
    of_input = np.divide(rates.fresh[usual], rates.fresh, out=np.ones(len(calls)), where=is_cheaper)
    return of_input, np.where(is_cheaper, np.minimum(rates.output[usual], rates.output), rates.output)


def _batching(calls: Calls, slices: Slices, contexts: Contexts, results: Results, fetches: Mask) -> Floats:
    """A batch avoids each call that only fetches, each bare reply between two, and carrying what they add.

    The whole price of those calls counts, though the next call may have to write some of their input.
    """
    asked = np.bincount(results.call[~calls.is_first[results.call]] - 1, minlength=len(calls))
    is_between = (asked == 0) & previous(fetches) & np.roll(fetches & ~calls.is_first, -1)
    is_avoided = fetches | is_between
    is_answer = slices.cause.among([CARRIED]) & previous(is_avoided)[slices.call]
    is_notice = slices.cause.among(each for each in slices.cause.names if each.part == UNATTRIBUTED)
    carried = _dropping(calls, is_answer | (is_notice & fetches[slices.call]), contexts)
    return np.where(is_avoided, np.nan_to_num(calls.credits), carried)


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
    yield WhatIf(left_out_at(size), _cutting(calls, start, start + removed))

    # It sends the context once more, and the next call must write what the summary left.
    sent = np.maximum(previous(calls.context - removed), 0)
    rewriting = KEPT_TOKENS * calls.rates.write - _billed(calls, start + removed, left + removed)
    of_input, output_rate = _rates_after(calls, removed)
    costs = (
        _billed(calls, 0 * sent, sent) + np.maximum(rewriting, 0)
    ) * of_input + SUMMARY_TOKENS * output_rate
    yield WhatIf(compacting_at(size), costs * compacts, 1.0 * compacts)
