"""A conversation keeps the variant of the day on which it began."""

from datetime import date

import pytest
from senders import exposed
from support import Server, day_from_now, user_with

from abplatform import Client, clock
from abplatform.client.sdk import beginnings, client
from abplatform.client.server_clock import steady


@pytest.fixture
def connect(lab):
    lab.define(unit="day", start=day_from_now(-3))
    with Server(lab.root) as server:
        yield lambda: Client(server.url, lab.key("client"), startup_seconds=30, max_stale_seconds=10**6)


def test_a_conversation_keeps_its_variant_past_midnight_and_in_a_new_process(lab, connect, monkeypatch):
    user, yesterday, today = user_with({-1: "new", 0: "control"}), day_from_now(-1), day_from_now(0)
    with connect() as first:
        with monkeypatch.context() as earlier:
            for module in (beginnings, client):
                earlier.setattr(module, "steady", lambda: steady() - clock.DAY / clock.SECOND)
            used, unused = first.session(user, "used"), first.session(user, "unused")
            assert [used.flag("test"), first.flag("test", user, session="plain")] == ["new"] * 2
        assert [used.flag("test"), unused.flag("test"), first.session(user, "used").flag("test")] == [
            "new"
        ] * 3
        assert first.flag("test", user, session="plain") == "new"
        assert [first.session(user, "fresh").flag("test"), first.flag("test", user)] == ["control"] * 2
        assert first.flush(30)
    with connect() as second:
        assert second.session(user, used.id, day=used.day).flag("test") == "new"
        assert second.flag("test", user, session="plain", day=date.fromisoformat(yesterday)) == "new"
        assert second.flush(30)
    assert exposed(lab, "session, variant, matches_hash") == [
        *((f"{yesterday}/{name}", "new", True) for name in ("plain", "unused", "used")),
        (today, "control", True),
        (f"{today}/fresh", "control", True),
    ]


def test_each_conversation_is_exposed_once_unless_it_began_before_the_run(connect, monkeypatch):
    user, recorded = user_with({-4: "new", -3: "new"}), []
    with connect() as ours:
        monkeypatch.setattr(ours, "_record", recorded.append)
        for name, days in [("old", -4), ("a", -3), ("a", -3), ("b", -3)]:
            value = ours.session(user, name, day=day_from_now(days)).flag("test")
            assert value == ("control" if name == "old" else "new")
    assert [exposure()["session"] for exposure in recorded] == ["a", "b"]
