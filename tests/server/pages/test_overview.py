"""The list of experiments and the Usage page."""

import csv
import json
import re
import subprocess

import pytest
from dashboard import fill
from fastapi import HTTPException
from fastapi.testclient import TestClient
from support import call, experiment_text, exposure, instant, on_both_databases

from abplatform.config.starter import write_starter
from abplatform.render.front_page import overview
from abplatform.server.app import create_app
from abplatform.server.processes.analyst import Analyst
from abplatform.server.processes.questions import AnalysisOf
from abplatform.server.services import Services
from abplatform.server.state import list_reader, result_reader

LABELS_THAT_TOUCH = """chart => {
  const boxes = [...chart.querySelectorAll(".xtick text")].map((label) => label.getBoundingClientRect());
  return [boxes.length > 1, boxes.filter((box, n) => n && box.left < boxes[n - 1].right).length];
}"""


def sparse_usage(lab):
    """Two days a year apart. Ana works on both, and Ben for five minutes on the second."""
    lab.send(call("ana", 1, credits=300), call("ana", 8761, credits=100), call("ben", 8761, credits=50))


def keys_in(response):
    return re.findall(r'<tbody id="experiment-([^"]+)"', response.text)


def test_the_first_steps_stay_until_an_experiment_has_data_and_usage_has_totals(lab, server, browser):
    def next_step_is(title):
        browser.locator("[aria-current=step] details[open] summary", has_text=title).wait_for()

    write_starter(lab.folder)
    lab.apply()
    browser.reload()
    browser.get_by_role("link", name="view-line-numbers", exact=True).wait_for()
    next_step_is("Get data in")
    sparse_usage(lab)
    next_step_is("See the spend")  # with no reload

    browser.set_viewport_size({"width": 390, "height": 720})
    browser.goto(f"{server.url}/usage")
    browser.get_by_label("From").fill("2025-09-01")
    browser.get_by_role("button", name="Show").click()
    browser.wait_for_url("**since=2025-09-01*")
    assert browser.locator(".stat > b").all_inner_texts() == ["$4.50", "$1.50", "$18.00", "2"]
    assert browser.locator("#days tbody tr").last.locator("td").all_inner_texts()[:5] == [
        *("$3.00", "$3.00", "$36.00", "1", "0.08")
    ]
    browser.locator(".chart .xtick").first.wait_for()
    assert browser.locator(".chart").first.evaluate(LABELS_THAT_TOUCH) == [True, 0]
    browser.get_by_role("link", name="See where the money goes").click()
    browser.wait_for_url("**/spend?since=2025-09-01")

    fill(lab)
    browser.goto(server.url)
    assert browser.locator("#first-steps").count() == 0
    change, verdict = (
        browser.locator(f"#experiment-test .{cell}").bounding_box() for cell in ("change", "finding")
    )
    assert change["y"] < verdict["y"] and change["x"] + change["width"] <= 390


def test_each_step_ticks_itself_and_the_command_to_start_works(lab, monkeypatch):
    for limit in ("QUICK_SECONDS", "PATIENCE_SECONDS"):
        monkeypatch.setattr(result_reader, limit, 60)
    http = TestClient(create_app(Services(lab.database, analyst=(analyst := Analyst(lab.database)))))
    http.headers.update(lab.bearer("viewer"))

    def done():
        analyst.save()
        return int(re.search(r"(\d) of 6 done", http.get("/").text)[1])

    http.get("/spend")
    counts = [done()]
    lab.send(call(credits=1))
    counts.append(done())
    http.get("/spend")
    counts.append(done())
    for keys in ({}, {"end": "2999-01-01"}):
        lab.define(start=None, **keys)
        counts.append(done())
    command = re.search(r"printf [^<]+", http.get("/").text)[0].replace("&#39;", "'").replace("&gt;", ">")
    subprocess.run(command, shell=True, cwd=lab.root, check=True)
    assert lab.apply().errors == []
    assert [*counts, done()] == [0, 1, 2, 3, 4, 5]


