"""Tables as plain lines. There can be a million rows, which Rich would take minutes over."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rich.cells import cell_len


class Column(NamedTuple):
    cells: Sequence[str]
    is_label: bool  # labels go to the left, and figures to the right


def aligned_columns(columns: Iterable[Column]) -> list[str]:
    padded = []
    for cells, is_label in columns:
        width = max(widths := list(map(cell_len if is_label else len, cells)))
        spaces = (" " * (width - each) for each in widths)
        padded.append(
            [cell + gap if is_label else gap + cell for cell, gap in zip(cells, spaces, strict=True)]
        )
    return ["  ".join(row).rstrip() for row in zip(*padded, strict=True)]


def aligned_rows(rows: Iterable[Sequence[str]]) -> list[str]:
    """Each row has a label, and then figures."""
    return aligned_columns(Column(cells, n == 0) for n, cells in enumerate(zip(*rows, strict=True)))
