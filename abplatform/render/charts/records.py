"""What a chart shows, apart from how it is drawn. Texts are plain, and each renderer escapes them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from itertools import accumulate
from typing import Literal, NamedTuple

LINE = "#4f6bed"
SECOND_LINE = "#c77700"
HARM = "#d5483c"
GAIN = "#2e9e63"
GRID = "rgba(128, 128, 128, 0.2)"
AXIS_TEXT = "#7b8190"
BAND_OPACITY = 0.18
MOST_MARKERS = 31  # on one line; more would merge

Dash = Literal["solid", "dash", "dot", "dashdot"]
Place = date | float  # along the horizontal axis


class Stroke(NamedTuple):
    name: str  # in the legend
    colour: str
    dash: Dash = "solid"


class Line(NamedTuple):
    stroke: Stroke
    x: Sequence[Place]
    y: Sequence[float]
    marker: Literal["circle", "diamond"] = "circle"
    notes: Sequence[str] = ()  # of each point, for the pointer


class Band(NamedTuple):
    """Around the first line."""

    low: Sequence[float]
    high: Sequence[float]


class Scale(NamedTuple):
    title: str
    kind: Literal["change", "count", "dollars"]  # dollars are on a logarithmic scale
    bottom: float
    top: float


@dataclass(frozen=True)
class LineChart:
    lines: Sequence[Line]
    scale: Scale
    caveat: str  # a chart is often copied alone, so it says what its data is
    x_title: str = ""  # days need none
    band: Band | None = None
    # Both are named in the legend, since labels beside them would run into each other on a phone.
    levels: Sequence[tuple[Stroke, float]] = ()
    marks: Sequence[tuple[Stroke, date]] = ()

    @property
    def has_a_course(self) -> bool:
        return any(len(line.x) > 1 for line in self.lines)


class Step(NamedTuple):
    name: str
    start: float
    size: float
    colour: str


@dataclass(frozen=True)
class Waterfall:
    """Relative changes, one below another, and then their sum."""

    parts: Sequence[tuple[str, float]]
    total: float
    caveat: str

    @property
    def steps(self) -> list[Step]:
        starts = accumulate((size for _, size in self.parts), initial=0.0)
        steps = [
            Step(name, start, size, HARM if size > 0 else GAIN)
            for (name, size), start in zip(self.parts, starts, strict=False)
        ]
        return [*steps, Step("in all", 0, self.total, LINE)]

    @property
    def span(self) -> tuple[float, float]:
        ends = [end for step in self.steps for end in (step.start, step.start + step.size)]
        return min(ends), max(*ends, min(ends) + 0.01)


Chart = LineChart | Waterfall
