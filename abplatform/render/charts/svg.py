"""Charts as SVG that needs no script and no style sheet.

Places across are percentages, so that a chart fills any width while its text keeps its size.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from datetime import date

from markupsafe import Markup

from abplatform.analysis.wording import signed_percent
from abplatform.render.charts import ticks
from abplatform.render.charts.records import (
    AXIS_TEXT,
    BAND_OPACITY,
    GRID,
    MOST_MARKERS,
    Chart,
    LineChart,
    Place,
    Scale,
    Stroke,
    Waterfall,
)

HEIGHT = 200  # pixels, like all that follows
ROW_HEIGHT = 24
CHARACTER_WIDTH = 7  # generous, at the size of the text
_DASHES = {"solid": "none", "dash": "7 5", "dot": "2 3", "dashdot": "7 3 2 3"}


def drawing(chart: Chart, label: str) -> Markup:
    drawn = _waterfall(chart) if isinstance(chart, Waterfall) else _lines(chart)
    caveat = _tag("div", chart.caveat, style="text-align:right;font-size:11px")
    style = "max-width:640px;font:12px system-ui,sans-serif"
    return _tag("div", caveat, drawn, role="img", aria_label=label, style=style, **{"class": "drawing"})


def _waterfall(chart: Waterfall) -> Markup:
    steps, (low, high) = chart.steps, chart.span
    across, height = _across(low, high), ROW_HEIGHT * len(steps)
    parts = []
    for value, words in ticks.changes(low, high, 3).items():
        at = f"{across(value)}%"
        parts.append(_tag("line", x1=at, x2=at, y2=height, stroke=GRID if value else AXIS_TEXT))
        parts.append(_tag("text", words, x=at, y=height + 16, text_anchor="middle"))
    for n, step in enumerate(steps):
        left, right = sorted((across(step.start), across(step.start + step.size)))
        top, width = n * ROW_HEIGHT, f"{max(right - left, 0.4):.1f}%"
        parts.append(_tag("rect", x=f"{left}%", y=top + 4, width=width, height=16, fill=step.colour))
        parts.append(_tag("text", step.name, x=-8, y=top + 16, text_anchor="end"))
        parts.append(_tag("text", signed_percent(step.size), x="100%", dx=8, y=top + 16))
    return _plot(parts, height, left=_width(step.name for step in steps), right=56, below=24)


def _lines(chart: LineChart) -> Markup:
    places = [*(x for line in chart.lines for x in line.x), *(day for _, day in chart.marks)]
    first, last = min(places, key=_number), max(places, key=_number)
    room = (_number(last) - _number(first)) / 30 or 0.5
    across, down = _across(_number(first) - room, _number(last) + room), _down(chart.scale)
    levels, parts = ticks.of_scale(chart.scale), []
    for value, words in levels.items():
        parts.append(
            _tag("line", x2="100%", y1=down(value), y2=down(value), stroke=GRID if value else AXIS_TEXT)
        )
        parts.append(_tag("text", words, x=-6, y=down(value), dy=4, text_anchor="end"))
    for place, words in _labels_across(first, last):
        parts.append(_tag("text", words, x=f"{across(place)}%", y=HEIGHT + 16, text_anchor="middle"))
    if chart.x_title:
        parts.append(_tag("text", chart.x_title, x="50%", y=HEIGHT + 34, text_anchor="middle"))
    # Stretched to the width, and cut off at the edges.
    stretched = {"viewBox": f"0 0 100 {HEIGHT}", "preserveAspectRatio": "none", "fill": "none"}
    parts.append(_tag("svg", *_shapes(chart, across, down), **stretched))
    for line in (line for line in chart.lines if len(line.x) <= MOST_MARKERS):
        points = ((across(x), down(y)) for x, y in zip(line.x, line.y, strict=True))
        dots = (_tag("circle", cx=f"{x}%", cy=y, r=3) for x, y in points if 0 <= y <= HEIGHT)
        parts.append(_tag("g", *dots, fill=line.stroke.colour))
    strokes = dict.fromkeys(
        [*(line.stroke for line in chart.lines), *(stroke for stroke, _ in (*chart.levels, *chart.marks))]
    )
    return (
        _tag("div", chart.scale.title)
        + _plot(parts, HEIGHT, left=_width(levels.values()), right=16, below=42 if chart.x_title else 24)
        + Markup().join(map(_legend_entry, strokes))
    )


def _shapes(
    chart: LineChart, across: Callable[[Place], float], down: Callable[[float], float]
) -> Iterator[Markup]:
    def points(xs: Iterable[float], ys: Iterable[float]) -> str:
        return " ".join(f"{x:g},{down(y):g}" for x, y in zip(xs, ys, strict=True))

    def stroked(stroke: Stroke, path: str, width: float) -> Markup:
        return _tag("polyline", points=path, vector_effect="non-scaling-stroke", **_style(stroke, width))

    if band := chart.band:
        xs, lows, highs = [*map(across, chart.lines[0].x)], [*band.low], [*band.high]
        if len(xs) == 1:  # one day has no width, so it is given some
            xs, lows, highs = [xs[0] - 8, xs[0] + 8], lows * 2, highs * 2
        outline = points(xs + xs[::-1], lows + highs[::-1])
        yield _tag("polygon", points=outline, fill=chart.lines[0].stroke.colour, opacity=BAND_OPACITY)
    for stroke, level in chart.levels:
        yield stroked(stroke, points((0, 100), (level, level)), 1.5)
    for stroke, day in chart.marks:
        yield stroked(stroke, f"{across(day)},0 {across(day)},{HEIGHT}", 1.5)
    for line in chart.lines:
        yield stroked(line.stroke, points(map(across, line.x), line.y), 2)


def _labels_across(first: Place, last: Place) -> Iterable[tuple[Place, str]]:
    if isinstance(first, date) and isinstance(last, date):
        return ticks.of_days(first, last).items()
    return [(value, f"{value:g}") for value in ticks.round_values(_number(first), _number(last), 5, 1)]


def _legend_entry(stroke: Stroke) -> Markup:
    sample = _tag("svg", _tag("line", x2=22, y1=4, y2=4, **_style(stroke, 2)), width=26, height=8)
    return _tag("span", sample, stroke.name, style="display:inline-block;margin-right:12px")


def _plot(parts: Iterable[Markup], height: int, *, left: int, right: int, below: int) -> Markup:
    """Labels hang over its edges, into the padding."""
    plot = _tag("svg", *parts, width="100%", height=height, fill="currentColor", style="overflow:visible")
    return _tag("div", plot, style=f"padding:8px {right}px {below}px {left}px")


def _across(low: float, high: float) -> Callable[[Place], float]:
    return lambda place: round(100 * (_number(place) - low) / (high - low), 1)


def _down(scale: Scale) -> Callable[[float], float]:
    size: Callable[[float], float] = math.log if scale.kind == "dollars" else float
    top, bottom = size(scale.top), size(scale.bottom)
    return lambda value: round(HEIGHT * (top - size(value)) / (top - bottom))


def _number(place: Place) -> float:
    return place.toordinal() if isinstance(place, date) else place


def _width(labels: Iterable[str]) -> int:
    return 18 + CHARACTER_WIDTH * max(map(len, labels), default=0)


def _style(stroke: Stroke, width: float) -> dict[str, object]:
    return {"stroke": stroke.colour, "stroke_width": width, "stroke_dasharray": _DASHES[stroke.dash]}


def _tag(name: str, /, *children: str, **attributes: object) -> Markup:
    """Escapes the attributes, and any child that is plain text."""
    written = (Markup(' {}="{}"').format(key.replace("_", "-"), value) for key, value in attributes.items())
    return Markup("<{0}{1}>{2}</{0}>").format(name, Markup().join(written), Markup().join(children))