def test_the_list_is_paged_and_searched_in_any_case(lab, http, monkeypatch):
    monkeypatch.setattr(overview, "PAGE_SIZE", 2)
    plans = {"a": {"owner": "Jörg"}, "b": {"variants": "[control, Lean]"}, "c": {"hypothesis": "Straße"}}
    for key, keys in plans.items():
        lab.write(f"{key}.yaml", experiment_text(start=None, **keys))
    lab.apply()
    http.headers.update(lab.bearer("viewer"))
    queries = ("", "page=2", "page=9", "q=JÖRG", "q=lean", "q=STRASSE", "q=lean+jörg", "show=running")
    assert ["".join(keys_in(http.get(f"/?{query}"))) for query in queries] == [
        "ab",
        "c",
        "c",
        "a",
        "b",
        "c",
        "",
        "",
    ]
    assert http.get("/?page=last").status_code == 400


@on_both_databases
def test_the_list_and_the_json_give_the_same_dollars(lab, http):
    fill(lab)
    http.headers.update(lab.bearer("viewer"))
    assert "Saves $9,740" in (text := http.get("/").text) and 'id="savings"' not in text
    lab.define(now=instant(72), min_days=3, ship="new")
    assert "$9,740 saved" in http.get("/").text
    assert http.get("/savings.json").json()["per_month"]["dollars"] == pytest.approx(9740, abs=1)


@pytest.mark.parametrize("path", ["/savings.json", "/spend.json", "/usage.json", "/usage.csv"])
def test_no_cache_may_keep_a_download(lab, http, path):
    assert http.get(path).status_code == 401
    answer = http.get(path, headers=lab.bearer("viewer"))
    assert (answer.status_code, answer.headers["Cache-Control"]) == (200, "no-store")


def test_a_result_that_is_slow_or_fails_holds_up_no_other_and_leaves_the_savings_unknown(lab, monkeypatch):
    class Uneven(Analyst):
        def answer(self, question, seconds=None):
            if question.key == "a":
                raise HTTPException(500)
            if question.key == "slow":
                raise TimeoutError
            return super().answer(question)

    for key, keys in (("a", {}), ("ready", {}), ("slow", {"ship": "new"})):
        lab.define(key, **keys)
    (analyst := Uneven(lab.database)).answer(AnalysisOf(key="ready", run=1))
    analyst.save()
    monkeypatch.setattr(list_reader, "SECONDS_FOR_FEW", 60)
    http = TestClient(create_app(Services(lab.database, analyst=analyst)), headers=lab.bearer("viewer"))
    assert keys_in(response := http.get("/")) == ["a", "ready", "slow"]
    for words in ("Its results failed", "the results of 1 run", "have saved is unknown"):
        assert words in response.text


def test_the_list_never_lags_behind_a_stop(lab, http):
    lab.define()
    lab.send(exposure("u", "new"), call(credits=1))
    http.headers.update(lab.bearer("viewer"))
    assert "Stopped" not in http.get("/").text
    lab.stop()
    assert "Stopped" in http.get("/?show=attention").text


@on_both_databases
def test_usage_agrees_with_the_command_and_an_unpriced_day_has_no_ratio(lab, http, cli):
    sparse_usage(lab)
    lab.send(call("ana", 25, credits=10), call("ben", 25, model="no-such-model", input_tokens=5))
    http.headers.update(lab.bearer("viewer"))
    total, printed = http.get("/usage.json?days=400").json()["total"], json.loads(cli("usage", "--json").out)
    assert {name: total[name] for name in printed} == printed
    rows = csv.DictReader(http.get("/usage.csv?until=2025-09-02").text.splitlines())
    assert [row["credits_per_user_day"] for row in rows] == ["300.0", ""]
    assert re.findall(r"\$[\d.]+", cli("usage", "--since", "2026-01-01").out) == ["$1.50", "$0.75", "$9.00"]
    assert "is before the" in http.get("/usage?since=2025-09-02&until=2025-09-01").text
    assert "No usage is stored for these days" in http.get("/usage?until=2020-01-01").text
