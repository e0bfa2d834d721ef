"""The list of experiments: what needs attention comes first."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from abplatform import clock
from abplatform.analysis.metric_result import MetricResult
from abplatform.analysis.results import Results
from abplatform.analysis.wording import estimated_dollars
from abplatform.config.run import Run, State
from abplatform.render.results import estimates
from abplatform.render.results.scorecard import Tone, place_on_axis

SHOWN = {
    "": "All",
    "attention": "Needs attention",
    "running": "Running",
    "draft": "Not started",
    "shipped": "Shipped",
    "over": "Over",
}
# In the order of the list.
_GROUPS: dict[State, str] = {
    "running": "running",
    "scheduled": "draft",
    "draft": "draft",
    "ended": "over",
    "stopped": "over",
    "shipped": "over",
}
PAGE_SIZE = 20
STOP_IS_NEWS_FOR = 7 * clock.DAY
MOST_BARS = 30
WIDEST_AXIS = 1.0  # one variant that triples the cost must not flatten the rest


class Attention(NamedTuple):
    words: str
    tone: Tone


class Listed(NamedTuple):
    run: Run
    state: State
    results: Results | None  # None while they are being computed, or if that failed
    has_failed: bool
    attention: Attention | None
    days_left: int | None


def listed(
    runs: Sequence[Run], known: Mapping[tuple[str, int], Results | None], *, show: str, words: str, now: int
) -> list[Listed]:
    """Each word may be in the key, the hypothesis, the owner or a variant's name."""
    rows, wanted = [], words.casefold().split()
    for run in runs:
        text = " ".join((run.key, run.plan.hypothesis, run.plan.owner, *run.plan.variants)).casefold()
        if not all(word in text for word in wanted):
            continue
        state, results = run.state(now), known.get((run.key, run.number))
        has_failed = results is None and (run.key, run.number) in known
        attention = Attention("Its results failed", "bad") if has_failed else _attention(run, results, now)
        if show in ("", state, _GROUPS[state]) or (show == "attention" and attention):
            end = run.cutoff() if state == "running" else None
            left = math.ceil((end - now) / clock.DAY) if end else None
            rows.append(Listed(run, state, results, has_failed, attention, left))
    return sorted(rows, key=_place)


def _place(row: Listed) -> tuple[object, ...]:
    urgency = ["bad", "warn", "good", None].index(row.attention.tone if row.attention else None)
    if _GROUPS[row.state] != "over":
        return urgency, list(_GROUPS).index(row.state), -(row.run.starts_at or 0), row.run.key
    turns = (row.run.closed_at or row.run.ends_at or 0, *(stop.at for stop in row.run.stops.values()))
    return urgency, len(_GROUPS), -max(turns[row.state == "stopped" :], default=0), row.run.key


def _attention(run: Run, results: Results | None, now: int) -> Attention | None:
    if any(now - stop.at < STOP_IS_NEWS_FOR for stop in run.stops.values()):
        return Attention("A variant was stopped", "bad")
    if results is None:
        return None
    live = {variant.verdict for variant in results.treatments.values() if not variant.stopped}
    if results.state == "running":
        if "invalid" in live:
            return Attention("Its data cannot be trusted", "bad")
        if "do_not_ship" in live:
            return Attention("It is doing harm", "bad")
        if not all(check.ok for check in results.health):
            return Attention("A health check fails", "warn")
        if results.ramp and results.ramp.held_because:
            return Attention("Its ramp is held", "warn")
    # Nobody can ship a holdout, and a decision that was taken needs no more attention.
    is_open = not (run.plan.holdout or run.shipped or results.decision)
    return Attention("Ready to ship", "good") if "ship" in live and is_open else None


def saves_or_costs(saved: float, low: float | None, high: float | None) -> str:
    saves, costs = ("May save", "May cost") if tone_of_saving(low, high) == "plain" else ("Saves", "Costs")
    amount = estimated_dollars(saved)
    return f"{costs} {amount} more" if saved < 0 else f"{saves} {amount}"


def saving_range(low: float | None, high: float | None) -> str:
    """Of a saving, which is an added cost below 0. It has words, since signs are easily misread."""
    if low is None or high is None:
        return "too little data for a range"
    if low < 0 < high:
        return f"from {estimated_dollars(high)} saved to {estimated_dollars(low)} more spent"
    least, most = sorted((abs(low), abs(high)))
    return f"between {estimated_dollars(least)} and {estimated_dollars(most)}"


def tone_of_saving(low: float | None, high: float | None) -> Tone:
    return "good" if (low or 0) > 0 else "bad" if (high or 0) < 0 else "plain"


class Bar(NamedTuple):
    """Places are in percent of the axis."""

    experiment: str
    variant: str
    result: MetricResult
    whose: str  # empty where the metric has only one estimate
    low: float
    effect: float
    high: float


class SideBySide(NamedTuple):
    bars: list[Bar]
    limit: float
    left_out: int


def side_by_side(experiments: Sequence[Results], metric: str) -> SideBySide:
    """The estimate that decides, or else the bill's, with the best first."""
    found = [
        (results, name, estimates.deciding_first(result, estimates.judge_of(results, metric) or "bill")[0])
        for results in experiments
        for name, variant in results.treatments.items()
        if (result := variant.metrics.get(metric))
    ]
    found = [each for each in found if each[2].result.effect is not None]
    shown = found[:MOST_BARS]
    largest = max((abs(each.result.effect or 0) for *_, each in shown), default=0)
    limit = min(math.ceil(largest * 1.5 / 0.1) * 0.1 or 0.1, WIDEST_AXIS)

    def place(change: float | None, otherwise: float) -> float:
        return place_on_axis(otherwise if change is None else change, limit)

    bars = [
        Bar(
            results.experiment,
            name,
            each.result,
            each.whose if each.judge == "average_user" else "",
            place(each.result.low, -limit),
            place(each.result.effect, 0),
            place(each.result.high, limit),
        )
        for results, name, each in shown
    ]
    is_higher_better = any(results.metrics[metric].better == "higher" for results, *_ in shown)
    bars.sort(key=lambda bar: bar.result.effect or 0, reverse=is_higher_better)
    return SideBySide(bars, limit, len(found) - len(shown))
