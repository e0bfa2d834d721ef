"""Plotly figures of usage, apart from any experiment."""

import json
from collections.abc import Sequence
from datetime import date, tzinfo
from html import escape
from itertools import accumulate

import plotly.graph_objects as go

from abplatform import clock
from abplatform.events import CREDITS_PER_DOLLAR
from abplatform.render.charts.interactive import day_axis, usual_layout
from abplatform.render.figures import AXIS_TEXT, GRID, HARM, LINE, styled
from abplatform.store.queries.sessions import TimelineEvent
from abplatform.store.queries.usage import Usage

DAY_MS = 86_400_000


def cost_per(ratio: str, days: Sequence[Usage], *, simulated: bool) -> str | None:
    """As Plotly's JSON. `ratio` is a property of `Usage`, and a day on which it is unknown has no bar."""
    known = {day.day or "": credits for day in days if (credits := getattr(day, ratio)) is not None}
    if not known:
        return None
    first, last = (date.fromisoformat(day) for day in (min(known), max(known)))
    span = (last - first).days + 1  # the labels follow this, and not the number of days that have usage
    bars = {
        "type": "bar",
        "x": list(known),
        "y": [credits / CREDITS_PER_DOLLAR for credits in known.values()],
        "width": 0.8 * DAY_MS,
        "marker": {"color": LINE, "line": {"color": LINE, "width": int(span > 100)}},
        "hovertemplate": "%{x|%b %-d, %Y}: %{y:$,.2f}<extra></extra>",
    }
    dates = day_axis(span) | {"type": "date", "tick0": first.isoformat(), "automargin": True}
    dates["tickformat"] = "%b %-d" if first.year == last.year else "%b %-d<br>%Y"
    layout = usual_layout("simulated data" * simulated) | {
        "height": 240,
        "margin": {"l": 8, "r": 20, "t": 22, "b": 30},
        "xaxis": dates,
        "yaxis": {"tickformat": "$,.2f", "gridcolor": GRID, "nticks": 6, "automargin": True},
    }
    return json.dumps({"data": [bars], "layout": layout})


def session_timeline(events: Sequence[TimelineEvent], zone: tzinfo, *, simulated: bool) -> go.Figure:
    """Credits so far, with a mark for each model call and tool call."""
    times = [clock.to_datetime(event.time, zone).replace(tzinfo=None) for event in events]
    spent = list(accumulate(event.credits or 0 for event in events))
    traces = [
        go.Scatter(
            x=times,
            y=spent,
            mode="lines",
            line={"shape": "hv", "color": LINE, "width": 1.5},
            hoverinfo="skip",
            showlegend=False,
        )
    ]
    marks = {
        "Model call": ("circle", LINE, lambda event: event.type == "model_call" and event.ok is not False),
        "Tool call": (
            "diamond",
            AXIS_TEXT,
            lambda event: event.type == "tool_call" and event.ok is not False,
        ),
        "Failed": ("x", HARM, lambda event: event.ok is False),
    }
    for name, (symbol, colour, is_one) in marks.items():
        chosen = [n for n, event in enumerate(events) if is_one(event)]  # type: ignore[no-untyped-call]
        labels = [escape(events[n].model or events[n].name or events[n].type) for n in chosen]
        points = {"x": [times[n] for n in chosen], "y": [spent[n] for n in chosen], "text": labels}
        traces.append(
            go.Scatter(
                **points,
                name=name,
                mode="markers",
                marker={"symbol": symbol, "color": colour, "size": 8},
                hoverinfo="text+x",
            )
        )
    return styled(
        go.Figure(traces),
        simulated,
        showlegend=True,
        xaxis={"showgrid": False, "tickformat": "%X", "tickangle": 0, "nticks": 4},
        yaxis={"title": "Credits so far", "gridcolor": GRID, "rangemode": "tozero"},
    )
