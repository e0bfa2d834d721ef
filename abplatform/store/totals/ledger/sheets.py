"""A sheet is the ledger of one session on one day, for one client, surface, model, team and grain.

Its causes are packed into its one row, since a row for each would outweigh the events.
"""

from collections.abc import Sequence
from functools import lru_cache
from string import ascii_lowercase, ascii_uppercase
from typing import Any, NamedTuple

import numpy as np

from abplatform.columns import Coded, Floats, Ints, coded
from abplatform.ledger.causes import Cause
from abplatform.ledger.costs import Costs

# Each of these parts and causes is stored as one letter, by its place. So the lists only grow at their ends.
_PARTS = """
    starting_context tool_results repeats prompts output cache_rebuilt background_fetches subagents
    compaction utility unattributed calls threads saving recovery what_if
"""
_CAUSES = """
    output:billed output:carried calls:priced threads:main threads:subagent unattributed:no_tokens
    unattributed:no_thread unattributed:no_tool_calls unattributed:unexplained cache_rebuilt:under_5m
    what_if:dearer_writes what_if:half_the_start what_if:noisy_output what_if:subagent_calls
    what_if:subagent_input_tokens what_if:subagent_cache_read_tokens what_if:subagent_cache_write_tokens
    what_if:subagent_output_tokens subagents:starting_context subagents:tool_results subagents:output
"""
_LONG = dict(zip(ascii_uppercase, _PARTS.split(), strict=False))
_WHOLE = {a: Cause(*b.split(":")) for a, b in zip(ascii_lowercase, _CAUSES.split(), strict=False)}
_SHORT: dict[object, str] = {long: letter for each in (_LONG, _WHOLE) for letter, long in each.items()}
_END = b"\xff"  # of a cause's name. It is in no UTF-8
_AMOUNTS = np.dtype([("credits", "<f8"), ("amount", "<f8")])


class Sheet(NamedTuple):
    """A row of its table. A label that events lack is empty."""

    user: str
    day: int
    session: str
    number: int  # among those of its session and day
    client: str
    surface: str
    model: str
    team: str
    grain: int
    first_at: int
    last_at: int
    causes: bytes
    amounts: bytes


Rows = Sequence[tuple[Any, ...]]  # with the fields of a Sheet


class Sheets:
    """Many as columns, and a line for each cause of each."""

    def __init__(self, rows: Rows) -> None:
        columns = zip(*rows, strict=True) if rows else [()] * len(Sheet._fields)
        self._columns, self.count = dict(zip(Sheet._fields, columns, strict=True)), len(rows)
        amounts = np.frombuffer(b"".join(self._columns["amounts"]), _AMOUNTS)
        self.credits: Floats = amounts["credits"]
        self.amount: Floats = amounts["amount"]
        # Many sheets have the very same causes, and each such list is read once.
        which, lists = coded(self._columns["causes"])
        listed = coded(b"".join(lists).split(_END)[:-1])
        sizes = np.array([each.count(_END) for each in lists], np.int64)
        self.sheet: Ints = np.repeat(np.arange(len(rows)), sizes[which])
        shifts = (np.cumsum(sizes) - sizes)[which] - (np.cumsum(sizes[which]) - sizes[which])
        places = np.arange(len(self.sheet)) + shifts[self.sheet]
        self.cause = Coded(listed.codes[places], list(map(_cause_named, listed.names)))

    def label(self, *names: str) -> Coded:
        """Of each sheet: a tuple with a value for each name."""
        return coded(list(zip(*(self._columns[name] for name in names), strict=True)))

    def text(self, name: str) -> Coded:
        return coded(self._columns[name])

    def number(self, name: str) -> Ints:
        return np.array(self._columns[name], np.int64)

    def having(self, causes: Sequence[Cause]) -> Ints:
        """The sheets that have any of these."""
        return np.unique(self.sheet[self.cause.among(causes)])


def packed(all_costs: Sequence[Costs], groups: Ints) -> tuple[list[bytes], list[bytes]]:
    """The `causes` and the `amounts` of each of these groups."""
    names = np.array([name_of(cause) + _END for costs in all_costs for cause in costs.causes], object)
    firsts = np.cumsum([0, *(len(costs.causes) for costs in all_costs)])
    cause = np.concatenate([costs.cause + first for costs, first in zip(all_costs, firsts, strict=False)])
    group = np.concatenate([costs.group for costs in all_costs])
    order = np.argsort(group * len(names) + np.argsort(np.argsort(names))[cause], kind="stable")
    amounts = np.empty(len(order), _AMOUNTS)
    for name in ("credits", "amount"):
        amounts[name] = np.concatenate([getattr(costs, name) for costs in all_costs])[order]
    lines, numbers, size = names[cause[order]].tolist(), amounts.tobytes(), _AMOUNTS.itemsize
    bounds = list(zip(*np.searchsorted(group[order], [groups, groups + 1]).tolist(), strict=True))
    return [b"".join(lines[a:b]) for a, b in bounds], [numbers[a * size : b * size] for a, b in bounds]


def name_of(cause: Cause) -> bytes:
    return (_SHORT.get(cause) or f"{_SHORT.get(cause.part, cause.part)} {cause.detail}").encode()


@lru_cache(maxsize=4096)
def _cause_named(name: bytes) -> Cause:
    part, _, detail = name.decode().partition(" ")
    return _WHOLE.get(part) or Cause(_LONG.get(part, part), detail)
