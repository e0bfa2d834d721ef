"""Where days are the unit, an exposure is stored for each conversation, under the day on which that began."""

from zoneinfo import ZoneInfo

from fastapi.testclient import TestClient
from senders import Sender, claude_logs, exposed
from support import arm_of, call, exposure, instant, on_both_databases

from abplatform import clock
from abplatform.server.app import create_app
from abplatform.server.services import Services
from abplatform.store.events import users
from abplatform.store.opening import open_database
from abplatform.store.upkeep.backups import back_up
from abplatform.store.upkeep.deletion import forget
from abplatform.store.upkeep.withdrawal import withdraw
from abplatform.text import pseudonym


@on_both_databases
def test_the_day_is_the_one_given_or_else_that_of_the_time_in_the_databases_zone(lab, url):
    open_database(url, ZoneInfo("Asia/Tokyo")).__exit__()
    lab.define(unit="day")
    lab.send(
        exposure("u", "new", 14),
        exposure("u", "control", 15, session="b/c"),
        exposure("u", "new", 40, session="a", day="2025-09-01"),
        exposure("u", "new", 10, session="a"),
    )
    assert exposed(lab, "session, time") == [
        ("2025-09-01", instant(14)),
        ("2025-09-01/a", instant(10)),
        ("2025-09-02/b/c", instant(15)),
    ]


def test_a_bad_day_is_refused_only_where_days_are_the_unit(lab):
    lab.define(unit="day")
    lab.define("users")
    days = ["1.9.2025", "2025-08-31", "2025-09-03", "2025-09-02"]
    assert lab.rejections([*(exposure("u", "new", 1, day=day) for day in days), call(day=days[3])]) == {
        0: 'day: "1.9.2025" is not a date like 2026-09-01',
        1: 'day: "2025-08-31" is before the run\'s first day, 2025-09-01',
        2: 'day: "2025-09-03" is more than a day ahead',
        4: "day: belongs on the type exposure, not model_call",
    }
    lab.send(*(exposure("u", "new", experiment="users", day=day) for day in days))
    assert exposed(lab, "experiment, session") == [("test", "2025-09-02"), ("users", "")]


def test_the_variant_is_compared_with_the_hash_of_the_user_and_the_day(lab):
    lab.define(unit="day")
    sender, names = Sender(lab, "team"), [f"u{n}" for n in range(12)]
    http = TestClient(create_app(Services(lab.database)), headers=sender.headers)
    for user in names:
        sender.send(exposure(user, "new", 30, session="sent", day="2025-09-01"), exposure(user, "new", 30))
        ours = {"user": user, "session": "otlp", "day": "2025-09-02", "variant.test": "new"}
        http.post("/v1/logs", json=claude_logs({f"abplatform.{name}": text for name, text in ours.items()}))
    assert exposed(lab, '"user", session, matches_hash') == sorted(
        (user, stored, arm_of(f"{user}:{stored[:10]}") == "new")
        for user in names
        for stored in ("2025-09-01/sent", "2025-09-02", "2025-09-02/otlp")
    )


@on_both_databases
def test_withdrawal_a_backup_and_forget(lab, tmp_path):
    lab.define(unit="day")
    team, leaked = Sender(lab, "team"), Sender(lab, "leaked")
    team.send(exposure("u", "new", 30, session="s", day="2025-09-01"))
    leaked.send(exposure("u", "new", 2, session="s"), exposure("u", "new", 2, session="t"))
    assert exposed(lab, "session, time") == [("2025-09-01/s", instant(2)), ("2025-09-01/t", instant(2))]
    withdraw(lab.database, "leaked", since=0, actor="ana", now=clock.now())
    assert exposed(lab, "session, time") == [("2025-09-01/s", instant(30))]
    back_up(lab.database, tmp_path / "copy.db")
    assert (forget(lab.database, "u")["exposures"], exposed(lab)) == (1, [])
    with open_database(f"sqlite:///{tmp_path}/copy.db") as lab.database:
        assert exposed(lab) == [("u", "2025-09-01/s", "new")]


def test_an_upgrade_joins_the_days_of_a_person_who_was_stored_twice(lab, url, monkeypatch):
    lab.define(unit="day")
    ana = "ana@example.com"
    with monkeypatch.context() as before_aliases:
        before_aliases.setattr(users, "claim_users", lambda _, ids: {each: each for each in ids})
        lab.send(exposure(ana, "new", 2), *(exposure(pseudonym(ana), "new", hours) for hours in (1, 30)))
    with lab.database.write() as connection:
        connection.exec_driver_sql("DELETE FROM settings WHERE name = 'pseudonymous_seeds'")
    open_database(url).__exit__()
    expected = [(ana, "2025-09-01", instant(1)), (ana, "2025-09-02", instant(30))]
    assert exposed(lab, '"user", session, time') == expected
