"""Plotly figures of results."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date, timedelta
from html import escape
from itertools import accumulate
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import plotly.graph_objects as go

from abplatform import clock
from abplatform.analysis.metric_result import AverageUser, MetricResult
from abplatform.analysis.results import ControlResult, Results, TrendPoint
from abplatform.analysis.wording import interval, signed_percent
from abplatform.config.experiment import Judge
from abplatform.render import estimates
from abplatform.render.scorecard import noun

LINE = "#4f6bed"
HARM = "#d5483c"
GAIN = "#2e9e63"
GRID = "rgba(128, 128, 128, 0.2)"
AXIS_TEXT = "#7b8190"
PERCENTS = {"tickformat": "+.0%", "labelalias": {"+0%": "0"}}
MARKERS: dict[Judge, dict[str, object]] = {
    "bill": {"color": LINE, "size": 9},
    "average_user": {"color": "#c77700", "size": 10, "symbol": "diamond"},
}
BANDS: dict[Judge, str] = {"bill": "rgba(79, 107, 237, 0.16)", "average_user": "rgba(199, 119, 0, 0.16)"}
Change = MetricResult | TrendPoint | AverageUser


class _Line(NamedTuple):
    estimate: estimates.Estimated
    changes: Sequence[Change]  # up to each day


def effect_over_time(results: Results, variant: str, ramps: Sequence[int] = ()) -> go.Figure | None:
    """The primary metric's change up to each day. None until there is an estimate.

    A cost has a line for each estimate. The one that decides has the band, and the other its last interval.
    """
    arm = results.treatments[variant]
    points = [point for point in arm.trend if point.effect is not None]
    if not points:
        return None
    info = results.metrics[results.primary]
    margin = None if info.margin is None else info.margin * (1 if info.better == "lower" else -1)
    banded, *others = (
        _Line(each, [point.average_user or AverageUser() for point in points])
        if each.judge == "average_user"
        else _Line(each, points)
        for each in estimates.deciding_first(arm.metrics[results.primary], results.judge)
    )
    # The first days' bands are too wide to show whole, so the axis fits the later half.
    seen = [change.effect for line in (banded, *others) for change in line.changes]
    seen += [end for change in banded.changes[len(points) // 2 :] for end in (change.low, change.high)]
    span = [value for value in (*seen, 0.0, margin) if value is not None]
    padding = 0.15 * (max(span) - min(span)) or 0.05
    bottom, top = min(span) - padding, max(span) + padding

    days = [point.day for point in points if point.day]
    figure = go.Figure(_band(days, banded))
    for line in (banded, *others):
        judge, marker = line.estimate.judge, MARKERS[line.estimate.judge]
        no_bar = MetricResult(value=None, effect=0, low=0, high=0)
        bars = error_bars([*[no_bar] * (len(days) - 1), line.changes[-1]], -1, 1000, marker["color"])
        figure.add_scatter(
            x=days,
            y=[change.effect for change in line.changes],
            mode="lines+markers",
            line={"color": marker["color"], "width": 2 if line is banded else 1},
            marker=marker | {"size": 6},
            error_y=None if line is banded else bars,
            name=estimates.WHOSE[judge] + " (decides)" * line.estimate.decides,
            text=[
                f"{in_words(change)}, {point.units:,} {noun(results)}s"
                for change, point in zip(line.changes, points, strict=True)
            ],
            hovertemplate="%{x|%b %-d}: %{text}<extra></extra>",
        )
    figure.add_hline(0, line={"color": AXIS_TEXT, "width": 1})
    if margin is not None:
        figure.add_hline(
            margin,
            line={"color": HARM, "width": 1, "dash": "dash"},
            annotation_text="margin",
            annotation_position="top left",
        )
    for day, words in _marks(results, variant, ramps, days[0], days[-1]).items():
        at, word, colour = str(day), ", ".join(words), HARM if "stopped" in words else AXIS_TEXT
        figure.add_shape(
            type="line",
            x0=at,
            x1=at,
            yref="paper",
            y0=0,
            y1=1,
            line={"color": colour, "width": 1, "dash": "dot"},
        )
        figure.add_annotation(text=word, x=at, yref="paper", y=1, yanchor="bottom", showarrow=False)
    return _of(
        results,
        figure,
        showlegend=bool(others),
        xaxis=day_axis((days[-1] - days[0]).days),
        yaxis={"title": escape(info.label), **PERCENTS, "range": [bottom, top], "gridcolor": GRID},
    )


def _band(days: Sequence[date], line: _Line) -> list[go.Scatter]:
    lows = [-1.0 if change.low is None else change.low for change in line.changes]
    highs = [1000.0 if change.high is None else change.high for change in line.changes]
    across: Sequence[object] = days
    if len(days) == 1:  # one day alone has no width, so its band is drawn around it
        across = [f"{days[0] - timedelta(days=1)} 21:00", f"{days[0]} 03:00"]
        lows, highs = lows * 2, highs * 2
    edge = {"x": across, "mode": "lines", "line": {"width": 0}, "hoverinfo": "skip", "showlegend": False}
    colour = BANDS[line.estimate.judge]
    return [go.Scatter(y=lows, **edge), go.Scatter(y=highs, fill="tonexty", fillcolor=colour, **edge)]


def _marks(
    results: Results, variant: str, ramps: Sequence[int], first: date, last: date
) -> dict[date, list[str]]:
    """What happened on each day that the chart shows."""
    zone, stop = ZoneInfo(results.time_zone), results.treatments[variant].stop
    moments = [
        *(("ramp", clock.to_datetime(at)) for at in ramps),
        *(("price change", change.at) for change in results.price_changes),
        *([("stopped", stop.at)] if stop else []),
    ]
    marks: dict[date, list[str]] = {}
    for word, moment in moments:
        day = moment.astimezone(zone).date()
        if results.exploratory and not first <= day <= last:
            continue
        if word not in (words := marks.setdefault(min(day, last), [])):
            words.append(word)
    return marks


def why_cost_moved(results: Results, variant: str, *, by_cause: bool = False) -> go.Figure | None:
    """The parts of the plain change in cost, one after another. The ledger's many parts run downwards."""
    arm = results.treatments[variant]
    if not (why := arm.why) or arm.metrics[why.metric].effect is None:
        return None
    if not (parts := why.ledger if by_cause else why.factors):
        return None
    sizes = [*(each.part for each in parts), why.change]
    names = [*(each.name.replace(" per ", "<br>per ") for each in parts), "in all"]
    steps = go.Waterfall(
        **{"x": sizes, "y": names, "orientation": "h"} if by_cause else {"x": names, "y": sizes},
        measure=[*["relative"] * len(parts), "total"],
        text=list(map(signed_percent, sizes)),
        increasing={"marker": {"color": HARM}},
        decreasing={"marker": {"color": GAIN}},
        totals={"marker": {"color": LINE}},
        textposition="outside",
        cliponaxis=False,
        connector={"line": {"color": GRID}},
        hoverinfo="skip",
    )
    scale = {**PERCENTS, "gridcolor": GRID}
    if not by_cause:
        return _of(results, go.Figure(steps), yaxis=scale)
    ends = [0, *accumulate(sizes[:-1])]
    room = (max(ends) - min(ends)) / 5 or 0.01  # for the labels
    causes = {"autorange": "reversed", "automargin": True, "showgrid": False, "dtick": 1}
    return _of(
        results,
        go.Figure(steps),
        xaxis={**scale, "range": [min(ends) - room, max(ends) + room]},
        yaxis=causes,
    )


