"""Totals in memory: a row for each owner and each combination of some labels."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from abplatform.columns import Coded, Floats, Mask, coded, examples, grouped
from abplatform.store.totals.measures import SLOTS_PER_HOUR, Measure
from abplatform.store.totals.sources import Source

FILTER_LABELS = ("client", "reporter", "grain", "in_session")  # all that a measure can be narrowed by
_EXTREMES = {"first_time": np.fmin, "last_time": np.fmax}


@dataclass(frozen=True)
class Slices:
    by: tuple[str, ...]
    owner: NDArray[Any]
    labels: Coded  # a tuple for each row, with a value for each name in `by`
    values: Mapping[Measure, NDArray[Any]]  # as stored, with NaN where no event counts. Left out if all are

    def label(self, name: str) -> Coded:
        place = self.by.index(name)
        return Coded(self.labels.codes, [each[place] for each in self.labels.names])

    def amounts(self, measure: Measure, scope: str = "") -> Floats:
        """What each row adds to a measure."""
        stored = measure.stored(scope)
        if (values := self.values.get(stored)) is None:
            return np.zeros(len(self.owner))
        counts = ~np.isnan(values)
        if stored.coarsest_grain != measure.coarsest_grain:
            counts &= self.label("grain").among(range(measure.coarsest_grain + 1))
        if stored.in_sessions_only != measure.in_sessions_only:
            counts &= self.label("in_session").among([True])
        if measure.without_clients:
            counts &= ~self._sources().among(measure.without_clients)
        if measure.only_clients:
            counts &= self._sources().among(measure.only_clients)
        return np.where(counts, values, np.float64(0)) / (
            SLOTS_PER_HOUR if measure.operation == "active_hours" else 1
        )

    def total(self, measure: Measure, owners: int, scope: str = "") -> Floats:
        """For each owner. A time is 0 if there is none."""
        amounts = self.amounts(measure, scope)
        if (extreme := _EXTREMES.get(measure.operation)) is None:
            return np.bincount(self.owner, amounts, owners).astype(float, copy=False)
        known = np.flatnonzero(amounts)
        extreme.at(times := np.full(owners, np.nan), self.owner[known], amounts[known])
        return np.where(np.isnan(times), 0.0, times)

    def clients_with(self, measure: Measure) -> set[Source]:
        """The sources of the events that count for a measure."""
        if (values := self.values.get(measure)) is None:
            return set()
        codes, clients = self._sources()
        return {clients[code] for code in np.flatnonzero(np.bincount(codes[~np.isnan(values)])).tolist()}

    def _sources(self) -> Coded:
        names = (self.label(name).names for name in Source._fields)
        return Coded(self.labels.codes, list(map(Source, *names)))

    def narrowed(self, by: tuple[str, ...], measures: Collection[Measure]) -> "Slices":
        """The same rows, with fewer labels and measures."""
        values = {each: amounts for each, amounts in self.values.items() if each in measures}
        if not by:
            return Slices((), self.owner, Coded(np.zeros_like(self.owner), [()]), values)
        names = list(zip(*(self.label(name).names for name in by), strict=True))
        return Slices(by, self.owner, Coded(self.labels.codes, names).distinct(), values)

    def compact(self) -> "Slices":
        """In half the memory, wherever that changes no value."""
        halves = {each: values.astype(np.float32) for each, values in self.values.items()}
        values = {
            m: half if np.array_equal(half, self.values[m], equal_nan=True) else self.values[m]
            for m, half in halves.items()
        }
        labels = Coded(self.labels.codes.astype(np.int32), self.labels.names)
        return Slices(self.by, self.owner.astype(np.int32), labels, values)

    def merged(self) -> "Slices":
        """With one row for each owner and combination."""
        row = grouped(self.owner.astype(np.int64), self.labels.codes)
        count = len(example := examples(row))
        values: dict[Measure, Floats] = {}
        for each, amounts in self.values.items():
            if extreme := _EXTREMES.get(each.operation):
                extreme.at(values.setdefault(each, np.full(count, np.nan)), row, amounts)
            else:
                known = ~np.isnan(amounts)
                sums = np.bincount(row[known], amounts[known], count)
                values[each] = np.where(np.bincount(row[known], minlength=count), sums, np.nan)
        return Slices(
            self.by, self.owner[example], Coded(self.labels.codes[example], self.labels.names), values
        )


def joined(parts: Sequence[Slices], first_kept: Mask | None = None) -> Slices:
    """The rows of all the parts, but of the first only those that are kept."""
    if len(parts) == 1 and first_kept is None:
        return parts[0]

    def stacked(arrays: list[NDArray[Any]]) -> NDArray[Any]:
        return np.concatenate([arrays[0] if first_kept is None else arrays[0][first_kept], *arrays[1:]])

    together = coded([name for part in parts for name in part.labels.names])
    recodings = np.split(
        together.codes.astype(np.int32), np.cumsum([len(part.labels.names) for part in parts])
    )
    codes = [recoded[part.labels.codes] for part, recoded in zip(parts, recodings, strict=False)]
    values = {
        each: stacked(
            [
                part.values[each] if each in part.values else np.full(len(part.owner), np.nan, np.float32)
                for part in parts
            ]
        )
        for each in dict.fromkeys(each for part in parts for each in part.values)
    }
    return Slices(
        parts[0].by, stacked([part.owner for part in parts]), Coded(stacked(codes), together.names), values
    )
