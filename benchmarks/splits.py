"""Split a population at random, give the variant a known effect, and take a snapshot at every look.

The totals are those that the store would give, which would take too long over millions of looks.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache

import numpy as np

from abplatform import clock
from abplatform.analysis.snapshot import Snapshot
from abplatform.columns import Coded
from abplatform.config.experiment import Experiment
from abplatform.config.metric import builtin_metrics
from abplatform.config.run import Run
from abplatform.stats.sequential import Floats, Ints
from abplatform.store.events.rejections import Strays
from abplatform.store.totals import measures as m
from abplatform.store.totals.latest_prices import LatestPrices
from abplatform.store.totals.measures import Measure
from abplatform.store.totals.ratios import Ratio, ratio_of
from abplatform.store.totals.slices import Slices
from abplatform.store.totals.sources import Source
from abplatform.store.totals.unit_totals import Totals
from abplatform.units import Unit, UnitId
from benchmarks.effects import Effect
from benchmarks.populations import Events, Population, firsts

_FIELDS = {
    "credits": (m.CREDITS,),
    "calls": (m.USAGE_ROWS, m.CALLS.stored()),
    "tasks": (m.TASKS, m.measure("count", "outcome"), m.measure("count", "seconds", type="task")),
    "successes": (m.measure("count", "events", outcome="true"),),
    "seconds": (m.TASK_SECONDS,),
    "slots": (m.ACTIVE_HOURS.stored(), m.ACTIVE_HOURS.stored("session")),
}
_LABELS = {"client": "", "reporter": "", "grain": 0, "in_session": True, "surface": "", "client_version": ""}
COST_ONLY = {"task_success_rate": "off", "seconds_per_task": "off"}


class Split:
    def __init__(
        self, population: Population, effect: Effect, random: np.random.Generator, share: float = 0.5
    ) -> None:
        self.population, self.share, self._effect = population, share, effect
        unit, self.user, self.exposed_at = population.units
        self.control_credits = np.bincount(unit, population.events["credits"]).astype(float)
        self.mean_costs = effect.mean_costs(self.user, self.control_credits, random)
        self.in_variant = random.random(len(self.user)) < share
        events = population.events.copy()
        if effect.abandoned:
            events, unit = effect.overnight(events, unit, self.user, self.in_variant, random)
        events["credits"] *= effect.costs(self.mean_costs, self.in_variant, random)[unit]
        effect.on_quality_and_time(events, self.in_variant[unit], random)
        order = np.argsort(events["time"], kind="stable")
        self._events, self._unit = events.take(order), unit[order]

    def looks_at(self, looks: Sequence[int], **plan: object) -> Iterator[Snapshot]:
        """`plan` has keys of the experiment's file."""
        events, unit, kind = self._events, self._unit, self.population.unit
        session = np.unique(events["session"], return_inverse=True)[1]
        times, amounts = events["time"].astype(float), _amounts(events)
        is_first = np.zeros(len(events))
        is_first[firsts(session, np.arange(len(events)))] = 1
        amounts[m.CREDITS] += is_first * self.in_variant[unit] * self._effect.credits_per_session
        last_calls = times * (events["calls"] > 0)
        of_units = {each: np.zeros(len(self.user)) for each in (*amounts, m.LAST_TIME, m.LAST_USAGE_TIME)}
        of_units[m.FIRST_TIME] = self.exposed_at.astype(float)
        of_sessions = {each: np.zeros(session.max() + 1) for each in (m.CREDITS, m.USES, m.LAST_USAGE_TIME)}
        session_unit = firsts(session, unit)
        run, history, done = self._run(plan), _history(self.population.history, self.user.max() + 1), 0
        ratios = _ratios(frozenset(each for each, values in amounts.items() if values.any()))
        for look in looks:
            new = slice(done, done := int(np.searchsorted(times, look)))
            for sums, owner in ((of_units, unit), (of_sessions, session)):
                for each in sums.keys() & amounts.keys():
                    np.add.at(sums[each], owner[new], amounts[each][new])
                np.maximum.at(sums[m.LAST_USAGE_TIME], owner[new], last_calls[new])
            np.maximum.at(of_units[m.LAST_TIME], unit[new], times[new])
            is_exposed = self.exposed_at < look
            units, place = np.flatnonzero(is_exposed), np.cumsum(is_exposed) - 1
            users, user = np.unique(self.user[units], return_inverse=True)
            sessions, zeros = np.flatnonzero(of_sessions[m.USES]), np.zeros(len(units), dtype=np.int64)
            before = _slices(np.arange(len(users)), history, users)
            totals = Totals(
                units=[UnitId("somebody", "")] * len(units),
                user=user,
                exposed_at=self.exposed_at[units],
                counts_from=self.exposed_at[units],
                variant=self.in_variant[units].astype(np.int64),
                attributes=np.full(len(units), None),
                sender=zeros,
                hash_agreement=zeros,
                in_two_variants=zeros > 0,
                slices={
                    "outcome": _slices(place[units], of_units, units),
                    "sessions": _slices(place[session_unit[sessions]], of_sessions, sessions),
                    **dict.fromkeys(("history", "earlier_sessions", "too_early"), before),
                },
                unit=kind,
                own_day_ends_at=(self.exposed_at[units] // clock.DAY + 1) * clock.DAY,
                scope="session" if kind is Unit.SESSION else "",
                ratios={name: ratios[name] for name in run.metrics},
                prices=LatestPrices(),
                strays=Strays(),
                key_names={},
                last_received=look,
                longest_pause=lambda: None,
            )
            yield Snapshot(run, totals, run.ends_at, now=look)

    def _run(self, keys: Mapping[str, object]) -> Run:
        plan = {
            "unit": self.population.unit,
            "variants": {"control": {"weight": 1 - self.share}, "new": {"weight": self.share}},
            "primary": self.population.unit.cost_metric,
        }
        experiment = Experiment.model_validate({**plan, **keys})
        return Run("test", experiment, starts_at=self.population.starts_at, ends_at=self.population.ends_at)


def _amounts(events: Events) -> dict[Measure, Floats]:
    """What each event adds to each total. A day counts at its first event."""
    amounts = {each: events[field].copy() for field, measures in _FIELDS.items() for each in measures}
    day = events["time"] // clock.DAY
    day -= day.min(initial=2**62)
    ids, is_first = events["user"] * (day.max(initial=0) + 1) + day, np.zeros(len(events))
    if len(events):
        is_first[firsts(ids, np.arange(len(events)))[ids]] = 1
    days = (each.stored(scope) for each in (m.DAYS, m.USAGE_DAYS) for scope in ("", "session"))
    return amounts | dict.fromkeys(days, is_first) | {m.USES: events["calls"] + events["tasks"]}


def _history(events: Events, users: int) -> dict[Measure, Floats]:
    found = {
        each: np.bincount(events["user"], v, users).astype(float) for each, v in _amounts(events).items()
    }
    one_of_each = np.unique(events["session"], return_index=True)[1]
    sessions = np.bincount(events["user"][one_of_each], minlength=users).astype(float)
    return found | {m.SESSIONS: sessions, m.FIRST_TIME: np.sign(sessions)}


@cache
def _ratios(reported: frozenset[Measure]) -> dict[str, Ratio]:
    def clients_with(measure: Measure) -> set[Source]:
        return {Source("", "")} if measure in reported or measure == m.FIRST_TIME else set()

    return {name: ratio_of(metric, clients_with) for name, metric in builtin_metrics().items()}


def _slices(owner: Ints, values: Mapping[Measure, Floats], rows: Ints) -> Slices:
    labels = Coded(np.zeros(len(owner), dtype=np.int64), [tuple(_LABELS.values())])
    return Slices(tuple(_LABELS), owner, labels, {each: column[rows] for each, column in values.items()})
