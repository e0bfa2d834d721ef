from datetime import datetime

import pytest
from support import call, event, exposure, instant, on_both_databases

from abplatform import clock
from abplatform.analysis.planning.power import power
from abplatform.store.db import shared_settings
from abplatform.store.queries.past_usage import PastUsage
from abplatform.store.queries.sessions import variant_sessions
from abplatform.store.totals.measures import CREDITS, SESSIONS

DAY = 24


@on_both_databases
@pytest.mark.parametrize(
    ("unit", "days", "costs", "sessions", "before"),
    [
        ("user", 3, {("a", ""): 14, ("b", ""): 48}, [2, 1], [1, 0]),
        ("user", 1, {("a", ""): 12, ("b", ""): 32}, [2, 0], [3, 16]),
        (
            "day",
            3,
            {
                ("a", "2025-09-01"): 6,
                ("a", "2025-09-03"): 8,
                ("b", "2025-09-02"): 16,
                ("b", "2025-09-03"): 32,
            },
            [1, 1, 1, 0],
            [1, 1, 0, 0],
        ),
        ("day", 1, {("a", "2025-09-03"): 12, ("b", "2025-09-03"): 32}, [2, 0], [3, 16]),
        ("session", 3, {("a", "long"): 6, ("a", "short"): 8, ("b", "s"): 16}, [1, 1, 1], [1, 1, 0]),
        ("session", 1, {("a", "long"): 4, ("a", "short"): 8}, [1, 1], [3, 3]),
    ],
)
def test_one_read_gives_each_span_its_own_units_and_history(lab, unit, days, costs, sessions, before):
    exclude = "{users: [bot], where: {surface: [ci]}}"
    run = lab.define(unit=unit, primary="credits_per_session", exclude=exclude)
    lab.send(
        call("a", -DAY, session="old", credits=1),
        call("a", 1, session="long", credits=2),
        call("a", 2 * DAY + 2, session="long", credits=4),
        call("a", 2 * DAY + 1, session="short", credits=8),
        call("a", 2 * DAY + 3, session="job", surface="ci", credits=100),
        call("b", DAY, session="s", credits=16),
        call("b", 2 * DAY, credits=32),
        call("bot", 2 * DAY, session="s", credits=100),
    )
    usage = PastUsage(lab.database, run, [run.metrics[run.plan.primary]], ends_at=instant(3 * DAY), days=3)
    totals = usage.totals(run, [run.plan.primary], days)
    assert dict(zip(totals.units, totals.per_unit(CREDITS), strict=True)) == costs
    assert (totals.per_unit(SESSIONS).tolist(), totals.history(CREDITS).tolist()) == (sessions, before)


def test_a_span_has_whole_days_though_the_clocks_change(lab):
    with lab.database.write() as connection:
        shared_settings.write(connection, "timezone", "Australia/Adelaide")  # forward on 5 October
    run = lab.define()
    times = ["2025-10-03T23:30:00+09:30", "2025-10-04T00:10:00+09:30", "2025-10-06T12:00:00+10:30"]
    lab.send(*(call(time=time, credits=10**n) for n, time in enumerate(times)))
    ends_at = clock.to_instant(datetime.fromisoformat("2025-10-07T00:00:00+10:30"))
    totals = PastUsage(lab.database, run, [], ends_at=ends_at, days=3).totals(run, [], 3)
    assert totals.per_unit(CREDITS).tolist() == [110]


def test_a_metric_that_waits_is_planned_on_days_that_are_old_enough(lab, monkeypatch):
    lab.write("metrics.yaml", "later: {numerator: credits, denominator: tasks, better: lower, wait: 7d}")
    lab.define()
    lab.send(
        *(e for day in range(21) for e in (call(hours=day * DAY, credits=1), event("task", hours=day * DAY)))
    )
    monkeypatch.setattr(clock, "now", lambda: instant(21 * DAY + 1))
    assert [power(lab.database, metric=name).history_days for name in (None, "later")] == [21, 14]


def test_the_dearest_sessions_leave_out_what_the_plan_excludes(lab):
    run = lab.define(exclude="{where: {surface: [ci]}, days: [2025-09-02]}")
    lab.send(
        exposure("u", "new"),
        call(session="s", credits=1),
        call(session="s", surface="ci", credits=10),
        call(hours=DAY + 1, session="outage", credits=100),
    )
    dearest = variant_sessions(lab.database, run, 5)["new"].dearest
    assert [(each.session, each.credits) for each in dearest] == [("s", 1)]
