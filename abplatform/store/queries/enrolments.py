"""Which variant one session had in each experiment."""

from collections.abc import Iterator
from typing import NamedTuple

from sqlalchemy import Connection

from abplatform.config.run import Run
from abplatform.store.runs.definitions import load_runs
from abplatform.store.totals.day_units import DayOwners
from abplatform.store.totals.entries import first_exposures, without_excluded
from abplatform.store.totals.raw_events import NO_MOVES
from abplatform.store.totals.windows import FOREVER
from abplatform.units import Unit


class Enrolment(NamedTuple):
    run: Run
    variant: str
    exposed_at: int  # the unit's first exposure
    counts_from: int
    counts_until: int | None
    in_two_variants: bool
    is_excluded: bool


def enrolments_of(connection: Connection, user: str, session: str, first: int, last: int) -> list[Enrolment]:
    """`first` and `last` are the times of its events."""
    runs = (run for each in load_runs(connection).values() for run in each)
    # A session or a day can be exposed after its last event, so a run that starts later may hold it too.
    runs = (run for run in runs if run.starts_at is not None and first < (run.cutoff() or FOREVER))
    return [each for run in runs for each in _in_run(connection, run, user, session, first, last)]


def _in_run(
    connection: Connection, run: Run, user: str, session: str, first: int, last: int
) -> Iterator[Enrolment]:
    until = run.cutoff() or FOREVER
    if not (entries := first_exposures(connection, run, [user], until)):
        return
    units = [run.plan.unit.id_of(user, session)]
    if run.plan.unit is Unit.DAY:
        days = DayOwners(connection, run, [user], until, NO_MOVES)
        units = sorted({days.unit_of(user, session, time) for time in (first, last)})
    for unit in units:
        if (entry := entries.get(unit)) and entry.counts_from <= last:
            variant = list(run.plan.variants)[entry.variant]
            is_excluded = not without_excluded(connection, run, {unit: entry})
            yield Enrolment(
                run,
                variant,
                entry.time,
                entry.counts_from,
                run.cutoff(variant),
                entry.in_two_variants,
                is_excluded,
            )
