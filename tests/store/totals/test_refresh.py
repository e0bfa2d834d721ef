"""Rollups only ever spare a reader work: its totals are the same before, during and after a refresh."""

import pytest
from sqlalchemy import func, select
from support import call, event, exposure, instant, on_both_databases

from abplatform import clock
from abplatform.analysis.analyse import analyse
from abplatform.store.db.database import Database
from abplatform.store.db.schema.totals import changed_days, own_rollups, rollups
from abplatform.store.totals import refresh as refreshing
from abplatform.store.totals import windows
from abplatform.store.totals.measures import CREDITS
from abplatform.store.totals.refresh import refresh

OWN = "{name}: {{numerator: {{sum: credits, where: {{language: {name}}}}}, denominator: users, better: lower}}\n"


def rows_in(lab, table):
    with lab.database.read() as connection:
        return connection.scalar(select(func.count()).select_from(table))


def read_only_value(lab, url, metric):
    with Database(url, read_only=True) as reader:
        return analyse(reader, lab.run(), now=clock.now()).variants["new"].metrics[metric].value


def during_the_next_refresh(monkeypatch, action):
    compute, waiting = refreshing.rollup_rows, [action]

    def compute_late(*arguments, **options):
        if waiting:
            waiting.pop()()
        return compute(*arguments, **options)

    monkeypatch.setattr(refreshing, "rollup_rows", compute_late)


@on_both_databases
def test_an_event_that_arrives_during_a_refresh_stays_queued(lab, url, monkeypatch):
    lab.define()
    lab.send(exposure("u", "new"), call(credits=1))
    during_the_next_refresh(monkeypatch, lambda: lab.send(call(credits=2)))
    refresh(lab.database)
    assert (rows_in(lab, rollups), rows_in(lab, changed_days)) == (1, 1)
    assert read_only_value(lab, url, "credits_per_user_day") == 3
    assert (lab.value("credits_per_user_day"), rows_in(lab, changed_days)) == (3, 0)


@on_both_databases
def test_a_slow_refresher_does_not_overwrite_newer_rollups(lab, url, monkeypatch):
    lab.define()
    lab.send(exposure("u", "new"), call(credits=1))
    with Database(url) as other:
        during_the_next_refresh(monkeypatch, lambda: (lab.send(call(credits=2)), refresh(other)))
        refresh(lab.database)
    assert (rows_in(lab, changed_days), lab.usage()["credits"]) == (0, 3)


@on_both_databases
def test_a_refresher_reads_only_so_many_events_at_once(lab, monkeypatch):
    monkeypatch.setattr(refreshing, "CHUNK_EVENTS", 25)
    sizes, read = [], refreshing.read_events
    monkeypatch.setattr(
        refreshing, "read_events", lambda *given: sizes.append(len((found := read(*given)).day)) or found
    )
    lab.define()
    go = {"credits": 1, "attributes": {"language": "go"}}
    lab.enrol(
        "new", 5, lambda user, n: [call(user, hours, **go) for hours in [1, 25] * (30 if n == 4 else 5)]
    )
    refresh(lab.database)
    assert (sizes, rows_in(lab, changed_days)) == ([25, 15, 30, 30], 0)
    lab.write("metrics.yaml", OWN.format(name="go"))
    lab.define(metrics="[go]")
    assert lab.value("go") == lab.usage()["credits"] / 5 == 20
    assert sizes[4:7] == [30, 10, 60]


@on_both_databases
def test_a_new_metric_adds_only_its_own_measure_and_an_unused_one_goes(lab, url, monkeypatch):
    monkeypatch.setattr(refreshing, "CHUNK_DAYS", 3)
    lab.define()
    lab.enrol(
        "new", 5, lambda user, n: [call(user, h, credits=h, attributes={"language": "go"}) for h in (1, 25)]
    )
    refresh(lab.database)
    with lab.database.read() as connection:
        before = connection.execute(select(rollups).order_by(*rollups.primary_key)).all()
    lab.write("metrics.yaml", OWN.format(name="go"))
    lab.define(metrics="[go]")
    assert (read_only_value(lab, url, "go"), rows_in(lab, own_rollups)) == (26, 0)
    assert (lab.value("go"), rows_in(lab, own_rollups)) == (26, 10)
    with lab.database.read() as connection:
        assert connection.execute(select(rollups).order_by(*rollups.primary_key)).all() == before

    lab.write("metrics.yaml", "")
    lab.define()
    lab.send(call("new-0-0", credits=5, attributes={"language": "go"}))
    refresh(lab.database)
    assert rows_in(lab, own_rollups) == 0
    lab.write("metrics.yaml", OWN.format(name="go"))
    lab.define(metrics="[go]")
    assert lab.value("go") == 27


@on_both_databases
@pytest.mark.parametrize("unit", ["user", "session"])
def test_thousands_of_sessions_in_a_day_read_each_event_once(lab, monkeypatch, unit):
    lab.define(unit=unit, primary="credits_per_session")
    sessions = [(f"s{n}", 1 + n / 200) for n in range(3000)]
    lab.send(
        *(
            e
            for name, at in sessions
            for e in (exposure("u", "new", at, session=name), call("u", at, session=name, credits=1))
        )
    )
    lab.check()
    read, read_events = [], windows.read_events

    def counting(*arguments):
        read.append(len((found := read_events(*arguments)).day))
        return found

    for module in (windows, refreshing):
        monkeypatch.setattr(module, "read_events", counting)
    lab.send(call("u", 20, session="s0", credits=3000))
    lab.check()
    assert sum(read) == 3001
    assert lab.value("credits_per_session") == 2


@on_both_databases
@pytest.mark.parametrize(("user", "hours"), [("outsider", 2), ("u", 24 * 20), ("u", -24)])
def test_a_client_can_report_only_what_it_reported_in_the_run(lab, user, hours):
    lab.define(end="2025-09-15")
    lab.send(
        exposure("u", "new"),
        call(client="cli", credits=8),
        event("task", client="cli"),
        call(client="ide", credits=12),
    )
    assert lab.value("credits_per_task") == 8
    lab.send(event("task", user, hours, client="ide"))
    assert lab.value("credits_per_task") == 8
    lab.send(event("task", client="ide"))
    assert lab.value("credits_per_task") == 10


def test_sqlites_work_grows_with_a_users_sessions_and_not_with_their_square(lab):
    def steps_for(user, count):
        lab.send(*(call(user, 1 + n / 200, session=f"s{n}", credits=1) for n in range(count)))
        refresh(lab.database)
        steps, asked = [], [windows.Window(user, f"s{n}", instant(0.9), instant(23.1)) for n in range(count)]
        with lab.database.read() as connection:
            connection.connection.driver_connection.set_progress_handler(lambda: steps.append(1), 100)
            assert (
                windows.WindowReader(connection, asked, [CREDITS]).sums((), [CREDITS]).amounts(CREDITS).sum()
                == count
            )
        return len(steps)

    assert steps_for("many", 800) < 5 * steps_for("few", 200)
