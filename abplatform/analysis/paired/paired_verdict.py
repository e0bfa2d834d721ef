"""The verdict on a variant that was run on the same tasks as its control."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from abplatform.analysis.comparison import ALPHA, units_to_judge_a_proportion
from abplatform.analysis.metric_result import GuardrailStatus, Verdict
from abplatform.analysis.paired.paired_records import FailedCheck
from abplatform.analysis.wording import change, counted, listed, percent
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
    lost_saving: str | None = None  # a clause, which decides nothing

    def decide(self) -> tuple[Verdict, str]:
        verdict, summary = self._decide()
        if self.lost_saving:
            summary = f"{summary.removesuffix('.')}; {self.lost_saving}."
        if left_out := self.control_runs.invalid + self.variant_runs.invalid:
            summary += (
                f" This leaves out {counted(left_out, 'invalid run')}: {self.control_runs.invalid:,} of "
                f"control's and {self.variant_runs.invalid:,} of the variant's."
            )
        return verdict, summary

    def _decide(self) -> tuple[Verdict, str]:
        cost = change("cost per task", self.cost.estimate(ALPHA))
        if harm := self._harm(cost):
            return "do_not_ship", f"Do not ship: {harm}."
        if not len(self.cost.control):
            return "invalid", "Invalid: no task has a known cost in both arms."
        measured = len(self.success.control) > 0
        gaps = {"cost": self.unknown_costs, "outcome": self.unknown_outcomes * measured}
        clauses = [
            f"the {what} of {counted(count, 'run')} is unknown" for what, count in gaps.items() if count
        ]
        if self.guardrail == "open":
            clauses.append(
                f"success is not shown to be inside its {percent(self.rules.success_margin or 0)} margin"
            )
        if self._may_cause_invalid_runs:
            clauses.append("it has more invalid runs than chance explains, so it may cause them")
        quality = [] if measured else ["quality not measured"]
        if self._cost_passes and not clauses:
            guarded = ", and success is inside its margin" if self.guardrail else ""
            no_claim = ["no saving is claimed"] * (self.rules.cost_margin is not None)
            return "ship", "; ".join([f"Ship to an online test: {cost}{guarded}", *no_claim, *quality]) + "."
        if self.rules.cost_margin is not None and not self._cost_passes:
            cost += f", and not shown to be inside its {percent(self.rules.cost_margin)} margin"
        words = {"cost_per_task": "cost", "task_success_rate": "success"}
        if needed := [
            f"{count:,} tasks would settle {words[name]}" for name, count in self.tasks_needed.items()
        ]:
            clauses.append(f"if these estimates hold, about {listed(needed)}")
        return "inconclusive", "; ".join([f"Inconclusive: {cost}", *clauses, *quality]) + "."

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
            return f"it solved nothing, where control solved {self.solved_only_by_control:,} runs"
        if self.cost.t(self._cost_limit) > self.cost.boundary(self.alpha):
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
    def _fewest_tasks(self) -> int:
        return units_to_judge_a_proportion(self.rules.success_margin or 0) or MIN_TASKS
