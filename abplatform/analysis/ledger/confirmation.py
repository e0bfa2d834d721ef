"""Whether a team could confirm a saving by an experiment, and how soon."""

from typing import NamedTuple

from abplatform.analysis.planning.designs import LONGEST_PLAN, design_in_time, name_of
from abplatform.analysis.planning.power import Planner
from abplatform.analysis.wording import counted, percent
from abplatform.config.fields import parse_percent

SMALLEST_EFFECT, LARGEST_EFFECT = 0.001, 0.95


class Confirmation(NamedTuple):
    can_confirm: bool | None  # None where the planner cannot say
    days: int | None
    words: str
    planned_effect: float


def confirmation(planner: Planner, ceiling: float, reports_savings: bool) -> Confirmation:
    """A real change saves less than its ceiling, so the experiment is planned for half of it."""
    designs, half = planner.designs(_as_printed(ceiling)), _as_printed(ceiling / 2)
    if (design := design_in_time(designs)) and design.days:
        needs = f"over {LONGEST_PLAN} days"
        if (other := design_in_time(planner.designs(half))) and other.days:
            needs = f"about {counted(other.days, 'day')}"
            needs += f" with {name_of(other)}" * (name_of(other) != name_of(design))
        words = (
            f"A test would confirm all of it in about {counted(design.days, 'day')}, with {name_of(design)}. "
            f"The command plans for half of it, which needs {needs}."
        )
        return Confirmation(True, design.days, words, half)
    source = "from `saving` events" if reports_savings else "in the parts of the bill before and after"
    counting = f"Its direct saving can still be counted, {source}."
    if all(each.reason for each in designs):
        words = f"The planner cannot say how long a test needs: {designs[0].reason}. {counting}"
        return Confirmation(None, None, words, half)
    words = f"A test is unlikely to show even that much within {LONGEST_PLAN} days. {counting}"
    return Confirmation(False, None, words, half)


def _as_printed(effect: float) -> float:
    return parse_percent(percent(min(max(effect, SMALLEST_EFFECT), LARGEST_EFFECT)))
