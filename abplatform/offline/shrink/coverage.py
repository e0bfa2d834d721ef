"""Which of the instructions that the winner changed are covered by a check.

An instruction is covered only if a check is seen to fail when the original is run without it.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from abplatform.offline.shrink.judging import Check, steady_checks, tallies
from abplatform.offline.shrink.plan import Halted, ShrinkPlan
from abplatform.offline.shrink.prompt import changed_instructions, rewordings, without
from abplatform.offline.shrink.runner import Runner

State = Literal["uncovered", "unclear", "untested", "covered"]


@dataclass(frozen=True)
class Coverage:
    instruction: str
    state: State
    checks: Sequence[Check] = ()  # those that fail without it
    closest: str | None = None  # in the winner. A hint for the reader, which decides nothing


class CoverageTest:
    def __init__(self, plan: ShrinkPlan, original: str, tasks: Sequence[str], runner: Runner) -> None:
        self._plan, self._original, self._tasks, self._runner = plan, original, tasks, runner
        self._steady = steady_checks(runner.runs(original, tasks))
        self._suspects: list[str] = []  # tasks that have failed, which run first

    def of(self, winner: str) -> tuple[list[Coverage], str | None]:
        """For each changed instruction in order, and why some are untested."""
        changed, found, halted_because = changed_instructions(self._original, winner), [], None
        try:
            for each in self._halving(changed) if changed else ():
                found.append(each)
        except Halted as halt:
            halted_because = str(halt)
        except KeyboardInterrupt:
            halted_because = "Interrupted."
        found += [Coverage(each[0], "untested") for each in changed[len(found) :]]
        closest = rewordings(self._original, winner)
        return [replace(each, closest=closest.get(each.instruction)) for each in found], halted_because

    def _halving(self, removed: Sequence[re.Match[str]]) -> Iterator[Coverage]:
        """Most instructions are not covered, and one run of each task clears a whole group of those."""
        prompt = without(self._original, removed, self._plan.keep)
        if not (failed := self._always_failing(prompt)):
            yield from (Coverage(each[0], "uncovered") for each in removed)
        elif len(removed) > 1:
            yield from self._halving(removed[: len(removed) // 2])
            yield from self._halving(removed[len(removed) // 2 :])
        elif any(run.trial.crash for run in self._runner.runs(prompt, [failed[0].task])):
            yield Coverage(removed[0][0], "unclear")
        else:
            yield Coverage(removed[0][0], "covered", failed)

    def _always_failing(self, prompt: str) -> list[Check]:
        """One task's checks that fail in every repeat. Chance must not take an instruction off the list."""
        order = list(dict.fromkeys([*self._suspects, *self._tasks]))

        def failing(tasks: Sequence[str] = order) -> list[Check]:
            seen = tallies(self._runner.runs(prompt, tasks))
            return [check for check, t in seen.items() if check in self._steady and len(t.failures) == t.runs]

        while True:
            self._runner.run([prompt], order, repeats=1, until=failing)
            if not (tasks := [check.task for check in failing()][:1]):
                return []
            self._runner.run([prompt], tasks, until=lambda: not failing(tasks))
            if failed := failing(tasks):
                self._suspects += tasks
                return failed
