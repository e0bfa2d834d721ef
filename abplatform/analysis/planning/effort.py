"""How much work the planner puts into its answer."""

from typing import NamedTuple

from abplatform.units import Unit


class Effort(NamedTuple):
    units: tuple[Unit, ...]
    resamples: int  # of the users, for the range of the days
    most_splits: int  # over which a test's z is averaged
    most_users: int | None  # a larger team is sampled, and the answer scaled


THOROUGH = Effort(tuple(Unit), resamples=400, most_splits=40, most_users=None)
SAME_DAYS = THOROUGH._replace(resamples=0)  # it only leaves out their range
# User units need two spans and their history, and are seldom the fastest design.
QUICK = Effort((Unit.DAY, Unit.SESSION), resamples=0, most_splits=6, most_users=1000)
