"""What an experiment randomises, and all that follows from that choice."""

from enum import StrEnum
from typing import NamedTuple

from abplatform import clock


class UnitId(NamedTuple):
    user: str
    session: str  # empty where the unit is a whole user


class Unit(StrEnum):
    USER = "user"
    SESSION = "session"

    @property
    def is_whole_user(self) -> bool:
        """If not, one user has many units, which are alike, and nothing can be measured per user."""
        return self is Unit.USER

    @property
    def cost_metric(self) -> str:
        return "credits_per_user_day" if self.is_whole_user else "credits_per_session"

    @property
    def cost_basis(self) -> str:
        """What the cost metric divides by, in words."""
        return "user-day" if self.is_whole_user else "session"

    @property
    def settles_after(self) -> int:
        """A faster variant spends the same money sooner, so a session needs time to end before it counts."""
        return 0 if self.is_whole_user else clock.HOUR

    def looks_back(self, *, stamped_by_server: bool) -> int:
        """How long before its exposure a unit's usage may be stamped. Losing it favours the faster arm."""
        if not self.is_whole_user:  # a session's own id says whose its events are
            return clock.DAY
        return 15 * clock.MINUTE if stamped_by_server else 0

    def hashed_id(self, user: str | None, session: str | None) -> str | None:
        """The id that assignment hashes."""
        return user if self is Unit.USER else session

    def id_of(self, user: str, session: str | None) -> UnitId:
        return UnitId(user, "" if self is Unit.USER else session or "")

    def contains(self, other: "Unit") -> bool:
        """Whether each unit of the other kind lies within one unit of this kind."""
        return self.is_whole_user or self is other
