"""Run every task under every variant."""

import hashlib
import random
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from abplatform import clock
from abplatform.config.experiment import DEFAULT_MARGIN, Experiment
from abplatform.config.tasks import TasksFile, read_tasks
from abplatform.config.trials import Rules
from abplatform.errors import quote
from abplatform.offline.attempt import Attempt, Serve
from abplatform.offline.behaviour import check_names
from abplatform.offline.processes import check_installed
from abplatform.offline.stage import Stage
from abplatform.store.db.database import Database
from abplatform.store.runs import benches

Progress = Callable[[int, int, float], None]  # runs done, runs planned, credits spent


@dataclass(frozen=True)
class BenchPlan:
    key: str
    experiments: Path
    tasks: Path
    command: Sequence[str]
    repeats: int
    jobs: int = 1
    budget: float | None = None
    resume: bool = True
    logs: Path | None = None


class _Purse:
    """What the benchmark has spent, the runs under way included, and why it must end early."""

    def __init__(self, spent: float, budget: float | None) -> None:
        self._before, self._budget, self._lock = spent, budget, threading.Lock()
        self.by_attempt: dict[int, float] = {}
        self.halted_because: str | None = None

    @property
    def spent(self) -> float:
        return self._before + sum(self.by_attempt.copy().values())

    def meter(self, attempt: int, credits: float, unpriced: Sequence[str]) -> bool:
        with self._lock:
            self.by_attempt[attempt] = credits
            if self._budget is not None and unpriced:
                self.halted_because = (
                    f"{quote(unpriced[0])} has no price, so the budget cannot be kept. Add it to prices.yaml."
                )
            elif self._budget is not None and self.spent >= self._budget:
                self.halted_because = f"The budget of {self._budget:,g} credits is spent. Raise it to go on."
        return self.halted_because is not None


def run_bench(
    database: Database, plan: BenchPlan, serve: Serve, progress: Progress
) -> tuple[benches.Bench, str | None]:
    """The benchmark, and why it was cut short. Each run is stored as it ends."""
    check_installed(plan.command)
    file, source = read_tasks(plan.tasks)
    if plan.logs:
        plan.logs.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix="abplatform-bench-") as scratch:
        stage = Stage(plan.experiments, plan.key, Path(scratch))
        with source.placing_errors():
            check_names(file, stage.metrics)
        attempts, rules = list(_interleaved(file, stage.run.plan, plan.repeats)), _rules(stage.run.plan)
        same = repr((file, rules, list(plan.command), plan.repeats))
        bench = benches.begin(
            database,
            stage.run,
            hashlib.sha256(same.encode()).hexdigest(),
            rules,
            planned=len(attempts),
            simulated=file.simulated,
            resume=plan.resume,
            now=clock.now(),
        )
        done = {(trial.task, trial.variant, trial.repeat) for trial in bench.trials}
        purse = _Purse(bench.credits, plan.budget)

        def work(number: int, attempt: Attempt) -> None:
            if purse.meter(number, 0, ()):
                return
            trial = attempt.run(plan.command, stage, serve, partial(purse.meter, number), plan.logs)
            benches.record(database, bench.id, purse.by_attempt[number], trial)
            if trial:
                done.add((trial.task, trial.variant, trial.repeat))
            progress(len(done), len(attempts), purse.spent)

        progress(len(done), len(attempts), bench.credits)
        waiting = [
            (n, each) for n, each in enumerate(attempts) if (each.name, each.variant, each.repeat) not in done
        ]
        with ThreadPoolExecutor(plan.jobs) as pool:
            try:
                for finished in as_completed([pool.submit(work, *each) for each in waiting]):
                    finished.result()
            except KeyboardInterrupt:
                purse.halted_because = "Interrupted. The same command goes on from here."
            finally:
                purse.halted_because = purse.halted_because or "A run could not be set up."
    with database.read() as connection:
        return benches.load(connection, bench.id), purse.halted_because if len(done) < len(attempts) else None


def _interleaved(file: TasksFile, experiment: Experiment, repeats: int) -> Iterator[Attempt]:
    """A task's variants run side by side and in a random order, so that drift and warm caches favour none."""
    shuffler, variants = random.Random(0), list(experiment.variants)
    for repeat in range(1, repeats + 1):
        for name, task in file.tasks.items():
            for variant in shuffler.sample(variants, len(variants)):
                yield Attempt(name, task, variant, repeat)


def _rules(experiment: Experiment) -> Rules:
    margins = experiment.margins
    cost_margin = margins.get("credits_per_task", margins.get(experiment.unit.cost_metric, DEFAULT_MARGIN))
    return Rules(
        control=experiment.control,
        values=experiment.values,
        success_margin=margins.get("task_success_rate"),
        cost_margin=cost_margin if experiment.goal == "no_harm" else None,
    )
