"""Whether the kill switch can test each guardrail."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from abplatform import clock
from abplatform.analysis.decide.duration import immature
from abplatform.analysis.decide.guardrail import (
    FALSE_STOP_RATE,
    UNPRICED_TIMES_VARIANT,
    Guardrail,
    unpriced_call_price,
)
from abplatform.analysis.results import Health
from abplatform.analysis.snapshot import Snapshot
from abplatform.analysis.wording import figure, in_sentence, listed, percent
from abplatform.stats.harm import USERS_LEFT_OUT
from abplatform.stats.ratio import MIN_UNITS
from abplatform.store.totals.measures import USAGE_ROWS


class _Gap(NamedTuple):
    state: str
    why: str
    is_fault: bool = False


def guardrail_tests(snapshot: Snapshot, arms: list[str]) -> Health:
    """What is usual in a run's first hour, or with a default that nobody reports, is said and passes."""
    run, totals, snapshot = snapshot.run, snapshot.totals, snapshot.with_unfinished_days()
    under_way = (totals.per_unit(USAGE_ROWS) > 0) & (totals.exposed_at <= snapshot.as_of - clock.HOUR)
    metrics: dict[_Gap, dict[str, None]] = {}
    for variant in arms[1:]:
        is_due = min(np.count_nonzero(under_way & snapshot.arm(a)) for a in (arms[0], variant)) >= MIN_UNITS
        for metric in run.plan.margins:
            for gap in _gaps(Guardrail(snapshot, metric, variant), is_due=bool(is_due)):
                metrics.setdefault(gap, {})[in_sentence(run, metric)] = None
    said = [
        f"The kill switch's test of {listed(names)} is {gap.state}: {gap.why}."
        for gap, names in metrics.items()
    ]
    return Health(
        check="guardrail_tests",
        ok=not any(gap.is_fault for gap in metrics),
        message=" ".join(said) or "No guardrail's test is suspended.",
    )


def _gaps(guardrail: Guardrail, *, is_due: bool) -> Iterator[_Gap]:
    snapshot, metric, variant = guardrail.snapshot, guardrail.metric, guardrail.variant
    if metric not in snapshot.margins:
        yield _Gap(
            "off", f"a default guardrail applies only once {snapshot.control} has sent events that measure it"
        )
        return
    if reason := immature(snapshot, metric):
        yield _Gap("not yet possible", reason)
        return
    for arm in (snapshot.control, variant):
        if not snapshot.has_reported(metric, arm):
            yield _Gap("suspended", snapshot.why_unknown(metric, arm) or "", is_due)
            return
    totals, compared = snapshot.totals, snapshot.arm(variant) | snapshot.arm(snapshot.control)
    y, x = (totals.per_unit(measure) for measure in totals.ratios[metric][:2])
    if np.count_nonzero(np.bincount(totals.user, compared & (x > 0))) <= USERS_LEFT_OUT:
        yield _Gap("suspended", f"it needs events from more than {USERS_LEFT_OUT} users", is_due)
    elif is_due and y.min() < 0 and not guardrail.tests(0, FALSE_STOP_RATE):
        yield _Gap("suspended", f"the total of {snapshot.control} is below 0", is_fault=True)
    if snapshot.run.metrics[metric].uses_credits:
        yield from _unpriced(snapshot, variant, is_due=is_due)
    if (compared & ~snapshot.tested()).any():
        state = "limited to gross harm" if guardrail.has_gross_tests else "suspended"
        yield _Gap(
            f"{state} for {snapshot.units} under an hour old",
            "a faster variant would look worse in them only because it has done more so far",
        )
    if guardrail.is_in_progress:
        yield _Gap(
            "limited to the cost of each call and task",
            f"{snapshot.control} has much unfinished work, so a faster variant would seem to cost more",
        )


def _unpriced(snapshot: Snapshot, variant: str, *, is_due: bool) -> Iterator[_Gap]:
    for arm, fatal_share in ((snapshot.control, 1 / UNPRICED_TIMES_VARIANT), (variant, 0.9)):
        if share := snapshot.unpriced_share(arm):
            counted_as = (
                "free" if arm == variant else f"{figure(unpriced_call_price(snapshot, variant))} credits each"
            )
            why = f"{percent(share)} of the calls of {arm} have no price, and count as {counted_as}"
            is_fatal = share >= fatal_share
            yield _Gap("all but suspended" if is_fatal else "weakened", why, is_fatal and is_due)
