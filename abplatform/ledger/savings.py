"""Price each saved token as it would have been billed, in every call that would have carried it."""

from collections.abc import Iterator
from typing import Literal, NamedTuple, get_args

import numpy as np

from abplatform import clock
from abplatform.columns import Coded, Floats, Ints, examples, grouped
from abplatform.events import RECOVERIES, SAVING, VARIANT_ATTRIBUTE
from abplatform.ledger.calls import Calls
from abplatform.ledger.causes import Cause
from abplatform.ledger.costs import Costs, Rows
from abplatform.ledger.runs import alphabetical, begins, first_of, running_max, running_sum
from abplatform.ledger.table import EventTable
from abplatform.ledger.threads import Aside

RECOVERY = Cause("recovery")
MAX_SAVERS_IN_THREAD = 64  # pairs of an experiment and a variant. Each takes a pass over the thread's calls
UNCACHED_TAIL = 256  # tokens at a context's end that a cache may leave out, though it holds all before them
NEAREST_TOOL_WITHIN = clock.MINUTE
State = Literal["unapplied", "applied", "unstated", "unpriced"]
_STATES: tuple[State, ...] = get_args(State)
_APPLIED, _UNSTATED = _STATES.index("applied"), _STATES.index("unstated")


def detail_of(experiment: str, state: State, variant: str | None) -> str:
    """Of the rows whose part is `saving`. Their amount is tokens, summed over the calls."""
    return f"{experiment} {state} {variant or ''}"


def states_of(*, in_variant: bool) -> tuple[list[State], list[State]]:
    """Those that count as applied, and as not. Unless a saving says, only its own arm applies it."""
    return (
        (["applied", "unstated"], ["unapplied"]) if in_variant else (["applied"], ["unapplied", "unstated"])
    )


class _Changes(NamedTuple):
    """Tokens that are, or would be, absent from a call. They stand in order of time."""

    call: Ints
    saver: Coded  # an experiment and a variant; None for recoveries
    scope: Coded
    tokens: Floats
    output: Floats
    state: Ints


class _Priced(NamedTuple):
    call: Ints
    saver: Ints
    state: Ints
    tokens: Floats
    credits: Floats


def saving_costs(events: EventTable, calls: Calls, group: Ints) -> Costs:
    """What savings are worth and what recoveries cost, in the group of each call that they touch."""
    rows = None
    for changes in (_savings(events, calls), _recoveries(events, calls)):
        if not len(changes.call):
            continue
        rows = rows or Rows(calls, group[calls.row])
        causes = [
            Cause(SAVING, detail_of(saver[0], state, saver[1])) if saver else RECOVERY
            for saver in changes.saver.names
            for state in _STATES
        ]
        for each in (_avoided(calls, changes), *_carried(calls, changes)):
            state = np.where(calls.is_split[each.call], each.state, _STATES.index("unpriced"))
            cause = Coded(each.saver * len(_STATES) + state, causes)
            rows.add_each(cause, each.call, each.credits, each.tokens)
    none = np.zeros(0, np.int64)
    return rows.costs() if rows else Costs(none, none, [], np.zeros(0), np.zeros(0))


def _savings(events: EventTable, calls: Calls) -> _Changes:
    rows = np.flatnonzero(events.is_a(SAVING))
    call, experiment = _next_calls(events, calls, rows), events.text("name").take(rows)
    # No key has a space, and one would make a detail look like another experiment's.
    kept = (call >= 0) & ~experiment.among(name for name in experiment.names if " " in (name or ""))
    rows, call = rows[kept], call[kept]
    tokens = events.number("value")[rows]
    state = np.nan_to_num(events.number("ok")[rows], nan=_UNSTATED).astype(np.int64)
    order = np.lexsort((state, tokens, events.number("time")[rows]))
    rows = rows[order]
    experiment = events.text("name").take(rows)
    variant = events.attribute(VARIANT_ATTRIBUTE).take(rows) if len(rows) else experiment
    saver = grouped(alphabetical(experiment), alphabetical(variant))
    names = list(zip(*(each.take(examples(saver)).decoded() for each in (experiment, variant)), strict=True))
    scope, output = events.text("kind").take(rows), np.nan_to_num(events.number("output_tokens")[rows])
    return _Changes(call[order], Coded(saver, names), scope, tokens[order], output, state[order])


