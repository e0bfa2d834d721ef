"""Commands that define, read and stop experiments."""

from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer

from abplatform import clock
from abplatform.cli import context
from abplatform.cli.alerts import deliver_what_is_due
from abplatform.cli.options import Html, Key, RunNumber
from abplatform.errors import UnavailableError

if TYPE_CHECKING:
    from abplatform.config.decision import Standing
    from abplatform.config.run import Run
    from abplatform.store.db.database import Database

_NO_DATABASE = (
    "warning: the check saw no database with experiments in it, so it took every file as new. It cannot tell "
    "whether a running experiment would refuse an edit, such as new weights. For that, set "
    "ABPLATFORM_DATABASE_URL to the server's database."
)


def init() -> None:
    """Create the experiments folder, with examples and schemas for editors, and a .gitignore."""
    from abplatform.config.gitignore import GITIGNORE, ignore_database
    from abplatform.config.settings import load_settings
    from abplatform.config.starter import write_starter
    from abplatform.store.db.database import Database

    settings, here = load_settings(), Path.cwd().resolve()
    database = Database(settings.database_url).file
    files = write_starter(settings.experiments)
    if database and database.is_relative_to(here):
        files[GITIGNORE] = ignore_database(database.relative_to(here))
    for path, written in files.items():
        print(f"{'Wrote' if written else 'Kept'} {path}")
    print("Next: give the experiment a `start`, then run `abplatform serve`.")


def apply(
    path: Annotated[
        Path | None, typer.Argument(help="A file or a folder. The experiments folder by default.")
    ] = None,
    check: Annotated[bool, typer.Option("--check", help="Say what would happen, and store nothing.")] = False,
    prune: Annotated[bool, typer.Option("--prune", help="End experiments whose file is gone.")] = False,
    reason: Annotated[
        str, typer.Option(help="Your reason, for the history. It lets you ship against the verdict.")
    ] = "",
) -> None:
    """Check and store the experiment files. A running server does this by itself."""
    from abplatform.config.settings import load_settings
    from abplatform.store.db.database import is_missing_file
    from abplatform.store.events.repricing import reprice
    from abplatform.store.opening import open_database
    from abplatform.store.runs import apply as applying
    from abplatform.store.runs.definitions import latest_runs

    settings = load_settings()
    with ExitStack() as stack:
        url, zone = settings.database_url, None if check else settings.timezone
        if check and is_missing_file(url):
            url = f"sqlite:///{stack.enter_context(TemporaryDirectory())}/empty.db"
        database = stack.enter_context(open_database(url, zone))
        source = path or settings.experiments
        applied = applying.apply(
            database,
            source,
            actor=context.actor(),
            now=clock.now(),
            prune=prune,
            check=check,
            reason=reason,
            judge=_judge,
        )
        for key, outcome in applied.outcomes.items():
            print(f"{key}: {outcome}")
        _warn_of_guardrails(database, applied.runs)
        if not applied.outcomes and not applied.errors:
            print(f"{source}: nothing to apply.")
        if check:
            with database.read() as connection:
                if not latest_runs(connection):
                    typer.echo(_NO_DATABASE, err=True)
            print("Checked only: nothing was stored.")
        elif repriced := reprice(database):
            print(f"Repriced {repriced:,} stored calls.")
    for error in applied.errors:
        typer.echo(error, err=True)
    raise typer.Exit(1 if applied.errors else 0)


def _judge(database: "Database", run: "Run", variant: str, now: int) -> "Standing":
    from abplatform.analysis.decision import judge  # slow to import, and seldom needed

    return judge(database, run, variant, now)


def _warn_of_guardrails(database: "Database", runs: "list[Run]") -> None:
    from abplatform.analysis.planning.guardrail_warnings import guardrail_warnings

    for run in runs:
        if run.state(clock.now()) in ("draft", "scheduled", "running"):
            for warning in guardrail_warnings(database, run):
                typer.echo(f"{run.key}: warning: {warning}", err=True)


