"""Look for the harm that stops a variant."""

import math
from dataclasses import asdict, dataclass
from typing import NamedTuple

import numpy as np
from pydantic import JsonValue

from abplatform import clock
from abplatform.analysis.decide.guardrail import Guardrail, Outcome
from abplatform.analysis.health.enrolment import sample_ratio
from abplatform.analysis.snapshot import Snapshot
from abplatform.analysis.wording import (
    counted,
    dollars,
    higher_or_lower,
    in_headline,
    in_sentence,
    percent,
    value_of,
)
from abplatform.stats.harm import HarmTest, Whose
from abplatform.stats.ratio import RatioTest
from abplatform.store.totals.measures import CREDITS, Measure


@dataclass(frozen=True)
class Breach:
    metric: str
    margin: float
    value: float
    control_value: float
    alpha_per_test: float
    tests: list[HarmTest]
    whose: Whose  # the test that fired
    effect: float | None  # the relative change that it saw
    is_repriced: bool  # the two values are then at the latest prices
    headline: str


@dataclass(frozen=True)
class PastLimit:
    limits: dict[str, float]
    users_above: int
    control_users_above: int
    headline: str


@dataclass(frozen=True)
class Circumstances:
    units: int
    control_units: int
    sample_ratio_alarm: str | None
    credits_per_day: float | None
    extra_credits_per_day: float | None
    cost: str  # those two, as a sentence


class Harm(NamedTuple):
    reason: str
    finding: Breach | PastLimit
    circumstances: Circumstances

    @property
    def metric(self) -> str | None:
        return self.finding.metric if isinstance(self.finding, Breach) else None

    @property
    def evidence(self) -> dict[str, JsonValue]:
        """As it is stored with a stop, and sent to webhooks."""
        return asdict(self.finding) | asdict(self.circumstances)


def find_harm(snapshot: Snapshot, variant: str) -> list[Harm]:
    """A limit that the variant is past, and the guardrails that it is beyond, the strongest first."""
    snapshot = snapshot.with_unfinished_days()
    shown = {
        m: outcome for m in snapshot.margins if (outcome := Guardrail(snapshot, m, variant).shown_harm())
    }
    in_order = sorted(shown, key=lambda metric: -max(test.z / test.boundary for test in shown[metric].tests))
    found: list[tuple[str, Breach | PastLimit]] = [
        *_past_the_limit(snapshot, variant),
        *(_breach(snapshot, metric, variant, shown[metric]) for metric in in_order),
    ]
    if not found:
        return []
    circumstances = _circumstances(snapshot, variant)
    caveat = ", though the arms did not fill as planned either" if circumstances.sample_ratio_alarm else ""
    return [Harm(reason + caveat, finding, circumstances) for reason, finding in found]


def is_repriced(snapshot: Snapshot, metric: str, arm: str) -> bool:
    """Whether a change of price sets the arm's tests apart from its bill."""
    return bool(snapshot.totals.prices.changes) and not all(
        math.isclose(_latest(snapshot, measure, arm), snapshot.total(measure, arm))
        for measure in snapshot.totals.ratios[metric][:2]
    )


def _latest(snapshot: Snapshot, measure: Measure, arm: str) -> float:
    return float(snapshot.totals.at_latest_prices(measure).compress(snapshot.arm(arm)).sum())


def _past_the_limit(snapshot: Snapshot, variant: str) -> list[tuple[str, PastLimit]]:
    if (limits := snapshot.run.plan.limits) is None:
        return []
    totals = snapshot.totals
    above = np.zeros(len(totals.user), dtype=bool)
    above[totals.session_credits.unit[totals.session_credits.values > limits.session_credits]] = True
    users, in_control = (
        len(np.unique(totals.user[above & snapshot.arm(arm)])) for arm in (variant, snapshot.control)
    )
    # What control would show if it were as large as the variant. One user is not scaled up.
    scale = snapshot.shares[variant] / snapshot.shares[snapshot.control]
    if not users > limits.users >= min(in_control * scale, 1 + (in_control - 1) * scale):
        return []
    headline = f"{counted(users, 'user')} had a session that cost over {dollars(limits.session_credits)}"
    reason = (
        f"{headline}, which is past the limit of {counted(limits.users, 'user')} (control has {in_control:,})"
    )
    return [(reason, PastLimit(limits.model_dump(), users, in_control, headline))]


def _breach(snapshot: Snapshot, metric: str, variant: str, outcome: Outcome) -> tuple[str, Breach]:
    numerator, denominator, _ = snapshot.totals.ratios[metric]
    arms = (variant, snapshot.control)
    value, control_value = (_latest(snapshot, numerator, a) / _latest(snapshot, denominator, a) for a in arms)
    run, margin = snapshot.run, snapshot.margins[metric]
    repriced, effect = (
        any(is_repriced(snapshot, metric, arm) for arm in arms),
        Guardrail(snapshot, metric, variant).size(outcome),
    )
    beyond = f"worse by {'far ' * outcome.is_gross}more than its {percent(margin)} margin"
    if effect is None:  # as where one arm's value is 0
        ours, theirs = (value_of(run, metric, each) for each in (value, control_value))
        moved = f"is {ours} overall{' at the latest prices' * repriced}, against control's {theirs}"
    else:
        whose = {
            "total": "",
            "average_user": " for the average user",
            "typical_unit": f" for the typical {run.plan.unit.noun}",
        }
        moved = f"is {higher_or_lower(effect)}{whose[outcome.whose]}"
    headline = f"{in_headline(run, metric)} {moved}"
    return f"{in_sentence(run, metric)} {moved}, which is {beyond}", Breach(
        metric,
        margin,
        value,
        control_value,
        outcome.alpha,
        outcome.tests,
        outcome.whose,
        effect,
        repriced,
        headline,
    )


def _circumstances(snapshot: Snapshot, variant: str) -> Circumstances:
    metric, ratio_check = snapshot.run.plan.unit.cost_metric, sample_ratio(snapshot)
    per_day, extra, words = None, None, "Its cost is unknown"
    if not snapshot.why_unknown(metric, variant):
        span = (snapshot.last_event or 0) - snapshot.totals.exposed_at[snapshot.arm(variant)].min()
        # A first few hours are not scaled up to a day: they may hold all of its work.
        per_day = float(_latest(snapshot, CREDITS, variant) / max(span / clock.DAY, 1))
        words = f"It was costing {dollars(per_day)} a day"
        effect = RatioTest(snapshot.sample(metric, variant)).estimate(1.96).effect
        if effect is not None and not snapshot.why_unknown(metric, snapshot.control):
            extra = per_day * effect / (1 + effect)
            words += (
                f", about {dollars(abs(extra))} {'more' if extra > 0 else 'less'} than the control would have"
            )
    return Circumstances(
        units=snapshot.size(variant),
        control_units=snapshot.size(snapshot.control),
        sample_ratio_alarm=None if ratio_check.ok else ratio_check.message,
        credits_per_day=per_day,
        extra_credits_per_day=extra,
        cost=f"{words}.",
    )
