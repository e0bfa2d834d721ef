"""The charts of one variant's results. Each is None until there is something to draw."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import TypeVar
from zoneinfo import ZoneInfo

from abplatform import clock
from abplatform.analysis.metric_result import AverageUser, MetricResult
from abplatform.analysis.results import Results, TrendPoint
from abplatform.analysis.wording import clipped, counted, interval, percent, signed_percent
from abplatform.events import CREDITS_PER_DOLLAR
from abplatform.render.charts.records import (
    AXIS_TEXT,
    HARM,
    LINE,
    SECOND_LINE,
    Band,
    Line,
    LineChart,
    Place,
    Scale,
    Stroke,
    Waterfall,
)
from abplatform.render.results import estimates
from abplatform.render.results.scorecard import noun
from abplatform.store.runs.history import Entry

Change = MetricResult | TrendPoint | AverageUser
P = TypeVar("P", bound=Place)
LONGEST_LABEL = 36  # characters that fit along an axis, or across a phone
_RAMP = Stroke("ramp", AXIS_TEXT, "dot")
_PRICE_CHANGE = Stroke("price change", AXIS_TEXT, "dashdot")
_STOP = Stroke("stopped", HARM, "dot")


def effect_over_time(results: Results, variant: str, history: Sequence[Entry] = ()) -> LineChart | None:
    """The primary metric's change up to each day, with a band for the estimate that decides."""
    arm, info = results.treatments[variant], results.metrics[results.primary]
    points = {point.day: point for point in arm.trend if point.day and point.effect is not None}
    lines, band = [], None
    for each in estimates.deciding_first(arm.metrics[results.primary], results.judge):
        is_bill = each.judge == "bill"
        every = {day: point if is_bill else point.average_user for day, point in points.items()}
        if not (known := {day: one for day, one in every.items() if one and one.effect is not None}):
            continue
        name = each.whose if arm.metrics[results.primary].average_user else "change"
        stroke = Stroke(name + " (decides)" * each.decides, LINE if is_bill else SECOND_LINE)
        notes = [
            f"{in_words(one)}, {counted(points[day].units, noun(results))}" for day, one in known.items()
        ]
        effects = [one.effect or 0 for one in known.values()]
        lines.append(Line(stroke, list(known), effects, "circle" if is_bill else "diamond", notes))
        band = band or Band(  # an end that was not found runs off the chart
            [-1.0 if one.low is None else one.low for one in known.values()],
            [1000.0 if one.high is None else one.high for one in known.values()],
        )
    if band is None:
        return None
    levels = []
    if info.margin is not None:
        margin = Stroke(f"{percent(info.margin)} margin", HARM, "dash")
        levels.append((margin, info.margin * (1 if info.better == "lower" else -1)))
    return LineChart(
        lines,
        Scale(
            clipped(info.label, LONGEST_LABEL), "change", *_range(lines, band, [level for _, level in levels])
        ),
        _caveat(results),
        band=band,
        levels=levels,
        marks=_marks(results, variant, history, min(points), max(points)),
    )


def _range(lines: Sequence[Line], band: Band, levels: Sequence[float]) -> tuple[float, float]:
    """The first days' estimates and intervals can be huge, so the axis fits the later half."""
    needed = [0.0, *levels, *(effect for line in lines for effect in line.y[len(line.y) // 2 :])]
    ceiling = max(1.0, 2 * max(needed))
    needed += [min(end, ceiling) for ends in band for end in ends[len(ends) // 2 :]]
    reach = (max(needed) - min(needed)) / 2
    needed += [y for line in lines for y in line.y if min(needed) - reach <= y <= max(needed) + reach]
    padding = 0.1 * max(max(needed) - min(needed), 0.05)
    return max(min(needed) - padding, min(-1.03, *needed)), max(needed) + padding


def _marks(
    results: Results, variant: str, history: Sequence[Entry], first: date, last: date
) -> list[tuple[Stroke, date]]:
    zone, stop = ZoneInfo(results.time_zone), results.treatments[variant].stop
    moments = [
        *((_RAMP, clock.to_datetime(entry.at)) for entry in history if entry.kind == "ramped"),
        *((_PRICE_CHANGE, change.at) for change in results.price_changes),
    ]
    if stop:
        moments = [*(each for each in moments if each[1] <= stop.at), (_STOP, stop.at)]
    days = [(stroke, moment.astimezone(zone).date()) for stroke, moment in moments]
    shown = [(stroke, day) for stroke, day in days if not results.exploratory or first <= day <= last]
    return list(dict.fromkeys((stroke, min(day, last)) for stroke, day in shown))


def why_cost_moved(results: Results, variant: str, *, by_cause: bool = False) -> Waterfall | None:
    """The parts of the plain change in cost."""
    arm = results.treatments[variant]
    if not (why := arm.why) or arm.metrics[why.metric].effect is None:
        return None
    parts = [(each.name, each.part) for each in (why.ledger if by_cause else why.factors)]
    return Waterfall(parts, why.change, _caveat(results)) if parts else None


def enrolment(results: Results, variant: str) -> LineChart | None:
    counts = {name: results.variants[name].enrolment for name in (variant, results.control)}
    if not counts[variant]:
        return None
    top = max(count for days in counts.values() for count in days.values())
    scale = Scale(f"{noun(results).capitalize()}s enrolled", "count", 0, 1.08 * max(top, 1))
    return LineChart(_arm_lines(counts), scale, _caveat(results))


def session_spread(results: Results, variant: str) -> LineChart | None:
    costs = {
        name: {
            percentile: credits / CREDITS_PER_DOLLAR
            for percentile, credits in results.variants[name].session_credits.items()
            if credits > 0
        }
        for name in (variant, results.control)
    }
    if not all(costs.values()):
        return None
    every = [cost for arm in costs.values() for cost in arm.values()]
    scale = Scale("Cost of a session", "dollars", min(every) / 1.6, max(every) * 1.6)
    return LineChart(_arm_lines(costs), scale, _caveat(results), x_title="Percentile of sessions")


def _arm_lines(arms: Mapping[str, Mapping[P, float]]) -> list[Line]:
    """The variant's, and then control's."""
    variant, control = (clipped(name, LONGEST_LABEL) for name in arms)
    strokes = (Stroke(variant, LINE), Stroke(control, AXIS_TEXT, "dash"))
    return [
        Line(stroke, list(points), list(points.values()))
        for stroke, points in zip(strokes, arms.values(), strict=True)
        if points
    ]


def in_words(change: Change) -> str:
    return f"{signed_percent(change.effect or 0)} ({interval(change.low, change.high)})"


def _caveat(results: Results) -> str:
    days = f"exploratory, {results.exploratory}" if results.exploratory else ""
    return "; ".join(filter(None, ("simulated data" * results.simulated, days)))
