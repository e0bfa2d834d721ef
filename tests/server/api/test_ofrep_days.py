"""Day units over OFREP, and on the status page."""

import re

import pytest
from fastapi.testclient import TestClient
from senders import exposed
from support import day_from_now, user_with

from abplatform import clock
from abplatform.server.app import create_app
from abplatform.server.services import Services


@pytest.fixture
def http(lab):
    lab.define(unit="day")
    return TestClient(create_app(Services(lab.database)), headers=lab.bearer("admin"))


def ask(http, path="", headers=None, **context):
    return http.post(f"/ofrep/v1/evaluate/flags{path}", json={"context": context}, headers=headers)


def test_an_evaluation_is_for_the_contexts_day_or_else_today(lab, http):
    user, yesterday, today = user_with({-1: "new", 0: "control"}), day_from_now(-1), day_from_now(0)
    contexts = [{"session": "a", "day": yesterday}, {"session": "b"}, {"session": "c"}, {"day": ["x"]}]
    answers = [ask(http, "/test", targetingKey=user, **context).json() for context in contexts]
    assert [(each["variant"], each["metadata"].get("day")) for each in answers] == [
        ("new", yesterday),
        *[("control", today)] * 2,
        ("control", None),
    ]
    assert "is not a date" in answers[3]["metadata"]["why"]
    http.app.state.services.exposures.flush()
    assert exposed(lab, "session") == [(f"{yesterday}/a",), (f"{today}/b",), (f"{today}/c",)]


def test_the_etag_and_the_scope_change_with_the_day_even_if_the_variant_does_not(http, monkeypatch):
    user, tomorrow = user_with({0: "new", 1: "new"}), clock.now() + clock.DAY
    first = ask(http, targetingKey=user)
    known = {"If-None-Match": first.headers["ETag"]}
    assert ask(http, headers=known, targetingKey=user).status_code == 304
    monkeypatch.setattr(clock, "now", lambda: tomorrow)
    second = ask(http, headers=known, targetingKey=user)
    assert len({answer.json()["flags"][0]["metadata"]["scope"] for answer in (first, second)}) == 2


def test_the_status_page_looks_up_today_or_another_day(http):
    user = user_with({-1: "control", 0: "new"})
    pages = [
        http.get("/status", params={"user": user, "context": c}) for c in ("", f"day={day_from_now(-1)}")
    ]
    assert [re.search(r">(control|new)<", page.text)[1] for page in pages] == ["new", "control"]
