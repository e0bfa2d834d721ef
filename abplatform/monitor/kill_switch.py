"""One pass over the running experiments, stopping each variant that is shown to do harm."""

import logging
from typing import Literal, NamedTuple

from abplatform import clock
from abplatform.analysis import health
from abplatform.analysis.analyse import take_snapshot
from abplatform.analysis.harm import find_harm
from abplatform.config.run import Run, Stop
from abplatform.errors import UnavailableError
from abplatform.store import history
from abplatform.store.database import Database
from abplatform.store.runs import find_run, latest_runs
from abplatform.store.stops import write_stop
from abplatform.store.versions import data_version

ACTOR = "kill switch"
logger = logging.getLogger(__name__)


class Finding(NamedTuple):
    experiment: str
    kind: Literal["fine", "stopped", "alert", "failed"]
    message: str
    is_new: bool = True


class KillSwitch:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._checked: dict[str, object] = {}

    def check(self) -> list[Finding]:
        """Experiments whose plan and data are as they were at this switch's last pass are left out."""
        with self._database.read() as connection:
            runs, version = latest_runs(connection), data_version(connection)
        findings = []
        for run in runs.values():
            now = clock.now()
            # Sessions enter the tests as they age, even with no new data.
            state = (run, version, now // clock.MINUTE if run.plan.unit == "session" else None)
            if run.state(now) != "running" or self._checked.get(run.key) == state:
                continue
            try:
                findings += check_run(self._database, run, now=now)
                self._checked[run.key] = state
            except UnavailableError as error:
                findings.append(Finding(run.key, "failed", f"could not be checked: {error}"))
            except Exception as error:  # one experiment's fault must not leave the others unguarded
                logger.exception("%s could not be checked", run.key)
                findings.append(Finding(run.key, "failed", f"could not be checked: {error!r}"))
        return findings


def check_run(database: Database, run: Run, *, now: int) -> list[Finding]:
    snapshot = take_snapshot(database, run, run.cutoff(), now=now)
    findings = []
    for variant in run.live_treatments:
        if not (harms := find_harm(snapshot, variant)):
            continue
        harm = harms[0]
        if run.plan.on_harm == "alert":
            message = f"{variant} does harm and keeps running (on_harm: alert): {harm.reason}."
            findings.append(_alert(database, run, message, once=f"harm {variant}"))
        elif _stop(database, run, variant, harm.reason, harm.evidence):
            findings.append(Finding(run.key, "stopped", f"stopped {variant}: {harm.reason}."))
    for check in (health.sample_ratio(snapshot), health.unpriced_calls(snapshot, snapshot.enrolling_arms)):
        if not check.ok:
            findings.append(_alert(database, run, check.message, once=check.check))
    units = sum(map(snapshot.size, snapshot.enrolling_arms))
    return findings or [Finding(run.key, "fine", f"no harm shown in {units:,} {snapshot.units}.")]


def _stop(database: Database, run: Run, variant: str, reason: str, evidence: dict[str, object]) -> bool:
    with database.write(alone=True) as connection:
        # The evidence is against the plan that was read. If that has changed, the next pass decides.
        if find_run(connection, run.key, run.number).plan.margins != run.plan.margins:
            return False
        return write_stop(connection, run, variant, Stop(clock.now(), ACTOR, reason, evidence))


def _alert(database: Database, run: Run, message: str, *, once: str) -> Finding:
    with database.write() as connection:
        is_new = history.record(
            connection, run, history.Entry(clock.now(), "alert", ACTOR, message), once=once
        )
    return Finding(run.key, "alert", message, is_new)
