"""Commands that manage keys."""

import shlex
import sys
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from abplatform import clock
from abplatform.cli import context
from abplatform.cli.serving import DEFAULT_HOST, DEFAULT_PORT
from abplatform.errors import InputError, quote

if TYPE_CHECKING:
    from abplatform.store.db.database import Database

app = typer.Typer(help="Create, list and revoke keys.", no_args_is_help=True, rich_markup_mode=None)
Name = Annotated[str, typer.Argument(help="Who or what uses the key.")]


@app.command()
def create(
    name: Name,
    role: Annotated[
        Literal["flags", "client", "viewer", "admin"],
        typer.Option(help="flags evaluates flags; client also sends events; viewer reads; admin does all."),
    ],
) -> None:
    """Print a new key. Only its hash is stored, so it cannot be shown again."""
    from abplatform.store.access import create_key

    with context.database() as database:
        print(create_key(database, name, role, now=clock.now()))


@app.command("list")
def list_keys(
    bound: Annotated[bool, typer.Option("--bound", help="Show the keys that are bound to users.")] = False,
    user: Annotated[str | None, typer.Option(help="Show this user's bound keys.")] = None,
) -> None:
    """Show the keys and sign-in links that work."""
    from abplatform.store.access import live_keys
    from abplatform.store.laptops.bound_keys import keys_of

    with context.database() as database, database.read() as connection:
        keys = list(live_keys(connection).values()) if user is None else keys_of(connection, user)
    shown = [key for key in keys if key.is_bound == (bound or user is not None)]
    for key in shown:
        note = f"\tsign-in link, until {clock.describe(key.expires_at)}" if key.expires_at else ""
        note += f"\t{key.given_name}" if key.given_name else ""
        note += f"\t{key.user or '(forgotten)'}" if key.is_bound else ""
        print(f"{key.name}\t{key.role}\t{clock.describe(key.created_at)}{note}")
    if not bound and (others := len(keys) - len(shown)):
        print(f"Keys that are bound to users: {others:,}. To see them, add --bound.", file=sys.stderr)


@app.command()
def allow(user: Annotated[str, typer.Argument(help="The user's id.")]) -> None:
    """Let a user's `setup` claim one more bound key, for another laptop or a reinstall."""
    from abplatform.store.laptops import bound_keys

    with context.database(must_exist=True) as database:
        until = bound_keys.allow(database, user, now=clock.now())
    if until is None:
        raise InputError(f"No key was ever bound to {quote(user)}, so that id needs no permission.")
    print(f"{quote(user)} can claim one more key until {clock.describe(until)}.")


@app.command()
def revoke(
    name: Annotated[str | None, typer.Argument(help="The key's name.")] = None,
    user: Annotated[str | None, typer.Option(help="Revoke all keys that are bound to this user.")] = None,
    minted_since: Annotated[
        str | None, typer.Option(metavar="TIME", help="Also revoke the keys that it has minted since then.")
    ] = None,
    allow_again: Annotated[
        bool, typer.Option("--allow-again", help="With --minted-since: let their users claim a new key.")
    ] = False,
) -> None:
    """Make a key or a link stop working, and sign out the browsers that used it."""
    from abplatform.store.access import revoke_key
    from abplatform.store.laptops.bound_keys import revoke_user, revoke_with_minted

    if allow_again and minted_since is None:
        raise InputError("--allow-again needs --minted-since. For one user, run `abplatform keys allow`.")
    with context.database() as database:
        if name is None and user is not None and minted_since is None:
            print(f"Revoked keys of {quote(user)}: {revoke_user(database, user, now=clock.now()):,}.")
        elif name is None or user is not None:
            raise InputError("Give either a key's name, or --user alone.")
        elif minted_since is not None:
            since = _instant(database, "--minted-since", minted_since)
            count = revoke_with_minted(database, name, since=since, allow_again=allow_again, now=clock.now())
            print(f"Revoked {name}. Revoked keys that it had minted: {count:,}.")
        else:
            minted = revoke_key(database, name, now=clock.now())
            print(f"Revoked {name}.")
            if minted:
                print(f"Keys that it minted and that go on working: {minted:,}. --minted-since revokes them.")


@app.command()
def withdraw(
    name: Name,
    since: Annotated[
        str, typer.Option(help="When the first of it arrived: 2026-09-01, or 2026-09-01T10:00:00Z.")
    ],
    minted: Annotated[
        bool, typer.Option("--minted", help="Also what was sent by the keys that it has minted since then.")
    ] = False,
) -> None:
    """Delete for good all that a key, revoked or not, has sent since then."""
    from abplatform.store.upkeep import withdrawal

    with context.database(must_exist=True) as database:
        start = _instant(database, "--since", since)
        done = withdrawal.withdraw(
            database, name, since=start, with_minted=minted, actor=context.actor(), now=clock.now()
        )
    print(f"Deleted events: {done.deleted['events']:,}. Deleted exposures: {done.deleted['exposures']:,}.")
    print(f"Rows that are again as they were without it: {done.restored:,}.")
    print(f"Runs affected: {', '.join(f'{run.key} run {run.number}' for run in done.runs) or 'none'}.")


@app.command()
def link(
    role: Annotated[
        Literal["viewer", "admin"], typer.Option(help="viewer reads; admin can also stop variants.")
    ] = "viewer",
    name: Annotated[str | None, typer.Option(help="Who it is for, in `keys list` and the history.")] = None,
    url: Annotated[
        str | None,
        typer.Option(help="Where the server is: ABPLATFORM_PUBLIC_URL, or else where it last listened."),
    ] = None,
) -> None:
    """Print a link that signs one browser in. It works once, within a day."""
    from abplatform.config.settings import load_settings
    from abplatform.store.access import create_link
    from abplatform.store.db import shared_settings

    with context.database() as database:
        with database.read() as connection:
            address = shared_settings.read(connection, "address", f"http://{DEFAULT_HOST}:{DEFAULT_PORT}")
        made = create_link(database, role, name, now=clock.now())
    print(made.url(url or load_settings().public_url or address))
    undo = shlex.join(["abplatform", "keys", "revoke", made.key_name])
    print(f"The link has the role {role}. To revoke it, run: {undo}", file=sys.stderr)


def _instant(database: "Database", option: str, text: str) -> int:
    from abplatform.store.db.shared_settings import time_zone

    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise InputError(
            f"{option} {quote(text)}: write it like 2026-09-01 or 2026-09-01T10:00:00Z."
        ) from None
    with database.read() as connection:
        if (instant := clock.to_instant(moment, time_zone(connection))) > clock.now():
            raise InputError(f"{option} {clock.describe(instant)} is in the future.")
    return instant
