"""Whether a team could confirm a saving by an experiment, and how soon."""

from typing import NamedTuple

from abplatform.analysis.planning.designs import LONGEST_PLAN, design_in_time
from abplatform.analysis.planning.power import Planner
from abplatform.analysis.wording import counted, percent
from abplatform.config.fields import parse_percent

SMALLEST_EFFECT, LARGEST_EFFECT = 0.001, 0.95
_SAMPLE_ERROR = 2  # times. A sample can miss heavy users, and can lead to another design


class Confirmation(NamedTuple):
    can_confirm: bool | None  # None where the planner cannot say
    days: int | None
    words: str
    planned_effect: float


def confirmation(planner: Planner, ceiling: float) -> Confirmation:
    """It plans for half the ceiling, rounded as `--effect` will give it, since a real change saves less."""
    half = parse_percent(percent(min(max(ceiling / 2, SMALLEST_EFFECT), LARGEST_EFFECT)))
    designs, saving = planner.designs(half, only_days=True), f"a saving of {percent(half)}"
    if (design := design_in_time(designs)) and (days := design.days):
        words = f"A test can confirm {saving} in about {counted(days, 'day')}."
        if planner.is_sampled:
            words = (
                f"Going by a sample of your users, a test needs {days // _SAMPLE_ERROR} to "
                f"{days * _SAMPLE_ERROR} days to confirm {saving}."
            )
        return Confirmation(True, days, words, half)
    if all(each.reason for each in designs):
        return Confirmation(None, None, f"The length of a test is unknown, since {designs[0].reason}.", half)
    start = "Going by a sample of your users, a" if planner.is_sampled else "A"
    words = f"{start} test is unlikely to confirm {saving} within {LONGEST_PLAN} days."
    return Confirmation(False, None, words, half)
