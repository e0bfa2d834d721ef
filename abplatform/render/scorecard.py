"""The scorecard's words and figures, the same in the terminal and on the page."""

from typing import Literal, NamedTuple

from abplatform.analysis.results import MetricInfo, MetricResult, Results, VariantResult
from abplatform.analysis.wording import figure, interval, listed, percent, signed_percent

Tone = Literal["good", "bad", "warn", "plain"]

VERDICTS: dict[str, tuple[str, Tone]] = {
    "continue": ("Keep going", "plain"),
    "ship": ("Ship", "good"),
    "do_not_ship": ("Do not ship", "bad"),
    "inconclusive": ("Inconclusive", "warn"),
    "invalid": ("Invalid", "bad"),
}
_GUARDRAILS: dict[str, tuple[str, Tone]] = {
    "inside": ("inside {} margin", "good"),
    "open": ("{} margin still open", "plain"),
    "breached": ("beyond {} margin", "bad"),
    "unknown": ("{} margin unknown", "warn"),
}
SIMULATED = "Simulated data: no real users or costs."


class ScoreRow(NamedTuple):
    label: str
    role: str
    control: str
    variant: str
    change: str
    interval: str  # or why there is none
    has_interval: bool
    readings: list[tuple[str, Tone]]


def score_rows(results: Results, variant: VariantResult) -> list[ScoreRow]:
    return [_row(info, variant.metrics[name]) for name, info in results.metrics.items()]


def rollout_note(results: Results) -> str:
    note = f"Rollout: {percent(results.rollout)}." if results.rollout < 1 else ""
    if (step := results.ramp) is None:
        return note
    when = f"is held: {step.held_because}" if step.held_because else f"is due {step.due:%Y-%m-%d %H:%M %Z}"
    return f"{note} The ramp to {percent(step.rollout)} {when}."


def model_note(results: Results) -> str:
    """How far each arm really used the model that its variant names."""
    shares = [
        f"{percent(model.share_of_calls)} in {name} ({' or '.join(model.names)})"
        for name, arm in results.variants.items()
        if (model := arm.intended_model) and model.share_of_calls is not None
    ]
    return f"Calls on the intended model: {listed(shares)}." if shares else ""


def method_note(results: Results) -> str:
    kind = "for one look at the planned end" if results.final_look else "and hold however often you look"
    return (
        "Cost is in credits (1 credit = $0.01). Values are plain ratios of totals. Changes are adjusted for "
        f"users' earlier usage, so they can differ from the values, even in sign. Intervals are 95%, {kind}."
    )


def _row(info: MetricInfo, result: MetricResult) -> ScoreRow:
    readings: list[tuple[str, Tone]] = []
    if result.direction:
        readings.append((result.direction, "good" if result.direction == "better" else "bad"))
    if result.guardrail and info.margin is not None:
        words, tone = _GUARDRAILS[result.guardrail]
        readings.append((words.format(percent(info.margin)), tone))
    has_interval = result.low is not None or result.high is not None
    return ScoreRow(
        info.label,
        info.role,
        figure(result.control_value, is_proportion=info.is_proportion),
        figure(result.value, is_proportion=info.is_proportion),
        "" if result.effect is None else signed_percent(result.effect),
        interval(result.low, result.high) if has_interval else result.reason or "",
        has_interval,
        readings,
    )
