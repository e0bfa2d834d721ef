import csv
import io
import json
import re

import pytest
from dashboard import fill
from support import call, event, exposure, on_both_databases

OVERLAPS = """() => [...document.querySelectorAll(".chart, .drawing")].flatMap((chart) => {
  const frame = chart.getBoundingClientRect();
  const boxes = [...chart.querySelectorAll("text")].filter((text) => text.checkVisibility() && text.textContent)
    .map((text) => [text.textContent, text.getBoundingClientRect()]);
  const cut = boxes.filter(([, a]) => a.left < frame.left - 1 || a.right > frame.right + 1).map(([text]) => [text]);
  return cut.concat(boxes.flatMap(([first, a], n) => boxes.slice(n + 1)
    .filter(([, b]) => a.left < b.right && b.left < a.right && a.top < b.bottom - 2 && b.top < a.bottom - 2)
    .map(([second]) => [first, second])));
})"""


def team(lab, variants, *, users=24, days=4, slow=(), **keys):
    """People in `teams`, whose calls have a `Repo`. In the slow variants, tasks take twice as long."""
    lab.define(variants=f"[control, {', '.join(variants)}]", segments="[team]", **keys)
    sent = []
    for arm in ("control", *variants):
        for n in range(users):
            user, seconds = f"{arm}-{n}", (20 + n % 7) * (2 if arm in slow else 1)
            sent.append(exposure(user, arm, attributes={"team": f"team-{n % 2}"}))
            for day in range(days):
                place = {"session": f"s{day}", "client": "mine", "surface": ("cli", "app")[day % 2]}
                cost = {"credits": 500 + 90 * ((n + day) % 5), "model": f"model-{n % 2}"}
                sent.append(call(user, 1 + 24 * day, attributes={"Repo": f"r{day % 2}"}, **cost, **place))
                sent.append(event("task", user, 1 + 24 * day, ok=True, duration_ms=1000 * seconds, **place))
    lab.send(*sent)


def in_sight(locator):
    return locator.evaluate(
        """(element) => { const box = element.getBoundingClientRect();
        return box.left >= 0 && box.right <= innerWidth && box.top >= 0 && box.bottom <= innerHeight; }"""
    )


def test_a_visit_on_a_phone_from_a_stop_to_a_split_and_its_report(lab, server, browser, tmp_path):
    team(lab, ["fine", "slow"], users=40, slow=["slow"], guardrails="{seconds_per_task: 10%}")
    lab.check()
    browser.set_viewport_size({"width": 390, "height": 720})
    browser.goto(f"{server.url}/experiments/test")
    assert browser.locator(".tabs [aria-current]").inner_text().split() == ["slow", "Stopped"]
    first = browser.locator(".score tbody tr").first
    assert re.match(r"Seconds per task.*caused the stop", first.inner_text(), re.S)
    first.scroll_into_view_if_needed()
    change, value = first.locator(".change"), browser.locator(".score td.value", has_text="23").first
    assert in_sight(change) and change.bounding_box()["y"] < value.bounding_box()["y"]

    def split_by(name):
        browser.get_by_label("Split by").fill(name)
        with browser.expect_navigation():
            browser.get_by_role("button", name="Split").click()
        browser.locator("#chart-effect-shown .legend").wait_for()
        return browser.locator("#split + *")

    assert "taem" in (note := split_by("taem")).inner_text() and in_sight(note)
    assert (title := split_by("Team ")).inner_text() == "By team at exposure" and in_sight(title)
    assert browser.evaluate(OVERLAPS) == []

    with browser.expect_download() as report:
        browser.get_by_role("link", name="Report").click()
    report.value.save_as(tmp_path / "report.html")
    browser.goto((tmp_path / "report.html").as_uri())
    assert browser.get_by_role("img", name="The effect over time").count() == 2
    assert browser.evaluate(OVERLAPS) == []
    assert browser.evaluate("document.documentElement.scrollWidth") == 390
    folded = browser.get_by_text("is one observation")
    assert not folded.evaluate("element => element.checkVisibility()")
    browser.emulate_media(media="print")
    assert folded.evaluate("element => element.checkVisibility()")

    browser.emulate_media(media="screen")
    browser.goto(f"{server.url}/experiments/test?variant=fine")
    browser.get_by_role("button", name="Stop fine").click()
    browser.get_by_label("Reason").fill("Edits fail")
    lab.stop("fine")
    browser.get_by_role("button", name="Stop it now").click()
    told = browser.locator("#late").inner_text()
    assert "already been stopped by test" in told and "Your reason is kept" in told
    assert "fine (stopped already): Edits fail" in browser.locator("#history").inner_text()
    assert lab.run().stops["fine"].reason == "seen enough"