def _next_calls(events: EventTable, calls: Calls, rows: Ints) -> Ints:
    """A hook may not know a sub-agent by the name that its calls have. The nearest tool call then tells."""
    found, threads = calls.next_call[rows], events.text("thread")
    if not (found < 0).any():
        return found
    session = grouped(events.text("user").codes, events.text("session").codes)
    thread, time = grouped(session, threads.codes), events.number("time")
    is_child = threads.among(name for name in threads.names if "/" in (name or ""))
    lost = np.flatnonzero(is_child[rows] & ~np.isin(thread[rows], thread[calls.row]))
    tools = np.flatnonzero(events.is_a("tool_call") & ~events.text("kind").among(["subagent"]))
    if len(lost) and len(tools):
        moment, asked = session + 1j * time, rows[lost]
        tools = tools[np.lexsort((calls.next_call[tools], time[tools], session[tools]))]
        after = np.searchsorted(moment[tools], moment[asked])
        near = tools[np.stack([after - 1, after]).clip(0, len(tools) - 1)]
        gap = np.where(session[near] == session[asked], np.abs(time[near] - time[asked]), np.inf)
        nearest = np.where(gap[0] < gap[1], near[0], near[1])
        found[lost] = np.where(gap.min(axis=0) <= NEAREST_TOOL_WITHIN, calls.next_call[nearest], -1)
    return found


def _recoveries(events: EventTable, calls: Calls) -> _Changes:
    """A recovery takes a call, and puts its result into the context. It shares both with other tools."""
    is_recovery = events.is_a("signal") & events.text("name").among(RECOVERIES) & (events.number("value") > 0)
    recoveries, tools = (
        np.bincount(calls.next_call[each & (calls.next_call >= 0)], minlength=len(calls))
        for each in (is_recovery, events.is_a("tool_call"))
    )
    call = np.flatnonzero((recoveries > 0) & ~calls.is_first)
    share = recoveries[call] / np.maximum(tools, recoveries)[call]
    growth = np.where(calls.compacted, 0, calls.context - calls.kept)[call]
    scope = Coded(np.repeat([0, 1], len(call)), ["from_here", "one_call"])
    return _Changes(
        np.concatenate([call, call - 1]),
        Coded(np.zeros_like(scope.codes), [None]),
        scope,
        np.round(np.concatenate([growth * share, calls.context[call - 1] * share])),
        np.tile(calls.output[call - 1] * share, 2),
        np.zeros_like(scope.codes),
    )


def _avoided(calls: Calls, changes: _Changes) -> _Priced:
    """One more call is one more read of the context: whatever it writes, the next call would have."""
    chosen = changes.scope.among(["one_call"])
    call, tokens, output, rates = (
        changes.call[chosen],
        changes.tokens[chosen],
        changes.output[chosen],
        calls.rates,
    )
    rate = np.where(calls.read[call] + calls.written[call] > 0, rates.read[call], rates.fresh[call])
    credits = tokens * rate + output * rates.output[call]
    return _Priced(call, changes.saver.codes[chosen], changes.state[chosen], tokens + output, credits)


