"""The days that `since` and `until` name. Both count, and days are those of the database's time zone."""

from datetime import date, datetime, timedelta, tzinfo
from typing import Self

from pydantic import BaseModel

from abplatform import clock
from abplatform.config.dates import evident_order, parse_moment
from abplatform.errors import InputError, quote

Day = date | str | None  # as it is given: a time stands for its day
_YEARS = range(1970, 3000)


class DateRange(BaseModel, frozen=True):
    since: date | None = None
    until: date | None = None

    @classmethod
    def of(cls, since: Day, until: Day, zone: tzinfo) -> Self:
        first, last = _day("since", since, zone), _day("until", until, zone)
        if first and last and last < first:
            raise InputError(f"until: {last} is before the `since` date, {first}.")
        return cls(since=first, until=last)

    def __bool__(self) -> bool:
        return bool(self.since or self.until)

    def __str__(self) -> str:
        if self.since and self.until:
            return f"from {self.since} to {self.until}"
        return f"from {self.since} on" if self.since else f"up to {self.until}"

    def begins_at(self, zone: tzinfo) -> int:
        return clock.to_instant(self.since, zone) if self.since else 0

    def ends_at(self, zone: tzinfo) -> int | None:
        return clock.to_instant(self.until + timedelta(days=1), zone) if self.until else None


EVERY_DAY = DateRange()


def _day(name: str, given: Day, zone: tzinfo) -> date | None:
    # Through text, since pandas and numpy have date types of their own.
    if given is None or not (text := str(given).strip()):
        return None
    try:
        moment = parse_moment(text, evident_order)
    except InputError as error:
        raise InputError(f"{name}: {error}.") from None
    if moment.year not in _YEARS:
        raise InputError(f"{name}: {quote(text)} is not between {_YEARS[0]} and {_YEARS[-1]}.")
    if isinstance(moment, datetime):
        return (moment.astimezone(zone) if moment.tzinfo else moment).date()
    return moment
