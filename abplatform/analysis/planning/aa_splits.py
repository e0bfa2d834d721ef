"""Stored usage, split at random as an experiment that changes nothing would have split it."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from statistics import NormalDist

import numpy as np

from abplatform import clock
from abplatform.analysis.comparison import ALPHA
from abplatform.analysis.decide.guardrail import alpha_per_test
from abplatform.analysis.decide.settling import POWER_Z
from abplatform.analysis.planning.effort import THOROUGH, Effort
from abplatform.analysis.snapshot import Snapshot
from abplatform.config.experiment import DEFAULT_MARGIN, Judge
from abplatform.config.run import Run
from abplatform.stats.average_user import AverageUserTest
from abplatform.stats.harm_power import smallest_harm_stopped
from abplatform.stats.ratio import RatioTest, tests_of_splits
from abplatform.stats.sequential import TYPICAL_TEST_TUNING, Floats, Sample, boundary, single_look_boundary
from abplatform.store.queries.past_usage import PastUsage

SPLITS, HARM_SPLITS = 300, 40
WANTED_POWER = 0.8
PASSING_Z = single_look_boundary(ALPHA)
LOG_CHANGES = np.geomspace(1e-3, math.log(100), 400)
NORMAL_FROM = 500  # of information, which is 2,000 units at 50/50
_FEWEST_USERS = 200  # in a part of a team, since the kill switch leaves out the two who matter most
# The mean of z is smooth in the change, and varies less between splits the more units they have.
_COARSE_CHANGES = np.append(0, np.geomspace(0.03, LOG_CHANGES[-1], 11))
_UNITS_TO_AVERAGE, _FEWEST_SPLITS = 60_000, 4
_ZS = np.linspace(-6, 6, 601)
_CDF = np.array([NormalDist().cdf(z) for z in _ZS])


def normal_cdf(z: Floats) -> Floats:
    """From a table, since importing SciPy takes longer than all of these."""
    return np.asarray(np.interp(z, _ZS, _CDF))


class AASplits:
    """The latest days of stored usage, as if an experiment had begun then and changed nothing."""

    def __init__(
        self, usage: PastUsage, run: Run, days: int, *metrics: str, effort: Effort = THOROUGH
    ) -> None:
        self._most_splits = effort.most_splits
        run = replace(run, key="", starts_at=usage.ends_at - days * clock.DAY, stops={})
        totals = usage.totals(run, {*metrics, *run.plan.margins}, days)
        self.snapshot = Snapshot(run, totals, None, now=usage.ends_at + clock.DAY)
        self.control, self.variant = run.plan.control, run.plan.treatments[0]
        self.units = self.snapshot.size(self.control)
        # The two arms that are compared may hold only a part of the team.
        self.enrolled = run.plan.rollout * (
            self.snapshot.shares[self.control] + self.snapshot.shares[self.variant]
        )
        self.sample = cache(lambda metric: self.snapshot.sample(metric, self.variant))
        self._coarse_means = cache(self._mean_z_on_coarse_grid)

    def why_unknown(self, metric: str) -> str | None:
        reason = self.snapshot.why_unknown(metric, self.control)
        return reason and reason.replace(self.control, "the stored usage", 1)

    def mean_z(self, metric: str, judge: Judge, log_changes: Floats | float) -> Floats:
        """In the better direction, when the truth is that much better than the ratio that is tested."""
        return np.asarray(np.interp(log_changes, _COARSE_CHANGES, self._coarse_means(metric, judge)))

    def chances(self, metric: str) -> Floats:
        """How often the bill's test finds an improvement of each of `LOG_CHANGES`."""
        if self.sample(metric).information * self.enrolled >= NORMAL_FROM:
            return normal_cdf(self.mean_z(metric, "bill", LOG_CHANGES) - PASSING_Z)
        passed = np.zeros(len(LOG_CHANGES))
        for test in self._tests(metric, SPLITS):
            if test.sample.is_proportion or not test.too_little_data():
                passed += self._gains(metric, test, LOG_CHANGES) > PASSING_Z
        return passed / SPLITS

    def log_harm_stopped(self, metric: str) -> float:
        """By the last look alone, so the kill switch does at least this well.

        Its tests are slow, so each split takes only a part of a large team, and the answer is scaled.
        """
        whole, margins = self.sample(metric).ranked(), {metric: DEFAULT_MARGIN} | self.snapshot.margins
        if not whole.x.any():
            return math.inf
        information, alpha = whole.information * self.enrolled, alpha_per_test(self.snapshot, len(margins))
        users = len(whole.y) if whole.user is None else whole.user.max() + 1
        part = min(max(NORMAL_FROM / information, _FEWEST_USERS / users), 1)
        found = smallest_harm_stopped(
            list(self._splits(whole, HARM_SPLITS, part)),
            LOG_CHANGES,
            power=WANTED_POWER,
            margin=margins[metric],
            harm_sign=self.snapshot.harm_sign(metric),
            alpha=alpha,
        )
        in_whole, in_part = (
            boundary(alpha, information * each, tuning=TYPICAL_TEST_TUNING) + POWER_Z for each in (1, part)
        )
        return self.shrunk_harm(metric, found, math.sqrt(part) * in_whole / in_part)

    def shrunk_harm(self, metric: str, log_harm: float, shrink: float) -> float:
        """More data shrinks only the part that lies beyond the margin."""
        margin = self.log_margin(metric, self.snapshot.margins.get(metric, DEFAULT_MARGIN))
        return margin + (log_harm - margin) * shrink

    def log_margin(self, metric: str, margin: float) -> float:
        return abs(math.log(max(1 + self.snapshot.harm_sign(metric) * margin, 1e-9)))

    def _splits(self, whole: Sample, count: int, part: float = 1) -> Iterator[Sample]:
        """Each has its own `part` of the users."""
        random, some = np.random.Generator(bits := np.random.PCG64(0)), whole
        user = np.arange(len(whole.y)) if whole.user is None else whole.user
        for _ in range(count):
            if part < 1:
                some = whole.only((random.random(user.max() + 1) < part).take(user))
            split = replace(some, in_variant=random.random(units := len(some.y)) < whole.share)
            if self.enrolled < 1:
                yield split.only(random.random(units) < self.enrolled)
            else:
                bits.advance(units)  # so that a rollout changes no unit's arm
                yield split

    def _tests(self, metric: str, count: int) -> Iterator[RatioTest]:
        splits = self._splits(whole := self.sample(metric), count)
        return map(RatioTest, splits) if self.enrolled < 1 else tests_of_splits(whole, splits)

    def _gains(self, metric: str, test: RatioTest | AverageUserTest, log_changes: Floats) -> Floats:
        """Scaling the variant by θ is the same as testing unscaled data at 1/θ, so one test serves all."""
        thetas = np.exp((sign := self.snapshot.harm_sign(metric)) * log_changes)
        return -sign * (
            test.z_of(thetas) if isinstance(test, RatioTest) else np.array([*map(test.z, thetas)])
        )

    def _mean_z_on_coarse_grid(self, metric: str, judge: Judge) -> Floats:
        """With no change z has a mean of 0, so taking each split's own away leaves almost no noise."""
        whole = self.sample(metric)
        if not len(whole.y):
            return np.zeros(len(_COARSE_CHANGES))
        wanted = round(_UNITS_TO_AVERAGE / max(len(whole.y) * self.enrolled, 1))
        count = min(max(wanted, _FEWEST_SPLITS), self._most_splits)
        tests: Iterator[RatioTest | AverageUserTest] = (
            self._tests(metric, count)
            if judge == "bill"
            else map(AverageUserTest, self._splits(whole, count))
        )
        gains = np.mean([self._gains(metric, test, _COARSE_CHANGES) for test in tests], axis=0)
        return np.maximum.accumulate(gains - gains[0])