def _carried(calls: Calls, changes: _Changes) -> Iterator[_Priced]:
    chosen = np.flatnonzero(~changes.scope.among(["one_call"]))
    thread = calls.thread[changes.call[chosen]]
    pair = grouped(thread, changes.saver.codes[chosen])
    of_pair = thread[examples(pair)]
    turn_of = running_sum(np.ones_like(of_pair), begins(of_pair))[pair]
    # Each thread numbers its own savers, so that a turn of the loop serves one saver of every thread.
    for turn in range(1, min(turn_of.max(initial=0), MAX_SAVERS_IN_THREAD) + 1):
        these = chosen[turn_of == turn]
        saver = np.full(len(calls), -1)
        saver[calls.thread[changes.call[these]]] = changes.saver.codes[these]
        steps = np.flatnonzero(saver[calls.thread] >= 0)
        contexts = _Contexts(calls, steps)
        place, is_prefix = (
            np.searchsorted(steps, changes.call[these]),
            changes.scope.among(["every_call"])[these],
        )
        for state in np.unique(changes.state[these]).tolist():
            tokens = changes.tokens[these] * (changes.state[these] == state)
            in_prefix = contexts.latest(place[is_prefix], tokens[is_prefix])
            carried, credits = contexts.price(
                np.bincount(place, tokens * ~is_prefix, len(steps)).astype(np.int64)
            )
            carried, credits = (
                carried + in_prefix,
                credits + contexts.price_prefix(in_prefix, state == _APPLIED),
            )
            summarising, last, rate = _compactions(calls, steps)
            call = np.concatenate([steps, summarising])
            yield _Priced(
                call,
                saver[calls.thread[np.concatenate([steps, steps[last]])]],
                np.full(len(call), state),
                np.concatenate([carried, carried[last]]),
                np.concatenate([credits, carried[last] * rate]),
            )


class _Contexts:
    """The steps of some whole threads."""

    def __init__(self, calls: Calls, steps: Ints) -> None:
        self._is_first = calls.is_first[steps]
        self._is_new = self._is_first | calls.compacted[steps]
        self._read, self._written, rates = calls.read[steps], calls.written[steps], calls.rates
        self._rates = rates.read[steps], rates.write[steps], rates.fresh[steps]

        # Tokens stand near the end of the call that first held them.
        context, stretch = calls.context[steps], np.cumsum(self._is_new)
        position = context - np.minimum((context - calls.kept[steps]) / 2, UNCACHED_TAIL)
        position, own = stretch + 1j * running_max(position, self._is_new), np.arange(len(steps))

        def reached(tokens: Floats) -> Ints:
            return np.minimum(np.searchsorted(position, stretch + 1j * tokens, "right"), own + 1)

        # In each step, what entered before these places was read, and then written.
        is_intact = (calls.rewritten[steps] == 0) & (self._read > 0)
        self._read_until = np.maximum(reached(self._read), own * is_intact)
        is_written_whole = context - self._read - self._written <= UNCACHED_TAIL
        written_until = np.where(is_written_whole, own + 1, reached(self._read + self._written))
        self._written_until = np.maximum(self._read_until, written_until * (self._written > 0))

    def price(self, entering: Ints) -> tuple[Floats, Floats]:
        """The tokens that each step carries, and their credits."""
        before = np.concatenate([[0], np.cumsum(entering)])
        ends = (
            before[first_of(self._is_new)],
            before[self._read_until],
            before[self._written_until],
            before[1:],
        )
        credits: Floats = (np.diff(ends, axis=0) * self._rates).sum(axis=0)
        return (ends[-1] - ends[0]).astype(float), credits

    def latest(self, place: Ints, tokens: Floats) -> Floats:
        """For each step, the last of these values that its thread was given."""
        given = np.full(len(self._read), -1)
        np.maximum.at(given, place, np.arange(len(place)))
        found: Floats = np.append(tokens, 0)[given[first_of(self._is_first | (given >= 0))]]
        return found

    def price_prefix(self, tokens: Floats, applied: bool) -> Floats:
        """Tokens that are left out are in no count, so any read would have held them too."""
        read = tokens * (self._read > 0) if applied else np.minimum(tokens, self._read)
        reading, writing, fresh = self._rates
        return read * reading + (tokens - read) * np.where(self._written > 0, writing, fresh)


def _compactions(calls: Calls, steps: Ints) -> tuple[Ints, Ints, Floats]:
    """The calls that summarise these threads, the place of the step before each, and their input rate."""
    call = np.flatnonzero(calls.aside == Aside.COMPACTION)
    following = calls.next_call[calls.row[call]]
    is_ours = np.isin(following, steps) & ~calls.is_first[following] & (calls.context[call] > 0)
    call, rates = call[is_ours], calls.rates
    read, written, context = calls.read[call], calls.written[call], calls.context[call]
    credits = (
        read * rates.read[call] + written * rates.write[call] + (context - read - written) * rates.fresh[call]
    )
    return call, np.searchsorted(steps, following[is_ours] - 1), credits / context
