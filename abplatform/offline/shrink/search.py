"""The loop: ask for a candidate, run it, feed its failures back, and confirm the shortest that passes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from abplatform.config.tasks import Task
from abplatform.errors import InputError
from abplatform.offline.shrink import judging, prompt
from abplatform.offline.shrink.coverage import Coverage, CoverageTest
from abplatform.offline.shrink.dialogue import Candidate, candidate_in, request
from abplatform.offline.shrink.journal import Entry, Journal, Reply
from abplatform.offline.shrink.judging import Break, Change
from abplatform.offline.shrink.model import Model, unpriced
from abplatform.offline.shrink.plan import Halted, ShrinkPlan
from abplatform.offline.shrink.runner import Harness, Runner

Progress = Callable[[str, int, float], None]  # what is being done, runs begun, credits spent


@dataclass
class Outcome:
    """It fills as the search goes on, so that a halted search has something to show."""

    original: str
    tasks: Sequence[str]
    held_out: Sequence[str]
    simulated: bool = False
    candidates: list[Candidate] = field(default_factory=list)
    ended_by_budget: bool = False
    finalist: str | None = None
    rejection: str | None = None  # by the held-out tasks
    winner: str | None = None
    cost: Change | None = None  # in credits, on the held-out tasks, which took no part in the choice
    input_tokens: Change | None = None
    coverage: Sequence[Coverage] = ()
    unsteady: Sequence[Break] = ()  # checks that the original or the winner has failed
    unconfirmed: Sequence[str] = ()  # behaviour checks that no held-out task has
    earlier_rejections: int = 0
    halted_because: str | None = None
    runs: int = 0
    credits: float = 0.0
    unknown_charges: int = 0
    written: Sequence[Path] = ()


class Search:
    def __init__(
        self,
        plan: ShrinkPlan,
        outcome: Outcome,
        tasks: Mapping[str, Task],
        journal: Journal,
        model: Model,
        harness: Harness,
        progress: Progress,
    ) -> None:
        self._plan, self._found, self._journal, self._model = plan, outcome, journal, model
        self._original, self._progress, self._doing = outcome.original, progress, ""
        self._tasks = {name: tasks[name] for name in outcome.tasks}
        checked = [
            {n for name in side for n in tasks[name].expect} for side in (outcome.tasks, outcome.held_out)
        ]
        outcome.unconfirmed = sorted(checked[0] - checked[1])
        self._runner = Runner(plan, journal, harness, lambda: self._say(self._doing))
        self._suspects: list[str] = []  # tasks that have rejected a prompt, which run first

    def run(self) -> None:
        found, journal = self._found, self._journal
        try:
            self._reply(0)  # first, so that a wrong address or key shows before any run is paid for
            self._run_the_original()
            self._search()
            if found.finalist:
                self._confirm(found.finalist)
            if found.winner:
                self._say("Testing which instructions the checks cover")
                test = CoverageTest(self._plan, self._original, [*found.tasks, *found.held_out], self._runner)
                found.coverage, found.halted_because = test.of(found.winner)
        except Halted as halt:
            found.halted_because = str(halt)
        except KeyboardInterrupt:
            found.halted_because = "Interrupted."
        before, after = (
            judging.tallies(self._runner.runs(text, [*found.tasks, *found.held_out]))
            for text in (self._original, found.winner or self._original)
        )
        found.unsteady = [
            Break(check, after[check], tally)
            for check, tally in before.items()
            if tally.failures or after[check].failures
        ]
        found.runs, found.credits = journal.runs_begun, journal.credits
        found.unknown_charges = sum(not charge.is_whole for charge in journal.charges.values())
        found.earlier_rejections = journal.earlier_rejections

    def _say(self, doing: str) -> None:
        self._doing = doing
        self._progress(doing, self._journal.runs_begun, self._journal.credits)

    def _run_the_original(self) -> None:
        self._say("Running the original")
        for repeats in (1, self._plan.repeats):  # a harness that cannot work is not repeated
            self._runner.run([self._original], self._found.tasks, repeats=repeats)
            runs = self._runner.runs(self._original, self._found.tasks)
            crashes = [run.trial.crash for run in runs]
            if all(crashes) or (repeats == self._plan.repeats and not judging.steady_checks(runs)):
                check, tally = next(iter(judging.tallies(runs).items()))
                raise InputError(
                    f"No check passes every time with the original prompt ({check}: {tally.failures[0]}). "
                    "Fix the command or the tasks, and pass --fresh. --logs FOLDER keeps each run's output."
                )
        self._say("Running an empty prompt")
        if not self._breaks(
            prompt.without(self._original, prompt.instructions(self._original), self._plan.keep)
        ):
            raise InputError(
                "No check fails even with an empty prompt, so the checks cannot tell a safe candidate from "
                f"a harmful one. Have the harness read the prompt from the flag {self._plan.key}, or pass "
                "--as-file. If it does, add a check for what the prompt is there for. Then pass --fresh."
            )

    def _search(self) -> None:
        found, journal, best = self._found, self._journal, None
        everything = len(found.tasks) + len(found.held_out)
        # One more candidate, the confirmation, and a start on coverage.
        needed = (everything + len(found.held_out)) * self._plan.repeats + 2 * everything
        while (number := len(found.candidates)) < len(journal.replies) or (
            number < self._plan.candidates and journal.finalist is None
        ):
            if best and number == len(journal.replies) and not self._runner.can_afford(needed):
                found.ended_by_budget = True
                break
            found.candidates.append(candidate := self._tried(self._reply(number), best))
            best = best if candidate.fault else candidate.text
        if best and journal.finalist is None:
            journal.add(Entry(finalist=best))
        found.finalist = journal.finalist

    def _reply(self, number: int) -> Reply:
        if number == len(self._journal.replies):
            if halt := self._runner.why_no_more_can_be_spent():
                raise halt
            self._say(f"Asking for candidate {number + 1}")
            asked = request(self._original, self._found.candidates, self._tasks, self._plan.keep)
            self._model.ask(asked, self._journal)
        reply = self._journal.replies[number]
        if not self._journal.charges[reply.charge].is_whole:
            if (credits := self._model.credits(reply)) is not None:
                self._journal.charge(reply.charge, credits, is_whole=True)
            elif self._plan.budget_credits is not None:
                raise unpriced(str(reply.calls[0]["model"]))
        return reply

    def _tried(self, reply: Reply, best: str | None) -> Candidate:
        text = None if reply.is_cut_off else candidate_in(reply.text, self._original)
        if not text:
            return Candidate("", "the reply was cut off" if text is None else "the reply held no prompt")
        if prompt.size(text) >= prompt.size(best or self._original):
            return Candidate(text, f"it is no shorter than {'the best so far' if best else 'the original'}")
        if any(each.was_run and each.text.split() == text.split() for each in self._found.candidates):
            return Candidate(text, "it repeats an earlier attempt")  # which gets no second chance
        if fault := prompt.fault_of(text, self._original, self._plan.keep):
            return Candidate(text, fault)
        self._say(f"Running candidate {len(self._found.candidates) + 1}")
        broken = self._breaks(text)
        before, after = (self._runner.runs(each, self._found.tasks) for each in (self._original, text))
        return Candidate(text, judging.fault_of(before, after), broken, was_run=True)

    def _breaks(self, text: str) -> list[Break]:
        """No more runs are paid for once a check is broken."""
        tasks = list(dict.fromkeys([*self._suspects, *self._found.tasks]))
        before = self._runner.runs(self._original, tasks)

        def broken(*, so_far: bool = False) -> list[Break]:
            return judging.breaks(before, self._runner.runs(text, tasks), so_far=so_far)

        self._runner.run([text], tasks, until=lambda: broken(so_far=True))
        self._suspects += [each.check.task for each in broken()]
        return broken()

    def _confirm(self, finalist: str) -> None:
        """Once, for one candidate. Trying the runner-up would make these tasks part of the search."""
        found = self._found
        self._say("Confirming on the held-out tasks")
        self._runner.run([self._original, finalist], found.held_out)
        before = self._runner.runs(self._original, [*found.tasks, *found.held_out])  # all show what is flaky
        after = self._runner.runs(finalist, found.held_out)
        found.rejection = judging.fault_of(before, after)
        if not any(check.task in found.held_out for check in judging.steady_checks(before)):
            found.rejection = "the original passes none of their checks every time, so they confirm nothing"
        if not found.rejection:
            found.winner = finalist
            found.cost = judging.cost_change(before, after)
            found.input_tokens = judging.token_change(before, after)
        elif not self._journal.was_rejected:
            self._journal.add(Entry(rejected=True))