@on_both_databases
def test_every_split_gives_a_table_or_a_note_in_place(lab, http):
    team(lab, ["new"], users=12, days=2)
    viewer = lab.bearer("viewer")
    expected = {
        "model": "Breakdown by model",
        "Token kind": "Breakdown by token kind",
        "client": "The data has only one client",
        "Surface": "By surface of each event",
        "team ": "By team at exposure",
        "repo": "By Repo of each event",
        "taem": "Did you mean &#34;team&#34;?",
        "a\0b": "holds a control character",
    }
    for typed, answer in expected.items():
        page = http.get("/experiments/test", params={"by": typed}, headers=viewer)
        after_form = page.text.partition('id="split"')[2].partition("</form>")[2]
        assert (typed, page.status_code, answer in after_form[:250]) == (typed, 200, True)


@on_both_databases
def test_attributes_that_differ_only_in_case_stay_apart(lab, cli):
    team(lab, ["new"], users=2, days=2)
    lab.send(call("new-0", 30, credits=1, attributes={"repo": "lower"}))
    for name, segment in (("Repo", "r1"), ("repo", "lower")):
        splits = json.loads(cli("results", "test", "--by", name, "--json").out)["variants"]["new"]["splits"]
        assert segment in [each["name"] for each in splits[name]["segments"]]


def test_a_draft_shows_how_to_start_it_and_what_it_will_measure_and_has_no_split(lab, http):
    lab.define(start=None)
    page = http.get("/experiments/test?by=model", headers=lab.bearer("viewer")).text
    assert all(words in page for words in (">start: ", "up to 5% higher", "no forecast", "no split yet"))


def test_each_download_keeps_the_split_that_is_on_screen(lab, http, cli, tmp_path):
    team(lab, ["new"], users=12, days=2)
    viewer = lab.bearer("viewer")

    def downloads(by):
        page = http.get("/experiments/test", params={"by": by}, headers=viewer).text
        links = re.findall(r'href="([^"]+)"[^>]*>(?:Report|CSV|JSON)<', page)
        report, table, results = (http.get(link.replace("&amp;", "&"), headers=viewer) for link in links)
        rows = list(csv.DictReader(io.StringIO(table.text.removeprefix("\ufeff"))))
        return report.text, rows, results.json()["variants"]["new"]

    report, rows, new = downloads("repo ")
    assert "By Repo of each event" in report
    assert {
        row["segment"]: float(row["value"]) if row["value"] else None
        for row in rows
        if (row["split"], row["metric"]) == ("Repo", "credits_per_user_day")
    } == {
        each["name"]: each["metrics"]["credits_per_user_day"]["value"]
        for each in new["splits"]["Repo"]["segments"]
    }
    assert {row["split"] for row in rows} == {"", "Repo"}

    _, rows, new = downloads("Model")
    parts = [row for row in rows if row["split"] == "model"]
    assert sorted(row["segment"] for row in parts) == ["model-0", "model-1"]
    assert sum(float(row["value"]) for row in parts) == pytest.approx(
        new["metrics"]["credits_per_user_day"]["value"]
    )
    assert "split" not in downloads("nothing")[1][0]

    cli("results", "test", "--html", "report.html", "--by", "REPO")
    assert "By Repo of each event" in (tmp_path / "report.html").read_text()


def test_costs_are_in_dollars_and_the_page_leads_to_the_sessions(lab, http):
    fill(lab)
    page = http.get("/experiments/test", headers=lab.bearer("viewer")).text
    assert re.findall(r'<td class="value">(.*?)<', page)[:2] == ["$10.99", "$8.99"]
    assert "/experiments/test/sessions?run=1" in page
    places = [page.index(f'id="{part}-shown"') for part in ("verdict", "scorecard", "why", "trend", "splits")]
    assert places == sorted(places)


def test_a_report_of_six_variants_and_a_split_is_small_and_needs_nothing_else(lab, http):
    team(lab, [f"v{n}" for n in range(6)], users=12, days=7)
    report = http.get("/experiments/test/report.html?by=Repo", headers=lab.bearer("viewer"))
    assert len(report.content) < 500_000
    assert report.text.count('aria-label="The effect over time"') == report.text.count("By Repo") == 6
    assert not re.search(r'<script|<link|<img|url\(|@import|href="[^#]', report.text)


def test_a_report_of_the_most_variants_drops_charts_to_stay_small_and_keeps_every_result(lab, http):
    team(lab, [f"v{n}" for n in range(19)], users=12, days=3)
    report = http.get("/experiments/test/report.html?by=Repo", headers=lab.bearer("viewer"))
    assert len(report.content) < 500_000
    assert report.text.count("<h2>Scorecard</h2>") == report.text.count("By Repo") == 19
    assert report.text.count("<h2>The trend</h2>") == 5 and "only the first 5 variants" in report.text
