"""What `import` does with agents' transcripts."""

from collections.abc import Iterator
from pathlib import Path

import typer

from abplatform import clock
from abplatform.agents.transcripts.files import transcripts_at
from abplatform.cli import context
from abplatform.client import laptop
from abplatform.errors import InputError, quote
from abplatform.store.events.repricing import note_prices_if_empty
from abplatform.store.imports.transcripts import ImportedTranscripts, import_transcripts
from abplatform.telemetry.tables.layout import ImportOptions
from abplatform.text import counted, safe_id

MAX_NAMED_FILES = 5


def import_if_transcripts(
    path: Path, options: ImportOptions, *, experiment: str | None, replace: bool
) -> bool:
    """False, with nothing done, if the path is not a transcript and holds none."""
    transcripts, others = transcripts_at(path)
    if not transcripts:
        return False
    if experiment:
        raise InputError(
            f"{path}: transcripts name no variant, so they enrol nobody. Leave out --experiment."
        )
    constants = dict(options.constants)
    given, surface = constants.pop("user", None), constants.pop("surface", None)
    if "user" in options.columns and given is None:
        raise InputError(f"{path}: transcripts name no user. Say whose they are with --user, not with --map.")
    if given is not None and not given.strip():
        raise InputError("--user is empty.")
    user = (
        safe_id(given.strip())
        if given
        else laptop.user_id()
        if laptop.has_user()
        else safe_id(context.actor())
    )
    if constants or options.columns or options.signals or options.where or options.cost_unit:
        typer.echo(
            "Transcripts are read by their own format, so the options for tables were not used.", err=True
        )
    with context.database(sets_time_zone=True) as database, context.progress_bar() as bar:
        note_prices_if_empty(database)
        task = bar.add_task("Reading", total=len(transcripts))
        imported = import_transcripts(
            database,
            transcripts,
            user,
            surface=surface,
            named_servers=laptop.named_servers(),
            now=clock.now(),
            replace=replace,
            progress=lambda: bar.advance(task),
        )
    print("\n".join(_account(imported, given or user, others)))
    if imported.rejected:
        reason, count = imported.rejected.most_common(1)[0]
        raise InputError(
            f"Events that could not be stored: {imported.rejected.total():,}. For {count:,} of them: {reason}"
        )
    return True


def _account(imported: ImportedTranscripts, user: str, others: list[Path]) -> Iterator[str]:
    files = ", ".join(f"{count:,} of {client}" for client, count in imported.files.items())
    yield f"Transcripts read for the user {quote(user)}: {files}."
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in imported.events.items()) or "none"
    yield f"Events: {kinds}. Those that were already stored count once."
    skipped = sum(rows.skipped for rows in imported.skipped.values())
    yield f"Rows: {imported.rows:,}. Skipped as unknown or damaged: {skipped:,}."
    for path, rows in list(imported.skipped.items())[:MAX_NAMED_FILES]:
        counts = f"{rows.unknown:,} unknown and {rows.unreadable:,} damaged"
        yield f"  {path}: {counts}, the first at line {rows.first_skipped:,}"
    if others:
        yield f"Files that are not transcripts, and were not read: {len(others):,}."
        yield from (f"  {path}" for path in others[:MAX_NAMED_FILES])
    if imported.forgotten_events:
        yield f"Left out {counted(imported.forgotten_events, 'event')} from before the user was forgotten."
    if imported.replaced_events:
        yield f"Replaced {counted(imported.replaced_events, 'event')} of earlier imports."
