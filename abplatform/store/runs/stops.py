"""Stop variants. A stop is latched: nothing but a new run takes it back."""

import json
import time
from collections.abc import Mapping
from contextlib import suppress

from sqlalchemy import Connection, func, select

from abplatform.config.run import Run, Stop
from abplatform.errors import InputError, UnavailableError, quote, unknown
from abplatform.store.db import shared_settings
from abplatform.store.db.database import Database
from abplatform.store.db.dialects import insert_once
from abplatform.store.db.schema.runs import runs, stops
from abplatform.store.runs import alerts, history, waiting_stops
from abplatform.store.runs.definitions import find_run
from abplatform.store.runs.waiting_stops import WaitingStop

MAX_REASON_LENGTH = 2000
WHAT_USERS_GET = "Its users get the control now, or under `abplatform run` at their next launch."
FILE_KEPT_SECONDS = 900  # for readers whose transaction began before the stop was stored


def stop_variants(database: Database, run: Run, wanted: Mapping[str, Stop]) -> dict[str, bool]:
    """Returns each variant, and whether this call stopped it. It waits for no stuck writer."""
    new = [WaitingStop(run.key, run.number, run.created_at, *each) for each in wanted.items()]
    new = [each for each in new if each.variant not in run.stops]
    try:
        with database.write(urgent=True) as connection:
            stopped = [each.variant for each in new if _write(connection, each)]
    except UnavailableError:
        if not database.is_sqlite:
            raise
        with database.read(urgent=True) as connection:
            for each in new:
                waiting_stops.leave(connection, each)
        stopped = [each.variant for each in new]
    return {name: name in stopped for name in wanted}


def stop_by_hand(
    database: Database, key: str, variant: str | None, *, reason: str, actor: str, now: int
) -> dict[str, bool]:
    """Stop one variant, or all but the control. If somebody else was first, the history keeps this reason."""
    reason = " ".join(reason.split())
    if not 0 < len(reason) <= MAX_REASON_LENGTH or not reason.isprintable():
        raise InputError(f"The reason must be plain text of 1 to {MAX_REASON_LENGTH:,} characters.")
    with database.read(urgent=True) as connection:
        run = find_run(connection, key)
    if variant == run.plan.control:
        raise InputError(f"{quote(variant)} is the control, which is what a stop gives everybody.")
    if variant is not None and variant not in run.plan.variants:
        raise InputError(unknown("variant", variant, run.plan.treatments))
    chosen = run.plan.treatments if variant is None else [variant]
    stopped = stop_variants(database, run, dict.fromkeys(chosen, Stop(now, actor, reason)))
    if not any(stopped.values()):
        entry = history.Entry(now, "stopped", actor, f"{', '.join(chosen)} (stopped already): {reason}")
        # The stop is in force, so a busy database is no cause for alarm.
        with suppress(UnavailableError), database.write(urgent=True) as connection:
            history.record(connection, run, entry)
    return stopped


def unstored_stops(connection: Connection) -> list[WaitingStop]:
    def is_unstored(each: WaitingStop) -> bool:
        place = {"experiment": each.experiment, "run": each.run}
        created_at = connection.scalar(select(runs.c.created_at).filter_by(**place))
        stored = connection.scalar(select(stops.c.at).filter_by(**place, variant=each.variant))
        return created_at == each.run_created_at and stored is None

    return list(filter(is_unstored, waiting_stops.read_all(connection).values()))


def store_waiting_stops(database: Database) -> None:
    with database.read(urgent=True) as connection:
        paths, unstored = waiting_stops.files(connection), unstored_stops(connection)
    if unstored:
        with database.write(urgent=True) as connection:
            for each in unstored:
                _write(connection, each)
    for path in paths:
        with suppress(FileNotFoundError):  # another server has cleared it away
            if unstored:
                path.touch()
            elif time.time() - path.stat().st_mtime > FILE_KEPT_SECONDS:
                path.unlink()


def runs_version(connection: Connection) -> object:
    """Changes with any run, stop or key. A stop does not raise the revision, whose row `apply` may hold."""
    count = connection.scalar(select(func.count()).select_from(stops))
    return shared_settings.read(connection, "revision"), count, waiting_stops.files(connection)


def alert_of(stopped: WaitingStop) -> alerts.Alert:
    stop, variant = stopped.stop, stopped.variant
    how = (
        f"was stopped: {stop.reason}. {stop.evidence['cost']}"
        if stop.evidence
        else f"was stopped by {stop.by}: {stop.reason}."
    )
    return alerts.Alert(
        id=alerts.id_for("stopped", *stopped[:4]),
        kind="stopped",
        at=stop.at,
        experiment=stopped.experiment,
        run=stopped.run,
        title=f"{stopped.experiment}: stopped {variant}",
        message=f"{variant} {how} {WHAT_USERS_GET}",
        data={"variant": variant, "by": stop.by, "evidence": stop.evidence},
    )


def _write(connection: Connection, stopped: WaitingStop) -> bool:
    """With its evidence, history and alert. False if it was stopped already."""
    stop, alert = stopped.stop, alert_of(stopped)
    evidence = None if stop.evidence is None else json.dumps(stop.evidence, allow_nan=False)
    place = {"experiment": stopped.experiment, "run": stopped.run, "variant": stopped.variant}
    if not insert_once(
        connection, stops, **place, at=stop.at, actor=stop.by, reason=stop.reason, evidence=evidence
    ):
        return False
    entry = history.Entry(stop.at, "stopped", stop.by, f"{stopped.variant}: {stop.reason}")
    history.record_for(connection, stopped.experiment, stopped.run, entry)
    alerts.store_alert(connection, alert)
    return True
