from datetime import date, timedelta

import pytest

from abplatform.store.queries.usual_days import usual_days

MONDAY, WEEK = date(2025, 9, 1), [100] * 5 + [8, 0]


@pytest.mark.parametrize(
    ("users", "first", "last"),
    [
        pytest.param([1], 0, 0, id="one day"),
        pytest.param(WEEK * 2, 0, 12, id="a quiet weekend is usual"),
        pytest.param(WEEK * 2 + [1], 0, 12, id="one live event the next week"),
        pytest.param(WEEK * 2 + [100, 0, 0, 0, 0, 0, 1], 0, 14, id="one live event on a Sunday"),
        pytest.param(WEEK * 2 + [0] * 90 + [1], 0, 12, id="one live event months later"),
        pytest.param(WEEK * 2 + [2] * 12, 0, 12, id="a trial by two users"),
        pytest.param(WEEK * 2 + [2] * 35, 0, 48, id="a team that has shrunk for good"),
        pytest.param(WEEK * 4 + [0] * 14 + WEEK, 0, 26, id="a week after a long pause"),
        pytest.param(WEEK * 4 + [0] * 14 + WEEK * 2, 42, 54, id="two weeks after it"),
        pytest.param([1] + [0] * 90 + WEEK, 91, 96, id="one stray event long before"),
    ],
)
def test_the_planner_takes_the_latest_days_of_usual_use(users, first, last):
    found = usual_days({MONDAY + timedelta(day): count for day, count in enumerate(users) if count})
    assert [(day - MONDAY).days for day in found] == [first, last]
