"""Charge every token what it was billed in each call that carried it, and sum by cause."""

import numpy as np

from abplatform import clock
from abplatform.columns import Coded, Floats, Ints, Mask, examples, grouped
from abplatform.ledger import causes
from abplatform.ledger.calls import Calls
from abplatform.ledger.causes import Cause
from abplatform.ledger.contexts import Contexts
from abplatform.ledger.costs import Costs, Rows
from abplatform.ledger.growth import Slices, slices_of
from abplatform.ledger.runs import begins, running_sum
from abplatform.ledger.table import EventTable, are_empty_failures
from abplatform.ledger.threads import Aside
from abplatform.ledger.tools import Results, tool_results
from abplatform.ledger.what_ifs import what_ifs

_REBUILT = ("under_5m", "5m_to_1h", "over_1h")
_UNTRACED = {Aside.TOTAL: "totals", Aside.NO_SESSION: "no_session", Aside.NO_THREAD: "no_thread"}


def trace(events: EventTable, calls: Calls, group: Ints) -> Costs:
    """Cost counts in the group of the call that was billed. `group` has a number for each event."""
    rows, results = Rows(calls, group[calls.row]), tool_results(events, calls)
    is_step, is_beside = calls.aside == Aside.STEP, np.isin(calls.aside, (Aside.COMPACTION, Aside.UTILITY))
    output = calls.output * calls.rates.output

    # A call that did nothing useful still had to take in what was new. All else of it was needless.
    fetches, repeats = (
        _asks_only_for(each, calls, results) for each in (results.is_fetch, results.is_repeat)
    )
    needless = (calls.read + calls.rewritten) * calls.rates.read + output
    rows.add(Cause(causes.BACKGROUND_FETCHES), needless * fetches)
    rows.add(Cause(causes.REPEATS, "calls"), needless * repeats)
    is_useful = ~(fetches | repeats | is_beside)
    rows.add(Cause(causes.OUTPUT, "billed"), output * is_useful)
    rows.add(Cause(causes.TOOL_RESULTS, "fees"), calls.rates.fees * ~is_beside)

    contexts = Contexts(calls, slices := slices_of(events, calls, results))
    _carry(rows, calls, slices, contexts, calls.rates.read * is_useful)
    _rewrite(rows, calls)
    _set_aside(rows, events, calls, is_beside)
    _count(rows, events, calls, is_step)
    for what_if in what_ifs(calls, slices, contexts, results, fetches):
        rows.add(*what_if)
    return rows.costs()


def _asks_only_for(is_such: Mask, calls: Calls, results: Results) -> Mask:
    asker = results.call - 1
    answered = ~calls.is_first[results.call]
    such, others = (np.bincount(asker[answered & each], minlength=len(calls)) for each in (is_such, ~is_such))
    found: Mask = (such > 0) & (others == 0)
    return found


def _carry(rows: Rows, calls: Calls, slices: Slices, contexts: Contexts, read_rate: Floats) -> None:
    """A call reads its oldest tokens from the cache, writes the next, and takes the newest fresh."""
    rows.add_each(slices.cause, slices.call, np.zeros(len(slices.call)), slices.tokens)
    cached = calls.read + calls.rewritten
    ends = [
        contexts.at(end) for end in (cached, np.maximum(cached, calls.read + calls.written), calls.context)
    ]
    rates = read_rate, calls.rates.write, calls.rates.fresh

    # Each thread numbers its own causes, so that a turn of the loop serves one cause of every thread.
    pair = grouped(calls.thread[slices.call], slices.cause.codes)
    example = examples(pair)
    thread = calls.thread[slices.call[example]]
    number = running_sum(np.ones_like(thread), begins(thread))
    number_of_slice = number[pair]
    causes_of_step = np.bincount(thread, minlength=len(calls))[calls.thread[: calls.steps]]
    for turn in range(1, number.max(initial=0) + 1):
        counter, steps = contexts.counter(number_of_slice == turn), np.flatnonzero(causes_of_step >= turn)
        credits, before = np.zeros(len(steps)), np.zeros(len(steps), np.int64)
        for end, rate in zip(ends, rates, strict=True):
            tokens = counter.before(end.take(steps))
            credits, before = credits + (tokens - before) * rate[steps], tokens
        cause = np.zeros(len(calls), np.int64)
        cause[thread[number == turn]] = slices.cause.codes[example[number == turn]]
        rows.add_by_thread(Coded(cause, slices.cause.names), steps, credits)


def _rewrite(rows: Rows, calls: Calls) -> None:
    by_pause = (calls.pause >= 5 * clock.MINUTE).astype(np.int64) + (calls.pause > clock.HOUR)
    why = np.where(calls.fell, len(_REBUILT), by_pause)
    names = [*(Cause(causes.CACHE_REBUILT, each) for each in _REBUILT), Cause(causes.COMPACTION, "rewritten")]
    these = np.flatnonzero(calls.rewritten)
    rows.add_each(Coded(why[these], names), these, calls.rewritten_credits[these], calls.rewritten[these])


def _set_aside(rows: Rows, events: EventTable, calls: Calls, is_beside: Mask) -> None:
    """What no context can account for."""
    credits, rates = np.nan_to_num(calls.credits), calls.rates
    rows.add(Cause(causes.COMPACTION, "calls"), credits * (calls.aside == Aside.COMPACTION))
    these = np.flatnonzero(calls.aside == Aside.UTILITY)
    codes, names = events.text("name").take(calls.row[these])
    used, codes = np.unique(codes, return_inverse=True)
    named = [Cause(causes.UTILITY, "" if names[each] == causes.UTILITY else names[each]) for each in used]
    rows.add_each(Coded(codes, named), these, credits[these], np.zeros(len(these)))

    fresh = calls.context - calls.read - calls.written
    of_input = fresh * rates.fresh + calls.read * rates.read + calls.written * rates.write
    for aside, reason in _UNTRACED.items():
        rows.add(Cause(causes.UNATTRIBUTED, reason), of_input * (calls.aside == aside))
    whole = credits * ~(calls.is_split | is_beside)
    rows.add(Cause(causes.UNATTRIBUTED, "no_tokens"), whole * (calls.context == 0))
    rows.add(Cause(causes.UNATTRIBUTED, "no_rates"), whole * (calls.context > 0))


def _count(rows: Rows, events: EventTable, calls: Calls, is_step: Mask) -> None:
    counts, is_unpriced = ~are_empty_failures(events.number)[calls.row], np.isnan(calls.credits)
    rows.add(causes.PRICED_CALLS, amount=counts & ~is_unpriced)
    rows.add(causes.UNPRICED_CALLS, amount=counts & is_unpriced)
    rows.add(causes.MAIN_THREADS, amount=is_step & calls.is_first & ~calls.in_subagent)
    rows.add(causes.SUBAGENT_THREADS, amount=is_step & calls.is_first & calls.in_subagent)
