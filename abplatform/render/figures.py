"""Plotly figures of results."""

from datetime import timedelta
from html import escape

import plotly.graph_objects as go

from abplatform.analysis.results import Results
from abplatform.analysis.wording import interval, signed_percent

LINE = "#4f6bed"
BAND = "rgba(79, 107, 237, 0.16)"
HARM = "#d5483c"
GRID = "rgba(128, 128, 128, 0.2)"
AXIS_TEXT = "#7b8190"


def effect_over_time(results: Results, variant: str) -> go.Figure | None:
    """The primary metric's change up to each day, with its band. None until there is an estimate."""
    arm = results.treatments[variant]
    points = [point for point in arm.trend if point.effect is not None]
    if not points:
        return None
    info = results.metrics[results.primary]
    margin = None if info.margin is None else info.margin * (1 if info.better == "lower" else -1)
    # The first days' bands are too wide to show whole, so the axis fits the later half.
    seen = [point.effect for point in points]
    seen += [end for point in points[len(points) // 2 :] for end in (point.low, point.high)]
    span = [value for value in (*seen, 0.0, margin) if value is not None]
    padding = 0.15 * (max(span) - min(span)) or 0.05
    bottom, top = min(span) - padding, max(span) + padding

    days = [point.day for point in points]
    lows = [-1.0 if point.low is None else point.low for point in points]
    highs = [1000.0 if point.high is None else point.high for point in points]
    # One day alone has no width, so its band is drawn around it.
    band_days = days if len(days) > 1 else [f"{days[0] - timedelta(days=1)} 21:00", f"{days[0]} 03:00"]
    if len(days) == 1:
        lows, highs = lows * 2, highs * 2
    band = {"x": band_days, "mode": "lines", "line": {"width": 0}, "hoverinfo": "skip"}
    line = go.Scatter(
        x=days,
        y=[point.effect for point in points],
        mode="lines+markers",
        line={"color": LINE, "width": 2},
        text=[
            f"{signed_percent(p.effect or 0)} ({interval(p.low, p.high)}), {p.units:,} {results.unit}s"
            for p in points
        ],
        hovertemplate="%{x|%b %-d}: %{text}<extra></extra>",
    )
    figure = go.Figure(
        [go.Scatter(y=lows, **band), go.Scatter(y=highs, fill="tonexty", fillcolor=BAND, **band), line]
    )
    figure.add_hline(0, line={"color": AXIS_TEXT, "width": 1})
    if margin is not None:
        figure.add_hline(margin, line={"color": HARM, "width": 1, "dash": "dash"}, annotation_text="margin")
    if results.simulated:
        figure.add_annotation(text="simulated data", xref="paper", yref="paper", x=1, y=0, showarrow=False)
    figure.update_layout(
        template="none",
        height=300,
        showlegend=False,
        margin={"l": 64, "r": 16, "t": 16, "b": 36},
        paper_bgcolor="rgba(0, 0, 0, 0)",
        plot_bgcolor="rgba(0, 0, 0, 0)",
        font={"family": "system-ui, sans-serif", "color": AXIS_TEXT},
        xaxis={
            "showgrid": False,
            "tickformat": "%b %-d",
            "dtick": 86_400_000 * (1 + (days[-1] - days[0]).days // 8),
        },
        # Plotly reads a subset of HTML in its texts.
        yaxis={"title": escape(info.label), "tickformat": "+.0%", "range": [bottom, top], "gridcolor": GRID},
    )
    return figure
