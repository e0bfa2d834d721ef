"""Why cost moved."""

import math
from collections import Counter
from itertools import pairwise

from abplatform.analysis.comparison import Comparison
from abplatform.analysis.results import CostPart, Why
from abplatform.analysis.snapshot import Snapshot
from abplatform.analysis.wording import percent, signed_percent
from abplatform.ledger.causes import CACHE_REBUILT, PARTS, SUBAGENTS, UNATTRIBUTED, UTILITY
from abplatform.stats.ratio import RatioTest
from abplatform.store.totals.measures import CALL_CREDITS, CALLS, CREDITS, CREDITS_BY_KIND, TASKS

MODELS_SHOWN = 8
_TITLES = {SUBAGENTS: "sub-agents", CACHE_REBUILT: "rebuilt cache", UTILITY: "utility calls"}


def why_cost_moved(comparison: Comparison) -> Why | None:
    """Four splits of the plain change in cost. The parts of each add up to it."""
    snapshot, metric = comparison.snapshot, comparison.run.plan.unit.cost_metric
    if comparison.why_unknown(metric):
        return None
    arms, basis = (snapshot.control, comparison.variant), snapshot.totals.ratios[metric].denominator
    sizes = [snapshot.total(basis, arm) for arm in arms]
    before, after = (snapshot.total(CREDITS, arm) / size for arm, size in zip(arms, sizes, strict=True))
    if not before:
        return None

    def parts(credits: list[Counter[str]]) -> list[CostPart]:
        names = [name for name, amount in (credits[0] + credits[1]).most_common() if amount > 1e-9]
        rates = {name: (credits[0][name] / sizes[0], credits[1][name] / sizes[1]) for name in names}
        return [
            CostPart(name=name, control=old, variant=new, part=(new - old) / before)
            for name, (old, new) in rates.items()
        ]

    by_model, by_kind = zip(*(_credits_by_model_and_kind(snapshot, arm) for arm in arms), strict=True)
    shown = dict((by_model[0] + by_model[1]).most_common(MODELS_SHOWN))
    for credits in by_model:
        credits["other models"] += sum(credits.pop(name) for name in list(credits) if name not in shown)
    return Why(
        metric=metric,
        change=after / before - 1,
        factors=_factors(comparison, sizes, after / before),
        models=parts(list(by_model)),
        token_kinds=parts(list(by_kind)),
        ledger=parts(_credits_by_cause(snapshot, arms)),
    )


def _factors(comparison: Comparison, sizes: list[float], ratio: float) -> list[CostPart]:
    snapshot = comparison.snapshot
    arms = (snapshot.control, comparison.variant)
    tasks, calls, credits = (
        [snapshot.total(measure, arm) for arm in arms] for measure in (TASKS, CALLS, CREDITS)
    )
    if (
        not all(calls)
        or not ratio
        or any(
            abs(snapshot.total(CALL_CREDITS, arm) - c) > 1e-6 for arm, c in zip(arms, credits, strict=True)
        )
    ):
        return []  # daily totals hide the calls
    basis = comparison.run.plan.unit.cost_basis
    chain = [
        (basis, basis, sizes),
        ("tasks", "task", tasks),
        ("model calls", "call", calls),
        ("cost", "", credits),
    ]
    # The logarithmic mean turns a product of changes into a sum with nothing left over.
    weight = (ratio - 1) / math.log(ratio) if abs(ratio - 1) > 1e-12 else 1.0
    factors = []
    for (_, per, below), (what, _, above) in pairwise(link for link in chain if all(link[2])):
        old, new = (a / b for a, b in zip(above, below, strict=True))
        factors.append(
            CostPart(name=f"{what} per {per}", control=old, variant=new, part=weight * math.log(new / old))
        )
    return factors


def _credits_by_model_and_kind(snapshot: Snapshot, arm: str) -> tuple[Counter[str], Counter[str]]:
    totals, units = snapshot.totals, snapshot.arm(arm)
    by_model = {name or "no model named": cost for name, cost in totals.by_model(CREDITS, units).items()}
    by_kind = {
        kind.replace("_", " "): sum(totals.by_model(cost, units).values())
        for kind, cost in CREDITS_BY_KIND.items()
    }
    by_kind["not split by tokens"] = sum(by_model.values()) - sum(by_kind.values())
    return Counter(by_model), Counter(by_kind)


def _credits_by_cause(snapshot: Snapshot, arms: tuple[str, str]) -> list[Counter[str]]:
    credits = {part: snapshot.totals.ledger.credits(part) for part in PARTS}
    if not any(credits[part].any() for part in PARTS if part != UNATTRIBUTED):
        credits = {}
    return [
        Counter({cause_title(part): each @ snapshot.arm(arm) for part, each in credits.items()})
        for arm in arms
    ]


def cause_title(part: str) -> str:
    return _TITLES.get(part, part.replace("_", " "))


def local_metric_trap(comparison: Comparison) -> str | None:
    """Cheaper calls, and so many more of them that the task costs more."""
    if (
        comparison.why_unknown("credits_per_task")
        or comparison.gain("model_calls_per_task") >= -comparison.boundary()
    ):
        return None
    per_call = (
        RatioTest(comparison.snapshot.sample_of(CALL_CREDITS, CALLS, comparison.variant))
        .estimate(comparison.boundary())
        .effect
    )
    calls, per_task = (
        comparison.estimate(metric).effect for metric in ("model_calls_per_task", "credits_per_task")
    )
    if per_call is None or calls is None or per_task is None or not per_call <= -0.01 < 0 <= per_task:
        return None
    return (
        f"each call is {percent(per_call)} cheaper, but tasks take {percent(calls)} more calls: "
        f"{signed_percent(per_task)} per task"
    )
