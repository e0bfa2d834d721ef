"""Run prompts on tasks, within the budget, and never the same run twice."""

import random
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from abplatform.analysis.wording import counted
from abplatform.events import CREDITS_PER_DOLLAR
from abplatform.offline.attempt import Meter
from abplatform.offline.shrink.journal import Entry, Journal, Run
from abplatform.offline.shrink.model import unpriced
from abplatform.offline.shrink.plan import Halted, ShrinkPlan, digest


class Job(NamedTuple):
    prompt: str
    task: str
    repeat: int


Harness = Callable[[Job, Meter], Run | None]  # None if the meter ended it


class Runner:
    def __init__(
        self, plan: ShrinkPlan, journal: Journal, harness: Harness, on_run: Callable[[], None]
    ) -> None:
        self._plan, self._journal, self._harness, self._on_run = plan, journal, harness, on_run
        self._lock = threading.Lock()
        self._halt: Halted | None = None

    def runs(self, prompt: str, tasks: Sequence[str]) -> list[Run]:
        """Those that are done."""
        name, repeats = digest(prompt), range(1, self._plan.repeats + 1)
        found = (self._journal.runs.get((name, task, repeat)) for task in tasks for repeat in repeats)
        return [run for run in found if run]

    def run(
        self,
        prompts: Sequence[str],
        tasks: Sequence[str],
        *,
        repeats: int | None = None,
        until: Callable[[], object] = lambda: False,
    ) -> None:
        """Several prompts take turns in a random order, so that drift and warm caches favour none."""
        shuffler = random.Random(0)
        jobs = [
            Job(prompt, task, repeat)
            for repeat in range(1, (repeats or self._plan.repeats) + 1)
            for task in tasks
            for prompt in shuffler.sample(prompts, len(prompts))
        ]
        with ThreadPoolExecutor(self._plan.jobs) as pool:
            try:
                for started in [pool.submit(self._work, job, until) for job in jobs]:
                    started.result()
            except BaseException:
                self._halt = Halted()  # ends the runs under way
                raise
        if not until() and not all(map(self._is_done, jobs)):
            most = counted(self._plan.budget_runs, "run")
            raise self._halt or Halted(f"The budget of {most} is spent. Raise --budget-runs.")

    def can_afford(self, runs: int) -> bool:
        """At the mean cost of the runs so far."""
        journal, budget = self._journal, self._plan.budget_credits
        expected = journal.credits + runs * journal.credits / max(journal.runs_begun, 1)
        return journal.runs_begun + runs <= self._plan.budget_runs and (budget is None or expected < budget)

    def why_no_more_can_be_spent(self) -> Halted | None:
        if (budget := self._plan.budget_credits) is None:
            return None
        if self._journal.credits >= budget:
            return Halted(f"The budget of ${budget / CREDITS_PER_DOLLAR:,g} is spent. Raise --budget-usd.")
        for trial in (run.trial for run in self._journal.runs.copy().values()):
            if trial.credits is None and not trial.crash:
                return Halted(
                    f"A run of {trial.task} reported no priced usage, so the budget cannot be kept. "
                    "Leave out --budget-usd, or have the harness report its calls and pass --fresh."
                )
        return None

    def _is_done(self, job: Job) -> bool:
        return (digest(job.prompt), job.task, job.repeat) in self._journal.runs

    def _work(self, job: Job, until: Callable[[], object]) -> None:
        with self._lock:
            is_out_of_runs = self._journal.runs_begun >= self._plan.budget_runs  # those under way may finish
            if self._halt or is_out_of_runs or self._is_done(job) or until():
                return
            if halt := self.why_no_more_can_be_spent():
                self._halt = halt
                return
            charge = self._journal.open_charge("run")
        lacks_a_price = False

        def meter(credits: float, unpriced_models: Sequence[str]) -> bool:
            nonlocal lacks_a_price
            self._journal.charge(charge, credits, is_whole=False)
            if unpriced_models and self._plan.budget_credits is not None:
                lacks_a_price, self._halt = True, unpriced(unpriced_models[0])
            self._halt = self._halt or self.why_no_more_can_be_spent()
            return self._halt is not None

        # A run that lacks a price is not kept, so that it is made again once the price is added.
        if (run := self._harness(job, meter)) and not lacks_a_price:
            self._journal.add(Entry(run=run))
            if run.trial.credits is not None:
                self._journal.charge(charge, run.trial.credits, is_whole=True)
        self._on_run()
