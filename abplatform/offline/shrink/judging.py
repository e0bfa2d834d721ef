"""Compare a prompt's runs with the original's: the checks that it breaks, and what a task costs."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean, variance
from typing import NamedTuple

from scipy.special import stdtrit

from abplatform.analysis.wording import counted, figure, interval, percent
from abplatform.offline.shrink.journal import Run

SUCCESS = "success"
_ONE_IN_TEN = 1.28  # standard errors: losing a good candidate costs less than keeping a bad one
_ROUNDING = 1e-9
_UNSEEN = 0.0005  # in a percentage with one decimal


class Check(NamedTuple):
    task: str
    expected: str

    def __str__(self) -> str:
        return f"{self.task}: {self.expected}"


class Tally(NamedTuple):
    runs: int
    failures: list[str]  # what each failed run showed


class Break(NamedTuple):
    check: Check
    now: Tally
    before: Tally

    def __str__(self) -> str:
        return (
            f"{self.check} failed in {len(self.now.failures)} of {counted(self.now.runs, 'run')} "
            f"({self.now.failures[0]}), and in {len(self.before.failures)} of {self.before.runs} "
            "with the original"
        )


class Change(NamedTuple):
    """In the mean of a task. The interval, of the relative change, holds for these tasks and no others."""

    before: float
    after: float
    low: float | None
    high: float | None

    @property
    def effect(self) -> float:
        return self.after / self.before - 1

    @property
    def is_a_rise(self) -> bool:
        return (self.effect if self.low is None else self.low) > _ROUNDING

    def __str__(self) -> str:
        is_exact = self.low is None or self.effect - self.low < _UNSEEN
        ends = "" if is_exact else f" ({interval(self.low, self.high)})"
        return f"{percent(self.effect)} {'more' if self.effect > 0 else 'less'}{ends}"


def tallies(runs: Iterable[Run]) -> dict[Check, Tally]:
    """A crash fails every check, since an agent that does nothing keeps within any upper bound."""
    seen: dict[Check, list[str | None]] = defaultdict(list)
    for trial in (run.trial for run in runs):
        unsolved = None if trial.success else "the task's check did not pass"
        seen[Check(trial.task, SUCCESS)].append(trial.crash or unsolved)
        for check in trial.checks:
            measured = "it was not measured" if check.value is None else f"it was {figure(check.value)}"
            seen[Check(trial.task, check.expected)].append(trial.crash or (None if check.ok else measured))
    return {check: Tally(len(each), [*filter(None, each)]) for check, each in seen.items()}


def steady_checks(runs: Iterable[Run]) -> set[Check]:
    return {check for check, tally in tallies(runs).items() if not tally.failures}


def flaky_kinds(original: Iterable[Run]) -> set[str]:
    """What the original passes only at times on some task. It may then fail by chance on any."""
    return {
        check.expected for check, tally in tallies(original).items() if 0 < len(tally.failures) < tally.runs
    }


def breaks(original: Sequence[Run], candidate: Sequence[Run], *, so_far: bool = False) -> list[Break]:
    """One more failure than the original had breaks a check, unless it is of a flaky kind.

    Holding those to the same rule would reject nearly every harmless candidate of a real agent. The
    original's runs may cover more tasks. `so_far` keeps to the breaks that no later run can undo.
    """
    before, flaky, broken = tallies(original), flaky_kinds(original), []
    pairs = [Break(check, now, before[check]) for check, now in tallies(candidate).items()]
    is_finished = not so_far and all(each.now.runs == each.before.runs for each in pairs)
    for each in pairs:
        if len(each.now.failures) <= len(each.before.failures):
            continue
        alike = [other for other in pairs if other.check.expected == each.check.expected]
        is_lost = not each.before.failures and len(each.now.failures) == each.before.runs
        if each.check.expected not in flaky or is_lost or (is_finished and _fail_more_often(alike)):
            broken.append(each)
    return broken


def _fail_more_often(pairs: Sequence[Break]) -> bool:
    """The Cochran-Mantel-Haenszel test, with each task as a stratum of two equal arms."""
    excess = spread = 0.0
    for _, now, before in pairs:
        failed, runs = len(now.failures) + len(before.failures), now.runs + before.runs
        excess += len(now.failures) - failed / 2
        spread += failed * (runs - failed) / (4 * (runs - 1))
    return excess > _ONE_IN_TEN * math.sqrt(spread)


def cost_change(original: Sequence[Run], candidate: Sequence[Run]) -> Change | None:
    return _change(original, candidate, lambda run: run.trial.credits)


def token_change(original: Sequence[Run], candidate: Sequence[Run]) -> Change | None:
    return _change(original, candidate, lambda run: run.input_tokens)


def fault_of(original: Sequence[Run], candidate: Sequence[Run]) -> str | None:
    if broken := breaks(original, candidate):
        # One crash fails every check of its task, and is said once.
        causes = {(each.check.task, each.now.failures[0]): each for each in reversed(broken)}
        return "; ".join(str(each) for each in broken if each in causes.values())
    if cost := cost_change(original, candidate):
        return f"the whole task cost {cost}" if cost.is_a_rise else None
    tokens = token_change(original, candidate)
    return f"the whole task's input tokens were {tokens}" if tokens and tokens.is_a_rise else None


def _change(
    original: Sequence[Run], candidate: Sequence[Run], amount: Callable[[Run], float | None]
) -> Change | None:
    """Welch's interval for a sum of means, from the spread between the repeats of each task."""
    tasks, arms = {run.trial.task for run in candidate}, []
    for runs in (original, candidate):
        by_task = defaultdict(list)
        for run in (run for run in runs if run.trial.task in tasks):
            if (value := amount(run)) is not None:
                by_task[run.trial.task].append(value)
            elif not run.trial.crash:
                return None
        if by_task.keys() != tasks:
            return None
        arms.append(list(by_task.values()))
    before, after = (sum(map(fmean, arm)) for arm in arms)
    if not before:
        return None
    low = high = None
    if all(len(values) > 1 for arm in arms for values in arm):
        ratio = after / before
        parts = [
            (variance(values) / len(values) * weight**2, len(values) - 1)
            for arm, weight in zip(arms, (ratio / before, 1 / before), strict=True)
            for values in arm
        ]
        spread, reach = sum(part for part, _ in parts), 0.0
        if spread > _ROUNDING**2:
            freedom = spread**2 / sum(part**2 / degrees for part, degrees in parts)
            reach = float(stdtrit(freedom, 0.975)) * math.sqrt(spread)
        low, high = max(ratio - 1 - reach, -1), ratio - 1 + reach
    return Change(before / len(tasks), after / len(tasks), low, high)
