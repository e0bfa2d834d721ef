"""HTML from the templates in `dashboards/`."""

import re
from typing import Any
from zoneinfo import ZoneInfo

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from abplatform import clock
from abplatform.analysis import wording
from abplatform.analysis.explain.direct_wording import fine_percent
from abplatform.render.charts import interactive, of_results, svg
from abplatform.render.front_page import overview
from abplatform.render.results import estimates, notes, paired, scorecard, sections

# Only our own commands and keys: what users put between backticks stays as they wrote it.
_OUR_CODE = re.compile(
    r"`(abplatform [a-z. -]+|run|ship|segments|exclude|conclusion|guardrails|off|watch|min_days"
    r"|targeting|start|end|judge|unit: user|unit: day|assignment: external)`"
)


def _with_code(message: str) -> Markup:
    return Markup(_OUR_CODE.sub(r"<code>\1</code>", str(escape(message))))


_environment = Environment(
    loader=PackageLoader("abplatform.dashboards"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.filters["with_code"] = _with_code
_environment.filters |= {"as_plotly": interactive.as_json, "as_svg": svg.drawing}
_environment.globals |= {
    "ZoneInfo": ZoneInfo,
    "charts": of_results,
    "clock": clock,
    "estimates": estimates,
    "fine_percent": fine_percent,
    "notes": notes,
    "overview": overview,
    "paired": paired,
    "scorecard": scorecard,
    "sections": sections,
    "wording": wording,
}


def fragment(template: str, **values: Any) -> str:
    return _environment.get_template(template).render(values)
