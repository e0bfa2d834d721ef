"""`abplatform setup`."""

from __future__ import annotations

import os
from argparse import BooleanOptionalAction, Namespace
from pathlib import Path

from abplatform.agents.systems import SYSTEMS
from abplatform.client import laptop
from abplatform.client.commands.parser import Parser
from abplatform.client.connection import FAILURES, Connection, batch_of, explain
from abplatform.client.hooks.managed import managed_text
from abplatform.client.installing import shims
from abplatform.client.installing.own_key import holder_of, is_own_key, keys_folder, own_key
from abplatform.client.server_clock import ServerClock
from abplatform.errors import InputError, quote
from abplatform.text import safe_id


def main(arguments: list[str]) -> None:
    parser = Parser("setup")
    add = parser.add_argument
    add("--url", help="The server. ABPLATFORM_URL by default.")
    add("--key", help="The team's client key, or your own. ABPLATFORM_KEY by default.")
    add("--user", help="Your id, to be one user on several machines.")
    add("--keep-key", action="store_true", help="Save the key as it is, and trade it for none of your own.")
    add("--allow", action="append", help="A flag or variable that variants may also set.")
    add("--attribute", action="append", metavar="NAME=VALUE", help="For targeting.")
    add("--sync", action=BooleanOptionalAction, help="Upload counts from transcripts. Off until chosen.")
    add("--skip-folder", action="append", metavar="FOLDER", help="Never sync the work done in this folder.")
    add("--managed", action="store_true", help="Print the files for a managed roll-out. Changes nothing.")
    add("--system", choices=SYSTEMS, help="With --managed, print only this system's files.")
    add("--remove", action="store_true", help="Undo it all.")
    options = parser.read(arguments)
    if options.system and not options.managed:
        parser.error("--system goes with --managed")
    if options.managed:
        print(managed_text(_fleet_settings(options), options.system))
    elif options.remove:
        print("\n".join(shims.remove()) or "Nothing was set up.")
        if any(path.stat().st_size for path in keys_folder().glob("*")):
            print(f"Your own key stays in {keys_folder()}, because only an admin could give you another.")
    else:
        _set_up(_settings(options), keeps_key=options.keep_key or bool(os.getenv("CI")))


def _given(options: Namespace) -> dict[str, str]:
    given = {
        "url": options.url,
        "key": options.key,
        "user": options.user,
        "allow": options.allow and ",".join(options.allow),
        "attributes": options.attribute and ",".join(options.attribute),
        "sync": None if options.sync is None else str(options.sync).lower(),
    }
    return {name: value for name, value in given.items() if value is not None}


def _with_a_server(settings: dict[str, str]) -> dict[str, str]:
    if not (settings["url"] and settings["key"]):
        raise InputError(
            "Pass --url and --key. On the server, `abplatform keys create NAME --role client` makes a key."
        )
    return settings


def _fleet_settings(options: Namespace) -> dict[str, str]:
    """Nothing that this machine's own user chose goes to the others."""
    defaults = {"url": laptop.setting("url"), "key": os.getenv("ABPLATFORM_KEY", "")}
    settings = _with_a_server(defaults | _given(options))
    if is_own_key(key := settings["key"].strip()) or key.startswith("abp_admin_"):
        raise InputError("Every user can read managed settings. Pass the team's client key with --key.")
    if options.user and not {"$", "%"} & set(options.user):
        raise InputError("That would make everybody one user. Name a variable: --user '$USER@example.com'.")
    return settings | {"skip_folders": "\n".join(options.skip_folder or ())}


def _settings(options: Namespace) -> dict[str, str]:
    """What is not given stays as it is."""
    known = {name: laptop.setting(name) for name in ("url", "key", "user", "allow", "attributes")}
    settings = _with_a_server(laptop.saved_settings() | known | _given(options))
    # A new folder joins the list, so that naming one never starts the upload of another.
    skipped = laptop.saved_settings().get("skip_folders", "").split(os.pathsep)
    for folder in options.skip_folder or ():
        if os.pathsep in (path := str(Path(folder).expanduser().resolve())):
            raise InputError(f"--skip-folder {quote(path)} holds a {os.pathsep!r}. Name a folder above it.")
        skipped = [*skipped, path] if folder else []
    return settings | {"skip_folders": os.pathsep.join(dict.fromkeys(filter(None, skipped)))}


def _set_up(settings: dict[str, str], *, keeps_key: bool) -> None:
    connection = Connection(settings["url"], settings["key"].strip(), ServerClock())
    try:
        connection.send(batch_of([]), timeout=5)
        user = safe_id(settings["user"]) if settings["user"] else laptop.random_user_id()
        holder = holder_of(connection, user)
        if holder.user and not holder.is_ours:
            if settings["user"]:
                raise InputError(
                    f"the key is bound to {quote(holder.user)}, and not to {quote(settings['user'])}. "
                    "Pass the team's key with --key"
                )
            settings["user"] = user = holder.user
        elif not holder.user and not keeps_key:
            settings["key"] = own_key(connection, user)
    except InputError as error:
        raise InputError(f"Nothing was set up, because {str(error).removesuffix('.')}.") from None
    except FAILURES as error:
        if getattr(error, "filename", None) and not hasattr(error, "reason"):  # the disk, not the server
            raise
        raise InputError(
            f"Nothing was set up, because {settings['url']} did not work: {explain(error)}."
        ) from None
    print(f"Saved the settings in {laptop.save_settings(settings)}")
    for done in shims.install():
        print(done)
    if holder.user or not keeps_key:
        print("The key that was saved is your own: it sends only your events, and can be revoked alone.")
    else:
        print("The key was saved as it is, and is bound to nobody.")
    if os.getenv("ABPLATFORM_KEY", settings["key"]) != settings["key"]:
        print("Unset ABPLATFORM_KEY, which is used in place of the saved key wherever it is set.")
    print(f"Beyond the known knobs, variants may set: {settings['allow'] or 'nothing'}.")
    skipped = ", ".join(laptop.skipped_folders()) or "none"
    print(
        f"Counts from your transcripts are uploaded. Folders that are left out: {skipped}."
        if laptop.is_on("sync")
        else "Nothing is uploaded from your transcripts. `abplatform setup --sync` turns that on."
    )
    print(f"You are the user {user}. `abplatform setup --remove` undoes this.")
