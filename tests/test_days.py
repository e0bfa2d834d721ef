from zoneinfo import ZoneInfo

import pytest
from support import instant

from abplatform import clock
from abplatform.days import Calendar, day_in, is_day, offsets_of


@pytest.mark.parametrize(
    "name", ["UTC", "America/Santiago", "America/Havana", "Australia/Lord_Howe", "Africa/Casablanca"]
)
def test_offsets_give_the_zones_own_days_on_both_sides_of_every_midnight(name):
    zone, now, end = ZoneInfo(name), instant(), instant(24 * 1000)
    calendar = Calendar(offsets_of(zone, now, end))
    while (now := clock.day_around(now, zone)[1]) < end:
        for moment in (now - clock.HOUR, now - 1, now, now + clock.HOUR):
            assert calendar.day_at(moment) == day_in(zone, moment)


def test_a_day_has_one_spelling():
    texts = ["2026-09-01", "20260901", "2026-9-1", "2026-W36-2", "2026-02-30", "2026-09-01T00:00", "\ud800"]
    assert list(filter(is_day, texts)) == ["2026-09-01"]
