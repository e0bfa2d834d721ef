"""Commands for a machine on which people use a stock agent."""

from typing import Annotated

import typer

from abplatform.errors import InputError


def run(
    command: Annotated[
        list[str] | None, typer.Argument(help="claude, copilot, codex or gemini, and its arguments.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what would be done. Exposes nobody.")
    ] = False,
) -> None:
    """Start a stock agent with its variants and telemetry: abplatform run -- claude ..."""
    from abplatform.client.launcher import launch

    launch.run(command or [], dry_run=dry_run)


def setup(
    url: Annotated[str | None, typer.Option(help="The server. ABPLATFORM_URL by default.")] = None,
    key: Annotated[str | None, typer.Option(help="A client key. ABPLATFORM_KEY by default.")] = None,
    user: Annotated[str | None, typer.Option(help="Your id, to be one user on several machines.")] = None,
    allow: Annotated[
        list[str] | None, typer.Option(help="A flag or variable that variants may also set.")
    ] = None,
    attribute: Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="For targeting.")] = None,
    remove: Annotated[bool, typer.Option("--remove", help="Undo it all.")] = False,
) -> None:
    """Make `claude`, `copilot`, `codex` and `gemini` go through `abplatform run`."""
    from abplatform.client import laptop
    from abplatform.client.connection import FAILURES, Connection, batch_of, explain
    from abplatform.client.launcher import shims
    from abplatform.client.server_clock import ServerClock

    if remove:
        print("\n".join(shims.remove()) or "Nothing was set up.")
        return
    lists = {"allow": allow, "attributes": attribute}
    given = {"url": url, "key": key, "user": user} | {
        n: None if v is None else ",".join(v) for n, v in lists.items()
    }
    settings = {name: laptop.setting(name) if value is None else value for name, value in given.items()}
    if not (settings["url"] and settings["key"]):
        raise InputError(
            "Pass --url and --key. On the server, `abplatform keys create NAME --role client` makes a key."
        )
    try:
        Connection(settings["url"], settings["key"], ServerClock()).send(batch_of([]), timeout=5)
    except FAILURES as error:
        raise InputError(
            f"Nothing was set up, because {settings['url']} did not work: {explain(error)}."
        ) from None
    print(f"Saved the settings in {laptop.save_settings(settings)}")
    for done in shims.install():
        print(done)
    print(f"Beyond the known knobs, variants may set: {settings['allow'] or 'nothing'}.")
    print(f"You are the user {laptop.user_id()}. `abplatform setup --remove` undoes this.")


def signal(
    name: Annotated[str, typer.Argument(help="task_success for a task's outcome, or a name of your own.")],
    value: Annotated[str, typer.Argument(help="A number, true or false.")],
    user: Annotated[
        str | None, typer.Option(help="Whose work it is about. By default, this machine's user.")
    ] = None,
    task: Annotated[str | None, typer.Option(help="The id of the task that it is about.")] = None,
    session: Annotated[
        str | None, typer.Option(help="Without --task, by default that of the agent that runs this.")
    ] = None,
    time: Annotated[
        str | None, typer.Option(help="When it became known, like 2026-09-01T10:00:00Z. By default, now.")
    ] = None,
    id: Annotated[
        str | None, typer.Option(help="Send the same id and name with a later time to correct it.")
    ] = None,
) -> None:
    """Record a quality signal or a task's outcome, from an agent's hook or from CI.

    The exit code is 0 only if the server has stored it.
    """
    from abplatform.client.signals import send_signal

    send_signal(name, value, user=user, task=task, session=session, time=time, id=id)
