import re

from dashboard import faults_of, fill
from fastapi.testclient import TestClient

from abplatform.errors import UnavailableError

PAGES = {
    "/": "/",
    "/experiments/{key}": "/experiments/test?by=surface",
    "/experiments/{key}/sessions": "/experiments/test/sessions",
    "/sessions": "/sessions",
    "/session": "/session?user=new-0-1&id=s1",
    "/spend": "/spend",
    "/planner": "/planner?effect=10",
    "/usage": "/usage",
    "/alerts": "/alerts",
    "/history": "/history",
    "/status": "/status?user=u",
    "/sign-in": "/sign-in",
}


def test_every_page_is_listed_for_axe(http):
    routes = {path for path, methods in http.app.openapi()["paths"].items() if "get" in methods}
    for_programs = re.compile(r"^/(api|v1|ofrep|sub|client|metrics|health)|\.")
    assert {path for path in routes if not for_programs.search(path)} == set(PAGES)


def test_axe_finds_no_serious_fault_and_no_page_scrolls_sideways(lab, server, browser):
    fill(lab, guardrails="{edit_failure_rate: 10%}")
    lab.define("a-draft-with-a-name-that-is-much-longer-than-a-phone-is-wide", start=None)
    lab.rejections([5])
    lab.stop()
    lab.check()
    faults = []
    for path in (*PAGES.values(), "/experiments/nope"):
        assert browser.goto(server.url + path).status == (404 if "nope" in path else 200), path
        charts = browser.locator(".chart")
        for chart in charts.all():
            chart.locator(".main-svg").first.wait_for(state="attached")
        assert browser.evaluate("'Plotly' in window") == bool(charts.count())
        faults += faults_of(browser)
    assert faults == []


def test_each_problem_has_a_plain_page_that_leads_somewhere(lab, http, monkeypatch):
    lab.define()
    viewer = lab.bearer("viewer")
    missing = http.get("/nowhere")
    assert (missing.status_code, "There is no page at this address." in missing.text) == (404, True)
    bad_filter = http.get("/experiments/test?run=last", headers=viewer).text
    assert "The value of &#34;run&#34; should be a valid integer." in bad_filter
    assert '<a href="/experiments/test">This page without its filters' in bad_filter
    forbidden = http.post("/experiments/test/stop", headers=viewer).text
    assert "This needs an admin key, not a viewer key." in forbidden
    assert "Sign in with another key" in forbidden

    def answer_when_reading_raises(error):
        def fail(**_):
            raise error

        monkeypatch.setattr(lab.database, "read", fail)
        return TestClient(http.app, raise_server_exceptions=False).get("/experiments/test", headers=viewer)

    down = answer_when_reading_raises(UnavailableError("gone"))
    assert (down.status_code, down.headers["refresh"]) == (503, "5")
    assert "The database is not available." in down.text
    fault = answer_when_reading_raises(KeyError("private"))
    assert (fault.status_code, "All experiments" in fault.text, "private" in fault.text) == (500, True, False)


def test_static_files_are_compressed_and_kept_only_under_their_current_address(http):
    address = re.search(r"/static/style.css\?v=\w+", http.get("/sign-in").text)[0]
    headers = http.get(address).headers
    assert (headers["content-encoding"], "immutable" in headers["cache-control"]) == ("gzip", True)
    assert http.get("/static/style.css?v=older").headers["cache-control"] == "no-cache"
