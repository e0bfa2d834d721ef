"""Plotly figures of usage, apart from any experiment."""

import json
from collections.abc import Sequence
from datetime import date

from abplatform.events import CREDITS_PER_DOLLAR
from abplatform.render.charts.interactive import DAY_MS, day_axis, usual_layout
from abplatform.render.charts.records import GRID, LINE
from abplatform.store.queries.usage import Usage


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
    dates = day_axis(span) | {"type": "date", "tick0": first.isoformat(), "ticklabelstandoff": 8}
    dates["tickformat"] = "%b %-d" if first.year == last.year else "%b %-d<br>%Y"
    layout = usual_layout("simulated data" * simulated) | {
        "height": 240,
        "margin": {"l": 8, "r": 20, "t": 22, "b": 48},
        "xaxis": dates,
        "yaxis": {"tickformat": "$,.2f", "gridcolor": GRID, "nticks": 6, "automargin": True},
    }
    return json.dumps({"data": [bars], "layout": layout})