def enrolment(results: Results, variant: str) -> go.Figure | None:
    if not (days := list(results.variants[variant].enrolment)):
        return None
    lines = _arm_lines(results, variant, lambda arm: arm.enrolment)
    axis = {"title": f"{noun(results).capitalize()}s exposed", "gridcolor": GRID, "rangemode": "tozero"}
    return _of(
        results,
        go.Figure(lines),
        showlegend=True,
        xaxis=day_axis((days[-1] - days[0]).days),
        yaxis=axis,
    )


def session_spread(results: Results, variant: str) -> go.Figure | None:
    if not (results.variants[variant].session_credits and results.variants[results.control].session_credits):
        return None
    return _of(
        results,
        go.Figure(_arm_lines(results, variant, lambda arm: arm.session_credits)),
        showlegend=True,
        xaxis={"title": "Percentile of sessions", "showgrid": False, "automargin": True},
        yaxis={"title": "Credits", "type": "log", "dtick": "D2", "tickformat": ",", "gridcolor": GRID},
    )


def _arm_lines(
    results: Results, variant: str, points: Callable[[ControlResult], Mapping[Any, float]]
) -> list[go.Scatter]:
    looks = {results.control: {"color": AXIS_TEXT, "dash": "dash"}, variant: {"color": LINE}}
    series = {name: points(results.variants[name]) for name in looks}
    return [
        go.Scatter(
            x=list(found),
            y=list(found.values()),
            name=escape(name),
            line=looks[name],
            mode="lines" if len(found) > 1 else "markers",
        )
        for name, found in series.items()
    ]


def day_axis(days: int) -> dict[str, object]:
    return {"showgrid": False, "tickformat": "%b %-d", "dtick": 86_400_000 * (1 + days // 4), "tickangle": 0}


def error_bars(found: Sequence[Change], least: float, most: float, colour: object) -> dict[str, object]:
    """An end that was not found runs to the least or the most, which lie off the chart."""
    above = [(most if each.high is None else each.high) - (each.effect or 0) for each in found]
    below = [(each.effect or 0) - (least if each.low is None else each.low) for each in found]
    return {"array": above, "arrayminus": below, "color": colour, "width": 0}


def in_words(change: Change) -> str:
    return f"{signed_percent(change.effect or 0)} ({interval(change.low, change.high)})"


def _of(results: Results, figure: go.Figure, **layout: object) -> go.Figure:
    """A chart is often copied alone, so it says what its data is."""
    caveat = f"exploratory, {results.exploratory}" if results.exploratory else ""
    return styled(figure, results.simulated, caveat, **layout)


def styled(figure: go.Figure, simulated: bool, caveat: str = "", /, **layout: object) -> go.Figure:
    """Plotly reads a subset of HTML in its texts, so callers escape what users wrote."""
    if label := "; ".join(filter(None, ("simulated data" * simulated, caveat))):
        corner = {"x": 1, "y": 1, "yanchor": "top", "pad": {"t": 3, "r": 16}}
        figure.update_layout(title={"text": label, "font": {"size": 11}, **corner})
    clear = "rgba(0, 0, 0, 0)"
    usual = {
        "template": "none",
        "height": 300,
        "showlegend": False,
        "paper_bgcolor": clear,
        "plot_bgcolor": clear,
    }
    margin, font = (
        {"l": 64, "r": 24, "t": 40, "b": 36},
        {"family": "system-ui, sans-serif", "color": AXIS_TEXT},
    )
    return figure.update_layout(
        usual | layout,
        margin=margin,
        font=font,
        legend={"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
    )
