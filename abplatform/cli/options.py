"""Options that several commands take."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from abplatform.errors import InputError, quote

Pairs = list[str] | None
Key = Annotated[str, typer.Argument(help="The experiment: its file's name, without .yaml.")]
RunNumber = Annotated[int | None, typer.Option(help="An earlier run. The latest by default.")]
Where = Annotated[Pairs, typer.Option(metavar="COLUMN=VALUE", help="Read only the rows that match.")]
CostUnit = Annotated[
    Literal["credits", "usd", "requests"] | None,
    typer.Option(help="The unit of cost, if its column does not say."),
]
CreditsPerRequest = Annotated[float, typer.Option(min=0, help="The cents that a premium request costs.")]
Decimal = Annotated[
    Literal["point", "comma"] | None, typer.Option(help="The decimal mark, if the file is unclear.")
]
Part = Annotated[
    str | None, typer.Option(metavar="NAME", help="The sheet, or the JSON key, that holds the rows.")
]
User = Annotated[str | None, typer.Option(help="The user of every row. Transcripts are yours by default.")]
Columns = Annotated[
    Pairs, typer.Option("--map", metavar="FIELD=COLUMN", help="Read a field from this column. A+B adds two.")
]
Constants = Annotated[Pairs, typer.Option("--set", metavar="FIELD=VALUE", help="Give every row this value.")]
Ignored = Annotated[
    list[str] | None,
    typer.Option("--ignore", metavar="COLUMN", help="Skip a column that looks like cost or tokens."),
]
Dates = Annotated[
    Literal["day-first", "month-first"] | None, typer.Option(help="How to read a date like 01/02/2026.")
]
RunningTotal = Annotated[bool | None, typer.Option(help="Each row gives what its session has used so far.")]
Since = Annotated[str | None, typer.Option(metavar="DATE", help="The first day to count.")]
Until = Annotated[str | None, typer.Option(metavar="DATE", help="The last day to count.")]
Html = Annotated[Path | None, typer.Option(help="Write a self-contained report to this file.")]
Logs = Annotated[Path | None, typer.Option(help="Keep each run's output in this folder.")]
Jobs = Annotated[int, typer.Option(min=1, max=64, help="How many runs go on at once.")]
AgentCommand = Annotated[
    list[str], typer.Argument(help="After --, the command that runs your agent on one task.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def pairs(option: str, given: Pairs) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for text in given or ():
        name, equals, value = (part.strip() for part in text.partition("="))
        if not (name and equals):
            raise InputError(f"{option} {quote(text)}: write it as NAME=VALUE.")
        found.setdefault(name, []).append(value)
    return found


def one_each(option: str, given: Pairs) -> dict[str, str]:
    found = pairs(option, given)
    for name, values in found.items():
        if len(set(values)) > 1:
            raise InputError(f"{option} {quote(name)} is given twice.")
    return {name: values[0] for name, values in found.items()}


def constants_of(given: Pairs, user: str | None) -> dict[str, str]:
    """`--user` is short for `--set user=`."""
    return one_each("--set", [*(given or ()), *[f"user={user}"] * (user is not None)])
