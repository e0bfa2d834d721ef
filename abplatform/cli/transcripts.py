"""What `import` does with agents' transcripts."""

from pathlib import Path

import typer

from abplatform import clock
from abplatform.agents.transcripts.files import transcripts_at
from abplatform.cli import context
from abplatform.client import laptop
from abplatform.errors import InputError
from abplatform.render.import_account import transcripts_account
from abplatform.store.events.repricing import note_prices_if_empty
from abplatform.store.imports.transcripts import import_transcripts
from abplatform.telemetry.tables.layout import ImportOptions
from abplatform.text import safe_id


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
    user = safe_id(given.strip()) if given else _own_user()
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
    print("\n".join(transcripts_account(imported, given or user, others)))
    if imported.rejected:
        reason, count = imported.rejected.most_common(1)[0]
        raise InputError(
            f"Events that could not be stored: {imported.rejected.total():,}. For {count:,} of them: {reason}"
        )
    return True


def _own_user() -> str:
    return laptop.user_id() if laptop.has_user() else safe_id(context.actor())
