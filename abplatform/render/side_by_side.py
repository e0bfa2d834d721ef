"""The figure of several experiments' effects on one metric."""

from collections.abc import Sequence
from html import escape
from typing import NamedTuple

import plotly.graph_objects as go

from abplatform.analysis.results import Results
from abplatform.render import estimates
from abplatform.render.figures import AXIS_TEXT, GRID, MARKERS, PERCENTS, error_bars, in_words, styled
from abplatform.render.sections import on_one_metric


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
                error_x=error_bars(found, left - 1, right + 1, marker["color"]),
                text=["decides" * point.estimate.decides for point in own],
                textposition="top center" if judge == "bill" else "bottom center",
                textfont={"size": 10},
                cliponaxis=False,
                hovertext=list(map(in_words, found)),
                hoverinfo="text",
            )
    figure.add_vline(0, line={"color": AXIS_TEXT, "width": 1})
    has_both = len(figure.data) > 1
    return styled(
        figure,
        simulated,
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
