"""The figure of several experiments' effects on one metric."""

from collections.abc import Sequence
from html import escape
from typing import NamedTuple

import plotly.graph_objects as go

from abplatform.analysis.results import Results
from abplatform.config.experiment import Judge
from abplatform.render.charts.interactive import PERCENTS, usual_layout
from abplatform.render.charts.of_results import Change, in_words
from abplatform.render.charts.records import AXIS_TEXT, GRID, LINE, SECOND_LINE
from abplatform.render.results import estimates
from abplatform.render.results.sections import on_one_metric

MARKERS: dict[Judge, dict[str, object]] = {
    "bill": {"color": LINE, "size": 9},
    "average_user": {"color": SECOND_LINE, "size": 10, "symbol": "diamond"},
}


class Point(NamedTuple):
    label: str
    estimate: estimates.Estimated


def side_by_side(experiments: Sequence[Results], metric: str) -> go.Figure:
    simulated = any(each.simulated for each in experiments)
    judges = estimates.judges_of(experiments, metric)
    points = tuple(
        Point(f"{escape(key)}<br>{escape(name)}", each)
        for (key, name), result in on_one_metric(experiments, metric).items()
        for each in estimates.of(result, judges[key])
        if each.result.effect is not None
    )
    ends = [
        end for _, each in points for end in (each.result.low, each.result.high, each.result.effect) if end
    ]
    left, right = min([0, *ends]) - 0.02, max([0, *ends]) + 0.02
    figure = go.Figure()
    for judge, marker in MARKERS.items():
        if own := [point for point in points if point.estimate.judge == judge]:
            found = [point.estimate.result for point in own]
            figure.add_scatter(
                x=[result.effect for result in found],
                y=[point.label for point in own],
                name=estimates.WHOSE[judge],
                orientation="h",
                mode="markers+text",
                marker=marker,
                error_x=_error_bars(found, left - 1, right + 1, marker["color"]),
                text=["decides" * point.estimate.decides for point in own],
                textposition="top center" if judge == "bill" else "bottom center",
                textfont={"size": 10},
                cliponaxis=False,
                hovertext=list(map(in_words, found)),
                hoverinfo="text",
            )
    figure.add_vline(0, line={"color": AXIS_TEXT, "width": 1})
    has_both = len(figure.data) > 1
    return figure.update_layout(
        usual_layout("simulated data" * simulated),
        template="none",
        margin={"l": 64, "r": 24, "t": 40, "b": 36},
        legend={"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
        height=110 + (64 if has_both else 40) * len({point.label for point in points}),
        showlegend=has_both,
        scattermode="group",
        scattergap=0.55,
        xaxis={
            "title": "Need not add up",
            **PERCENTS,
            "range": [left, right],
            "gridcolor": GRID,
            "automargin": True,
        },
        yaxis={"automargin": True, "autorange": "reversed", "showgrid": False, "ticklabelstandoff": 12},
    )


def _error_bars(found: Sequence[Change], least: float, most: float, colour: object) -> dict[str, object]:
    """An end that was not found runs to the least or the most, which lie off the chart."""
    above = [(most if each.high is None else each.high) - (each.effect or 0) for each in found]
    below = [(each.effect or 0) - (least if each.low is None else each.low) for each in found]
    return {"array": above, "arrayminus": below, "color": colour, "width": 0}
