"""A signal counts with the task or session that it names, and a task has one outcome: its latest."""

import json
from typing import NamedTuple

import numpy as np

from abplatform.columns import Coded, Floats, Ints, Mask, grouped
from abplatform.events import OUTCOME_SIGNAL, SAVING
from abplatform.store.totals.event_columns import EventColumns
from abplatform.store.totals.lost_calls import lost_call_marks
from abplatform.store.totals.measures import Where
from abplatform.store.totals.raw_events import MOVED_OUT
from abplatform.store.totals.stock_agents import with_true_tasks


class Anchors(NamedTuple):
    row: Ints  # of the event that each one counts with; for most, itself
    is_doubtful: Mask  # another day may hold a better one


def anchors(events: EventColumns) -> Anchors:
    """Within each day. Task ids may begin again in each session, so the signal's own session comes first."""
    is_signal, is_task, time = events.is_a("signal"), events.is_a("task"), events.number("time")
    session, task = events.text("session"), events.text("task")
    has_session, has_task = ~session.among([None]), ~task.among([None])
    is_outcome, is_work = events.matches("name", (OUTCOME_SIGNAL,)), ~is_signal & ~events.is_a(SAVING)
    row, is_open = np.arange(len(events.day)), is_signal & (has_session | has_task)
    is_doubtful = is_open.copy()
    for asking, candidates, names, is_final in (
        (has_task & has_session, is_task, (session, task), has_task),
        (has_task & has_session, is_work, (session, task), ~is_outcome),
        (has_task, is_task, (task,), ~has_session),
        (has_task, is_work, (task,), ~has_session & ~is_outcome),
        (has_session, is_work, (session,), ~has_task),
        (has_task, is_signal, (task,), ~has_task),  # a task that only signals name began with the first
    ):
        if len(asked := np.flatnonzero(is_open & asking)):
            times = time[asked] * (candidates is not is_signal)
            found = _nearest([events.day, *(each.codes for each in names)], time, candidates, asked, times)
            asked, found = asked[found >= 0], found[found >= 0]
            row[asked], is_open[asked], is_doubtful[asked] = found, False, ~is_final[asked]
    return Anchors(row[row], is_doubtful)


def attributed(events: EventColumns, *, excluded: Where = (), split_by: str = "") -> EventColumns:
    """As rollups count them. The number `is_excluded` marks what matches `excluded`, and its signals."""
    if "moved" in events.numbers:
        events = events.only(events.numbers["moved"] != MOVED_OUT)
    if (is_saving := events.is_a(SAVING)).any():
        events = events.only(~is_saving)
    events = with_true_tasks(events)
    numbers, texts = events.numbers | lost_call_marks(events), dict(events.texts)
    anchor = anchors(events).row
    if split_by:
        texts["surface"] = events.text(split_by)
    if excluded:
        numbers["is_excluded"] = ((matches := events.passing(excluded)) | matches[anchor]).astype(float)
    if not events.is_a("signal").any():
        return EventColumns(events.day, numbers, texts)
    numbers["sent_at"], numbers["time"] = numbers["time"], numbers["time"][anchor]
    numbers["task_event"] = np.where(events.is_a("task")[anchor], anchor + 1.0, 0.0)
    for name in texts.keys() & {"session", "surface"}:
        own = texts[name]
        texts[name] = own.take(np.where(own.among([None])[anchor], np.arange(len(anchor)), anchor))
    if reporter := texts.get("reporter"):
        texts["reporter"] = reporter.take(anchor)
    if client := texts.get("client"):  # one that comes from elsewhere, such as CI, speaks for any client
        codes = np.where(client.codes == client.codes[anchor], client.codes, len(client.names))
        texts["reporting_client"] = Coded(codes, [*client.names, None]).distinct()
    return _with_lags(_with_versions(EventColumns(events.day, numbers, texts)))


def _nearest(keys: list[Ints], time: Floats, candidates: Mask, asked: Ints, times: Floats) -> Ints:
    """Of the candidates with the same keys, the last up to each time, or else the first. -1 if none."""
    is_wanted = np.bincount(keys[-1][asked], minlength=keys[-1].max() + 1) > 0
    rows = np.flatnonzero(candidates & is_wanted[keys[-1]])
    both = np.concatenate([rows, asked])
    group = grouped(*(key[both] for key in keys))
    order = np.lexsort((np.concatenate([time[rows], times]), group))
    is_candidate = order < len(rows)
    ranked, before = order[is_candidate], np.empty(len(both), dtype=np.int64)
    before[order] = np.cumsum(is_candidate) - 1
    found = np.full(len(asked), -1)
    for step in (1, 0) if len(rows) else ():
        place = ranked[(before[len(rows) :] + step).clip(0, len(rows) - 1)]
        found = np.where(group[place] == group[len(rows) :], rows[place], found)
    return found


def _with_versions(events: EventColumns) -> EventColumns:
    """A row for each version of a corrected signal, so that a metric can take the one that stood in time."""
    events.numbers["replaced_at"] = np.full(len(events.day), np.inf)
    if "versions" not in events.texts:
        return events
    corrected = np.flatnonzero(~events.texts["versions"].among([None]))
    versions = [json.loads(text) for text in events.texts["versions"].take(corrected).decoded()]
    counts = np.ones(len(events.day), dtype=np.int64)
    counts[corrected] = list(map(len, versions))
    events = events.only(np.repeat(np.arange(len(counts)), counts))
    rows = np.flatnonzero(~events.texts["versions"].among([None]))
    events.numbers["sent_at"][rows] = [time for each in versions for time, _ in each]
    events.numbers["value"][rows] = [value for each in versions for _, value in each]
    events.numbers["replaced_at"][rows] = [time for each in versions for time, _ in (*each[1:], (np.inf, 0))]
    return events


def _with_lags(events: EventColumns) -> EventColumns:
    """How long after its task each signal or outcome was sent, and replaced by a later one."""
    sent_at, replaced_at = events.numbers["sent_at"], events.numbers["replaced_at"]
    outcome, task = events.number("outcome"), events.text("task")
    rows = np.flatnonzero(~np.isnan(outcome) & ~task.among([None]))
    # Two task events are two tasks, even under one name.
    keys = (
        events.day,
        events.text("session").codes,
        task.codes,
        events.numbers["task_event"].astype(np.int64),
    )
    of_task = grouped(*(key[rows] for key in keys))
    # At the very same time, a signal overrules the task, and a failure a success.
    order = np.lexsort((-outcome[rows], events.is_a("signal")[rows], sent_at[rows], of_task))
    rows, has_next = rows[order], np.flatnonzero(np.diff(of_task[order]) == 0)
    replaced_at[rows[has_next]] = np.minimum(replaced_at[rows[has_next]], sent_at[rows[has_next + 1]])
    time = events.number("time")
    events.numbers |= {"lag": sent_at - time, "replaced_at_lag": replaced_at - time}
    return events
