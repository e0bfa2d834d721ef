"""Price changes, splits by event, watched metrics and waiting outcomes, as pages and the terminal show them."""

import pytest
from fastapi.testclient import TestClient
from support import both, call, event, instant

import abplatform
from abplatform import clock
from abplatform.server.app import create_app
from abplatform.server.services import Services

REVERTS = """
reverts:
  label: Reverts per task
  numerator: {count: events, where: {type: signal, name: reverted}}
  denominator: tasks
  better: lower
  wait: 7d
"""


@pytest.fixture
def http(lab):
    return TestClient(create_app(Services(lab.database)), headers=lab.bearer("viewer"))


def test_a_price_change_is_marked_on_the_chart_and_explained(lab, cli, url, http):
    lab.write("prices.yaml", "own: [{input: 1, output: 1}, {since: 2025-09-03, input: 2, output: 2}]")
    lab.define(end="2025-09-05")

    def use(user, n):
        return [call(user, 1 + 24 * day, model="own", input_tokens=10_000 * (1 + n % 3)) for day in range(4)]

    both(lab, control=use, variant=use)
    results = abplatform.open(url).results("test")
    assert results.variants["new"].metrics["credits_per_user_day"].value == pytest.approx(3)  # as billed
    marks = results.effect_figure().layout.shapes
    assert {mark.name: str(mark.x0) for mark in marks}["price change"] == "2025-09-03"
    said = "Prices changed on 2025-09-03 (own): changes and dollars use the latest prices, while values match"
    assert said in cli("results", "test").out and said in http.get("/experiments/test").text


def test_a_split_by_event_is_not_worded_as_groups_of_people(lab, cli, http):
    lab.define()

    def use(user, n):
        return [
            call(user, 1 + k, credits=1 + n % 3, surface=name) for k, name in enumerate(("cli", "review"))
        ]

    both(lab, control=use, variant=use)
    for text in (cli("results", "test", "--by", "surface").out, http.get("/experiments/test").text):
        assert "By surface of each event" in text and "A user can be in several rows" in text
        assert "at exposure" not in text


def test_a_watched_metric_that_is_worse_is_not_folded_away(lab, cli, http):
    lab.define()

    def use(failures):
        return lambda user, n: [
            call(user, credits=1 + n % 3),
            *(event("tool_call", user, name="edit", ok=k >= failures + n % 2) for k in range(8)),
        ]

    both(lab, control=use(1), variant=use(4))
    results = lab.results()
    worse = {name for name, result in results.variants["new"].metrics.items() if result.watched}
    assert worse and {results.metrics[name].role for name in worse} == {"other"}
    in_sight = http.get("/experiments/test").text.partition('<details id="others')[0]
    for name in worse:
        assert f'<th scope="row">{results.metrics[name].label}' in in_sight
    assert "worse, blocks ship" in cli("results", "test").out
    assert "blocks ship" not in cli("results", "test", "--since", "2025-09-01").out
    lab.define(exclude="{users: [new-0-0]}")
    assert worse <= lab.results().variants["new"].as_planned.metrics.keys()


def test_the_api_follows_outcomes_that_come_and_mature_after_the_end(lab, cli, http, monkeypatch):
    lab.write("metrics.yaml", REVERTS)
    lab.define(now=instant(0), end="2025-09-03", guardrails="{reverts: watch}")

    def use(user, n):
        early = [event("signal", user, 2, name="reverted", task="t")] * (n >= 57)
        return [call(user, credits=1 + n % 3, task="t"), event("task", user, task="t"), *early]

    def served(days):
        monkeypatch.setattr(clock, "now", lambda: instant(24 * days))
        results = http.get("/api/experiments/test").json()
        return results["final_look"], results["variants"]["new"]["metrics"]["reverts"]["value"]

    monkeypatch.setattr(clock, "now", lambda: instant(24))
    both(lab, control=use, variant=use)
    assert served(3) == (False, None)
    assert served(10) == (True, 0.05)
    lab.send(*(event("signal", f"new-0-{n}", 24 * 5, name="reverted", task="t") for n in range(6)))
    assert served(10) == (True, 0.15)
    assert "Reverts per task, after 7 days" in cli("results", "test").out
