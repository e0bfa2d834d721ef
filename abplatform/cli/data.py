"""Commands that bring usage in and add it up."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from abplatform import clock
from abplatform.cli import context
from abplatform.cli.options import (
    Columns,
    Constants,
    CostUnit,
    CreditsPerRequest,
    Dates,
    Decimal,
    Ignored,
    Pairs,
    Part,
    RunningTotal,
    Since,
    Until,
    User,
    Where,
    constants_of,
    one_each,
    pairs,
)


def import_file(
    file: Annotated[
        Path, typer.Argument(help="A CSV, Excel, JSON or Parquet file, or a folder of agents' transcripts.")
    ],
    user: User = None,
    columns: Columns = None,
    constants: Constants = None,
    signals: Annotated[
        Pairs, typer.Option("--signal", metavar="NAME=COLUMN", help="Record this column as a quality signal.")
    ] = None,
    where: Where = None,
    part: Part = None,
    ignored: Ignored = None,
    experiment: Annotated[
        str | None, typer.Option(help="Put users in this experiment, by the file's variant column.")
    ] = None,
    cost_unit: CostUnit = None,
    credits_per_request: CreditsPerRequest = 4.0,
    dates: Dates = None,
    decimal: Decimal = None,
    running_total: RunningTotal = None,
    skip_bad_rows: Annotated[
        bool, typer.Option("--skip-bad-rows", help="Store the good rows even if some are bad.")
    ] = False,
    replace: Annotated[
        bool, typer.Option("--replace", help="First remove what this file stored before.")
    ] = False,
) -> None:
    """Import a table of usage, or transcripts. It is safe to import the same file again."""
    from abplatform.cli.transcripts import import_if_transcripts
    from abplatform.render.import_account import account
    from abplatform.store.events.repricing import note_prices_if_empty
    from abplatform.store.imports.importer import import_table
    from abplatform.telemetry.tables.layout import ImportOptions

    options = ImportOptions(
        columns=one_each("--map", columns),
        constants=constants_of(constants, user),
        signals=one_each("--signal", signals),
        where=pairs("--where", where),
        ignored=ignored or (),
        cost_unit=cost_unit,
        credits_per_request=credits_per_request,
        date_order=dates,
        decimal_mark=decimal,
        skip_bad_rows=skip_bad_rows,
        part=part,
        running_total=running_total,
    )
    if import_if_transcripts(file, options, experiment=experiment, replace=replace):
        return
    with context.database(sets_time_zone=True) as database, context.progress_bar() as bar:
        note_prices_if_empty(database)
        task = bar.add_task("Opening", total=1)
        imported = import_table(
            database,
            file,
            options,
            now=clock.now(),
            experiment=experiment,
            replace=replace,
            progress=lambda stage, share: bar.update(task, description=stage, completed=share),
        )
    if imported.reading.bad_rows:
        typer.echo(imported.reading.fault_report(), err=True)
    print("\n".join(account(imported)))


def usage(
    by: Annotated[
        Literal["user", "session", "model", "day"] | None, typer.Option(help="Split the totals by this.")
    ] = None,
    since: Since = None,
    until: Until = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print JSON: an object, or with --by a list.")
    ] = False,
) -> None:
    """Add up all stored usage."""
    import json

    from abplatform.config.date_range import DateRange
    from abplatform.store.db import shared_settings
    from abplatform.store.queries.usage import as_dicts
    from abplatform.store.queries.usage import usage as add_up
    from abplatform.store.totals.refresh import refresh

    with context.database() as database:
        refresh(database)
        with database.read() as connection:
            days = DateRange.of(since, until, shared_settings.time_zone(connection))
            rows = add_up(connection, by, since=days.since, until=days.until)
            simulated = shared_settings.is_simulated(connection)
    if as_json:
        shown = [row | {"simulated": True} if simulated else row for row in as_dicts(rows, by)]
        print(json.dumps(shown if by else shown[0], indent=2))
    else:
        from abplatform.render.spend.usage_table import usage_report

        print(usage_report(rows, by, simulated=simulated))
