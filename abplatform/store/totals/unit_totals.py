"""A run's totals for each unit."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from abplatform.columns import Coded, Floats, Ints, Mask, coded
from abplatform.store.events.rejections import Strays
from abplatform.store.totals.latest_prices import LatestPrices, is_cost, price_effect
from abplatform.store.totals.ledger.owners import OwnerLedger, with_bare_calls
from abplatform.store.totals.measures import (
    CREDITS,
    DAYS,
    FIRST_TIME,
    LAST_TIME,
    LAST_USAGE_TIME,
    SESSION_CREDITS,
    SESSIONS,
    TASK_SECONDS,
    TIMED_CREDITS,
    UNITS,
    USAGE_ROWS,
    USES,
    Measure,
)
from abplatform.store.totals.ratios import Ratio
from abplatform.store.totals.slices import Slices, joined
from abplatform.store.totals.slow_clocks import EARLY_CREDITS
from abplatform.units import Unit, UnitId

T = TypeVar("T")


class Items(NamedTuple):
    """Things of which a unit can have many."""

    unit: Ints
    values: NDArray[Any]


@dataclass(frozen=True)
class Totals:
    """What units did from their exposure to a cutoff, and what their users did before."""

    units: Sequence[UnitId]  # in order
    user: Ints  # numbered from 0, in order of id
    exposed_at: Ints
    counts_from: Ints
    variant: Ints  # this and the next four are fields of the unit's Entry
    attributes: NDArray[np.object_]
    sender: Ints
    hash_agreement: Ints
    in_two_variants: Mask

    slices: Mapping[str, Slices]  # by their name in `unit_slices`
    unit: Unit
    own_day_ends_at: Ints  # of day units
    scope: str
    ratios: Mapping[str, Ratio]
    prices: LatestPrices
    strays: Strays
    key_names: Mapping[int, str]  # by number, revoked keys too
    last_received: int  # when the last new event of any user arrived
    longest_pause: Callable[[], int | None]  # slow at first, and seldom needed
    matured: Mapping[int, "Matured"] = field(default_factory=dict)  # by wait, while some work is too young
    _known: dict[object, Any] = field(default_factory=dict, init=False)

    def per_unit(self, measure: Measure, *, days: Mask | None = None) -> Floats:
        """Each unit's total; of a time, 0 if it has none. `days` serves for credits and the primary alone."""
        count = len(self.units)
        if days is not None and self.unit is Unit.DAY:  # all that a unit owns counts on its own day
            return self.per_unit(measure) * (days | (measure.operation == UNITS.operation))
        if matured := self.matured.get(measure.wait):
            if days is None or measure.operation == UNITS.operation:
                found = matured.totals.per_unit(measure)
                return np.bincount(self.places_of(measure.wait), found, count + 1).astype(float)[:count]
            days = days & (self.day_ends_at <= matured.until)
        if measure.operation == UNITS.operation:
            return np.ones(count)
        if measure.operation == DAYS.operation and self.unit is Unit.DAY:  # one, however long it goes on
            use = USAGE_ROWS if measure.where else USES
            return np.sign(
                self.per_unit(replace(measure, operation=use.operation, field=use.field, where=use.where))
            )
        if days is not None:
            rows, amounts = np.flatnonzero(days), self.once(("days", measure), lambda: self._by_day(measure))
            return np.bincount(self.day_unit.take(rows), amounts.take(rows), count).astype(float, copy=False)
        if measure.operation != SESSIONS.operation:
            return self.once(measure, lambda: self.slices["outcome"].total(measure, count, self.scope))
        if in_part := self.slices.get("sessions in part"):
            return in_part.total(SESSIONS, count)
        return self.once(measure, lambda: np.bincount(self._sessions.owner, minlength=count).astype(float))

    def at_latest_prices(self, measure: Measure, *, days: Mask | None = None) -> Floats:
        billed = self.per_unit(measure, days=days)
        if self.prices.changes and is_cost(measure):
            return billed + self.per_unit(price_effect(measure), days=days)
        return billed

    def history(self, measure: Measure) -> Floats:
        """The total of each unit's user, over the 14 days before the user's first exposure."""
        if measure.operation == UNITS.operation:
            return np.sign(self.history(FIRST_TIME))
        names = {SESSIONS.operation: "earlier_sessions", EARLY_CREDITS.operation: "too_early"}
        slices = self.slices[names.get(measure.operation, "history")]
        return self.once(("history", measure), lambda: slices.total(measure, len(self.units))[self.user])

    def places_of(self, wait: int) -> Ints:
        """Where the matured units are among these, or past all."""

        def find() -> Ints:
            places = {unit: n for n, unit in enumerate(self.units)}
            return np.array([places.get(unit, len(places)) for unit in self.matured[wait].totals.units], int)

        return self.once(("places", wait), find)

    @property
    def matured_until(self) -> dict[int, int]:
        return {wait: each.until for wait, each in self.matured.items()}

    def by_model(self, measure: Measure, among: Mask) -> dict[str, float]:
        """The total of some units. A call that names no model is under ""."""
        slices = self.slices["models"]
        codes, models = slices.label("model")
        # By unit, so that rounding does not depend on the order in which the rows were read.
        rows = self.once("by unit", lambda: np.argsort(slices.owner, kind="stable"))
        amounts = np.bincount(codes[rows], (slices.amounts(measure) * among[slices.owner])[rows], len(models))
        totals = dict.fromkeys(sorted(models), 0.0)
        for model, amount in sorted(zip(models, amounts.tolist(), strict=True)):
            totals[model] += amount
        return totals

    @cached_property
    def ledger(self) -> OwnerLedger:
        """Of each unit. Only full totals have it."""
        return OwnerLedger(with_bare_calls(self.slices["ledger"], self.slices["outcome"]), len(self.units))

    @property
    def day_unit(self) -> Ints:
        return np.arange(len(self.units)) if self.unit is Unit.DAY else self.slices["days"].owner

    @cached_property
    def day_ends_at(self) -> Ints:
        if self.unit is Unit.DAY:
            return self.own_day_ends_at
        codes, ends = self.slices["days"].label("ends_at")
        return np.array(ends, dtype=np.int64)[codes]

    @cached_property
    def session_credits(self) -> Items:
        # Rounded, so that equal sessions tie in whatever order the database has added them up.
        return Items(self._sessions.owner, self._sessions.amounts(CREDITS).round(9))

    @property
    def continued_conversations(self) -> Floats:
        """How many of each day unit's have a model call on a later day."""
        owner = self._sessions.owner
        went_on = self._sessions.amounts(LAST_USAGE_TIME) >= self.own_day_ends_at[owner]
        return np.bincount(owner, went_on, len(self.units)).astype(float)

    @property
    def task_seconds(self) -> Items:
        return Items(self.slices["tasks"].owner, self.slices["tasks"].values.get(TASK_SECONDS, np.zeros(0)))

    @property
    def sessionless_share(self) -> float:
        """Of exposed users' cost, where a user has many units."""
        if (users := self.slices.get("whole_users")) is None or not (
            whole := users.amounts(TIMED_CREDITS).sum()
        ):
            return 0.0
        return float(1 - users.amounts(SESSION_CREDITS).sum() / whole)

    def known_at_exposure(self, name: str) -> Coded:
        """An attribute of each unit, or "". Surface and client fall back on those of its first event."""

        def find() -> Coded:
            codes, documents = self.once("attributes", lambda: coded(self.attributes.tolist()))
            names = [json.loads(each or "{}").get(name) or "" for each in documents]
            if name in ("surface", "client"):
                first, pairs = self._labels_at(FIRST_TIME, "surface", "client")
                codes = np.where(Coded(codes, names).among([""]), len(names) + first, codes)
                names += [pair[name == "client"] for pair in pairs]
            return Coded(codes, names).distinct()

        return self.once(("known", name), find)

    @cached_property
    def client_version(self) -> Coded:
        """Of each unit's last event that names one, or ""."""
        codes, pairs = self._labels_at(LAST_TIME, "client_version", "client")
        return Coded(
            codes, [version and f"{client} {version}".strip() for version, client in pairs]
        ).distinct()

    @cached_property
    def _sessions(self) -> Slices:
        if self.scope != "session":
            return self.slices["sessions"]
        units = self.slices["outcome"].narrowed((), (CREDITS, FIRST_TIME, USES)).merged()
        return joined([units], units.amounts(USES) > 0)

    def _by_day(self, measure: Measure) -> Floats:
        if measure.operation != SESSIONS.operation:
            return self.slices["days"].amounts(measure, self.scope)
        # Each session counts on one of its unit's rows for its first day.
        ends = np.unique(self.day_ends_at)
        rows = self.day_unit.astype(np.int64) * len(ends) + np.searchsorted(ends, self.day_ends_at)
        first_day = np.searchsorted(ends, self._sessions.amounts(FIRST_TIME), "right")
        order = np.argsort(rows)
        places = np.searchsorted(
            rows, self._sessions.owner.astype(np.int64) * len(ends) + first_day, sorter=order
        )
        return np.bincount(order[places], minlength=len(rows)).astype(float)

    def _labels_at(self, time: Measure, *names: str) -> Coded:
        """Of each unit's first event that has either label, or of its last that has the first label."""
        slices = self.slices["outcome"]
        pairs = [*zip(*(slices.label(name).names for name in names), strict=True), ("", "")]
        is_last, codes = time == LAST_TIME, slices.labels.codes
        rows = np.flatnonzero(np.array([bool(pair[0]) if is_last else any(pair) for pair in pairs])[codes])
        owner, times = slices.owner[rows], slices.amounts(time)[rows] * (-1 if is_last else 1)
        best = np.full(len(self.units), np.inf)
        np.minimum.at(best, owner, times)
        # Ties go by the labels' own order, and so not by the order of reading.
        in_order = sorted(set(pairs) - {("", "")})
        place = {pair: n for n, pair in enumerate([*in_order, ("", "")])}
        chosen, ties = np.full(len(self.units), len(in_order)), times == best[owner]
        np.minimum.at(chosen, owner[ties], np.array([place[pair] for pair in pairs])[codes[rows[ties]]])
        return Coded(chosen, list(place))

    def once(self, key: object, compute: Callable[[], T]) -> T:
        if key not in self._known:
            self._known[key] = compute()
        found: T = self._known[key]
        return found


class Matured(NamedTuple):
    """The totals of the work that is old enough for the metrics with some wait."""

    until: int
    totals: Totals
