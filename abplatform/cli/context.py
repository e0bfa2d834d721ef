"""What commands share: the database that the settings name, and who is typing."""

import getpass
import sys
from typing import TYPE_CHECKING

from abplatform.errors import InputError

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.progress import Progress

    from abplatform.config.prices import Prices
    from abplatform.store.db.database import Database


def database(*, must_exist: bool = False, sets_time_zone: bool = False) -> "Database":
    """A new time zone moves everybody's days, so only commands that set things up pass it on."""
    from abplatform.config.settings import load_settings
    from abplatform.store.db.database import is_missing_file
    from abplatform.store.opening import open_database

    settings = load_settings()
    if must_exist and is_missing_file(settings.database_url):
        raise InputError(f"{settings.database_url}: no such database. Set ABPLATFORM_DATABASE_URL.")
    return open_database(settings.database_url, settings.timezone if sets_time_zone else None)


def has_database() -> bool:
    """Whether one is named, or the usual file exists."""
    from abplatform.config.settings import DATABASE_FILE, load_settings

    return "database_url" in load_settings().model_fields_set or DATABASE_FILE.exists()


def own_prices() -> "Prices":
    """The team's, if the experiments folder has some."""
    from abplatform.config.settings import load_settings

    if not (folder := load_settings().experiments).is_dir():
        return {}
    from abplatform.config.folder import find_definitions
    from abplatform.config.prices import PRICES
    from abplatform.config.yaml_file import YamlFile

    file = find_definitions(folder).prices
    return YamlFile(file).parse(PRICES) if file else {}


def show(*parts: "RenderableType") -> None:
    from rich.console import Console

    # In a pipe, a wrapped line would break `grep`.
    console = Console(width=None if sys.stdout.isatty() else 10_000)
    for part in parts:
        console.print(part, crop=False)


def progress_bar() -> "Progress":
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    return Progress(console=console, transient=True, disable=not console.is_terminal)


def actor() -> str:
    try:
        return getpass.getuser()
    except (OSError, KeyError):  # a container's user may have no name
        return "command line"
