"""Store the definitions of a folder. Each file stands alone: a broken one keeps its last good definition."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import Connection

from abplatform import clock
from abplatform.config.changes import check_layer, edited, handed_over, left_out, new_run
from abplatform.config.decision import Decision, Standing, decided, is_at_stake
from abplatform.config.edit_wording import describe_edits, notes_on_edits
from abplatform.config.experiment import Experiment
from abplatform.config.fields import PlacedError
from abplatform.config.metric import METRICS
from abplatform.config.run import Run
from abplatform.errors import InputError
from abplatform.store.db import shared_settings
from abplatform.store.db.database import Database
from abplatform.store.runs import history
from abplatform.store.runs.checked_files import CheckedFiles, collecting, read_files
from abplatform.store.runs.decisions import keep_planned_exclusion, save_decision
from abplatform.store.runs.definitions import has_exposures, latest_runs, save_run
from abplatform.store.runs.final_results import final_results_of
from abplatform.store.runs.shipments import note_shipping
from abplatform.store.runs.stops import runs_version

Judge = Callable[[Database, Run, str, int], Standing]  # on a variant, at an instant
UNCHANGED = "unchanged"


class _Shipping(NamedTuple):
    key: str
    run: int
    variant: str


class _AtRest(NamedTuple):
    """The experiments that were already as their files say, at this version of the runs and metrics."""

    version: object
    metrics: str
    keys: set[str]


@dataclass
class Applied:
    outcomes: dict[str, str] = field(default_factory=dict)  # by experiment key, "metrics" or "prices"
    runs: list[Run] = field(default_factory=list)  # those that changed
    errors: list[str] = field(default_factory=list)
    unshipped: dict[str, str] = field(default_factory=dict)  # the variants that need a reason, by key


def _no_judge(*_: object) -> Standing:
    return Standing(None, "nothing was given to compute it.")


def apply(
    database: Database,
    path: Path,
    *,
    actor: str,
    now: int,
    prune: bool = False,
    check: bool = False,
    reason: str = "",
    judge: Judge = _no_judge,
) -> Applied:
    """With `check`, report the same and keep nothing. Stored calls are repriced separately."""
    files = read_files(path, prune=prune)
    if prune and not path.is_dir():
        raise InputError("--prune ends every experiment that has no file, so it needs the whole folder.")
    applied, standings = Applied(), dict[_Shipping, Standing]()
    with database.read() as connection:
        at_rest = _at_rest(connection, files, now)
    # A file that needs a verdict waits for a second round. So an analysis holds up neither other
    # writers nor the other files, one of which may be a rollback.
    while True:
        with database.write(alone=True) as connection:
            round_ = _Round(connection, actor, " ".join(reason.split()), now, standings, at_rest)
            found = round_.apply(files, prune=prune, is_whole=path.is_dir())
            if check:
                connection.rollback()
        runs = applied.runs + [run for run in found.runs if run.key not in applied.outcomes]
        applied = Applied(found.outcomes | applied.outcomes, runs, files.errors + found.errors)
        if not round_.unjudged:
            applied.unshipped = {
                each.key: each.variant for each in standings if each.key not in applied.outcomes
            }
            return applied
        standings |= {each: judge(database, run, each.variant, now) for each, run in round_.unjudged.items()}


def _at_rest(connection: Connection, files: CheckedFiles, now: int) -> _AtRest:
    """Most files are unchanged. Finding those first keeps the write short, however many there are."""
    found = _AtRest(runs_version(connection), shared_settings.read(connection, "metrics", "{}"), set())
    own_metrics, zone = METRICS.validate_json(found.metrics), shared_settings.time_zone(connection)
    latest = latest_runs(connection)
    for key in files.plans.keys() & latest.keys():
        with suppress(PlacedError):  # the write meets it again, and reports it
            stored, run = latest[key], new_run(key, files.plans[key].plan, own_metrics, zone=zone, now=now)
            check_layer(run, latest.values(), now=now)
            run = edited(stored, run, has_exposures=has_exposures(connection, stored), now=now)
            if not describe_edits(stored, run):
                found.keys.add(key)
    return found


@dataclass
class _Round:
    """One transaction over the folder."""

    connection: Connection
    actor: str
    reason: str
    now: int
    standings: Mapping[_Shipping, Standing]
    at_rest: _AtRest
    unjudged: dict[_Shipping, Run] = field(default_factory=dict)
    applied: Applied = field(default_factory=Applied)

    def apply(self, files: CheckedFiles, *, prune: bool, is_whole: bool) -> Applied:
        connection, applied = self.connection, self.applied
        for name, text in files.shared.items():
            if text != shared_settings.read(connection, name, "{}"):
                shared_settings.write(connection, name, text)
                applied.outcomes[name] = "changed"
        stored, metrics = latest_runs(connection), shared_settings.read(connection, "metrics", "{}")
        is_as_seen = (self.at_rest.version, self.at_rest.metrics) == (runs_version(connection), metrics)
        for key, (plan, file) in files.plans.items():
            if is_as_seen and key in self.at_rest.keys:
                applied.outcomes[key] = _unchanged(stored[key])
                continue
            with collecting(applied.errors), file.placing_errors():
                self._apply_experiment(key, plan, stored.get(key))
        for key, run in stored.items():
            if key in files.keys or not is_whole or (run.closed_at and not run.shipped):
                continue
            if prune:
                ended = replace(run, closed_at=run.closed_at or self.now, shipped=None)
                self._save(run, ended, "pruned: everybody gets the control")
            else:
                applied.outcomes[key] = "has no file and goes on as it was (`apply --prune` ends it)"
        return applied

    def _apply_experiment(self, key: str, plan: Experiment, stored: Run | None) -> None:
        connection, now = self.connection, self.now
        own_metrics = METRICS.validate_json(shared_settings.read(connection, "metrics", "{}"))
        run = new_run(key, plan, own_metrics, zone=shared_settings.time_zone(connection), now=now)
        check_layer(run, latest_runs(connection).values() if plan.layer else (), now=now)
        if stored is None:
            self._save(None, run, f"run {run.number} added ({run.state(now)})", self._decide(run))
            return
        is_new, is_exposed = stored.number != run.number, has_exposures(connection, stored)
        earlier = handed_over(stored, run, now=now) if is_new else None
        if not is_new:
            run = edited(stored, run, has_exposures=is_exposed, now=now)
            _check_against_retention(connection, stored, run)
        is_judged = is_at_stake(stored, run) and bool(is_exposed or final_results_of(connection, stored))
        shipping = _Shipping(key, stored.number, run.shipped or "")
        if is_judged and shipping not in self.standings:
            self.unjudged[shipping] = stored
            return
        standing = self.standings.get(shipping)
        decision = self._decide(run, standing) if is_new or run.shipped != stored.shipped else None
        if earlier:
            save_run(connection, earlier)
            self._save(None, run, f"run {run.number} added ({run.state(now)})", decision)
        elif changed := describe_edits(stored, run):
            if is_exposed and left_out(stored.plan.exclude) != left_out(plan.exclude):
                keep_planned_exclusion(connection, stored)
            notes = notes_on_edits(stored, run) if is_exposed else []
            self._save(stored, run, ". ".join([f"changed {changed} ({run.state(now)})", *notes]), decision)
        else:
            self.applied.outcomes[key] = _unchanged(run)

    def _decide(self, run: Run, standing: Standing | None = None) -> Decision | None:
        at = clock.to_datetime(self.now, run.zone)
        return decided(run, standing, reason=self.reason, by=self.actor, at=at) if run.shipped else None

    def _save(self, before: Run | None, run: Run, outcome: str, decision: Decision | None = None) -> None:
        save_run(self.connection, run)
        note_shipping(self.connection, before, run, now=self.now)
        if decision:
            save_decision(self.connection, run, decision)
            outcome += f". {decision.summary.removesuffix('.')}"
        reason = " ".join(decision.reason.split()) if decision else self.reason
        entry = history.Entry(self.now, "applied", self.actor, outcome + (reason and f". Why: {reason}"))
        history.record(self.connection, run, entry)
        self.applied.outcomes[run.key] = outcome
        self.applied.runs.append(run)


def _unchanged(run: Run) -> str:
    is_over = bool(run.closed_at and not run.shipped)
    return UNCHANGED + ", and over for good: raise `run` to start afresh" * is_over


def _check_against_retention(connection: Connection, stored: Run, run: Run) -> None:
    spans = [[each.starts_at, *map(each.cutoff, stored.plan.treatments)] for each in (stored, run)]
    left = [left_out(each.plan.exclude) for each in (stored, run)]
    for key, (before, after) in (("end", spans), ("exclude", left)):
        if before != after and final_results_of(connection, stored):
            raise PlacedError(f"{key}: retention has deleted this run's events. Raise `run` to go on.", key)
