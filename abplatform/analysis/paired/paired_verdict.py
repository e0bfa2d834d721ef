"""The verdict on a variant that was run on the same tasks as its control."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from abplatform.analysis.comparison import ALPHA, units_to_judge_a_proportion
from abplatform.analysis.direct_saving import DirectSaving
from abplatform.analysis.explain.direct_wording import saving_checks
from abplatform.analysis.explained import NO_QUALITY, Check, Explained, Outline, Status, check, note
from abplatform.analysis.metric_result import GuardrailStatus
from abplatform.analysis.paired.paired_records import FailedCheck
from abplatform.analysis.wording import between, change, counted, gist, listed, percent
from abplatform.config.trials import Rules
from abplatform.stats.paired import MIN_TASKS, PairedTest


class RunCounts(NamedTuple):
    valid: int
    invalid: int


@dataclass(frozen=True)
class PairedVerdict:
    cost: PairedTest
    success: PairedTest
    rules: Rules
    alpha: float  # on each side, shared among the variants
    regressions: list[FailedCheck]
    unknown_costs: int
    unknown_outcomes: int
    harmed_groups: list[str]
    solved_only_by_control: int  # runs, where the variant solved none at all
    control_runs: RunCounts
    variant_runs: RunCounts
    direct: DirectSaving | None = None  # which decides nothing

    def decide(self) -> Explained:
        outline = self._decide()
        checks = [*outline.checklist, *saving_checks(self.direct)]
        theirs, ours = self.control_runs.invalid, self.variant_runs.invalid
        if left_out := theirs + ours:
            whose = f"{theirs:,} of control's and {ours:,} of the variant's"
            checks.append(note(f"this leaves out {counted(left_out, 'invalid run')}: {whose}"))
        return replace(outline, checklist=checks).explained()

    def _decide(self) -> Outline:
        estimate = self.cost.estimate(ALPHA)
        cost, in_short = change("cost per task", estimate), gist("cost per task", estimate)
        faults = list(self._faults())
        checks = [self._cost_check(cost), self._success_check(), *faults]
        if harm := self._harm(cost):
            if not any(harm in each.text.lower() for each in checks):
                checks.insert(0, check("guardrail", "failed", harm))
            fix = "Fix the variant, and run the benchmark again."
            return Outline(
                "do_not_ship", f"Do not ship: {harm.partition(' (')[0]}", checks, fix, f"Do not ship: {harm}"
            )
        if not len(self.cost.control):
            fix = "Check that both arms run the same tasks, report their usage, and use priced models."
            return Outline("invalid", "Invalid: no task has a known cost in both arms", checks, fix)
        if self._cost_passes and self.guardrail != "open" and not faults:
            lead, guarded = (
                "Ship to an online test",
                ", and success is inside its margin" * bool(self.guardrail),
            )
            if self.rules.cost_margin is not None:
                in_short = "cost per task is inside its margin"
                checks.append(note("its goal is only to do no harm, so no saving is claimed"))
            online = "Test it on real work: give its experiment's file a `start`."
            return Outline("ship", f"{lead}: {in_short}", checks, online, f"{lead}: {cost}{guarded}")
        if faults:
            headline = f"Inconclusive: {in_short}, but some runs cannot be counted"
        elif self._cost_passes:
            headline = f"Inconclusive: {in_short}, but success is not shown to be safe"
        elif (estimate.low or 0) < 0 < (estimate.high or 0):
            headline = f"Too noisy to tell: {between('cost per task', estimate)}"
        else:
            headline = f"Inconclusive: {in_short}"
        words = {"cost_per_task": "cost", "task_success_rate": "success"}
        needed = [f"{count:,} tasks would settle {words[name]}" for name, count in self.tasks_needed.items()]
        next_step = "Fix the runs that cannot be counted" if faults else "Run it on more tasks"
        next_step += (
            f"{', then add tasks' * bool(faults)}: if these estimates hold, about {listed(needed)}."
            if needed
            else "."
        )
        return Outline("inconclusive", headline, checks, next_step, f"Inconclusive: {cost}")

    def _cost_check(self, cost: str) -> Check:
        status: Status = "met" if self._cost_passes else "failed" if self._cost_fails else "open"
        if status == "open" and self.rules.cost_margin is not None:
            cost += f", and not shown to be inside its {percent(self.rules.cost_margin)} margin"
        return check("primary", status if len(self.cost.control) else "unknown", cost, "cost_per_task")

    def _success_check(self) -> Check:
        margin, metric = f"its {percent(self.rules.success_margin or 0)} margin", "task_success_rate"
        moved = change("success", self.success.estimate(ALPHA))
        match self.guardrail:
            case "inside":
                return check("guardrail", "met", f"success is inside {margin}", metric)
            case "open":
                return check(
                    "guardrail", "open", f"on these tasks, success is not shown to be inside {margin}", metric
                )
            case "breached":
                return check("guardrail", "failed", f"{moved}, beyond {margin}", metric)
        return note(moved if len(self.success.control) else NO_QUALITY)

    def _faults(self) -> Iterator[Check]:
        gaps = {
            "cost": self.unknown_costs,
            "outcome": self.unknown_outcomes * bool(len(self.success.control)),
        }
        for what, count in gaps.items():
            if count:
                yield check(
                    "health", "unknown", f"note that the {what} of {counted(count, 'run')} is unknown"
                )
        if self._may_cause_invalid_runs:
            yield check(
                "health", "failed", "it has more invalid runs than chance explains, so it may cause them"
            )

    @property
    def guardrail(self) -> GuardrailStatus | None:
        margin, test = self.rules.success_margin, self.success
        if margin is None or not len(test.control):
            return None
        if test.t(1 - margin) < -test.boundary(self.alpha):
            return "breached"
        is_inside = len(test.control) >= self._fewest_tasks and test.t(1 - margin) > test.boundary(ALPHA)
        return "inside" if is_inside else "open"

    @property
    def tasks_needed(self) -> dict[str, int]:
        """To tell each open metric from its limit, on whichever side it now seems to be."""
        needed = {}
        if not self._cost_passes and (count := self.cost.tasks_needed(self._cost_limit, self.alpha)):
            needed["cost_per_task"] = count
        limit = 1 - (self.rules.success_margin or 0)
        if self.guardrail == "open" and (count := self.success.tasks_needed(limit, ALPHA)):
            needed["task_success_rate"] = max(count, self._fewest_tasks)
        step = {name: 10 ** max(len(str(count)) - 2, 0) for name, count in needed.items()}
        return {name: math.ceil(count / step[name]) * step[name] for name, count in needed.items()}

    def _harm(self, cost: str) -> str | None:
        if self.regressions:
            first, more = self.regressions[0], len(self.regressions) - 1
            others = f", and {more:,} more" if more else ""
            return f"it fails a behaviour check that control passes ({first.task}: {first.expected}{others})"
        if self.guardrail == "breached":
            moved = change("success", self.success.estimate(ALPHA))
            return f"{moved}, beyond its {percent(self.rules.success_margin or 0)} margin"
        if len(self.success.control) < MIN_TASKS <= self.solved_only_by_control:
            return f"it solved nothing, where control solved {counted(self.solved_only_by_control, 'run')}"
        if self._cost_fails:
            return cost
        return f"it does harm on {listed(self.harmed_groups)}" if self.harmed_groups else None

    @property
    def _may_cause_invalid_runs(self) -> bool:
        if not self.variant_runs.invalid:
            return False
        from scipy.stats import fisher_exact  # slow to import

        return bool(
            fisher_exact([self.control_runs, self.variant_runs], alternative="greater").pvalue < ALPHA
        )

    @property
    def _cost_limit(self) -> float:
        return 1 + (self.rules.cost_margin or 0)

    @property
    def _cost_passes(self) -> bool:
        return self.cost.t(self._cost_limit) < -self.cost.boundary(self.alpha)

    @property
    def _cost_fails(self) -> bool:
        return self.cost.t(self._cost_limit) > self.cost.boundary(self.alpha)

    @property
    def _fewest_tasks(self) -> int:
        return units_to_judge_a_proportion(self.rules.success_margin or 0) or MIN_TASKS
