"""Each unit's totals on one surface, client or value of another field of its events."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from abplatform.columns import Coded, Mask, coded
from abplatform.store.totals.measures import USES
from abplatform.store.totals.slices import Slices, joined
from abplatform.store.totals.unit_totals import Matured, Totals


class Parts:
    """`usual` is each unit's value where its events name none. What stays unknown has the value ""."""

    def __init__(self, totals: Totals, label: str, usual: Coded) -> None:
        self.whole, self._label, self._usual = totals, label, usual.distinct()
        outcome, count = totals.slices["outcome"], len(totals.units)
        is_use, is_named = outcome.amounts(USES) > 0, ~outcome.label(label).among([""])
        named, unnamed = (
            np.bincount(outcome.owner[is_use & rows], minlength=count) > 0 for rows in (is_named, ~is_named)
        )
        self._is_mixed, self.is_by_event = named & unnamed, bool(named.any())
        # A unit belongs where it did any work, and an idle one where it was exposed.
        idle, values = np.flatnonzero(~(named | unnamed)), self._values(outcome)
        codes = np.concatenate([values.codes[is_use], self._usual.codes[idle]])
        pairs = np.unique(
            np.concatenate([outcome.owner[is_use], idle]).astype(np.int64) * len(values.names) + codes
        )
        self.member, self.value = pairs // len(values.names), Coded(pairs % len(values.names), values.names)

    def members(self, values: Collection[str]) -> Mask:
        return np.bincount(self.member[self.value.among(values)], minlength=len(self.whole.units)) > 0

    def totals(self, values: Collection[str]) -> Totals:
        """History stays whole."""
        whole, slices = self.whole, dict(self.whole.slices)
        for name, source in (("outcome", "outcome"), ("sessions in part", f"sessions by {self._label}")):
            if source in slices:
                slices[name] = joined([slices[source]], self._values(slices[source]).among(values))
        matured = {}
        for wait, (until, older) in whole.matured.items():
            usual = Coded(np.append(self._usual.codes, 0)[whole.places_of(wait)], [*self._usual.names])
            matured[wait] = Matured(until, Parts(older, self._label, usual).totals(values))
        return replace(whole, slices=slices, scope=whole.scope or self._label, matured=matured)

    def _values(self, rows: Slices) -> Coded:
        """The usual values keep their codes."""
        own = rows.label(self._label)
        codes, names = coded([*self._usual.names, *own.names])
        takes_usual = own.among([""]) & ~self._is_mixed[rows.owner]
        return Coded(
            codes[np.where(takes_usual, self._usual.codes[rows.owner], len(self._usual.names) + own.codes)],
            names,
        )
