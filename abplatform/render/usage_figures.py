"""Plotly figures of usage, apart from any experiment."""

from collections.abc import Sequence
from datetime import tzinfo
from html import escape
from itertools import accumulate

import plotly.graph_objects as go

from abplatform import clock
from abplatform.render.figures import AXIS_TEXT, GRID, HARM, LINE, day_axis, styled
from abplatform.store.queries.sessions import TimelineEvent
from abplatform.store.queries.usage import Usage


def cost_per(total: str, days: Sequence[Usage], *, simulated: bool) -> go.Figure | None:
    """A day whose cost is unknown, or over 1% unpriced, has no bar."""
    known = [
        day
        for day in days
        if day.credits is not None
        and getattr(day, total)
        and day.unpriced_calls <= 0.01 * (day.model_calls or 0)
    ]
    if not known:
        return None
    bars = go.Bar(
        x=[day.day for day in known],
        y=[day.credits / getattr(day, total) for day in known],
        marker_color=LINE,
        hovertemplate="%{x|%b %-d}: %{y:,.2f} credits<extra></extra>",
    )
    return styled(
        go.Figure(bars), simulated, xaxis=day_axis(len(days)), yaxis={"title": "Credits", "gridcolor": GRID}
    )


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
