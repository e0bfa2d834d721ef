"""Shipped changes with their experiments' estimates, and how those estimates combine."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from abplatform import clock
from abplatform.analysis.results import Results, Worth
from abplatform.config.run import Run
from abplatform.stats.sequential import Floats
from abplatform.store.runs.shipments import Shipment

ResultsByRun = Mapping[tuple[str, int], Results]
Span = tuple[float, float]
LEAST_LEFT = 1e-6  # of a bill, so that a change that removes all of it divides nothing by 0


@dataclass
class Change:
    run: Run  # that tested it
    variant: str
    results: Results
    shipments: list[Shipment] = field(default_factory=list)

    @cached_property
    def unknown_because(self) -> str | None:
        arm = self.results.treatments[self.variant]
        if not arm.units:
            return "It was shipped with no data."
        if arm.verdict == "invalid":
            return "Its experiment was invalid."
        if any(
            each.retargeted or each.run.plan.targeting != self.run.plan.targeting for each in self.shipments
        ):
            return "Its targeting has changed, so the experiment measured other users."
        if not (arm.worth and arm.worth.monthly_bill):
            return "Its experiment gave no figure in dollars."
        # A figure with no range could be anything, but leaving out a proven cost would flatter the total.
        if arm.worth.low is None or (arm.worth.high is None and arm.worth.low <= 0):
            return "Its experiment had too little data for a range."
        return None

    @cached_property
    def worth(self) -> Worth | None:
        return None if self.unknown_because else self.results.treatments[self.variant].worth

    @cached_property
    def tested(self) -> Span:
        """The time that the experiment's monthly bill was scaled from."""
        end = self.run.cutoff(self.variant) or 0
        last = clock.to_instant(self.results.last_event) if self.results.last_event else end
        return max(self.run.starts_at or 0, self.run.ramped_at or 0), min(end, last)

    @cached_property
    def enrolled(self) -> float:
        """The share of the targeted users who had it during its experiment."""
        plan = self.run.plan
        return self.run.rollout * plan.shares[self.variant] * (plan.layer.width if plan.layer else 1)

    def at(self, instant: float) -> Shipment | None:
        return next((each for each in self.shipments if each.since <= instant < (each.until or np.inf)), None)

    def share_shipped(self, span: Span) -> float:
        return sum(share_within(span, (each.since, each.until or np.inf)) for each in self.shipments)


def changes_of(
    shipments: Sequence[Shipment], runs: Mapping[str, Sequence[Run]], results: ResultsByRun
) -> list[Change]:
    """A variant that ships again, or in a later run that has no data of its own, is still one change."""
    changes: dict[tuple[str, int, str], Change] = {}
    for shipment in shipments:
        name, alike = shipment.variant, runs_that_tested(shipment, runs)
        run = next((run for run in alike if results[run.key, run.number].variants[name].units), alike[-1])
        new = Change(run, name, results[run.key, run.number])
        changes.setdefault((run.key, run.number, name), new).shipments.append(shipment)
    return list(changes.values())


def runs_that_tested(shipment: Shipment, runs: Mapping[str, Sequence[Run]]) -> list[Run]:
    """Those that compared the same two values, the latest first."""
    name, own = shipment.variant, shipment.run
    return [
        run
        for run in reversed(runs[own.key])
        if run.number <= own.number
        and name in run.plan.treatments
        and (run.values[name], run.values[run.plan.control])
        == (own.values[name], own.values[own.plan.control])
    ]


def share_within(span: Span, other: Span) -> float:
    return max(min(span[1], other[1]) - max(span[0], other[0]), 0) / max(span[1] - span[0], 1)


def are_apart(one: Run, other: Run) -> bool:
    """Whether their targeting shows that they can have no user in common."""
    return any(
        isinstance(mine, list)
        and isinstance(theirs := other.plan.targeting.get(name), list)
        and not {*mine} & {*theirs}
        for name, mine in one.plan.targeting.items()
    )


def includes(one: Run, other: Run) -> bool:
    """Whether their targeting shows that every user of the other is a user of the one."""

    def is_within(theirs: object, mine: object) -> bool:
        return {*theirs} <= {*mine} if isinstance(theirs, list) and isinstance(mine, list) else theirs == mine

    return all(is_within(other.plan.targeting.get(name), mine) for name, mine in one.plan.targeting.items())


class Compounded:
    """Each change saves its share of what the ones before it left: two savings of 20% make 36%, not 40%.

    An experiment's bill already lacks what other changes saved while it ran, so that is put back first.
    """

    def __init__(self, changes: Sequence[Change], not_held_out: Sequence[float]) -> None:
        """`not_held_out` is the share of each change's users that its experiment could enrol."""
        count = len(changes)
        worths = [change.worth for change in changes]
        own_bills = np.array([worth.monthly_bill if worth else 1.0 for worth in worths])
        dollars = [
            (worth.dollars_per_month, worth.high, worth.low) if worth else (0, 0, 0) for worth in worths
        ]
        # A row each for the estimate and for the ends with the least and the most saving.
        self._effects = np.array(dollars, float).reshape(count, 3).T / own_bills
        bills = own_bills / np.array(not_held_out)
        apart, present = np.eye(count, dtype=bool), np.zeros((count, count))
        for i, one in enumerate(changes):
            for j, other in enumerate(changes):
                if i != j and one.worth and other.worth:
                    apart[i, j], present[i, j] = are_apart(one.run, other.run), _presence(other, one)
        # A change with the smaller bill, as for one surface, can reach only that much of the other's.
        is_same = np.array([[a.run.plan.targeting == b.run.plan.targeting for b in changes] for a in changes])
        overlap = ~apart * np.where(is_same.reshape(count, count), 1, np.minimum(bills / bills[:, None], 1))
        self._bills = bills / np.maximum(1 + overlap * present * self._effects[0], LEAST_LEFT).prod(axis=1)
        left = 1 + np.tril(overlap) * np.nan_to_num(self._effects)[:, None, :]
        self._log_left = np.log(np.maximum(left, LEAST_LEFT))

    def per_month(self, in_force: Sequence[bool], reach: Sequence[float]) -> Floats:
        """Dollars saved, with the low and high end. `reach` is the share of each change that counts."""
        weights = np.array(reach, float)
        saved = -self._effects * self._bills * np.exp(self._log_left @ np.array(in_force, float)) * weights
        return np.asarray(saved[:, weights > 0].sum(axis=1))


def _presence(change: Change, during: Change) -> float:
    """The share of the usage in another's experiment that had this change."""
    layer, other_layer = change.run.plan.layer, during.run.plan.layer
    share = change.share_shipped(during.tested)
    if change.run.key != during.run.key and not (layer and other_layer and layer.name == other_layer.name):
        share += change.enrolled * share_within(during.tested, change.tested)
    return min(share, 1)
