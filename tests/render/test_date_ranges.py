"""Some days of a run can be read anywhere, and are never taken for its verdict."""

import csv
import io
import json
from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from support import both, call, instant, on_both_databases

import abplatform
from abplatform.config.date_range import DateRange
from abplatform.errors import InputError
from abplatform.server.app import create_app
from abplatform.server.services import Services


def daily(*costs):
    return lambda user, n: [call(user, 1 + 24 * day, credits=cost + n % 3) for day, cost in enumerate(costs)]


@pytest.fixture
def ended(lab):
    """It ships, with averages of 101 in control, and 41, 61 and 81 in the variant."""
    lab.define(now=instant(0), end="2025-09-04")
    both(lab, control=daily(100, 100, 100), variant=daily(40, 60, 80))
    return lab


@on_both_databases
@pytest.mark.parametrize(
    ("options", "cost"),
    [
        (["--until", "2025-09-02"], 51),
        (["--since", "2025-09-02"], 71),
        (["--since", "2025-09-02", "--until", "2025-09-02"], 61),
        (["--since", "2025-08-01", "--until", "2025-12-31"], 61),
    ],
)
def test_both_days_count_and_a_range_never_ships(ended, cli, options, cost):
    whole, part = (json.loads(cli("results", "test", "--json", *each).out) for each in ([], options))
    assert (whole["variants"]["new"]["verdict"], whole["final_look"], whole["exploratory"]) == (
        "ship",
        True,
        None,
    )
    new = part["variants"]["new"]
    assert (new["verdict"], part["final_look"], part["state"]) == ("inconclusive", False, "ended")
    assert new["summary"].startswith("Exploratory, not a verdict")
    assert new["metrics"]["credits_per_user_day"]["value"] == pytest.approx(cost)
    assert ended.results().model_dump(mode="json") == whole


def test_every_surface_says_that_it_is_exploratory(ended, cli, url):
    http = TestClient(create_app(Services(ended.database)), headers=ended.bearer("viewer"))
    page, report, table = (
        http.get(f"/experiments/test{path}?since=&until=2025-09-02")
        for path in ("", "/report.html", "/scorecard.csv")
    )
    results = abplatform.open(url).results("test", until="2025-09-02")
    printed = cli("results", "test", "--until", "2025-09-02").out
    for text in (page.text, report.text, printed, results._repr_html_()):
        assert "Exploratory: only usage up to 2025-09-02 counts" in text
        assert "Ship" not in text
    assert "scorecard.csv?run=1&amp;until=2025-09-02" in page.text
    assert all("exploratory" in each.headers["content-disposition"] for each in (report, table))
    assert {row["exploratory"] for row in csv.DictReader(io.StringIO(table.text))} == {"up to 2025-09-02"}
    assert set(results.scorecard()["exploratory"]) == {"up to 2025-09-02"}
    assert results.effect_figure().layout.title.text == "exploratory, up to 2025-09-02"
    served = http.get("/api/experiments/test?until=2025-09-02").json()
    assert served["exploratory"] == {"since": None, "until": "2025-09-02"}
    assert served["variants"] == results.model_dump(mode="json")["variants"]
    assert http.get("/api/experiments/test?since=soon").status_code == 400
    assert "Ship: " in http.get("/experiments/test").text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--since", "yesterday"], 'since: "yesterday" is not a date'),
        (["--since", "02/09/2025"], "could be day first or month first"),
        (["--until", "9999-12-31"], "is not between 1970 and 2999"),
        (["--since", "2025-09-03", "--until", "2025-09-02"], "until: 2025-09-02 is before the `since` date"),
        (["--until", "2025-08-31"], "is before the start of test"),
        (["--since", "2025-09-04"], "is after the end of test"),
    ],
)
def test_a_range_with_no_days_of_the_run_is_refused(lab, cli, options, message):
    lab.define(end="2025-09-04")
    refused = cli("results", "test", *options)
    assert (refused.code, message in refused.err) == (1, True)


def test_a_range_after_a_stop_is_empty_and_leaves_no_record(lab, cli, url):
    lab.define(now=instant(0), variants="[control, new, other]", trigger="fired")
    for arm in ("control", "new", "other"):
        lab.enrol(arm, 30, daily(10, 20, 30))
    lab.stop("other", now=instant(12))
    before = cli("history", "test").out
    results = abplatform.open(url).results("test", since="2025-09-03", by="model")
    costs = {name: arm.metrics["credits_per_user_day"].value for name, arm in results.variants.items()}
    assert (costs, results.state) == ({"control": 31, "new": 31, "other": None}, "running")
    assert cli("history", "test").out == before


def test_days_are_those_of_the_time_zone():
    tokyo = ZoneInfo("Asia/Tokyo")
    days = DateRange.of(datetime(2025, 9, 1, 20, tzinfo=UTC), "2025-09-02", tokyo)
    assert (days.begins_at(tokyo), days.ends_at(tokyo)) == (instant(15), instant(39))


def test_a_notebook_takes_a_day_in_any_usual_form(lab, url):
    lab.send(*(call("u", hours, credits=hours, session=f"s{hours}") for hours in (1, 25, 49)))
    store, text = abplatform.open(url), "2025-09-02"
    for day in (text, f"{text}T10:00Z", date(2025, 9, 2), pd.Timestamp(text), np.datetime64(text)):
        for read in (store.events, store.usage, store.sessions):
            assert (read(since=day)["credits"].sum(), read(until=day)["credits"].sum()) == (74, 26)
    with pytest.raises(InputError, match='since: "7" is not a date'):
        store.events(since=7)
    with pytest.raises(InputError, match='Did you mean "day"'):
        store.usage("days")


def test_days_without_usage_do_not_blame_the_clients(lab, cli):
    lab.define()
    both(lab)
    summary = json.loads(cli("results", "test", "--json", "--since", "2025-09-05").out)["variants"]["new"][
        "summary"
    ]
    assert "nobody has any usage on these days" in summary
