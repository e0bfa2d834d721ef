"""An experiment's results with its charts, as the page and the report show them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from abplatform.analysis.results import Results
from abplatform.render import figures
from abplatform.store.runs.history import Entry

# Plotly's JSON, by variant and chart; None where there is nothing to draw.
Charts = dict[str, dict[str, str | None]]


@dataclass
class View:
    results: Results
    history: Sequence[Entry]

    @cached_property
    def charts(self) -> Charts:
        results, marks = self.results, [entry for entry in self.history if entry.kind == "ramped"]
        charts = {}
        for variant in results.treatments:
            drawn = {
                "effect": figures.effect_over_time(results, variant, [entry.at for entry in marks]),
                "enrolment": figures.enrolment(results, variant),
                "why": figures.why_cost_moved(results, variant),
                "causes": figures.why_cost_moved(results, variant, by_cause=True),
                "spread": figures.session_spread(results, variant),
            }
            charts[variant] = {name: figure and figure.to_json() for name, figure in drawn.items()}
        return charts
