"""Commands that look after the stored data."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from abplatform.cli import context
from abplatform.text import counted


def backup(file: Annotated[Path, typer.Argument(help="The file to create.")]) -> None:
    """Copy the database, which may be in use, to one file."""
    from abplatform.store.upkeep.backups import back_up

    with context.database(must_exist=True) as database:
        print(f"Backed up {counted(back_up(database, file), 'event')} of {database} to {file}.")


def restore(file: Annotated[Path, typer.Argument(help="A file that `backup` wrote.")]) -> None:
    """Restore a backup into an empty SQLite or PostgreSQL database."""
    from abplatform.store.upkeep import backups

    with context.database() as database:
        print(f"Restored {counted(backups.restore(database, file), 'event')} to {database}.")


def forget(user: Annotated[str, typer.Argument(help="The user's id.")]) -> None:
    """Delete all that is stored about a user, for good."""
    from abplatform.store.laptops.bound_keys import keys_of
    from abplatform.store.upkeep import deletion

    with context.database(must_exist=True) as database:
        counts = deletion.forget(database, user)
        with database.read() as connection:
            has_keys = bool(keys_of(connection, user))
    events, exposures = counted(counts["events"], "event"), counted(counts["exposures"], "exposure")
    print(f"Deleted {events} and {exposures}. Backups still hold them.")
    if has_keys:
        command = shlex.join(["abplatform", "keys", "revoke", "--user", user])
        print(f"Their laptop can still send new usage. To end that, run: {command}")
