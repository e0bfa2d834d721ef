"""Delete old events, but never the results that came from them, nor what an unfinished run needs."""

from abplatform import clock
from abplatform.analysis.analyse import analyse
from abplatform.analysis.health import machines
from abplatform.analysis.results import Results
from abplatform.config.run import Run
from abplatform.store.db import shared_settings
from abplatform.store.db.database import Database
from abplatform.store.runs.definitions import load_runs
from abplatform.store.runs.final_results import final_results_of, keep_final_results
from abplatform.store.totals.entries import HISTORY
from abplatform.store.totals.windows import FOREVER
from abplatform.store.upkeep.deletion import delete_before

LATE_EVENTS_COME_WITHIN = 7 * clock.DAY


def apply_retention(database: Database, days: int, *, now: int) -> int:
    """Returns how many events were deleted."""
    with database.read() as connection:
        zone = shared_settings.time_zone(connection)
        runs = [run for all_runs in load_runs(connection).values() for run in all_runs if run.starts_at]
        open_runs = [run for run in runs if not final_results_of(connection, run)]
    unfinished = [run for run in open_runs if _last_cutoff(run) + _wait(run) > now - LATE_EVENTS_COME_WITHIN]
    midnight = clock.day_around(min([now - days * clock.DAY, *map(_first_needed, unfinished)]), zone)[0]
    for run in open_runs:
        if _first_needed(run) < midnight:
            results = _without_names(analyse(database, run, now=now)).model_dump_json()
            with database.write(alone=True) as connection:
                keep_final_results(connection, run, results)
    # Later exposures stay, for the test of whether a run that overlapped interacts.
    return delete_before(database, midnight, [run for run in runs if _last_cutoff(run) < midnight])


def _without_names(results: Results) -> Results:
    """What is kept outlives `forget`."""
    plain = {"message": machines.WITHOUT_NAMES}
    health = [
        c.model_copy(update=plain) if c.check == machines.CHECK and not c.ok else c for c in results.health
    ]
    return results.model_copy(update={"health": health})


def _first_needed(run: Run) -> int:
    return (run.starts_at or 0) - HISTORY


def _wait(run: Run) -> int:
    return max(metric.wait or 0 for metric in run.metrics.values())


def _last_cutoff(run: Run) -> int:
    return max(run.cutoff(variant) or FOREVER for variant in run.plan.treatments)
