"""What a stock agent's whole session shows: who reported it, which prompts were tasks, and their time."""

import numpy as np

from abplatform import clock
from abplatform.agents.codex import launch as codex
from abplatform.agents.stock import CLIENTS
from abplatform.columns import Coded, Floats, Ints, Mask, grouped
from abplatform.events import AGENT_ITSELF, COMPACTION, GATEWAY, SUBAGENT_RETURNED, TRANSCRIPT
from abplatform.store.totals.event_columns import EventColumns

BOTH = f"{AGENT_ITSELF}+{TRANSCRIPT}"
# A rollup's `reporter`. It is empty for harnesses and imports, and for telemetry with no threads.
_REPORTERS = ("", AGENT_ITSELF, TRANSCRIPT, BOTH, GATEWAY)
_AT_ONCE = 2 * clock.SECOND
_SOON = 2 * clock.MINUTE
_LONGEST_CALL = 10 * clock.MINUTE
_MILLISECOND = clock.SECOND // 1000


def with_true_tasks(events: EventColumns) -> EventColumns:
    """The text `reporter` then says who reported that stretch of the session, and not the one event."""
    reporter, texts = events.text("reporter"), {n: c for n, c in events.texts.items() if n != "reporter"}
    is_stock = events.text("client").among(CLIENTS)
    has_thread = is_stock & ~events.text("thread").among([None])
    in_transcript = reporter.among(name for name in reporter.names if name and name.endswith(TRANSCRIPT))
    from_gateway = reporter.among([GATEWAY])
    if not (has_thread.any() or in_transcript.any() or from_gateway.any()):
        return EventColumns(events.day, events.numbers, texts)

    session = grouped(events.day, events.text("session").codes, events.text("client").codes)
    time, is_task, is_signal = events.number("time"), events.is_a("task"), events.is_a("signal")
    is_synced = _within(session, time, in_transcript, _AT_ONCE)
    is_live = _within(session, time, ~reporter.among([TRANSCRIPT]) & ~is_signal, _SOON)
    label = np.where(is_synced, np.where(is_live, 3, 2), _any(session, has_thread))
    is_gateways_alone = _any(session, from_gateway) & ~_any(session, ~from_gateway & ~is_signal)
    texts["reporter"] = Coded(np.where(is_gateways_alone, _REPORTERS.index(GATEWAY), label), _REPORTERS)

    # Telemetry also reports prompts that no person sent. A transcript tells them apart.
    has_true_tasks = _any(session, in_transcript & is_task)
    is_compaction = is_signal & events.matches("name", (COMPACTION,))
    is_false = (is_task | is_compaction) & is_synced & has_true_tasks & ~in_transcript
    # Earlier releases stored /exit as a task, which comes after the transcript's end.
    is_idle = ~_within(session, time, events.is_a("model_call"), 0)
    is_false |= is_task & has_true_tasks & is_idle & ~in_transcript & ~has_thread

    is_return = is_signal & events.matches("name", (SUBAGENT_RETURNED,))
    # A model call with a name, such as a title's, is no step of a task.
    is_aside = events.is_a("model_call") & ~events.text("name").among([None])
    rows = np.flatnonzero(has_thread & ~is_aside & (~is_signal | is_return))
    thread = grouped(events.day[rows], events.text("thread").codes[rows])
    order = np.lexsort((~is_task[rows], time[rows], thread))
    rows, thread = rows[order], thread[order]
    returned = _prompts_after_returns(thread, time[rows], is_task[rows], is_return[rows])
    is_false[rows[returned]] |= ~in_transcript[rows[returned]]
    is_step = ~is_return[rows]
    numbers = events.numbers | {"duration_ms": _durations(events, rows[is_step], thread[is_step])}
    return EventColumns(events.day, numbers, texts).only(~is_false & ~is_return)


def _any(group: Ints, marked: Mask) -> Mask:
    found: Mask = (np.bincount(group, marked) > 0)[group]
    return found


def _within(group: Ints, time: Floats, marked: Mask, margin: int) -> Mask:
    """Whether each event lies between the first and the last marked one of its group."""
    first, last = np.full(group.max() + 1, np.inf), np.full(group.max() + 1, -np.inf)
    np.minimum.at(first, group[marked], time[marked])
    np.maximum.at(last, group[marked], time[marked])
    inside: Mask = (time >= first[group] - margin) & (time <= last[group] + margin)
    return inside


def _prompts_after_returns(thread: Ints, time: Floats, is_task: Mask, is_return: Mask) -> list[int]:
    """Claude Code prompts itself as soon as it is idle after a background agent has returned."""
    if not is_return.any():
        return []
    found, waiting, current = [], 0, -1
    for place in np.flatnonzero((is_task | is_return) & _any(thread, is_return)).tolist():
        waiting, current = waiting * (thread[place] == current), thread[place]
        if is_return[place]:
            waiting += 1
        elif waiting and time[place] - time[place - 1] <= _AT_ONCE:
            waiting -= 1
            found.append(place)
        else:
            waiting = 0
    return found


def _durations(events: EventColumns, rows: Ints, thread: Ints) -> Floats:
    """A task with no duration lasted from its prompt to its thread's last step before the next prompt."""
    durations = events.number("duration_ms").copy()
    if not len(rows):
        return durations
    time, is_task, is_call = (
        events.number("time")[rows],
        events.is_a("task")[rows],
        events.is_a("model_call")[rows],
    )
    starts = np.flatnonzero(is_task | (np.diff(thread, prepend=-1) != 0))
    ends = np.append(starts[1:], len(rows)) - 1
    # Codex does not mark the call of a /compact, which comes late, or after a call with no tool between.
    has_surplus_call = 2 * np.add.reduceat(is_call.astype(np.int64), starts) > ends - starts + 1
    pause = time[ends] - time[ends - 1]
    is_apart = (is_call[ends - 1] & (has_surplus_call | (pause > _SOON))) | (pause > _LONGEST_CALL)
    is_codex = events.matches("client", (codex.AGENT.client,))[rows[starts]]
    ends -= is_codex & (ends > starts) & is_call[ends] & is_apart
    untimed = is_task[starts] & (ends > starts) & np.isnan(durations[rows[starts]])
    durations[rows[starts[untimed]]] = (time[ends] - time[starts])[untimed] / _MILLISECOND
    return durations
