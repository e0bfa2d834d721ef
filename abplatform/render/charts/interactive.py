"""Charts as Plotly draws them. Plain dictionaries cost a page far less than Plotly's checked objects."""

import math
from datetime import date, timedelta
from html import escape
from typing import Any

import plotly.graph_objects as go
from pydantic_core import to_json

from abplatform.analysis.wording import signed_percent
from abplatform.render.charts import ticks
from abplatform.render.charts.records import (
    AXIS_TEXT,
    BAND_OPACITY,
    GRID,
    MOST_MARKERS,
    Band,
    Chart,
    Line,
    LineChart,
    Stroke,
    Waterfall,
)

Spec = dict[str, Any]  # in Plotly's own schema
DAY_MS = 86_400_000
PERCENTS = {"tickformat": "+.1~%", "labelalias": {"+0%": "0"}}
_CLEAR = "rgba(0, 0, 0, 0)"
_BOTTOM_LEFT = {"xref": "container", "x": 0, "yref": "container", "y": 0}


def as_json(chart: Chart) -> str:
    return to_json(_spec(chart)).decode()


def as_figure(chart: Chart | None) -> go.Figure | None:
    return chart and go.Figure(_spec(chart)).update_layout(template="none")


def usual_layout(caveat: str) -> Spec:
    corner = {"x": 1, "y": 1, "xanchor": "right", "yanchor": "top", "pad": {"t": 3, "r": 16}}
    return {
        "height": 300,
        "showlegend": False,
        "paper_bgcolor": _CLEAR,
        "plot_bgcolor": _CLEAR,
        "font": {"family": "system-ui, sans-serif", "color": AXIS_TEXT},
    } | ({"title": {"text": caveat, "font": {"size": 11}, **corner}} if caveat else {})


def day_axis(days: int) -> Spec:
    step = DAY_MS * ticks.days_apart(days)
    return {"showgrid": False, "tickformat": "%b %-d", "dtick": step, "tickangle": 0}


def _spec(chart: Chart) -> Spec:
    data, layout = _waterfall(chart) if isinstance(chart, Waterfall) else _lines(chart)
    margin = {"l": 8, "r": 20, "t": 22, "b": 30}
    return {"data": data, "layout": usual_layout(chart.caveat) | {"margin": margin} | layout}


def _waterfall(chart: Waterfall) -> tuple[list[Spec], Spec]:
    steps, (low, high) = chart.steps, chart.span
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": [step.size for step in steps],
        "base": [step.start for step in steps],
        "y": [escape(step.name) for step in steps],
        "marker": {"color": [step.colour for step in steps]},
        "width": min(0.7, len(steps) / 10),
        "hoverinfo": "skip",
    }
    # In a column of their own, the figures cannot run into a bar or a name.
    column = {"xref": "paper", "x": 1, "xanchor": "left", "xshift": 4, "showarrow": False}
    sizes = [{"y": n, "text": signed_percent(step.size), **column} for n, step in enumerate(steps)]
    labels, room = ticks.changes(low, high, 3), (high - low) / 20
    return [bars], {
        "margin": {"l": 8, "r": 56, "t": 22, "b": 30},
        "annotations": sizes,
        "xaxis": _labelled(labels) | {"range": [low - room, high + room], "fixedrange": True, "tickangle": 0},
        "yaxis": {"autorange": "reversed", "automargin": True, "dtick": 1, "fixedrange": True},
    }


def _lines(chart: LineChart) -> tuple[list[Spec], Spec]:
    first, scale = chart.lines[0], chart.scale
    data = [*(_band(first, chart.band) if chart.band else ()), *map(_line, chart.lines)]
    across, upright = {"xref": "paper", "x0": 0, "x1": 1}, {"yref": "paper", "y0": 0, "y1": 1}
    rules = [(stroke, across | {"y0": level, "y1": level}) for stroke, level in chart.levels]
    rules += [(stroke, upright | {"x0": day, "x1": day}) for stroke, day in chart.marks]
    strokes = [stroke for stroke, _ in rules]
    shapes = [
        {"type": "line", "name": stroke.name, "showlegend": stroke not in strokes[:n], **place}
        | {"legendrank": 2000}  # after the lines
        | {"line": _style(stroke, 1.5)}
        for n, (stroke, place) in enumerate(rules)
    ]
    y_axis: Spec = {"range": [scale.bottom, scale.top], "gridcolor": GRID, "zerolinecolor": AXIS_TEXT}
    if scale.kind == "dollars":
        y_axis = _labelled(ticks.of_scale(scale)) | {"type": "log", "hoverformat": "$,.2f"}
        y_axis["range"] = [math.log10(scale.bottom), math.log10(scale.top)]
    y_axis |= PERCENTS if scale.kind == "change" else {}
    title = {"text": escape(scale.title), "standoff": 8}
    start, end = first.x[0], first.x[-1]
    if isinstance(start, date) and isinstance(end, date):
        x_axis = day_axis((end - start).days) | {"tick0": start}
    else:
        x_axis = {"title": {"text": chart.x_title, "standoff": 6}, "showgrid": False, "zeroline": False}
    return data, {
        "shapes": shapes,
        "showlegend": True,
        "legend": {"orientation": "h", "traceorder": "normal"} | _BOTTOM_LEFT,
        "xaxis": x_axis | {"automargin": True},
        "yaxis": y_axis | {"title": title, "automargin": True, "ticklabelstandoff": 4},
    }


def _line(line: Line) -> Spec:
    return {
        "type": "scatter",
        "x": line.x,
        "y": line.y,
        "name": escape(line.stroke.name),
        "mode": "lines+markers" if len(line.x) <= MOST_MARKERS else "lines",
        "line": _style(line.stroke, 2),
        "marker": {"symbol": line.marker, "size": 6},
    } | ({"text": line.notes, "hovertemplate": "%{x|%b %-d}: %{text}<extra></extra>"} if line.notes else {})


def _band(line: Line, band: Band) -> list[Spec]:
    across: list[object] = list(line.x)
    if len(across) == 1 and isinstance(day := across[0], date):  # one day has no width, so it is given some
        across, band = [f"{day - timedelta(1)} 21:00", f"{day} 03:00"], Band(*([*ends] * 2 for ends in band))
    edge = {"type": "scatter", "x": across, "mode": "lines", "hoverinfo": "skip", "showlegend": False}
    edge["line"] = {"width": 0}
    red, green, blue = bytes.fromhex(line.stroke.colour[1:])
    fill = {"fill": "tonexty", "fillcolor": f"rgba({red}, {green}, {blue}, {BAND_OPACITY})"}
    return [edge | {"y": band.low}, edge | fill | {"y": band.high}]


def _style(stroke: Stroke, width: float) -> Spec:
    return {"color": stroke.colour, "dash": stroke.dash, "width": width}


def _labelled(labels: dict[float, str]) -> Spec:
    colours = {"gridcolor": GRID, "zerolinecolor": AXIS_TEXT}
    return {"tickvals": list(labels), "ticktext": list(labels.values()), **colours}
