"""Add up what shipped changes saved. Each day of a change counts once: by a holdout, or by its estimate."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from abplatform import clock
from abplatform.analysis.explain.worth import DAYS_PER_MONTH
from abplatform.analysis.results import Results, Worth
from abplatform.analysis.shipped.changes import (
    Change,
    Compounded,
    ResultsByRun,
    Span,
    are_apart,
    changes_of,
    includes,
    runs_that_tested,
    share_within,
)
from abplatform.analysis.shipped.records import HoldoutSaving, Saved, ShippedChange, ShippedSavings, Total
from abplatform.config.run import Run
from abplatform.stats.sequential import Floats
from abplatform.store.db import shared_settings
from abplatform.store.db.database import Database
from abplatform.store.runs.definitions import load_runs
from abplatform.store.runs.shipments import Shipment, shipments
from abplatform.store.totals.versions import span_of_days

MONTH = DAYS_PER_MONTH * clock.DAY
# A holdout that is over goes on standing for its changes only if each was shipped for this much of it.
THROUGHOUT = 0.9


@dataclass(frozen=True)
class Shipping:
    """All that the savings rest on, apart from results."""

    runs: Mapping[str, Sequence[Run]]
    shipments: list[Shipment]
    holdouts: list[Run]
    usage_ends_at: int  # nothing is saved after the last day with usage
    zone: tzinfo
    now: int

    @classmethod
    def read(cls, database: Database, now: int) -> "Shipping":
        with database.read() as connection:
            runs, zone = load_runs(connection), shared_settings.time_zone(connection)
            shipped, end = shipments(connection, runs), min(span_of_days(connection)[1], now)
        started = (run for each in runs.values() for run in each if (run.starts_at or now) < now)
        return cls(runs, shipped, [run for run in started if run.plan.holdout], end, zone, now)

    @property
    def needed(self) -> dict[tuple[str, int], Run]:
        """The runs whose results `shipped_savings` reads."""
        tested = (run for each in self.shipments for run in runs_that_tested(each, self.runs))
        return {(run.key, run.number): run for run in (*self.holdouts, *tested)}

    def local(self, instant: float) -> datetime:
        return clock.to_datetime(int(instant), self.zone)


class _Holdout:
    def __init__(self, run: Run, results: Results, changes: Sequence[Change]) -> None:
        self.run, self.results = run, results
        [(name, arm)] = results.treatments.items()
        self.span: Span = (run.starts_at or 0, run.cutoff(name) or math.inf)
        self.held_out = run.rollout * run.plan.shares[run.plan.control]
        self.rate = _saved(arm.worth) if arm.worth else np.full(3, np.nan)  # with nobody held out
        # The rate is scaled from the days since the rollout last rose, but it holds for the earlier ones too.
        began = clock.to_instant(min(arm.enrolment), run.zone) if arm.enrolment else math.inf
        earlier = max((run.ramped_at or 0) - max(self.span[0], began), 0) / clock.DAY
        self.days = arm.worth.days + earlier if arm.worth else 0
        self.is_carried_forward = False
        self.unused_because = "has too little data so far" if np.isnan(self.rate).any() else None
        if arm.verdict == "invalid":
            self.unused_because = "is invalid"
        elif any(map(self._sees_only_part_of, changes)):  # whose other users would then count for nothing
            self.unused_because = "targets only some of the users who have a shipped change"

    def _sees_only_part_of(self, change: Change) -> bool:
        is_held = any(
            not each.is_default and each.since < self.span[1] and self.span[0] < (each.until or math.inf)
            for each in change.shipments
        )
        return is_held and not are_apart(self.run, change.run) and not includes(self.run, change.run)

    def holds(self, change: Change, instant: float) -> bool:
        shipment = change.at(instant)
        is_held = shipment is not None and not shipment.is_default and not are_apart(self.run, change.run)
        return is_held and self.runs_at(instant)

    def runs_at(self, instant: float) -> bool:
        return self.span[0] <= instant < self.span[1]

    def stands_for(self, changes: Sequence[Change]) -> list[int]:
        """The changes whose joint saving it has measured, unless they came or went while it ran."""
        shares = {
            n: each.share_shipped(self.span)
            for n, each in enumerate(changes)
            if not are_apart(self.run, each.run)
        }
        held = [
            n
            for n, share in shares.items()
            if share and not any(s.is_default and s.since < self.span[1] for s in changes[n].shipments)
        ]
        return held if all(shares[n] >= THROUGHOUT for n in held) else []


class _Rate(NamedTuple):
    """Dollars a month at one instant, with the low and the high end."""

    measuring: _Holdout | None  # what it holds is in neither of the two figures
    carried: Floats | None  # from a holdout that is over
    estimated: Floats | None
    by_holdout: set[int]  # the changes


class _Timeline:
    def __init__(self, changes: list[Change], holdouts: list[_Holdout]) -> None:
        self._changes, self._holdouts = changes, holdouts
        self.used: list[_Holdout] = []
        # Two holdouts at one time measure the same changes, so only the one with the narrower range counts.
        for each in sorted(
            (h for h in holdouts if not h.unused_because), key=lambda h: h.rate[2] - h.rate[1]
        ):
            if any(
                max(each.span[0], other.span[0]) < min(each.span[1], other.span[1]) for other in self.used
            ):
                each.unused_because = "ran at the same time as another, which measures more closely"
            else:
                self.used.append(each)
        self.used.sort(key=lambda each: each.span)
        self._stands_for = {each: each.stands_for(changes) for each in self.used if each.span[1] < math.inf}
        self._compounded = Compounded(changes, [self._not_held_out_of_test(each) for each in changes])

    def _not_held_out_of_test(self, change: Change) -> float:
        return math.prod(
            1 - each.held_out * share_within(change.tested, each.span)
            for each in self._holdouts
            if each.span[0] <= (change.run.starts_at or 0) and not are_apart(each.run, change.run)
        )

    def rate_at(self, instant: float) -> _Rate:
        in_force = [each.at(instant) is not None for each in self._changes]
        measuring, carried = next((each for each in self.used if each.runs_at(instant)), None), None
        reach = [
            math.prod(1 - each.held_out for each in self._holdouts if each.holds(change, instant))
            for change in self._changes
        ]
        by_holdout = {
            n for n, each in enumerate(self._changes) if measuring and measuring.holds(each, instant)
        }
        if not measuring and (ended := [each for each in self.used if each.span[1] <= instant]):
            held = self._stands_for[ended[-1]]
            if held and all(in_force[n] for n in held):
                carried, by_holdout = ended[-1].rate * min(reach[n] for n in held), set(held)
                ended[-1].is_carried_forward = True
        counted = [
            reach[n] * (in_force[n] and n not in by_holdout and each.worth is not None)
            for n, each in enumerate(self._changes)
        ]
        estimated = self._compounded.per_month(in_force, counted) if any(counted) else None
        return _Rate(measuring, carried, estimated, by_holdout)


def shipped_savings(shipping: Shipping, results: ResultsByRun) -> ShippedSavings:
    if not shipping.needed.keys() <= results.keys():
        unknown = dict.fromkeys(("per_month", "so_far", "since", "until"))
        return ShippedSavings(**unknown, holdouts=[], unused_holdouts={}, changes=[], is_complete=False)
    changes, end = changes_of(shipping.shipments, shipping.runs, results), shipping.usage_ends_at
    holdouts = [_Holdout(run, results[run.key, run.number], changes) for run in shipping.holdouts]
    timeline = _Timeline(changes, holdouts)
    days = {
        each: min(each.days, (min(each.span[1], end) - each.span[0]) / clock.DAY) for each in timeline.used
    }
    averages = {each: each.rate * (1 - each.held_out) for each in timeline.used}
    totals = {each: averages[each] * max(days[each], 0) / DAYS_PER_MONTH for each in timeline.used}

    turns = {at for each in shipping.shipments for at in (each.since, each.until or end)}
    instants = sorted(at for at in {*turns, *(at for each in holdouts for at in each.span), end} if at <= end)
    measured, estimated = [*totals.values()], list[Floats]()
    starts = [each.span[0] for each in timeline.used]
    for begin, stop in pairwise(instants):
        rate = timeline.rate_at(begin)
        for parts, part in ((measured, rate.carried), (estimated, rate.estimated)):
            if part is not None:
                parts.append(part * (stop - begin) / MONTH)
                starts.append(begin)
    today = timeline.rate_at(shipping.now)
    return ShippedSavings(
        per_month=_total(
            [averages[today.measuring] if today.measuring else today.carried], [today.estimated]
        ),
        so_far=_total(measured, estimated),
        since=shipping.local(min(starts)) if starts else None,
        until=shipping.local(end) if starts else None,
        holdouts=[
            HoldoutSaving(
                experiment=each.run.key,
                run=each.run.number,
                since=shipping.local(each.span[0]),
                until=shipping.local(each.span[1]) if each.span[1] <= shipping.now else None,
                days=days[each],
                so_far=_record(totals[each]),
                per_month=_record(averages[each]),
                is_carried_forward=each.is_carried_forward,
                failed_checks=[
                    check.check for check in each.results.health if check.consequence and not check.ok
                ],
            )
            for each in timeline.used
        ],
        unused_holdouts={each.run.key: each.unused_because for each in holdouts if each.unused_because},
        changes=[_described(each, n in today.by_holdout, shipping) for n, each in enumerate(changes)],
        is_complete=True,
    )


def _described(change: Change, by_holdout: bool, shipping: Shipping) -> ShippedChange:
    until = change.shipments[-1].until
    return ShippedChange(
        experiment=change.run.key,
        run=change.run.number,
        variant=change.variant,
        shipped_at=shipping.local(change.shipments[0].since),
        pulled_back_at=shipping.local(until) if until else None,
        against_verdict=any(each.against_verdict for each in change.shipments),
        per_month=_record(_saved(change.worth)) if change.worth else None,
        unknown_because=change.unknown_because,
        counted_by="holdout" if by_holdout else "experiment" if change.worth and not until else None,
    )


def _saved(worth: Worth) -> Floats:
    return -np.array([worth.dollars_per_month, worth.high, worth.low], float)


def _record(figures: Floats) -> Saved:
    low, high = (None if math.isnan(each) else float(each) for each in figures[1:])
    return Saved(dollars=float(figures[0]), low=low, high=high)


def _total(by_holdouts: Sequence[Floats | None], by_experiments: Sequence[Floats | None]) -> Total | None:
    """The ends are added as they are. Changes ship because they looked good, so their errors lean one way."""
    measured, estimated = (
        [each for each in parts if each is not None] for parts in (by_holdouts, by_experiments)
    )
    if not (measured or estimated):
        return None
    return Total(
        **dict(_record(np.sum([*measured, *estimated], axis=0))),
        basis="both" if measured and estimated else "holdout" if measured else "experiments",
    )
