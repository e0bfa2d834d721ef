"""Whether a run has gone on for long enough to ship, and its outcomes have had time to come."""

import math
from dataclasses import replace
from datetime import timedelta
from typing import NamedTuple

import numpy as np

from abplatform import clock
from abplatform.analysis.snapshot import Snapshot
from abplatform.analysis.wording import in_sentence, listed
from abplatform.config.run import Run
from abplatform.events import Grain
from abplatform.store.totals.measures import LAST_TIME, LAST_USAGE_TIME

# A few testers before the launch, or a few stray events after the data stops, do not make a run longer.
STRAY_SHARE = 0.01


class Wait(NamedTuple):
    clause: str
    until: int | None  # None where only more data ends it


def is_untimed(snapshot: Snapshot) -> bool:
    """Whether the data is mostly of imported rows without a time, which all lie at the start."""
    timed, not_daily = (
        np.count_nonzero(snapshot.totals.per_unit(replace(LAST_TIME, coarsest_grain=grain)))
        for grain in (Grain.TIMED, Grain.UNTIMED)
    )
    return bool(2 * timed < not_daily)


def too_short(snapshot: Snapshot) -> Wait | None:
    """Why `min_days` holds a ship back. It counts from the first exposures to the last usage."""
    run, totals, now = snapshot.run, snapshot.totals, snapshot.now
    last_times = totals.per_unit(LAST_USAGE_TIME)
    last_times = last_times if last_times.any() else totals.per_unit(LAST_TIME)
    if not run.plan.min_days or not last_times.any() or is_untimed(snapshot):
        return None
    first = int(np.quantile(totals.exposed_at, STRAY_SHARE, method="lower"))
    last = int(np.quantile(last_times[last_times > 0], 1 - STRAY_SHARE, method="higher"))
    begin = max(run.starts_at or 0, run.reads_from, clock.day_around(first, run.zone)[0])
    due = _after_days(run, begin, run.plan.min_days)
    # Younger tasks are not yet in a metric that waits.
    reached = min(snapshot.as_of, now - run.wait)
    if run.ends_at and run.ends_at <= min(due, reached):
        return None
    if (covered := min(reached, clock.day_around(last, run.zone)[1])) >= due:
        return None
    left_out = sum(max(min(end, covered) - max(start, begin), 0) for start, end in run.excluded_days)
    days = math.floor(max(covered - begin - left_out, 0) / clock.DAY * 10) / 10
    data = "mature data" if run.wait else "data"
    asked = f"{run.plan.min_days:g} day{'s' * (run.plan.min_days != 1)}"
    said = f"the {data} covers {days:g} of the {asked} that `min_days` asks for"
    if (soonest := min(due, run.ends_at or due) + run.wait) <= now or run.closed_at:
        return Wait(said, None)
    return Wait(f"{said}, so it cannot ship before {clock.describe(soonest, run.zone)}", soonest)


def waiting_for(snapshot: Snapshot) -> Wait | None:
    """What a run that has an end still needs time for."""
    run, cutoff, now = snapshot.run, snapshot.cutoff, snapshot.now
    if not (run.wait and cutoff and now < cutoff + run.wait):
        return None
    waits = {name: wait for name in run.deciding_metrics if (wait := run.metrics[name].wait)}
    names = listed(in_sentence(run, name) for name, wait in waits.items() if now < cutoff + wait)
    return Wait(
        f"the verdict is waiting for {names} until "
        f"{clock.describe(cutoff + run.wait, run.zone)}, when the last outcomes have had time to come",
        cutoff + run.wait,
    )


def immature(snapshot: Snapshot, metric: str) -> str | None:
    """That an arm has no task that is old enough for a metric that waits."""
    run, wait = snapshot.run, snapshot.run.metrics[metric].wait
    if not wait or not len(snapshot.totals.exposed_at) or wait not in snapshot.totals.matured_until:
        return None
    if all(snapshot.has_reported(metric, arm) for arm in snapshot.enrolling_arms):
        return None
    first = int(snapshot.totals.exposed_at.min())
    if first < snapshot.totals.matured_until[wait]:
        return "it is waiting for mature tasks with outcomes in each arm"
    return f"it is waiting for tasks to mature, from {clock.describe(first + wait, run.zone)} on"


def _after_days(run: Run, begin: int, days: float) -> int:
    """By the clock on the wall, and later by each excluded day on the way."""

    def later(instant: int, span: float) -> int:
        return clock.to_instant(clock.to_datetime(instant, run.zone) + timedelta(days=span))

    due = later(begin, days)
    for start, end in run.excluded_days:
        if start < due and end > begin:
            due = later(due, (end - max(start, begin)) / (end - start))
    return due
