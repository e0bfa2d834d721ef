"""What the SDK and `abplatform signal` say about a task, during it and days later."""

import logging

import pytest
from senders import rows
from support import at, instant, wait_for

import abplatform
from abplatform import Client


@pytest.fixture
def client(lab, server, monkeypatch):
    lab.define("view-line-numbers", exclude="{where: {actor: [bot], surface: [ci]}}")
    lab.define("a-draft", start=None)
    server.evaluate(lab.bearer("client"), "u", "a-flag-that-makes-the-server-look-for-new-ones")
    monkeypatch.setenv("ABPLATFORM_URL", server.url)
    monkeypatch.setenv("ABPLATFORM_KEY", lab.key("client"))
    with Client(client="ours", surface="cli", startup_seconds=30) as made:
        yield made


def test_events_inside_a_task_carry_the_id_that_it_was_given(lab, client):
    session, other = client.session("u", "s"), client.session("v")
    with session.task(task="T1", surface="review") as task:
        session.model_call(name="call")
        client.session("u", "s").signal("resumed")
        other.signal("stranger")
        with other.task(task=7, name="other task"), session.tool("tool"):
            session.signal("in a tool")
        with session.task(id="T2", name="inner task"):
            session.signal("inner")
    with session.task(task=None, name="unnamed task") as unnamed:
        session.signal("unnamed")
    session.signal("after")
    assert (task.id, client.flush(30)) == ("T1", True)
    assert {event.name: (event.task, event.surface) for event in lab.events()} == {
        **dict.fromkeys((None, "call", "resumed", "tool", "in a tool"), ("T1", "review")),
        **dict.fromkeys(("inner task", "inner"), ("T2", "review")),
        **dict.fromkeys(("unnamed task", "unnamed"), (unnamed.id, "cli")),
        **dict.fromkeys(("stranger", "after"), (None, "cli")),
        "other task": ("7", "cli"),
    }


def test_a_late_signal_takes_nothing_from_the_process_that_sends_it(lab, client, cli, monkeypatch):
    for name, value in {"USER": "u", "SESSION": "now", "LAUNCHED": "claude-code"}.items():
        monkeypatch.setenv(f"ABPLATFORM_{name}", value)
    client.signal("client", 0.5, user="u", task="T1", time=at(5))
    client.session("u").signal("session", 0.5, task="T1", time=at(5))
    abplatform.send_signal("function", 0.5, user="u", task="T1", time=at(5))
    assert cli("signal", "command", "0.5", "--task", "T1", "--time", at(5), "--id", "x").code == 0
    assert client.flush(30)
    found = [(e.user, e.task, e.time, e.value, e.session, e.client, e.surface) for e in lab.events()]
    assert found == [("u", "T1", instant(5), 0.5, None, None, None)] * 4
    assert rows(lab, "SELECT * FROM exposures") == []

    for name, *options in (("hook",), ("other user", "--user", "v"), ("other session", "--session", "s")):
        cli("signal", name, "1", *options)
    assert {e.name: (e.user, e.session, e.client) for e in lab.events()[4:]} == {
        "hook": ("u", "now", "claude-code"),
        "other user": ("v", None, None),
        "other session": ("u", "s", None),
    }


def test_a_signal_that_is_not_stored_fails_with_the_reason(lab, client, cli, monkeypatch):
    monkeypatch.delenv("CI", raising=False)
    for reason, *options in (
        ("pass --user", "--task", "T1"),
        ("task is empty", "--user", "u", "--task", ""),
        ("needs an offset", "--user", "u", "--time", "2025-09-01T10:00"),
        ("time: must be a valid", "--user", "u", "--time", "last week"),
        ("in the future", "--user", "u", "--time", "2999-01-01T00:00:00Z"),
    ):
        done = cli("signal", "score", "1", *options)
        assert (done.code, reason in done.err) == (1, True), done.err
    monkeypatch.setenv("ABPLATFORM_KEY", lab.key("flags"))
    with pytest.raises(ValueError, match="refused the key"):
        abplatform.send_signal("score", user="u")
    assert lab.events() == []


def test_a_mistyped_flag_key_gives_one_warning(client, caplog):
    with Client("no-server", "key", telemetry=False) as unloaded:
        caplog.clear()
        for user in ("u", "v"):
            assert client.session(user).flag("view-line-nubmers", "own") == "own"
            assert client.flag("a-draft", user, "own") == unloaded.flag("any", user, "own") == "own"
    assert [(r.levelno, r.getMessage()) for r in caplog.records if "Cannot load" not in r.msg] == [
        (
            logging.WARNING,
            'Your default is used for the unknown flag "view-line-nubmers". Did you mean "view-line-numbers"?',
        )
    ]


def test_exposures_keep_the_attributes_that_exclusions_name(lab, client, server):
    client.session("sdk", actor="bot", secret="x").flag("view-line-numbers")
    server.evaluate(lab.bearer("client"), "ofrep", "view-line-numbers", actor="bot", secret="x")
    assert client.flush(30)
    wait_for(lambda: len(rows(lab, "SELECT * FROM exposures")) == 2)
    assert dict(rows(lab, 'SELECT "user", attributes FROM exposures')) == {
        "sdk": '{"actor": "bot", "client": "ours", "surface": "cli"}',
        "ofrep": '{"actor": "bot"}',
    }
