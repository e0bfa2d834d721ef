"""Checks that the data can be trusted, each saying what was seen and what to do."""

from dataclasses import replace

import numpy as np

from abplatform.analysis.results import Health
from abplatform.analysis.snapshot import MAX_UNPRICED_SHARE, Snapshot
from abplatform.analysis.wording import in_sentence, listed, percent
from abplatform.stats.ratio import RatioTest
from abplatform.stats.sample_ratio import is_mismatch
from abplatform.stats.sequential import Mask, boundary
from abplatform.store.measures import (
    CREDITS,
    UNITS,
    UNPRICED_ROWS,
    USAGE_ROWS,
    WITH_INPUT,
    WITH_OUTPUT,
    Measure,
)

# A stray unit is shown; more than this share of them is a fault of the set-up.
MAX_STRAY_SHARE = 0.01
LOST_USAGE_ALPHA = 0.001
UNCOUNTED_COST_ALPHA = 0.01


def sample_ratio(snapshot: Snapshot) -> Health:
    arms = snapshot.enrolling_arms
    weights = [snapshot.shares[name] for name in arms]
    planned = ":".join(f"{100 * weight / sum(weights):.3g}" for weight in weights)

    def counts(among: Mask) -> list[int]:
        return [int((snapshot.arm(name) & among).sum()) for name in arms]

    def shown(numbers: list[int]) -> str:
        return listed(f"{number:,} in {name}" for name, number in zip(arms, numbers, strict=True))

    exposed = [snapshot.size(name) for name in arms]
    with_usage = counts(snapshot.totals.per_unit(USAGE_ROWS) > 0)
    seen = f"Exposed {snapshot.units}: {shown(exposed)}; planned {planned}."
    if is_mismatch(exposed, weights):
        message = f"{seen} Chance cannot explain that. Look for exposures that one arm fails to send."
    elif is_mismatch(with_usage, weights) or any(_loses_usage(snapshot, name) for name in arms[1:]):
        message = f"{seen} Those with usage: {shown(with_usage)}. Look for events that one arm fails to send."
    else:
        return Health(check="sample_ratio", ok=True, message=seen)
    return Health(check="sample_ratio", ok=False, message=message, consequence="invalid")


def _loses_usage(snapshot: Snapshot, variant: str) -> bool:
    """Compare the arms' shares of exposed units that have usage, which shows a loss sooner than counts do."""
    sample = snapshot.sample_of(USAGE_ROWS, UNITS, variant)
    sample = replace(sample, y=np.sign(sample.y), history_y=np.sign(sample.history_y))
    alpha = LOST_USAGE_ALPHA / 2 / len(snapshot.run.plan.treatments)
    return abs(RatioTest(sample).z(1)) > boundary(alpha, sample.information)


def unpriced_calls(snapshot: Snapshot, arms: list[str]) -> Health:
    unpriced = {name: int(count) for name in arms if (count := snapshot.total(UNPRICED_ROWS, name))}
    if not unpriced:
        return Health(check="unpriced_calls", ok=True, message="Every model call has a cost.")
    seen = listed(
        f"{n:,} in {name} ({percent(snapshot.unpriced_share(name))})" for name, n in unpriced.items()
    )
    ok = all(snapshot.unpriced_share(name) <= MAX_UNPRICED_SHARE for name in unpriced)
    meaning = "Cost leaves them out." if ok else "Above 1%, an arm's cost is unknown."
    return Health(
        check="unpriced_calls",
        ok=ok,
        message=f"Calls with no known price: {seen}. {meaning} "
        "`abplatform usage --by model` names the models to add to prices.yaml.",
        consequence=None if ok else "blocks_ship",
    )


def uncounted_cost(snapshot: Snapshot, arms: list[str]) -> Health:
    """Cost that a metric cannot see must not pass for a saving."""
    run = snapshot.run
    problems = []
    if (share := snapshot.totals.sessionless_share) > MAX_STRAY_SHARE:
        problems.append(f"{percent(share)} of these users' cost names no session, so no arm counts it.")
    parts = [("The share of calls that report their output tokens", WITH_OUTPUT, WITH_INPUT)]
    for metric in dict.fromkeys((run.plan.primary, *snapshot.margins)):
        if (counted := snapshot.totals.ratios[metric].numerator).field == "credits" and not counted.where:
            parts.append((f"The share of cost that counts in {in_sentence(run, metric)}", counted, CREDITS))
    for what, part, whole in parts:
        if part in snapshot.totals.columns and any(
            _share_differs(snapshot, part, whole, arm) for arm in arms[1:]
        ):
            shares = (
                f"{percent(snapshot.total(part, a) / (snapshot.total(whole, a) or 1))} in {a}" for a in arms
            )
            problems.append(f"{what} differs: {listed(shares)}.")
    if not problems:
        return Health(check="uncounted_cost", ok=True, message="No arm has cost that the metrics miss.")
    message = f"{' '.join(problems)} Send every call with its session, its client and all its tokens."
    return Health(check="uncounted_cost", ok=False, message=message, consequence="blocks_ship")


def _share_differs(snapshot: Snapshot, part: Measure, whole: Measure, variant: str) -> bool:
    sample = snapshot.sample_of(part, whole, variant)
    return part != whole and abs(RatioTest(sample).z(1)) > boundary(
        UNCOUNTED_COST_ALPHA / 2, sample.information
    )


def two_variants(snapshot: Snapshot) -> Health:
    count = int(snapshot.totals.in_two_variants.sum())
    if not count:
        return Health(
            check="two_variants", ok=True, message=f"No {snapshot.run.plan.unit} was seen in two variants."
        )
    message = (
        f"{snapshot.units.capitalize()} seen in two variants: {count:,}. Each counts under its first. "
        "Check that every client uses the same id."
    )
    return _strays(snapshot, "two_variants", count, message)


def unknown_variants(snapshot: Snapshot, count: int, last_reason: str) -> Health:
    if not count:
        return Health(check="unknown_variants", ok=True, message="Every exposure named one of the variants.")
    message = f"Users exposed to a variant that the file does not have: {count:,}. The last: {last_reason}"
    return _strays(snapshot, "unknown_variants", count, message)


def _strays(snapshot: Snapshot, check: str, count: int, message: str) -> Health:
    many = count > MAX_STRAY_SHARE * len(snapshot.totals.variant)
    return Health(check=check, ok=False, message=message, consequence="blocks_ship" if many else None)
