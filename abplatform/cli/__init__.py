"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import io
import sys

import typer

from abplatform.cli import data, experiments, keys, serving
from abplatform.errors import InputError, UnavailableError

app = typer.Typer(
    help="Online A/B tests for AI coding agents.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(serving.demo)
app.command()(experiments.init)
app.command()(serving.serve)
app.command()(experiments.apply)
app.command("import")(data.import_file)
app.command()(data.usage)
app.command()(experiments.results)
app.command()(experiments.check)
app.command()(experiments.stop)
app.add_typer(keys.app, name="keys")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="abplatform")
    except InputError as error:
        sys.exit(str(error))
    except UnavailableError as error:
        sys.exit(f"The database is not available: {error}")
    except OSError as error:
        sys.exit(f"{error.filename}: {error.strerror}." if error.filename else str(error))
