"""The rows of the table, and the file that keeps them."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

DATABASES = ("SQLite", "PostgreSQL")


class Row(NamedTuple):
    work: str
    figure: float
    unit: str = "s"
    peer: float | None = None
    note: str = ""
    error: str = ""

    def text(self) -> str:
        if self.error:
            return f"**failed**: {self.error}"
        text = amount(self.figure, self.unit) + self.note
        if self.peer is None:
            return text
        ratio = self.figure / self.peer
        return f"{text}, {ratio:.{3 if ratio < 1 else 2}f}× of {amount(self.peer, self.unit)}"


class Cell(NamedTuple):
    """A row as it was measured on one database."""

    commit: str
    shape: str
    size: str
    database: str
    step: str
    work: str
    text: str

    def append_to(self, file: Path) -> None:
        with file.open("a", encoding="utf-8") as lines:
            print(json.dumps(self._asdict(), ensure_ascii=False), file=lines)


def saved_cells(file: Path) -> list[Cell]:
    """A later cell replaces an earlier one of the same work, and the failure of its whole step."""
    latest: dict[tuple[str, ...], Cell] = {}
    for line in file.read_text(encoding="utf-8").splitlines():
        cell = Cell(**json.loads(line))
        latest.pop((*(place := (cell.shape, cell.size, cell.database)), cell.step), None)
        latest[*place, cell.work] = cell
    return list(latest.values())


def table(cells: Iterable[Cell]) -> Iterator[str]:
    rows = defaultdict[tuple[str, str], dict[str, Cell]](dict)
    for cell in cells:
        rows[f"{cell.shape}, {cell.size}", cell.work][cell.database] = cell
    yield f"| Data | Work | {' | '.join(DATABASES)} |\n|---|---|--:|--:|"
    for names, found in rows.items():
        texts = (found[name].text if name in found else "" for name in DATABASES)
        yield f"| {' | '.join([*names, *texts])} |"


def attempt(work: str, measure: Callable[..., float], *arguments: Any) -> Row:
    try:
        return Row(work, measure(*arguments))
    except Exception as error:
        return failure(work, error)


def failure(work: str, error: Exception) -> Row:
    return Row(work, 0, error=" ".join(f"{type(error).__name__}: {error}".replace("|", "/").split()))


def amount(figure: float, unit: str = "s") -> str:
    if unit == "s" and figure < 1:
        figure, unit = 1000 * figure, "ms"
    return f"{figure:,.0f} {unit}" if figure >= 100 else f"{figure:.3g} {unit}"
