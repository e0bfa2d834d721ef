"""What the URLs of several pages can ask for: some days, and a page of a long list."""

import math
from datetime import tzinfo
from typing import Annotated, NamedTuple, Self
from urllib.parse import urlencode

from fastapi import Query

from abplatform.config.date_range import DateRange

USUAL_DAYS, MOST_DAYS = 30, 3660
Days = Annotated[int, Query(ge=1, le=MOST_DAYS)]
PageNumber = Annotated[int, Query(alias="page")]


class Period(NamedTuple):
    """Dates as they were typed, or else a number of the latest days with usage."""

    since: str
    until: str
    latest: int | None

    @property
    def days(self) -> int | None:
        return None if self.since.strip() or self.until.strip() else self.latest

    def date_range(self, zone: tzinfo) -> DateRange:
        return DateRange.of(self.since, self.until, zone)

    def in_iso(self, zone: tzinfo) -> Self:
        """A date field can show no other spelling."""
        dates = self.date_range(zone)
        return self._replace(since=str(dates.since or ""), until=str(dates.until or ""))

    @property
    def query(self) -> str:
        given = {"since": self.since, "until": self.until, "days": self.days}
        return urlencode({name: value for name, value in given.items() if value})


class Paging(NamedTuple):
    number: int  # from 1
    size: int
    total: int

    @classmethod
    def nearest(cls, number: int, size: int, total: int) -> Self:
        """A list can shrink after a link to one of its pages was made."""
        return cls(max(min(number, math.ceil(total / size)), 1), size, total)

    @property
    def offset(self) -> int:
        return (self.number - 1) * self.size

    @property
    def rows(self) -> slice:
        return slice(self.offset, self.offset + self.size)
