"""Roll events up into a row for each user, day, session, client, surface, version, model, reporter and grain.

Every measure adds up over a user's rows. For those that would not, such as active slots, the whole of
what several rows share is given to the one with the latest event. So the rows after any moment add up too.
"""

import math
from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from abplatform import clock
from abplatform.columns import Coded, Floats, Ints, examples, grouped
from abplatform.store.totals.event_columns import LABELS, EventColumns
from abplatform.store.totals.measures import SLOTS_PER_HOUR, Measure, measure

SLOT = clock.HOUR // SLOTS_PER_HOUR
SLOTS_IN_ANY_DAY = 600
_TIMED_TASKS = measure("count", "seconds", type="task")


class Rollups(NamedTuple):
    day: Ints  # the number of each row's user-day, in rising order
    labels: dict[str, Coded]  # with "" for null; `grain` too
    values: dict[Measure, Floats]  # NaN where no event counts. A measure with no value at all is left out
    task_ms: list[str | None]  # each task's duration, between spaces


def roll_up(events: EventColumns, measures: Iterable[Measure]) -> Rollups:
    """Of events that are `attributed`."""
    labels = {name: events.text(name) for name in LABELS}
    labels["client"] = events.texts.get("reporting_client", labels["client"])
    labels["grain"] = Coded(np.nan_to_num(events.number("grain")).astype(np.int64), range(3))
    context = grouped(events.day, *(each.codes for name, each in labels.items() if name != "model"))
    # What is no model call joins the row of one, or most sessions would need a row more.
    is_call, (models, model_names) = events.is_a("model_call"), labels["model"]
    model_names = [*model_names, None]
    any_model = np.full(context.max(initial=0) + 1, len(model_names) - 1)
    any_model[context[is_call]] = models[is_call]
    labels["model"] = Coded(np.where(is_call, models, any_model[context]), model_names)
    row = grouped(context, labels["model"].codes)
    count = len(example := examples(row))

    groups = {"": events.day}
    # Most users keep to one surface and client in a day, and their days and slots need no second count.
    same = {
        name
        for name in ("surface", "client")
        if _is_same_all_day(events.day[example], labels[name].codes[example])
    }
    values: dict[Measure, Floats] = {}
    for each in measures:
        if each.scope in same and (whole := replace(each, scope="")) in values:
            values[each] = values[whole]
        elif len(counted := np.flatnonzero(events.counted_by(each))):
            if each.scope not in groups:
                groups[each.scope] = grouped(events.day, labels[each.scope].codes)
            values[each] = _totals(events, each, counted, row[counted], count, groups[each.scope])
    return Rollups(
        events.day[example],
        {
            name: Coded(codes[example], ["" if n is None else n for n in names])
            for name, (codes, names) in labels.items()
        },
        values,
        _task_ms(events, row, count),
    )


def _is_same_all_day(day: Ints, codes: Ints) -> bool:
    return not np.any((np.diff(day) == 0) & (np.diff(codes) != 0))


def _totals(events: EventColumns, what: Measure, counted: Ints, row: Ints, count: int, group: Ints) -> Floats:
    if what.operation in ("first_time", "last_time"):
        times = np.full(count, np.nan)
        (np.fmin if what.operation == "first_time" else np.fmax).at(
            times, row, events.number("time")[counted]
        )
        return times
    amounts = None
    if what.operation == "sum":
        amounts = events.number(what.field)[counted]
    elif what.operation == "wall":
        amounts = _covered_seconds(events, counted)
    elif what.is_shared:
        shared, time = group[counted], events.number("time")[counted]
        if what.operation == "active_hours":
            shared = grouped(shared, time.astype(np.int64) // SLOT % SLOTS_IN_ANY_DAY)
        holder, latest = np.full(shared.max() + 1, -1), np.zeros(shared.max() + 1)
        np.maximum.at(latest, shared, time)
        is_latest = time == latest[shared]
        holder[shared[is_latest]] = row[is_latest]
        row = holder[holder >= 0]
    counts = np.bincount(row, minlength=count)
    return np.where(counts, counts if amounts is None else np.bincount(row, amounts, count), np.nan)


def _covered_seconds(events: EventColumns, counted: Ints) -> Floats:
    """The time that each event covers and that no later one of its session does."""
    session, ends = (
        grouped(events.day[counted], events.text("session").codes[counted]),
        events.number("time")[counted],
    )
    starts = ends - np.round(events.number("duration_ms")[counted] * 1000)
    order, covered = np.lexsort((-ends, session)), []
    previous, covered_from = -1, math.inf
    for own, start, end in zip(*(each[order].tolist() for each in (session, starts, ends)), strict=True):
        covered_from = covered_from if own == previous else math.inf
        covered.append(max(min(end, covered_from) - start, 0))
        previous, covered_from = own, min(start, covered_from)
    return np.take(np.divide(covered, clock.SECOND), np.argsort(order))


def _task_ms(events: EventColumns, row: Ints, count: int) -> list[str | None]:
    tasks = np.flatnonzero(events.counted_by(_TIMED_TASKS))
    tasks = tasks[np.argsort(row[tasks], kind="stable")]
    found: list[str | None] = [None] * count
    pairs = zip(row[tasks].tolist(), events.number("duration_ms")[tasks].tolist(), strict=True)
    for own, durations in groupby(pairs, key=lambda pair: pair[0]):
        found[own] = " ".join([f"{ms:.9g}" for _, ms in durations])
    return found
