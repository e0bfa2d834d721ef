"""Check running experiments when their data changes: stop harm, alert on health, and take ramp steps."""

import math
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from abplatform import clock
from abplatform.analysis.analyse import take_snapshot
from abplatform.analysis.comparison import ALPHA
from abplatform.analysis.decide.checklist import health_problem
from abplatform.analysis.decide.harm import Harm, find_harm
from abplatform.analysis.decide.next_steps import IN_A_HARMED_HOLDOUT, stop_it
from abplatform.analysis.decide.ramp import why_held
from abplatform.analysis.decide.watch import find_regressions
from abplatform.analysis.health import check_health, machines
from abplatform.analysis.results import Health
from abplatform.analysis.snapshot import Snapshot
from abplatform.analysis.wording import sentence
from abplatform.config.fields import format_percent
from abplatform.config.run import Run, Stop
from abplatform.errors import UnavailableError
from abplatform.monitor import instruments
from abplatform.monitor.background import describe_failure, log_failure
from abplatform.monitor.ended_runs import review_ended_runs
from abplatform.monitor.findings import Finding
from abplatform.monitor.silence import alarm
from abplatform.store.db.database import Database
from abplatform.store.runs import alerts, history
from abplatform.store.runs.current import CurrentRuns
from abplatform.store.runs.definitions import find_run
from abplatform.store.runs.heartbeats import Heartbeat, RunId, load_heartbeats, store_heartbeats
from abplatform.store.runs.history import KILL_SWITCH
from abplatform.store.runs.ramps import take_step
from abplatform.store.runs.stops import stop_variants
from abplatform.store.totals.refresh import refresh
from abplatform.store.totals.versions import data_version

HEALTH_EVERY = HEARTBEAT_EVERY = 10 * clock.SECOND
QUICK = clock.SECOND // 4  # a pass waits this long for one experiment, and then goes on beside it
LONGEST_REST = 10 * clock.SECOND
# Time alone makes telemetry quiet, and lets young units settle.
IDLE_CHECK_EVERY, SETTLING = 15 * clock.MINUTE, 2 * clock.HOUR


@dataclass
class _Watch:
    """What a switch remembers of one run. An `inputs` is all that a check's outcome depends on."""

    harm_inputs: object = None
    health_inputs: object = None
    health_at: int = 0
    took: int = 0
    rests_until: int = 0
    heartbeat: Heartbeat = field(default_factory=Heartbeat)
    thread: threading.Thread = field(default_factory=threading.Thread)


