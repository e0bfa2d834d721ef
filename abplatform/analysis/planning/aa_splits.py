"""Stored usage, split at random as an experiment that changes nothing would have split it."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from abplatform import clock
from abplatform.analysis.comparison import ALPHA
from abplatform.analysis.decide.guardrail import alpha_per_test
from abplatform.analysis.snapshot import Snapshot
from abplatform.config.run import Run
from abplatform.stats.harm_power import smallest_harm_stopped
from abplatform.stats.ratio import RatioTest, tests_of_splits
from abplatform.stats.sequential import Floats, Sample, single_look_boundary
from abplatform.store.queries.past_usage import PastUsage

SPLITS, HARM_SPLITS = 300, 40
WANTED_POWER = 0.8
LOG_CHANGES = np.geomspace(1e-3, math.log(100), 400)


class AASplits:
    """The latest days of stored usage, as if an experiment had begun then and changed nothing."""

    def __init__(self, usage: PastUsage, run: Run, days: int, *metrics: str) -> None:
        run = replace(run, key="", starts_at=usage.ends_at - days * clock.DAY, stops={})
        totals = usage.totals(run, {*metrics, *run.plan.margins}, days)
        self.snapshot = Snapshot(run, totals, None, now=usage.ends_at + clock.DAY)
        self.control, self.variant = run.plan.control, run.plan.treatments[0]
        self.units = self.snapshot.size(self.control)
        # The two arms that are compared may hold only a part of the team.
        self._enrolled = run.plan.rollout * (
            self.snapshot.shares[self.control] + self.snapshot.shares[self.variant]
        )

    def why_unknown(self, metric: str) -> str | None:
        reason = self.snapshot.why_unknown(metric, self.control)
        return reason and reason.replace(self.control, "the stored usage", 1)

    def splits(self, whole: Sample, count: int) -> Iterator[Sample]:
        random, units = np.random.Generator(bits := np.random.PCG64(0)), len(whole.y)
        for _ in range(count):
            split = replace(whole, in_variant=random.random(units) < whole.share)
            if self._enrolled < 1:
                yield split.only(random.random(units) < self._enrolled)
            else:
                bits.advance(units)  # so that a rollout changes no unit's arm
                yield split

    def chances(self, metric: str, thetas: Floats) -> Floats:
        """How often z passes in the better direction when the true ratio is θ times the one tested.

        Scaling the variant by θ is the same as testing unscaled data at 1/θ, so one test serves all sizes.
        """
        sign, passed = -self.snapshot.harm_sign(metric), np.zeros(len(thetas))
        splits = self.splits(whole := self.snapshot.sample(metric, self.variant), SPLITS)
        for test in map(RatioTest, splits) if self._enrolled < 1 else tests_of_splits(whole, splits):
            if test.sample.is_proportion or not test.too_little_data():
                passed += sign * test.z_of(1 / thetas) > single_look_boundary(ALPHA)
        return passed / SPLITS

    def log_harm_stopped(self, metric: str) -> float:
        """By the last look alone, so the kill switch does at least this well."""
        margins = {metric: 0.05} | self.snapshot.margins
        return smallest_harm_stopped(
            list(self.splits(self.snapshot.sample(metric, self.variant).ranked(), HARM_SPLITS)),
            LOG_CHANGES,
            power=WANTED_POWER,
            margin=margins[metric],
            harm_sign=self.snapshot.harm_sign(metric),
            alpha=alpha_per_test(self.snapshot, len(margins)),
        )
