"""Sort model calls into threads, and find the call that follows every other event."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from abplatform.agents.stock import CLIENTS
from abplatform.columns import Floats, Ints, Mask, grouped
from abplatform.events import COMPACTION
from abplatform.ledger.interleaved import strays
from abplatform.ledger.runs import alphabetical, begins, next_after, previous, running_max
from abplatform.ledger.table import EventTable

MAIN = "main"
# Calls of these names are made beside a conversation, and the next call does not build on them.
BESIDE = ("utility", "advisor", "declined", "continuation")


class Aside(IntEnum):
    """Why a call is no step of a thread."""

    STEP = 0
    TOTAL = 1
    NO_TOKENS = 2
    COMPACTION = 3
    UTILITY = 4
    NO_SESSION = 5
    NO_THREAD = 6


class Threads(NamedTuple):
    """Arrays with a place for each model call. Steps come first, by thread and time."""

    row: Ints
    thread: Ints
    aside: Ints
    in_subagent: Mask
    next_call: Ints  # with a place for each event


def find_threads(events: EventTable) -> Threads:
    session = grouped(events.text("user").codes, events.text("session").codes)
    is_main, is_unnamed = _names_main(events), events.text("thread").among([None])
    key = grouped(session, np.where(is_main, 0, alphabetical(events.text("thread")) + 1))
    rows = np.flatnonzero(events.is_a("model_call"))
    size, aside = context_sizes(events), np.zeros(len(events), np.int64)
    aside[rows] = _asides(events, rows, size[rows])
    rows = _in_order(events, rows, key + (aside > 0) * len(events), size)
    steps = rows[aside[rows] == Aside.STEP]
    in_subagent = _in_subagents(events, steps, session, key) & ~is_main

    # Tools can run while an answer is still streaming, so a call's middle tells best what it was sent.
    time = events.number("time")
    lasted = np.nan_to_num(events.number("duration_ms")[steps]) * 1000
    sent = np.minimum(running_max(time[steps] - lasted / 2, begins(key[steps])), time[steps])
    following = np.full(len(events), -1)
    others = np.flatnonzero(~events.is_a("model_call") | (aside == Aside.COMPACTION))
    following[others] = np.append(steps, -1)[next_after(key[steps], sent, key[others], time[others])]
    if len(lost := others[is_unnamed[others] & (following[others] < 0)]):
        mains = np.flatnonzero(~in_subagent[steps])
        mains = mains[np.argsort(session[steps[mains]] + 1j * sent[mains], kind="stable")]
        found = next_after(session[steps[mains]], sent[mains], session[lost], time[lost])
        following[lost] = np.append(steps[mains], -1)[found]

    unsure = steps[np.bincount(key[steps], is_unnamed[steps])[key[steps]] > 0]
    read = np.nan_to_num(events.number("cache_read_tokens")[unsure])
    stray = unsure[strays(key[unsure], events.text("model").codes[unsure], size[unsure], read)]
    aside[stray] = Aside.NO_THREAD
    rows = rows[np.argsort(aside[rows] > 0, kind="stable")]
    place = np.full(len(events) + 1, -1)
    place[rows] = np.where(aside[rows] == Aside.STEP, np.arange(len(rows)), -1)
    thread = np.cumsum(begins(key[rows]) | (aside[rows] > 0)) - 1
    return Threads(rows, thread, aside[rows], in_subagent[rows], place[following])


def context_sizes(events: EventTable) -> Floats:
    total, read, written = (
        np.nan_to_num(events.number(f"{kind}_tokens")) for kind in ("input", "cache_read", "cache_write")
    )
    sizes: Floats = np.maximum(total, read + written)
    return sizes


def _names_main(events: EventTable) -> Mask:
    """No thread, `main` and the session's own id all mean its main conversation."""
    (threads, names), (sessions, session_names) = events.text("thread"), events.text("session")
    code_of = {name: code for code, name in enumerate(session_names)}
    namesake = np.array([code_of.get(name, -1) for name in names], np.int64)
    is_main: Mask = events.text("thread").among([None, MAIN]) | (namesake[threads] == sessions)
    return is_main


def _asides(events: EventTable, rows: Ints, size: Floats) -> Ints:
    names = events.text("name").take(rows)
    reasons = {
        Aside.TOTAL: events.number("grain")[rows] > 0,
        Aside.COMPACTION: names.among([COMPACTION]),
        Aside.UTILITY: names.among(BESIDE),
        Aside.NO_TOKENS: size == 0,
        Aside.NO_SESSION: events.text("session").take(rows).among([None]),
    }
    return np.select(list(reasons.values()), [int(each) for each in reasons], int(Aside.STEP))


def _in_order(events: EventTable, rows: Ints, key: Ints, size: Floats) -> Ints:
    """Calls of one instant are ordered by their content, the smallest first."""
    moment = key[rows] + 1j * events.number("time")[rows]
    order = np.argsort(moment, kind="stable")
    rows, moment = rows[order], moment[order]
    is_tied = moment == previous(moment)
    tied = np.flatnonzero(is_tied | np.roll(is_tied, -1))
    theirs = rows[tied]
    counts = ("credits", "output_tokens", "cache_write_tokens", "cache_read_tokens")
    content = (
        *(alphabetical(events.text(name).take(theirs)) for name in ("task", "model")),
        *(events.number(name)[theirs] for name in counts),
    )
    rows[tied] = theirs[np.lexsort((*content, size[theirs], moment[tied].imag, moment[tied].real))]
    return rows


def _in_subagents(events: EventTable, steps: Ints, session: Ints, key: Ints) -> Mask:
    """For each event. `PARENT/CHILD` is a sub-agent's name. In a harness of one's own, so is that of any
    thread that begins while an earlier one goes on, or that stands beside one named `main`.
    """
    _, names = threads = events.text("thread")
    is_child = threads.among(name for name in names if name and "/" in name and not name.endswith("/main"))
    is_first, time = begins(key[steps]), events.number("time")
    firsts, lasts = steps[is_first], steps[np.roll(is_first, -1)]
    order = np.lexsort((time[firsts], session[firsts]))
    firsts, lasts = (each[order][~is_child[firsts[order]]] for each in (firsts, lasts))
    opens = begins(session[firsts])
    is_nested = ~opens & (time[firsts] < previous(running_max(time[lasts], opens)))
    has_main = np.bincount(session, threads.among([MAIN])) > 0
    is_nested |= has_main[session[firsts]]
    is_nested &= ~events.text("client").take(firsts).among(CLIENTS)
    found: Mask = is_child | np.isin(key, key[firsts[is_nested]])
    return found
