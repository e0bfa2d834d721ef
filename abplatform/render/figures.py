"""What the Plotly figures of usage and of several experiments have in common."""

from collections.abc import Sequence

import plotly.graph_objects as go

from abplatform.config.experiment import Judge
from abplatform.render.charts.interactive import PERCENTS as PERCENTS
from abplatform.render.charts.interactive import day_axis as day_axis
from abplatform.render.charts.interactive import usual_layout
from abplatform.render.charts.of_results import Change
from abplatform.render.charts.of_results import in_words as in_words
from abplatform.render.charts.records import AXIS_TEXT as AXIS_TEXT
from abplatform.render.charts.records import GAIN as GAIN
from abplatform.render.charts.records import GRID as GRID
from abplatform.render.charts.records import HARM as HARM
from abplatform.render.charts.records import LINE as LINE
from abplatform.render.charts.records import SECOND_LINE

MARKERS: dict[Judge, dict[str, object]] = {
    "bill": {"color": LINE, "size": 9},
    "average_user": {"color": SECOND_LINE, "size": 10, "symbol": "diamond"},
}


def error_bars(found: Sequence[Change], least: float, most: float, colour: object) -> dict[str, object]:
    """An end that was not found runs to the least or the most, which lie off the chart."""
    above = [(most if each.high is None else each.high) - (each.effect or 0) for each in found]
    below = [(each.effect or 0) - (least if each.low is None else each.low) for each in found]
    return {"array": above, "arrayminus": below, "color": colour, "width": 0}


def styled(figure: go.Figure, simulated: bool, /, **layout: object) -> go.Figure:
    """Plotly reads a subset of HTML in its texts, so callers escape what users wrote."""
    return figure.update_layout(
        usual_layout("simulated data" * simulated) | layout,
        template="none",
        margin={"l": 64, "r": 24, "t": 40, "b": 36},
        legend={"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
    )
