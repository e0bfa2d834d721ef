"""The chance that a run of any length ships, for the stored team and for resamples of its users.

Arrays have a column for each length. Their first row is for the team as it is, and the others for resamples.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
from typing import Literal, NamedTuple

import numpy as np

from abplatform.analysis.comparison import units_to_judge_a_proportion
from abplatform.analysis.planning.aa_splits import PASSING_Z, WANTED_POWER, AASplits, normal_cdf
from abplatform.analysis.planning.effort import THOROUGH, Effort
from abplatform.columns import examples
from abplatform.config.experiment import Judge
from abplatform.config.run import Run
from abplatform.stats.average_user import AverageUserTest, residuals
from abplatform.stats.ratio import MIN_UNITS
from abplatform.stats.sequential import Floats, Ints, Mask, Sample
from abplatform.stats.usual_rates import usual_rates
from abplatform.store.queries.past_usage import PastUsage
from abplatform.store.totals.measures import DAYS
from abplatform.units import Unit

WEEKS = (1, 2, 4)
MOST_GROUPS = 1000  # a larger team is resampled in this many groups of users, to bound the memory
_SMALL_CHANGE = 0.05  # in logs. Up to here z is straight in the change
_EFFECTS = [*(n / 1000 for n in range(1, 100)), *(n / 100 for n in range(10, 96))]


class Hurdle(NamedTuple):
    """One thing that `ship` needs of a metric: to be better, inside its margin, or seen in enough units."""

    kind: Literal["primary", "guardrail", "units"]
    metric: str


class Goal(NamedTuple):
    """What a run must show, and what is taken to be true."""

    judge: Judge | None  # None where the primary need not be better
    effect: float  # the primary's true improvement
    margins: Mapping[str, float]
    team_times: float = 1


def spans_of(history_days: int) -> list[int]:
    # Whole weeks only: a span of all the stored days would leave its users no history to adjust for.
    spans = {7 * weeks for weeks in WEEKS if 7 * weeks <= history_days} or {history_days}
    return sorted(spans if len(spans) > 1 else spans | {max(max(spans) // 2, 1)})


def spans_to_forecast(unit: Unit, spans: list[int], history_days: int) -> list[int]:
    """User units lean on the weeks before the run, which a real run will have, so a span should have one."""
    has_no_history = unit.is_whole_user and history_days - spans[-1] < 7
    return spans[:-1] if has_no_history and len(spans) > 2 else spans


class Forecast:
    def __init__(
        self,
        usage: PastUsage,
        run: Run,
        primary: str,
        spans: Sequence[int],
        scale: float = 1,
        effort: Effort = THOROUGH,
    ) -> None:
        """`scale` asks about a team that many times as large."""
        self.run, self.primary, self.spans, self.scale = run, primary, spans, scale
        self._resamples = effort.resamples
        self.past = cache(lambda days: AASplits(usage, run, days, primary, effort=effort))
        self.longest: AASplits = self.past(spans[-1])
        self._evidence, self._groups = cache(self._resampled_evidence), cache(self._group_of_each_unit)

    @cached_property
    def users(self) -> dict[str, int]:
        """Those who were active in the longest span, numbered."""
        return {name: number for number, name in enumerate(_names(self.longest))}

    def chance(self, goal: Goal, days: int) -> float:
        """Of passing every hurdle, for the team as it is. Hurdles that go together do a little better."""
        return math.prod(self.chances(goal, days).values())

    def chances(self, goal: Goal, days: int) -> dict[Hurdle, float]:
        return {hurdle: float(each[0, 0]) for hurdle, each in self.hurdles(goal, np.array([days])).items()}

    def smallest_effect(self, goal: Goal, days: int) -> float | None:
        """The smallest true improvement that ships in that time."""
        place = bisect_left(
            _EFFECTS, True, key=lambda effect: self.chance(goal._replace(effect=effect), days) >= WANTED_POWER
        )
        return _EFFECTS[place] if place < len(_EFFECTS) else None

    def hurdles(self, goal: Goal, days: Ints) -> dict[Hurdle, Floats]:
        """The chance of passing each at the planned end."""
        metrics, sign, found = self.run.metrics, self.longest.snapshot.harm_sign, {}
        times, gain = self.scale * goal.team_times, abs(math.log1p(-sign(self.primary) * goal.effect))

        def passes(metric: str, judge: Judge, log_change: float) -> Floats:
            grown = np.sqrt(times * self.growth(metric, judge, days))
            return normal_cdf(self.longest.mean_z(metric, judge, log_change) * grown - PASSING_Z)

        for metric, margin in goal.margins.items():
            # A bill that is shown to be better is inside any margin too.
            if (metric, goal.judge) != (self.primary, "bill"):
                gains = metric == self.primary or (metrics[metric].is_cost and metrics[self.primary].is_cost)
                room = self.longest.log_margin(metric, margin) + gain * gains
                found[Hurdle("guardrail", metric)] = passes(metric, "bill", room)
            found[Hurdle("units", metric)] = self._has_units(metric, margin, days, times)
        if goal.judge:
            found[Hurdle("primary", self.primary)] = passes(self.primary, goal.judge, gain)
            units = Hurdle("units", self.primary)
            found[units] = np.minimum(found.get(units, 1), self._has_units(self.primary, 0, days, times))
        return found

    def growth(self, metric: str, judge: Judge, days: Ints) -> Floats:
        """How many times the longest span's evidence, the square of z, a run has."""
        measured = self._evidence(self.longest, metric, judge)[0] or 1
        return self._grown(lambda past: self._evidence(past, metric, judge), days) / measured

    def _grown(self, amount_in: Callable[[AASplits], Floats], days: Ints) -> Floats:
        """Days and sessions add up. Whole users do not, since no run averages their differences away.

        So a part of their variance lasts, and a part falls with time. Two spans tell the parts apart.
        """
        longest, amount = self.spans[-1], amount_in(self.longest)[:, None]
        falls = np.ones_like(amount)
        if self.run.plan.unit.is_whole_user and (days != longest).any():
            shortest = self.past(self.spans[0])
            # By the use in each, since a short span can be mostly a weekend.
            use, less_use = (past.snapshot.total(DAYS, past.control) for past in (self.longest, shortest))
            gained = amount / amount_in(shortest)[:, None].clip(min=1e-9) - 1
            falls = (gained * less_use / (use - less_use)).clip(0, 1) if use > less_use else 0 * falls
        grown: Floats = amount / (1 - falls + falls * longest / days)
        return grown

    def _has_units(self, metric: str, margin: float, days: Ints, times: float) -> Floats:
        """The chance that each arm has as many units as `Comparison` asks for."""
        whole = self.longest.sample(metric)
        needs: list[tuple[int, Callable[[Sample], Mask]]] = [(MIN_UNITS, lambda sample: sample.y > 0)]
        if whole.is_proportion and margin:
            needs = [(units_to_judge_a_proportion(margin), lambda sample: sample.x != 0)]
        elif whole.is_proportion:
            needs.append((MIN_UNITS, lambda sample: sample.y < sample.x))

        def chance(needed: int, counts: Callable[[Sample], Mask]) -> Floats:
            units = times * self._grown(lambda past: self._summed(past, counts(past.sample(metric))), days)
            first, second = (
                normal_cdf((units * share - needed + 0.5) / np.sqrt(units * share * (1 - share) + 1e-9))
                for share in self.longest.enrolled * np.array([whole.share, 1 - whole.share])
            )
            return np.maximum(first + second - 1, 0)

        least: Floats = np.min([chance(*need) for need in needs], axis=0)
        return least

    def _resampled_evidence(self, past: AASplits, metric: str, judge: Judge) -> Floats:
        """The square of z, as the splits measured it. A resample moves it as it moves (Σy)² / Σe²."""
        sample = past.sample(metric)
        y = sample.y if judge == "bill" else AverageUserTest(sample).relative_costs(1)
        left = residuals(y, sample.x)
        if judge == "bill":
            usual = residuals(usual_rates(sample).at(1) * sample.x, sample.x)
            left -= usual * max(float(left @ usual), 0.0) / (usual @ usual or 1)
        # The change itself is part of the spread, so that this is finite where nothing else varies.
        squares = self._summed(past, left**2 + sample.share * (1 - sample.share) * (_SMALL_CHANGE * y) ** 2)
        sharpness = self._summed(past, y) ** 2 / np.where(squares > 0, squares, 1)
        evidence: Floats = past.mean_z(metric, judge, _SMALL_CHANGE) ** 2 * sharpness / (sharpness[0] or 1)
        return evidence

    def _summed(self, past: AASplits, values: Floats | Mask) -> Floats:
        """Over the units of each resample."""
        return self._times_drawn @ np.bincount(self._groups(past), values, self._times_drawn.shape[1])

    def _group_of_each_unit(self, past: AASplits) -> Ints:
        numbers = np.array([self.users[name] for name in _names(past)], np.int64) % MOST_GROUPS
        return numbers.take(past.snapshot.totals.user[past.snapshot.compared(past.variant)])

    @cached_property
    def _times_drawn(self) -> Floats:
        """A bootstrap of whole users, since one user's days and sessions are alike."""
        groups = min(len(self.users), MOST_GROUPS) or 1
        drawn = np.random.default_rng(0).multinomial(groups, np.full(groups, 1 / groups), self._resamples)
        return np.vstack([np.ones(groups), drawn])


def _names(past: AASplits) -> list[str]:
    totals = past.snapshot.totals
    return [totals.units[place].user for place in examples(totals.user).tolist()]
