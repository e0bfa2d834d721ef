"""How many tokens of one cause lie before a position in a call's context.

A context is a stack of slices. Between two falls it only grows, so it is some of an earlier context and then
one stretch of all the slices that ever entered. Running sums over those answer for every call at once.
"""

from typing import NamedTuple

import numpy as np

from abplatform.columns import Floats, Ints, Mask
from abplatform.ledger.calls import Calls
from abplatform.ledger.growth import Slices


class Positions(NamedTuple):
    stretch: Ints
    slice: Ints
    within: Ints  # tokens of that slice

    def take(self, rows: Ints) -> "Positions":
        return Positions(*(each[rows] for each in self))


class Counter(NamedTuple):
    """Counts the tokens of some slices."""

    is_chosen: Mask
    before_slice: Ints
    of_stretch: Ints  # what the stretch stands on, less what entered anywhere before it

    def before(self, at: Positions) -> Ints:
        return (
            self.of_stretch[at.stretch] + self.before_slice[at.slice] + self.is_chosen[at.slice] * at.within
        )


class Contexts:
    def __init__(self, calls: Calls, slices: Slices) -> None:
        begins = (calls.is_first | calls.fell)[: calls.steps]
        self._stretch, firsts = np.cumsum(begins) - 1, np.flatnonzero(begins)
        self._tokens = np.append(slices.tokens, 0)
        self._starts = np.cumsum(self._tokens) - self._tokens
        self._first_slice = np.searchsorted(slices.call, firsts)
        self._base = calls.kept[firsts].astype(np.int64)
        parent = _parents(self._base.tolist())
        self._is_root = self._base == 0
        self._ancestors = [parent]  # 1, 2, 4... generations up. A root is its own
        while not self._is_root[self._ancestors[-1]].all():
            self._ancestors.append(self._ancestors[-1][self._ancestors[-1]])
        self._floor = self._in_stretch(parent, self._base)

    def at(self, position: Floats) -> Positions:
        """One position in the context of each step."""
        stretch, height = self._stretch.copy(), position[: len(self._stretch)].astype(np.int64)
        deep = np.flatnonzero(height < self._base[stretch])
        for ancestor in reversed(self._ancestors):
            is_above = height[deep] < self._base[higher := ancestor[stretch[deep]]]
            stretch[deep[is_above]] = higher[is_above]
        stretch[deep] = self._ancestors[0][stretch[deep]]
        return self._in_stretch(stretch, height)

    def counter(self, is_chosen: Mask) -> Counter:
        is_chosen = np.append(is_chosen, False)
        before_slice = np.cumsum(tokens := self._tokens * is_chosen) - tokens
        own = Counter(is_chosen, before_slice, -before_slice[self._first_slice])
        below = own.before(self._floor)  # in the parent's stretch; then in those of all ancestors
        for ancestor in self._ancestors:
            below = below + below[ancestor]
        return own._replace(of_stretch=own.of_stretch + below)

    def _in_stretch(self, stretch: Ints, height: Ints) -> Positions:
        place = self._starts[self._first_slice[stretch]] + height - self._base[stretch]
        found = np.searchsorted(self._starts, place, "right") - 1
        return Positions(stretch, found, place - self._starts[found])


def _parents(bases: list[int]) -> Ints:
    """For each stretch, the one that it stands on: the last that began lower."""
    parents: list[int] = []
    stack: list[int] = []
    for stretch, base in enumerate(bases):
        while stack and bases[stack[-1]] >= base:
            stack.pop()
        parents.append(stack[-1] if stack else stretch)
        stack.append(stretch)
    return np.array(parents, np.int64)
