"""HTML from the templates in `dashboards/`."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from abplatform import clock
from abplatform.analysis import wording
from abplatform.render import overview, scorecard, sections

_environment = Environment(
    loader=PackageLoader("abplatform.dashboards"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.globals |= {
    "clock": clock,
    "overview": overview,
    "scorecard": scorecard,
    "sections": sections,
    "wording": wording,
}


def fragment(template: str, **values: Any) -> str:
    return _environment.get_template(template).render(values)
