import csv
import html
import io
import json
import re

import pytest
from fastapi.testclient import TestClient
from spending import session, spend
from support import call, on_both_databases

from abplatform.server.app import create_app
from abplatform.server.services import Services

MARKUP = "=<img src=x>"


@pytest.fixture
def http(lab):
    return TestClient(create_app(Services(lab.database)), headers=lab.bearer("viewer"))


def rows_of(response):
    return list(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig"))))


@on_both_databases
def test_the_page_and_its_downloads_agree_with_the_command(lab, http, cli):
    spend(lab, users=2, days=3, team=MARKUP)
    printed, period = json.loads(cli("waste", "--since", "2025-09-02", "--json").out), "since=2025-09-02"
    assert http.get(f"/spend.json?{period}").json() | {"notes": []} == printed
    assert http.get("/spend.json?days=2").json()["credits"] == printed["credits"]
    shown = http.get(f"/spend?{period}&by=team").text
    assert (
        f"${printed['credits'] / 100:,.2f}" in shown and html.escape(MARKUP) in shown and MARKUP not in shown
    )
    for table, times in (("parts", 1), ("details", 1), ("splits", 4)):
        rows = rows_of(http.get(f"/spend.csv?{period}&table={table}"))
        assert sum(float(row["credits"]) for row in rows) == pytest.approx(times * printed["credits"])
    assert [row["name"] for row in rows if row["by"] == "team"] == [f"'{MARKUP}"]
    changes = [row["change"] for row in rows_of(http.get(f"/spend.csv?{period}&table=opportunities"))]
    assert changes == re.findall(r'href="/planner\?[^"]*change=([\w-]+)', shown) != []


def test_it_says_what_is_missing(lab, http):
    assert "none is stored yet" in http.get("/spend").text
    assert rows_of(http.get("/spend.csv")) == []
    lab.send(*session("u", 0, model="nobody-knows"))
    shown = http.get("/spend").text
    assert "7 of 7 calls" in shown and "$0" not in shown
    lab.send(call(credits=500))
    shown = http.get("/spend?by=team").text
    assert all(
        words in shown
        for words in ("$5.00", "Not traced in full", "<code>input_tokens</code>", "No call names its team")
    )
    assert "No model call is stored for these days" in http.get("/spend?until=2020-01-01").text


@pytest.mark.parametrize("query", ["since=soon", "since=2025-09-02&until=2025-09-01", "days=0"])
def test_bad_days_are_refused(http, query):
    assert [http.get(f"/spend{form}?{query}").status_code for form in ("", ".csv")] == [400, 400]
