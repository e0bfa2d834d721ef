"""The bill and the average user, wherever a cost is shown, and the one that decides."""

import csv
import io
import json
import re

import pytest
from fastapi.testclient import TestClient
from support import call, exposure

import abplatform
from abplatform.analysis.wording import signed_percent
from abplatform.render.results import estimates
from abplatform.server.app import create_app
from abplatform.server.services import Services

COST = "credits_per_user_day"


def fill(lab, judge):
    """Most users save a fifth on the variant's days, and the few heavy ones save nothing."""
    lab.define(unit="day", judge=judge, end="2025-09-05")
    events = []
    for n in range(60):
        for day in range(4):
            is_new, place = (n + day // 2) % 2, {"user": f"u{n}", "hours": 24 * day + 1, "surface": "cli"}
            cost = (100 if n < 10 else 8 if is_new else 10) * (1 + (n + day) % 3 / 10)
            events += [exposure(variant=("control", "new")[is_new], **place), call(credits=cost, **place)]
    lab.send(*events)
    return lab.results().variants["new"].metrics[COST]


def words(html):
    return " ".join(re.sub(r"<[^>]*>", " ", html).split())


@pytest.fixture
def http(lab):
    return TestClient(create_app(Services(lab.database)), headers=lab.bearer("viewer"))


@pytest.mark.parametrize("judge", ["bill", "average_user"])
def test_every_text_has_both_and_marks_the_one_that_decides(lab, cli, http, monkeypatch, judge):
    monkeypatch.setenv("COLUMNS", "200")
    cost = fill(lab, judge)
    changes = {"bill": signed_percent(cost.effect), "average_user": signed_percent(cost.average_user.effect)}
    assert changes["bill"] != changes["average_user"]
    for text in (cli("results", "test").out, cli("side-by-side").out):
        assert re.search(rf"for the average user +{changes['average_user']} ", text)
        (deciding,) = (line for line in text.splitlines() if "decides" in line)
        assert f" {changes[judge]} " in deciding
        assert estimates.NOTE in words(text)
    split = cli("results", "test", "--by", "surface").out.partition("By surface")[2]
    assert re.search(rf"cli +120 +for the average user +{changes['average_user']} ", split)

    report = http.get("/experiments/test/report.html").text.partition("<main")[2].partition("</main")[0]
    pages = [http.get(path).text for path in ("/", "/experiments/test")]
    listed, *scorecards = map(words, (*pages, report, abplatform.open().results("test")._repr_html_()))
    assert f"<b>{changes[judge]}</b>" in pages[0]
    assert ("Cost per user-day for the average user" in listed) == (judge == "average_user")
    for text in scorecards:
        marked = re.findall(r"(?:on the bill|for the average user)(?= decides)", text)
        assert marked == [estimates.WHOSE[judge]]
        assert all(f" {change} " in text for change in changes.values())
        assert text.count(estimates.NOTE) == 1
        assert not re.search(r"120 days|Days exposed|Each day is", text)
    assert "120 user-days" in words(pages[1])
    assert "User-days: 120 in control" in cli("results", "test").out


def test_tables_have_columns_for_the_average_user_and_figures_have_its_line(lab, cli, http):
    cost = fill(lab, "average_user")
    average, store = cost.average_user, abplatform.open()
    results = store.results("test")
    rows = csv.DictReader(io.StringIO(http.get("/experiments/test/scorecard.csv").text))
    in_csv = {(row["variant"], row["metric"]): row for row in rows}
    for row in (in_csv["new", COST], results.scorecard().loc["new", COST]):
        found = [float(row[name]) for name in ("effect", "average_user_effect", "average_user_high")]
        assert (found, row["judge"]) == ([cost.effect, average.effect, average.high], "average_user")
    assert (
        in_csv["new", "credits_per_active_hour"]["judge"] == in_csv["control", COST]["average_user_low"] == ""
    )

    low, high, deciding, bill = results.effect_figure().data
    assert (deciding.name, bill.name) == ("for the average user (decides)", "on the bill")
    assert (bill.y[-1], deciding.y[-1]) == pytest.approx((cost.effect, average.effect))
    assert len(deciding.y) > 1 and low.y[-1] <= average.low < average.high <= high.y[-1] < bill.y[-1] + 0.1
    assert [row["judge"] for row in json.loads(cli("side-by-side", "--json").out)] == ["average_user"]
    assert [(*trace.x, *trace.text) for trace in store.side_by_side(COST).data] == [
        (cost.effect, ""),
        (average.effect, "decides"),
    ]
