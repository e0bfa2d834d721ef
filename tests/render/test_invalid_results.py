"""Arms that cannot be compared have no estimate, wherever they are shown."""

import csv
import io
import json

from fastapi.testclient import TestClient
from support import steady

import abplatform
from abplatform import clock
from abplatform.monitor.retention import apply_retention
from abplatform.server.app import create_app
from abplatform.server.services import Services


def estimates(document):
    if isinstance(document, dict):
        for key, value in document.items():
            is_one = key in ("effect", "low", "high", "direction", "guardrail", "change", "dollars_per_month")
            yield from [key] if is_one and value is not None else estimates(value)
    elif isinstance(document, list):
        for item in document:
            yield from estimates(item)


def test_no_surface_has_the_31_percent_saving_of_an_invalid_experiment(lab, cli, url):
    lab.define(end="2025-09-15")
    lab.enrol("control", 200, steady(100, days=2))
    lab.enrol("new", 60, steady(69, days=2))
    http = TestClient(create_app(Services(lab.database)), headers=lab.bearer("viewer"))
    served = http.get("/api/experiments/test").json()
    new = served["variants"]["new"]
    assert (new["verdict"], new["metrics"]["credits_per_user_day"]["value"]) == ("invalid", 207)
    assert new["metrics"]["credits_per_user_day"]["reason"] == "the arms cannot be compared"
    assert list(estimates([served, json.loads(cli("results", "test", "--json").out)])) == []

    rows = list(csv.DictReader(io.StringIO(http.get("/experiments/test/scorecard.csv").text)))
    compared = ("effect", "low", "high", "direction", "average_user_effect")
    assert {row[name] for row in rows for name in compared} == {""}
    results = abplatform.open(url).results("test")
    assert results.scorecard()[["effect", "direction"]].isna().all(axis=None)
    assert results.effect_figure() is results.why_figure() is None
    texts = [cli("results", "test", "--all").out, cli("side-by-side").out, results._repr_html_()]
    assert not any("31%" in text for text in (*texts, http.get("/").text, http.get("/experiments/test").text))

    apply_retention(lab.database, 14, now=clock.now())
    assert list(estimates(lab.results().model_dump())) == []
