"""The direct saving of a variant on benchmark tasks, from the ledger of each run."""

from collections.abc import Callable, Sequence
from statistics import fmean

import numpy as np

from abplatform.analysis.direct_saving import DirectSaving
from abplatform.analysis.explain.direct import ArmSavings, direct_saving
from abplatform.analysis.explain.why import cause_title
from abplatform.config.trials import Traced, Trial
from abplatform.ledger.causes import PARTS
from abplatform.ledger.savings import states_of
from abplatform.stats.ratio import Estimate
from abplatform.stats.sequential import Floats

Runs = Sequence[Sequence[Trial]]  # of each paired task


def direct_of(
    control: Runs, variant: Runs, whole: Estimate, *, is_only_treatment: bool
) -> DirectSaving | None:
    traced = [[[run.traced for run in runs if run.traced] for runs in arm] for arm in (control, variant)]
    if not (pairs := [pair for pair in zip(*traced, strict=True) if all(pair)]):
        return None
    old, new = (_Arm(tasks) for tasks in zip(*pairs, strict=True))
    name, cost, calls = variant[0][0].variant, old.cost.sum(), old.calls
    return direct_saving(
        # A saving that names no variant is its sender's own, or that of the only treatment.
        old.savings(name, *[None] * is_only_treatment, in_variant=False),
        new.savings(name, None, in_variant=True),
        whole=whole,
        calls=new.calls / calls - 1 if calls else None,
        parts={cause_title(part): (new.part(part) - old.part(part)) / cost for part in PARTS} if cost else {},
        paired=True,
    )


class _Arm:
    """Repeats are averaged, so that each array has one place for a task."""

    def __init__(self, tasks: Sequence[Sequence[Traced]]) -> None:
        self._tasks = tasks
        self.cost = self._means(lambda run: sum(run.parts.values()))
        self.calls = float(self._means(lambda run: run.model_calls).sum())

    def part(self, name: str) -> float:
        return float(self._means(lambda run: run.parts.get(name, 0)).sum())

    def savings(self, *variants: str | None, in_variant: bool) -> ArmSavings:
        applied, unapplied = states_of(in_variant=in_variant)

        def total(field: str, *states: str) -> Floats:
            return self._means(
                lambda run: sum(
                    getattr(each, field)
                    for each in run.savings
                    if each.variant in variants and each.state in states
                )
            )

        return ArmSavings(
            cost=self.cost,
            applied=total("credits", *applied),
            unapplied=total("credits", *unapplied),
            recoveries=self._means(lambda run: run.recoveries),
            tokens=float(total("tokens", *applied, *unapplied).sum()),
            unpriced_tokens=float(total("tokens", "unpriced").sum()),
        )

    def _means(self, value: Callable[[Traced], float]) -> Floats:
        return np.array([fmean(map(value, runs)) for runs in self._tasks])
