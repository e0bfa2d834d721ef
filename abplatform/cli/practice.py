"""Commands that give the tutorials something to practise on."""

from pathlib import Path
from typing import Annotated

import typer

from abplatform import clock
from abplatform.cli import context
from abplatform.errors import InputError


def tutorial(folder: Annotated[Path, typer.Argument(help="A new or an empty folder.")]) -> None:
    """Make a practice folder for the tutorials, with the examples and simulated data."""
    from abplatform.config.settings import load_settings
    from abplatform.simulation.practice import EXPORT, create_folder

    for name in sorted({"database_url", "experiments", "timezone"} & load_settings().model_fields_set):
        raise InputError(
            f"ABPLATFORM_{name.upper()} is set, and would apply in the practice folder too. Unset it first."
        )
    create_folder(folder, now=clock.now())
    print(
        f"Made {folder}, with examples/, experiments/ and {EXPORT}.\n"
        "Everything that its database stores will be labelled as simulated."
    )


def simulate(
    days: Annotated[int, typer.Option(min=1, max=90, help="How many days the team works.")] = 7,
    saving: Annotated[str, typer.Option(help="What every variant but the control truly saves.")] = "0%",
) -> None:
    """In a practice folder, let a simulated team work for some more days."""
    from abplatform.config.fields import parse_percent
    from abplatform.simulation.practice import TEAM_SIZE, simulate_days

    if (share := parse_percent(saving)) >= 1:
        raise InputError("--saving must be less than 100%.")
    if not context.has_database():
        raise InputError("This is not a practice folder. Run `abplatform tutorial FOLDER`, and go there.")
    with context.database(must_exist=True) as database:
        done = simulate_days(database, days, saving=share, now=clock.now())
    days_worked = f"from {done.first_day} to {done.last_day}"
    print(f"Simulated {done.sessions:,} sessions of a team of {TEAM_SIZE}, {days_worked}.")
