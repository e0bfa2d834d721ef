"""The ledger of each of many units or users."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from abplatform.columns import Coded, Floats, Ints, examples, grouped
from abplatform.events import SAVING
from abplatform.ledger.causes import PARTS, UNATTRIBUTED, Cause
from abplatform.ledger.savings import RECOVERY
from abplatform.store.totals.ledger.sheets import Sheets
from abplatform.store.totals.measures import CREDITS, Measure
from abplatform.store.totals.slices import Slices, joined

_ROUNDING = 1e-9  # of a bill


@dataclass(frozen=True)
class OwnerLedger:
    """Each answer has a place for every owner. The parts of the bill have no details here."""

    slices: Slices  # with the label `client`
    owners: int

    def credits(self, part: str, *details: str, clients: Collection[str] | None = None) -> Floats:
        return self._total("credits", [part], details, clients)

    def amount(self, part: str, *details: str) -> Floats:
        return self._total("amount", [part], details, None)

    def bill(self, clients: Collection[str] | None = None) -> Floats:
        return self._total("credits", PARTS, (), clients)

    def details(self, part: str) -> list[str]:
        return sorted({_cause_of(each).detail for each in self._present(part)})

    def clients(self, part: str) -> set[str]:
        """Those that have any of it."""
        client = self.slices.label("client")
        return {name for rows in self._present(part).values() for name in client.take(rows).decoded()}

    def _present(self, part: str) -> dict[Measure, Ints]:
        theirs = (each for each in self.slices.values if _cause_of(each).part == part)
        found = {each: np.flatnonzero(~np.isnan(self.slices.values[each])) for each in theirs}
        return {each: rows for each, rows in found.items() if len(rows)}

    def _total(
        self, field: str, parts: Collection[str], details: Collection[str], clients: Collection[str] | None
    ) -> Floats:
        total = np.zeros(len(self.slices.owner))
        for each in sorted(self.slices.values, key=_cause_of):
            part, detail = _cause_of(each)
            if each.field == field and part in parts and (not details or detail in details):
                total += self.slices.amounts(each)
        if clients is not None:
            total *= self.slices.label("client").among(clients)
        return np.bincount(self.slices.owner, total, self.owners).astype(float, copy=False)


def is_saving_of(experiment: str, cause: Cause) -> bool:
    return cause.part == SAVING and cause.detail.partition(" ")[0] == experiment


def as_slices(sheets: Sheets, owner: Ints, by: tuple[str, ...], labels: Coded, experiment: str) -> Slices:
    """The parts, recoveries and one experiment's savings, of the sheets that have an owner."""
    owned = np.flatnonzero(owner >= 0)
    row = np.full(sheets.count, -1)
    row[owned] = grouped(owner[owned], labels.codes[owned])
    one, row = owned[examples(row[owned])], row[sheets.sheet]

    def kept_as(cause: Cause) -> Cause | None:
        if cause.part in PARTS:
            return Cause(cause.part, "")
        return cause if cause == RECOVERY or is_saving_of(experiment, cause) else None

    codes, causes = Coded(sheets.cause.codes, list(map(kept_as, sheets.cause.names))).distinct()
    values: dict[Measure, Floats] = {}
    for code, cause in enumerate(causes):
        if cause and len(lines := np.flatnonzero((codes == code) & (row >= 0))):
            has_any = np.bincount(row[lines], minlength=len(one)) > 0
            for field in ("credits",) if cause.part in PARTS else ("credits", "amount"):
                sums = np.bincount(row[lines], getattr(sheets, field)[lines], len(one))
                values[_measure_of(cause, field)] = np.where(has_any, sums, np.nan)
    return Slices(by, owner[one], labels.take(one), values)


def with_bare_calls(traced: Slices, rolled_up: Slices) -> Slices:
    """By client. What the rollups have beyond the sheets is the cost of bare calls."""
    by, untraced = ("client",), _measure_of(Cause(UNATTRIBUTED))
    both = joined([traced.narrowed(by, traced.values), rolled_up.narrowed(by, [CREDITS])]).merged()
    bill, values = both.amounts(CREDITS), {each: v for each, v in both.values.items() if each != CREDITS}
    rest = bill - sum(both.amounts(_measure_of(Cause(part))) for part in PARTS)
    return replace(
        both, values=values | {untraced: both.amounts(untraced) + rest * (rest > _ROUNDING * bill)}
    )


def _measure_of(cause: Cause, field: str = "credits") -> Measure:
    return Measure("ledger", field, ((cause.part, (cause.detail,)),))


def _cause_of(measure: Measure) -> Cause:
    ((part, (detail,)),) = measure.where
    return Cause(part, detail)
