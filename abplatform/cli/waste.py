"""The command that traces the bill to its causes."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from enum import StrEnum
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from abplatform import clock
from abplatform.cli import context, options
from abplatform.errors import InputError
from abplatform.text import counted

if TYPE_CHECKING:
    from abplatform.agents.transcripts.files import Transcript
    from abplatform.analysis.ledger.report import WasteReport
    from abplatform.telemetry.tables.layout import ImportOptions
    from abplatform.telemetry.transcripts import Transcripts

By = StrEnum("By", "client surface team model")
PRIVATE = "Nothing was stored or sent."


def waste(
    path: Annotated[
        Path | None,
        typer.Argument(help="Agents' transcripts, as a file or a folder, or a table that `import` reads."),
    ] = None,
    own: Annotated[
        bool, typer.Option("--own", help="Read your own transcripts, even if there is a database.")
    ] = False,
    by: Annotated[list[By] | None, typer.Option(help="Also split the bill by this.")] = None,
    since: options.Since = None,
    until: options.Until = None,
    everything: Annotated[bool, typer.Option("--all", help="Show small details too.")] = False,
    as_json: options.Json = False,
    user: Annotated[str | None, typer.Option(help="The user of every row, if a table names none.")] = None,
    columns: options.Columns = None,
    constants: options.Constants = None,
    where: options.Where = None,
    part: options.Part = None,
    ignored: options.Ignored = None,
    cost_unit: options.CostUnit = None,
    credits_per_request: options.CreditsPerRequest = 4.0,
    dates: options.Dates = None,
    decimal: options.Decimal = None,
    running_total: options.RunningTotal = None,
    skip_bad_rows: Annotated[
        bool, typer.Option("--skip-bad-rows", help="Read the good rows even if some are bad.")
    ] = False,
) -> None:
    """Show where the money goes, and what to test next.

    A path is read in memory, and nothing is stored or sent. With no path it reads the database, or your own
    transcripts if there is no database.
    """
    from abplatform.agents.transcripts.files import own_transcripts, transcripts_at

    if path and own:
        raise InputError("Pass either a path or --own.")
    transcripts, others = transcripts_at(path) if path else ([], [])
    if (not path or transcripts) and (user or columns or constants or where or part or ignored or cost_unit):
        raise InputError("Options such as --map and --where are for a table, and no table was named.")
    if path and not transcripts:
        from abplatform.telemetry.tables.layout import ImportOptions

        how = ImportOptions(
            columns=options.one_each("--map", columns),
            constants=options.constants_of(constants, user),
            where=options.pairs("--where", where),
            ignored=ignored or (),
            cost_unit=cost_unit,
            credits_per_request=credits_per_request,
            date_order=dates,
            decimal_mark=decimal,
            skip_bad_rows=skip_bad_rows,
            part=part,
            running_total=running_total,
        )
        report, notes = _of_table(path, how, since, until)
    elif path:
        report, notes = _of_transcripts(transcripts, others, since, until)
    elif own or not context.has_database():
        if not (transcripts := own_transcripts()):
            raise InputError(
                "Found no transcripts of Claude Code, Codex, Copilot CLI or Gemini CLI in their usual folders"
                f"{', and no database' * (not own)}. Name a folder or a file: `abplatform waste PATH`."
            )
        report, notes = _of_transcripts(transcripts, [], since, until)
    else:
        report, notes = _of_database(since, until)
    _print(report, notes, by or (), everything=everything, as_json=as_json)


def _print(
    report: "WasteReport", notes: list[str], by: Sequence[str], *, everything: bool, as_json: bool
) -> None:
    if as_json:
        print(json.dumps(asdict(report) | {"notes": notes}, indent=2, default=str))
        return
    from rich.text import Text

    from abplatform.render.spend.waste import waste_report

    shown = (
        waste_report(report, by=by, everything=everything)
        if report.calls
        else [Text("No model calls were found.")]
    )
    context.show(*shown, *[Text()] * bool(notes), *(Text(note, "dim") for note in notes))


def _of_database(since: str | None, until: str | None) -> tuple["WasteReport", list[str]]:
    from abplatform.analysis.ledger.stored import stored_report

    with context.database(must_exist=True) as database:
        report = stored_report(database, since, until)
    return report, ["This is the database. Pass --own to read your own transcripts."] * (not report.calls)


def _of_table(
    path: Path, how: "ImportOptions", since: str | None, until: str | None
) -> tuple["WasteReport", list[str]]:
    from abplatform.analysis.ledger.stored import stored_report
    from abplatform.config.settings import load_settings
    from abplatform.store.imports.importer import import_table
    from abplatform.store.opening import database_in_memory

    with database_in_memory(context.own_prices(), load_settings().timezone) as database:
        try:
            reading = import_table(database, path, how, now=clock.now()).reading
        except InputError as error:  # this command would have stored nothing anyway
            raise InputError(str(error).replace("Nothing was stored. ", "")) from None
        report = stored_report(database, since, until)
    if reading.bad_rows:
        typer.echo(reading.fault_report(), err=True)
    skipped = f", and skipped {reading.bad_rows:,}" * bool(reading.bad_rows)
    unused = [f"Columns that were not used: {', '.join(reading.unused_columns)}."] * bool(
        reading.unused_columns
    )
    return report, [f"Read {counted(reading.rows, 'row')} of {path}{skipped}. {PRIVATE}", *unused]


def _of_transcripts(
    transcripts: Sequence["Transcript"], others: Sequence[Path], since: str | None, until: str | None
) -> tuple["WasteReport", list[str]]:
    from abplatform.telemetry.transcripts import collect, reading

    with reading(transcripts) as files:  # meanwhile, these are imported
        from abplatform.analysis.ledger.in_memory import event_table, report_of
        from abplatform.config.date_range import DateRange
        from abplatform.config.settings import load_settings
        from abplatform.telemetry.pricing import PriceBook

        for needed_later in ("genai_prices.data", "numpy.random", "rich.console"):
            import_module(needed_later)
        zone, book = load_settings().timezone or clock.UTC, PriceBook(context.own_prices())
        period, found = DateRange.of(since, until, zone), collect(files)
    report = report_of(event_table(found.columns), book, period, zone)
    return report, list(_transcript_notes(found, others))


def _transcript_notes(found: "Transcripts", others: Sequence[Path]) -> Iterator[str]:
    files = ", ".join(f"{count:,} of {client}" for client, count in found.files.most_common()) or "none"
    yield f"Transcripts read: {files}. {PRIVATE}"
    yield "These are API prices, whatever your plan. Transcripts leave out a few calls, such as titles."
    for path, _ in found.skipped_rows.most_common(1):
        yield f"Rows skipped as unknown or damaged: {found.skipped_rows.total():,}, most of them in {path}."
    for path, reason in found.failures.items():
        yield f"{path} could not be read: {reason}."
    for path in others[:1]:
        yield f"Files that are not transcripts: {len(others):,}, such as {path}."
