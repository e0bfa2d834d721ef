"""Rows of cost, each with its cause."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from abplatform.columns import Coded, Floats, Ints, examples, grouped
from abplatform.ledger.calls import Calls
from abplatform.ledger.causes import PARTS, SUBAGENTS, Amount, Cause, Sums
from abplatform.ledger.threads import Aside


class Costs(NamedTuple):
    """A row for each group and cause that is not empty."""

    group: Ints
    cause: Ints
    causes: list[Cause]
    credits: Floats
    amount: Floats

    def by_group(self) -> dict[int, Sums]:
        found: dict[int, Sums] = {}
        columns = self.group, self.cause, self.credits, self.amount
        for group, cause, credits, amount in zip(*(each.tolist() for each in columns), strict=True):
            found.setdefault(group, {})[self.causes[cause]] = Amount(credits, amount)
        return found

    def sums(self) -> Sums:
        credits, amounts = (np.bincount(self.cause, each).tolist() for each in (self.credits, self.amount))
        return {self.causes[n]: Amount(credits[n], amounts[n]) for n in np.unique(self.cause).tolist()}


class Rows:
    """Collects them. Calls that share a thread and a group are summed at once, to keep memory small."""

    def __init__(self, calls: Calls, group: Ints) -> None:
        self._bundle = grouped(
            np.where(calls.aside == Aside.STEP, calls.thread + 2, calls.in_subagent), group
        )
        example = examples(self._bundle)
        self._group, self._in_subagent = group[example], calls.in_subagent[example]
        self._thread = calls.thread[example]
        self._codes: dict[Cause, int] = {}
        self._rows: list[tuple[Ints, Ints, Floats, Floats]] = []

    def add(
        self, cause: Cause, credits: NDArray[Any] | None = None, amount: NDArray[Any] | None = None
    ) -> None:
        """With a value for each call."""
        of_credits, of_amount = (
            np.zeros(len(self._group)) if each is None else np.bincount(self._bundle, each)
            for each in (credits, amount)
        )
        self._keep(Coded(np.zeros_like(self._group), [cause]), of_credits, of_amount)

    def add_by_thread(self, cause: Coded, calls: Ints, credits: Floats) -> None:
        """With a cause for each thread, and credits for some calls."""
        sums = np.bincount(self._bundle[calls], credits, len(self._group))
        self._keep(cause.take(self._thread), sums, np.zeros_like(sums))

    def add_each(self, cause: Coded, calls: Ints, credits: NDArray[Any], amount: NDArray[Any]) -> None:
        """With a cause, a call and values for each row."""
        alike = grouped(bundle := self._bundle[calls], cause.codes)
        example = examples(alike)
        self._keep(
            cause.take(example), np.bincount(alike, credits), np.bincount(alike, amount), bundle[example]
        )

    def costs(self) -> Costs:
        bundle, cause, credits, amount = map(np.concatenate, zip(*self._rows, strict=True))
        as_subagent = [
            self._code(Cause(SUBAGENTS, each.part) if each.part in PARTS else each)
            for each in list(self._codes)
        ]
        cause = np.where(self._in_subagent[bundle], np.array(as_subagent)[cause], cause)
        row = grouped(group := self._group[bundle], cause)
        example = examples(row)
        sums = (np.bincount(row, each).astype(float) for each in (credits, amount))
        return Costs(group[example], cause[example], list(self._codes), *sums)

    def _keep(
        self, cause: Coded, credits: NDArray[Any], amount: NDArray[Any], bundle: Ints | None = None
    ) -> None:
        filled = np.flatnonzero((credits != 0) | (amount != 0))
        codes = np.array([self._code(each) for each in cause.names], np.int64)[cause.codes[filled]]
        self._rows.append(
            (filled if bundle is None else bundle[filled], codes, credits[filled], amount[filled])
        )

    def _code(self, cause: Cause) -> int:
        return self._codes.setdefault(cause, len(self._codes))