class KillSwitch:
    def __init__(self, database: Database) -> None:
        self._database, self._runs = database, CurrentRuns()
        self._watches: dict[RunId, _Watch] = {}
        self._data: object = None
        self._data_changed_at = self._pass_at = self._stored_at = 0
        self._stored: dict[RunId, Heartbeat] = {}

    def check(self) -> list[Finding]:
        return self.check_running() + review_ended_runs(self._database)

    def check_running(self) -> list[Finding]:
        """One whole pass. It leaves out what this switch has already checked on the same plan and data."""
        refresh(self._database)
        findings: list[Finding] = []
        self.start_checks(findings.extend, rest=False)
        for watch in self._watches.values():
            if watch.thread.is_alive():
                watch.thread.join()
        with suppress(UnavailableError):  # a server's watchdog notices a heartbeat that is missing
            self.store_heartbeats()
        return findings

    @instruments.pass_seconds.time()
    def start_checks(self, report: Callable[[list[Finding]], object], *, rest: bool = True) -> None:
        """Check what has changed, each run in a thread of its own. A slow one may `rest` in between."""
        with self._database.read(urgent=True) as connection:
            latest, data = self._runs.load(connection), object()
            with suppress(Exception):  # each run's own check then meets the failure, and records it
                data = data_version(connection)
        now = clock.now()
        if data != self._data:
            self._data, self._data_changed_at = data, now
        runs = {(run.key, run.number): run for run in latest.values() if run.state(now) == "running"}
        self._watches = watches = {id_: self._watches.get(id_) or _Watch() for id_ in runs}
        # Health costs more than harm, so the runs take turns at it.
        turns = math.ceil(len(runs) * (now - self._pass_at) / HEALTH_EVERY)
        in_turn = sorted(runs, key=lambda id_: watches[id_].health_at)[:turns]
        self._pass_at = now
        for id_ in sorted(runs, key=lambda id_: (id_ in in_turn, watches[id_].took > QUICK)):
            run, watch, inputs = runs[id_], watches[id_], self._inputs(runs[id_], now)
            if watch.thread.is_alive() or (rest and now < watch.rests_until):
                watch.health_at = max(watch.health_at, now - HEALTH_EVERY)  # so that it keeps no turn
                continue
            with_health = watch.heartbeat.problem is not None
            if id_ in in_turn and now - watch.health_at >= HEALTH_EVERY:
                watch.health_at, with_health = now, with_health or inputs != watch.health_inputs
            if inputs == watch.harm_inputs and not with_health:
                watch.heartbeat = Heartbeat(now)
                continue
            job = (run, watch, inputs, with_health, report)
            watch.thread = threading.Thread(target=self._check, args=job, daemon=True)
            watch.thread.start()
            watch.thread.join(QUICK / clock.SECOND)

    def store_heartbeats(self) -> None:
        """Every few seconds, and at once when a run is first checked, fails or recovers."""

        def states(beats: dict[RunId, Heartbeat]) -> object:
            return {id_: (bool(beat.checked_at), beat.problem) for id_, beat in beats.items()}

        beats, pass_at = {id_: watch.heartbeat for id_, watch in self._watches.items()}, self._pass_at
        if pass_at - self._stored_at >= HEARTBEAT_EVERY or states(beats) != states(self._stored):
            store_heartbeats(self._database, beats, pass_at=pass_at)
            self._stored, self._stored_at = beats, pass_at

    def _inputs(self, run: Run, now: int) -> object:
        idle = now - self._data_changed_at
        is_due = run.next_step is not None and run.next_step.due_at <= now
        return (
            run,
            self._data,
            is_due,
            idle // (clock.MINUTE if idle < SETTLING or is_due else IDLE_CHECK_EVERY),
        )

    def _check(
        self,
        run: Run,
        watch: _Watch,
        inputs: object,
        with_health: bool,
        report: Callable[[list[Finding]], object],
    ) -> None:
        started = clock.now()
        try:
            findings = check_run(self._database, run, now=started, with_health=with_health)
        except Exception as error:  # whatever it is, the experiment is unguarded
            findings = [self._failure(run, watch, error)]
        else:
            watch.harm_inputs, watch.heartbeat = inputs, Heartbeat(clock.now())
            watch.health_inputs = inputs if with_health else watch.health_inputs
        instruments.checks.labels("failed" if watch.heartbeat.problem else "done").inc()
        was_slow, watch.took = watch.took > QUICK, clock.now() - started
        watch.rests_until = clock.now() + was_slow * min(watch.took // 2, LONGEST_REST)
        report(findings)

    def _failure(self, run: Run, watch: _Watch, error: Exception) -> Finding:
        problem, checked_at = describe_failure(error), watch.heartbeat.checked_at
        log_failure(f"{run.key} could not be checked", error)
        watch.heartbeat = Heartbeat(checked_at, problem)
        with suppress(UnavailableError), self._database.read(urgent=True) as connection:
            checked_at = load_heartbeats(connection).get((run.key, run.number), watch.heartbeat).checked_at
        message = f"could not be checked: {problem}"
        return Finding(run.key, "failed", message, alarm=alarm(run, checked_at, problem))


def check_run(database: Database, run: Run, *, now: int, with_health: bool = True) -> list[Finding]:
    """Harm comes first. A ramp step is only ever taken `with_health`."""
    snapshot = take_snapshot(database, run, run.cutoff(), now=now)
    findings = []
    harms = {variant: find_harm(snapshot, variant) for variant in run.live_treatments}
    for variant, found in harms.items():
        if found:
            findings += _act_on(database, run, variant, found[0])
    if with_health:
        for variant, found in harms.items():
            if not found or _keeps_running(run):
                findings += _regressions(database, snapshot, variant, found)
        health = check_health(snapshot)
        for check in health:
            if not check.ok:
                title = f"the health check {check.check} fails"
                message = machines.WITHOUT_NAMES if check.check == machines.CHECK else check.message
                findings.append(
                    _alert(database, run, "health", title, f"{sentence(health_problem(check))} {message}")
                )
        findings += _ramp(database, snapshot, health, now)
    units = sum(map(snapshot.size, snapshot.enrolling_arms))
    return findings or [Finding(run.key, "fine", f"no harm shown in {units:,} {snapshot.units}.")]


def _keeps_running(run: Run) -> bool:
    """Stopping a holdout would only give every change to more users."""
    return run.plan.on_harm == "alert" or run.plan.holdout


def _regressions(database: Database, snapshot: Snapshot, variant: str, harms: list[Harm]) -> list[Finding]:
    run, findings = snapshot.run, []
    for metric, regression in find_regressions(snapshot, variant, ALPHA).items():
        is_off = metric in run.plan.guardrails and run.plan.guardrails[metric] is None
        if not is_off and all(harm.metric != metric for harm in harms):
            message = f"{variant} keeps running, but {regression.finding}."
            findings.append(_alert(database, run, "worse", f"{metric} is worse in {variant}", message))
    return findings


def _act_on(database: Database, run: Run, variant: str, harm: Harm) -> list[Finding]:
    if _keeps_running(run):
        message = f"{variant} does harm and keeps running: {harm.reason}. {harm.circumstances.cost}"
        message += f" Next: {IN_A_HARMED_HOLDOUT if run.plan.holdout else stop_it(run, variant)}"
        return [_alert(database, run, "harm", f"{variant} does harm", message)]
    with database.read(urgent=True) as connection:
        current = find_run(connection, run.key, run.number)
    # The evidence is against the plan that was read. If that has changed, the next pass decides.
    stop = Stop(clock.now(), KILL_SWITCH, harm.reason, harm.evidence)
    if current.plan != run.plan or not stop_variants(database, current, {variant: stop})[variant]:
        return []
    instruments.stops.inc()
    return [Finding(run.key, "stopped", f"stopped {variant}: {harm.reason}.")]


def _ramp(database: Database, snapshot: Snapshot, health: list[Health], now: int) -> list[Finding]:
    run, step = snapshot.run, snapshot.run.next_step
    if step is None or now < step.due_at:
        return []
    share = format_percent(step.rollout)
    if reason := why_held(snapshot, health):
        return [Finding(run.key, "fine", f"the ramp to {share} is held: {reason}.")]
    try:
        is_taken = take_step(database, run, actor=KILL_SWITCH, now=now)
    except UnavailableError as error:  # the run is guarded all the same
        return [Finding(run.key, "fine", f"the ramp to {share} is held: {error}.")]
    return [Finding(run.key, "ramped", f"ramped to {share}.")] * is_taken


def _alert(database: Database, run: Run, kind: history.Kind, title: str, message: str) -> Finding:
    """Raised once for each run and title."""
    with database.read(urgent=True) as connection:
        is_new = not history.has_entry(connection, run, once=title)
    if is_new:
        with database.write(urgent=True) as connection:
            entry = history.Entry(clock.now(), kind, KILL_SWITCH, message)
            is_new = alerts.raise_alert(connection, run, entry, title=title, once=title)
    return Finding(run.key, "alert", message, is_new)