def results(
    key: Key,
    run: RunNumber = None,
    by: Annotated[
        list[str] | None, typer.Option(help="Split by surface, client, model, token_kind or an attribute.")
    ] = None,
    trigger: Annotated[
        str | None, typer.Option(help="Also compare only the units that sent this signal.")
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(metavar="DATE", help="The first day to count. A range of days gets no verdict."),
    ] = None,
    until: Annotated[
        str | None,
        typer.Option(metavar="DATE", help="The last day to count. A range of days gets no verdict."),
    ] = None,
    all_metrics: Annotated[
        bool, typer.Option("--all", help="Show every metric and table that has data.")
    ] = False,
    html: Html = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print JSON, with every metric that has data.")
    ] = False,
) -> None:
    """Show an experiment's verdict, scorecard and health."""
    import json

    from abplatform.analysis.analyse import analyse
    from abplatform.config.date_range import DateRange
    from abplatform.render.terminal import results_report
    from abplatform.store.runs.definitions import find_run
    from abplatform.store.runs.history import entries

    with context.database() as database:
        with database.read() as connection:
            found = find_run(connection, key, run)
            happened = entries(connection, found)
        days = DateRange.of(since, until, found.zone)
        analysed = analyse(database, found, now=clock.now(), by=by or (), trigger=trigger, days=days)
    if html:
        from abplatform.render.downloads import report

        html.write_text(report(analysed, happened, by=by or (), now=clock.now()), encoding="utf-8")
    if as_json:
        print(json.dumps(analysed.model_dump(mode="json"), indent=2))
    else:
        context.show(*results_report(analysed, all_metrics=all_metrics, by=by or ()))


def check() -> None:
    """Run the kill switch once. A running server does this every second."""
    from abplatform.config.settings import load_settings
    from abplatform.monitor.kill_switch import KillSwitch
    from abplatform.monitor.silence import alarm
    from abplatform.store.db.database import Database

    with ExitStack() as stack:
        try:
            database = stack.enter_context(context.database())
            findings = KillSwitch(database).check()
        except UnavailableError as error:
            unreachable = stack.enter_context(Database(load_settings().database_url))
            deliver_what_is_due(unreachable, [alarm(None, 0, str(error))])
            raise
        print(
            "\n".join(f"{f.experiment}: {f.message}" for f in findings) or "No experiment is running.",
            flush=True,
        )
        deliver_what_is_due(database, [finding.alarm for finding in findings if finding.alarm])
    raise typer.Exit(1 if any(finding.kind == "failed" for finding in findings) else 0)


def stop(
    key: Key,
    reason: Annotated[str, typer.Option(help="Your reason, which is kept in the history.")],
    variant: Annotated[
        str | None, typer.Option(help="The variant to stop. By default, all but the control.")
    ] = None,
) -> None:
    """Stop a variant for good: its users get the control. To try again, raise `run`."""
    from abplatform.store.runs.stops import WHAT_USERS_GET, stop_by_hand, unstored_stops

    with context.database() as database:
        stopped = stop_by_hand(database, key, variant, reason=reason, actor=context.actor(), now=clock.now())
        for name, is_new in stopped.items():
            print(
                f"{key}: {name} stopped. {WHAT_USERS_GET}"
                if is_new
                else f"{key}: {name} was stopped already.",
                flush=True,
            )
        with database.read() as connection:
            if unstored_stops(connection):
                print(
                    "Another process is keeping the database busy. The stop is in force, and waits in "
                    f"{database.file}-stops until a server or `abplatform check` can store it.",
                    flush=True,
                )
        deliver_what_is_due(database)


def history(key: Key, run: RunNumber = None) -> None:
    """Show every change, ramp step, alert and stop, with who made it and why."""
    from abplatform.store.runs.definitions import find_run
    from abplatform.store.runs.history import entries

    with context.database() as database, database.read() as connection:
        found = find_run(connection, key, run)
        for entry in entries(connection, found):
            print(f"{clock.describe(entry.at, found.zone)}  {entry.kind}, {entry.actor}: {entry.message}")
