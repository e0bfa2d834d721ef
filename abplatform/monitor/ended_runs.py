"""Record each run's verdicts at its end, and announce any later change with its cause."""

from abplatform import clock
from abplatform.analysis.analyse import analyse
from abplatform.analysis.results import Results
from abplatform.config.run import Run
from abplatform.monitor.background import describe_failure, log_failure
from abplatform.monitor.findings import Finding
from abplatform.store.db.database import Database
from abplatform.store.runs import alerts, history, verdicts
from abplatform.store.runs.definitions import has_exposures, load_runs
from abplatform.store.runs.final_results import final_results_of
from abplatform.store.runs.verdicts import Record, in_words
from abplatform.store.totals.versions import data_version


def review_ended_runs(database: Database, *, only_new: bool = False) -> list[Finding]:
    """The most recent first. With `only_new`, those whose verdicts are not yet recorded."""
    with database.read() as connection:
        runs = [run for all_runs in load_runs(connection).values() for run in all_runs]
    findings = []
    for run in sorted(runs, key=lambda run: -(run.cutoff() or 0)):
        try:
            if run.starts_at and run.state(clock.now()) in ("ended", "shipped", "stopped"):
                findings += _review(database, run, only_new)
        except Exception as error:  # the others are still reviewed
            log_failure(f"The verdict of {run.key} could not be reviewed", error)
            findings.append(Finding(run.key, "failed", f"could not be reviewed: {describe_failure(error)}"))
    return findings


def _review(database: Database, run: Run, only_new: bool) -> list[Finding]:
    now = clock.now()
    with database.read() as connection:
        old = verdicts.recorded(connection, run)
        if (old and only_new) or final_results_of(connection, run):
            return []
        cutoffs = [run.cutoff(name) for name in run.plan.treatments]
        last = max(filter(None, cutoffs))
        if not old and run.live_treatments and now < last + run.wait:
            return []
        # Outcomes that come after the end, and time alone, move a metric that waits.
        waits = sorted({metric.wait for metric in run.metrics.values() if metric.wait})
        matured = [now >= last + wait for wait in waits]
        version = data_version(connection, before=last + max(waits, default=0)), matured
        reviewed = alerts.id_for(version, cutoffs, run.plan.model_dump_json(), run.plan_edited)
        if (old.reviewed == reviewed) if old else not has_exposures(connection, run):
            return []
        prices = verdicts.prices_in_force(connection)
    results = analyse(database, run, now=now)
    latest: dict[str, str] = {name: variant.verdict for name, variant in results.treatments.items()}
    new = Record(at_end=old.at_end if old else latest, latest=latest, as_of=now, prices=prices)
    if old and old.latest == latest:
        new = old
    elif old:
        with database.read() as connection:
            new.cause = verdicts.cause_of_change(connection, run, old)
    with database.write(urgent=True) as connection:
        if verdicts.recorded(connection, run) != old:  # another server was quicker
            return []
        verdicts.save(connection, run, new.model_copy(update={"reviewed": reviewed}))
        # A stop is its own verdict, and is in the history already.
        if new is old or not (old or run.live_treatments):
            return []
        entry, once = _change(old, new) if old else _ending(run, results, now)
        if not old and run.cutoff() != run.ends_at:  # somebody ended it, and knows
            history.record(connection, run, entry, once=once)
            return []
        title = "its verdict has changed" if old else "finished"
        data = {"verdicts": latest, "verdicts_at_end": new.at_end}
        is_new = alerts.raise_alert(connection, run, entry, title=title, data=data, once=once)
    return [Finding(run.key, "alert", entry.message)] * is_new


def _ending(run: Run, results: Results, now: int) -> tuple[history.Entry, str]:
    lines = [f"{name}: " + "\n".join(variant.as_lines()) for name, variant in results.treatments.items()]
    if len(lines) > 1:  # a receiver may cut a long message short
        lines.insert(0, "\n".join(text.partition("\n")[0] for text in lines))
    how = "It has reached its end." if run.cutoff() == run.ends_at else "It was ended."
    return history.Entry(now, "finished", history.KILL_SWITCH, f"{how} " + "\n\n".join(lines)), "finished"


def _change(old: Record, new: Record) -> tuple[history.Entry, str]:
    changes = " ".join(
        f"The verdict on {name} has changed from {in_words(before)} to {in_words(verdict)}."
        for name, verdict in new.latest.items()
        if (before := old.latest.get(name, "none")) != verdict
    )
    entry = history.Entry(new.as_of, "revised", history.KILL_SWITCH, f"{changes} Cause: {new.cause}.")
    return entry, f"revised since {old.as_of}"
