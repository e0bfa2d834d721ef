import json
from datetime import date, timedelta
from xml.etree import ElementTree

import pytest
from support import both, steady

from abplatform.analysis.results import TrendPoint
from abplatform.analysis.wording import price
from abplatform.render.charts import interactive, of_results, svg, ticks
from abplatform.render.charts.records import Band, Line, LineChart, Scale, Stroke, Waterfall

DAYS = [date(2025, 9, 1) + timedelta(n) for n in range(8)]


def test_huge_early_intervals_do_not_flatten_the_effect_over_time(lab):
    lab.define(primary="model_calls_per_task")
    both(lab, 12, steady(), steady())
    ends = [(9, -0.9, None), (0.8, -0.9, 40), (0.1, -0.7, 6), (0, -0.5, 1), *[(-0.1, -0.25, 0.1)] * 4]
    trend = [
        TrendPoint(day=day, days_since_exposure=None, units=12, effect=effect, low=low, high=high)
        for day, (effect, low, high) in zip(DAYS, ends, strict=True)
    ]
    results = lab.results()
    results.variants["new"] = results.variants["new"].model_copy(update={"trend": trend})
    scale = of_results.effect_over_time(results, "new").scale
    assert -0.35 < scale.bottom < -0.25 and 0.1 < scale.top < 0.2


def test_both_renderers_put_a_point_in_the_same_place_and_keep_names_as_text():
    name, effects = '<b a="1">&', [0.5, -0.25]
    line = Line(Stroke(name, "#000000"), DAYS[:2], effects)
    chart = LineChart([line], Scale(name, "change", -0.5, 0.5), "", band=Band([-1, -0.5], [1000, 0]))
    drawn = ElementTree.fromstring(svg.drawing(chart, name))
    assert [0.5 - float(dot.get("cy")) / svg.HEIGHT for dot in drawn.iter("circle")] == effects
    assert (drawn.get("aria-label"), [*drawn.itertext()].count(name)) == (name, 2)
    figure = interactive.as_figure(chart)
    assert (figure.data[-1].y, figure.layout.yaxis.range) == (tuple(effects), (-0.5, 0.5))
    assert "<b " not in json.dumps(json.loads(interactive.as_json(chart)))


def test_each_step_of_a_waterfall_starts_where_the_last_one_ended():
    chart = Waterfall([("up", 0.3), ("down", -0.4)], -0.1, "")
    bars = ElementTree.fromstring(svg.drawing(chart, "")).iter("rect")
    assert [(bar.get("x"), bar.get("width")) for bar in bars] == [
        ("25.0%", "75.0%"),
        ("0.0%", "100.0%"),
        ("0.0%", "25.0%"),
    ]
    assert interactive.as_figure(chart).data[0].base == (0, 0.3, 0)


@pytest.mark.parametrize(
    "scale",
    [
        *(Scale("", "change", low, high) for low, high in ((-0.005, 0.005), (0.0, 0.11), (-1.03, 38))),
        *(Scale("", "count", 0, top) for top in (1.08, 130_000)),
        *(Scale("", "dollars", low, high) for low, high in ((0.0001, 900), (0.31, 0.8), (2, 400))),
    ],
)
def test_an_axis_has_a_few_labels_and_no_two_are_the_same(scale):
    labels = ticks.of_scale(scale)
    assert 1 <= len(set(labels.values())) == len(labels) <= 8
    assert all(scale.bottom <= value <= scale.top for value in labels)


def test_small_costs_keep_their_digits():
    credits = (0, 0.0123, 4.5, 50, 48.94, 99.99, 1099, 123_456, -250, None)
    assert list(map(price, credits)) == [
        *("$0.00", "$0.000123", "$0.0450", "$0.500", "$0.489", "$1.00", "$10.99", "$1,235", "-$2.50"),
        "unknown",
    ]
