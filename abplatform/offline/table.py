"""Read benchmark runs from a table, one in each row."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TypeVar

from abplatform.config.trials import Trial
from abplatform.errors import InputError, quote
from abplatform.event_checks import MAX_CREDITS
from abplatform.telemetry.tables.by_row.cells import CellReader, boolean, check_id
from abplatform.telemetry.tables.files.opening import open_table
from abplatform.telemetry.tables.layout import ImportOptions, lay_out_named, plain
from abplatform.telemetry.tables.reading import BAD_ROWS_NAMED, Reading
from abplatform.telemetry.tables.sources import FileError, Table
from abplatform.text import clean_text, counted

MAX_RUNS = 500_000
T = TypeVar("T")
_OUTCOMES = dict.fromkeys(("pass", "passed", "solved", "resolved", "success", "ok"), 1.0) | dict.fromkeys(
    ("fail", "failed", "failure", "unsolved", "unresolved", "error", "timeout"), 0.0
)


@dataclass(frozen=True)
class Runs:
    trials: list[Trial]
    account: list[str]  # what was read, so that a wrong column is seen at once


def open_runs(path: Path, options: ImportOptions) -> Table:
    wanted = {
        plain(part)
        for name in (*options.columns.values(), *options.where)
        for part in (name, *name.split("+"))
    }
    return open_table(path, lambda name: plain(name) in wanted, options.part)


def read_runs(table: Table, options: ImportOptions) -> Runs:
    """`options.columns` names task, variant and credits, and perhaps success, group, trigger and invalid."""
    layout = lay_out_named(table, options)
    reader = CellReader(table, layout, options)

    def label(cell: object) -> str:
        if cell is None or not (text := clean_text(str(cell).lower() if isinstance(cell, bool) else cell)):
            raise InputError("is empty")
        check_id(text)
        return text

    def cost(*cells: object) -> float | None:
        parts = [reader.number(cell, is_cost=True) for cell in cells]
        if not (known := [part * layout.credits_per_unit for part in parts if part is not None]):
            return None
        if not all(0 <= part <= MAX_CREDITS for part in known):
            raise InputError(f"must be from 0 to {MAX_CREDITS:,} credits")
        return math.fsum(known)

    def amount(cell: object) -> float | None:
        word = _OUTCOMES.get(str(cell).lower(), boolean(cell))
        return reader.number(cell) if word is None else float(word)

    def share(cell: object) -> float | None:
        if not 0 <= ((number := amount(cell)) or 0) <= 1:
            raise InputError(f"{quote(cell)} is not true, false or a share from 0 to 1")
        return number

    def trial(cells: Sequence[object]) -> Trial:
        def field(name: str, read: Callable[..., T]) -> T:
            positions = layout.fields[name]
            try:
                return read(*(cells[position] for position in positions))
            except FileError:
                raise
            except InputError as error:
                raise InputError(f"{table.columns[positions[0]]}: {error}") from None

        given = layout.fields
        return Trial(
            task=field("task", label),
            variant=field("variant", label),
            credits=field("credits", cost),
            success=field("success", share) if "success" in given else None,
            group=field("group", label) if "group" in given else "",
            invalid=field("invalid", lambda cell: label(cell) if cell else None)
            if "invalid" in given
            else None,
            signals=[options.columns["trigger"]]
            if "trigger" in given and (field("trigger", amount) or 0) > 0
            else [],
        )

    reading = Reading(table, layout)
    read = reading.read_rows(table.rows(), trial, give_up_after=BAD_ROWS_NAMED)
    if len(trials := [each for _, each in islice(read, MAX_RUNS + 1)]) > MAX_RUNS:
        raise FileError(f"{table.path}: has more than {counted(MAX_RUNS, 'run')}.")
    if reading.bad_rows:
        raise InputError(reading.fault_report())
    reading.refuse_if_empty()
    for field in ("variant", "task", "group"):
        _refuse_near_twins(table.path, field, (getattr(each, field) for each in trials))

    unit = f" ({layout.cost_unit}, at {layout.credits_per_unit:g} credits each)" * (
        layout.cost_unit != "credits"
    )
    columns = (
        f"  {field}: column {quote(column)}{unit * (field == 'credits')}"
        for field, column in reading.columns.items()
    )
    skipped = f", and left out {reading.filtered_rows:,} by --where" * bool(reading.filtered_rows)
    return Runs(trials, [f"Read {counted(len(trials), 'run')} of {table.name}{skipped}.", *columns])


def _refuse_near_twins(path: Path, field: str, labels: Iterator[str]) -> None:
    spellings: dict[str, str] = {}
    for text in labels:
        if (first := spellings.setdefault(text.casefold(), text)) != text:
            raise FileError(
                f"{path}: the {field}s {quote(first)} and {quote(text)} differ only in letter case. "
                "Spell them alike, or apart."
            )
