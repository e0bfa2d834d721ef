"""Look for the harm that stops a variant."""

from dataclasses import asdict, dataclass
from typing import Any

from abplatform.analysis import health
from abplatform.analysis.snapshot import MAX_UNPRICED_SHARE, Snapshot
from abplatform.analysis.wording import figure, in_sentence, percent
from abplatform.stats.harm import TESTS_PER_GUARDRAIL, HarmTest, harm_tests
from abplatform.store.measures import UNPRICED_ROWS, USAGE_ROWS

FALSE_STOP_RATE = 0.05


@dataclass(frozen=True)
class Harm:
    metric: str
    reason: str
    evidence: dict[str, Any]


def harm_sign(snapshot: Snapshot, metric: str) -> int:
    return 1 if snapshot.run.metrics[metric].better == "lower" else -1


def find_harm(snapshot: Snapshot, variant: str) -> list[Harm]:
    """The guardrails that the variant is shown to be beyond, the strongest evidence first."""
    tests = len(snapshot.margins) * len(snapshot.run.plan.treatments) * TESTS_PER_GUARDRAIL
    found = []
    for metric, margin in snapshot.margins.items():
        if not _is_testable(snapshot, metric, variant):
            continue
        alpha = FALSE_STOP_RATE / tests
        sample = snapshot.sample(metric, variant)
        outcomes = harm_tests(sample, margin=margin, harm_sign=harm_sign(snapshot, metric), alpha=alpha)
        if passed := [test for test in outcomes if test.shows_harm]:
            strength = max(test.z / test.boundary for test in passed)
            found.append((strength, _describe(snapshot, metric, variant, outcomes, alpha)))
    return [harm for _, harm in sorted(found, key=lambda pair: -pair[0])]


def _is_testable(snapshot: Snapshot, metric: str, variant: str) -> bool:
    if not (snapshot.has_reported(metric, variant) and snapshot.has_reported(metric, snapshot.control)):
        return False
    if not snapshot.run.metrics[metric].uses_credits:
        return True
    # Unpriced calls make an arm look cheap. In the variant that can only hide harm; in control it
    # would invent some. One unit's unpriced calls must not switch the guardrail off, though.
    cheap_arm = snapshot.control if harm_sign(snapshot, metric) > 0 else variant
    unpriced, calls = (
        snapshot.totals.per_unit(m)[snapshot.arm(cheap_arm)] for m in (UNPRICED_ROWS, USAGE_ROWS)
    )
    worst = unpriced.argmax()
    return bool(unpriced.sum() - unpriced[worst] <= MAX_UNPRICED_SHARE * (calls.sum() - calls[worst]))


def _describe(snapshot: Snapshot, metric: str, variant: str, tests: list[HarmTest], alpha: float) -> Harm:
    numerator, denominator, _ = snapshot.totals.ratios[metric]
    arms = (variant, snapshot.control)
    value, control_value = (snapshot.total(numerator, arm) / snapshot.total(denominator, arm) for arm in arms)
    is_proportion = snapshot.run.metrics[metric].is_proportion
    margin = snapshot.margins[metric]
    whose = "" if tests[0].shows_harm else f" for the typical {snapshot.run.plan.unit}"
    reason = (
        f"{in_sentence(snapshot.run, metric)}{whose} is worse by more than its {percent(margin)} margin "
        f"({figure(value, is_proportion=is_proportion)} overall, "
        f"against control's {figure(control_value, is_proportion=is_proportion)})"
    )
    ratio_check = health.sample_ratio(snapshot)
    evidence = {
        "metric": metric,
        "margin": margin,
        "value": value,
        "control_value": control_value,
        "units": snapshot.size(variant),
        "control_units": snapshot.size(snapshot.control),
        "alpha_per_test": alpha,
        "tests": [asdict(test) for test in tests],
        "sample_ratio_alarm": None if ratio_check.ok else ratio_check.message,
    }
    return Harm(
        metric, reason if ratio_check.ok else f"{reason}, though the sample ratio is off too", evidence
    )
