import csv
import io

from dashboard import fill
from support import call, event, exposure, instant, on_both_databases, wait_for

from abplatform.store.runs.stops import stop_by_hand

MARKUP = "<img src=x onerror=alert(1)>"
PAGES = [
    *("/", "/experiments/test", "/experiments/test/sessions", "/session?user=new-0-1&id=s1"),
    *("/usage", "/planner?effect=10", "/alerts", "/history", "/status?user=u", "/spend"),
    "/experiments/nope",
]


def test_from_the_first_event_to_a_stop_in_the_history(lab, server, browser):
    browser.get_by_text("Waiting for the first event").wait_for()
    lab.send(call("early", credits=1))
    browser.get_by_text("1 of 6 done").wait_for()
    fill(lab, hypothesis="It saves.")
    lab.define("other", start=None)

    browser.get_by_role("button", name="Sign out").click()
    browser.get_by_label("Viewer or admin key").fill(lab.key("admin"))
    browser.keyboard.press("Enter")
    browser.get_by_text("Ready to ship").wait_for()
    assert browser.locator(".experiment > a").all_inner_texts() == ["test", "other"]
    browser.get_by_label("Show").select_option("attention")
    browser.get_by_role("button", name="Filter").click()
    browser.wait_for_url("**show=attention*")
    assert browser.locator(".experiment > a").all_inner_texts() == ["test"]

    browser.get_by_role("link", name="test", exact=True).click()
    assert browser.locator(".summary").inner_text() == "Ship: cost per user-day is 18% lower"
    assert "$9,740 a month" in browser.locator(".worth").inner_text()
    next_step = browser.locator(".next-step").bounding_box()
    assert next_step["y"] + next_step["height"] < 720

    browser.get_by_role("button", name="Stop new").focus()
    browser.keyboard.press("Enter")
    assert "Its users get the control now" in browser.locator("#stop").inner_text()
    browser.keyboard.type("Edits fail in long files")
    browser.keyboard.press("Enter")
    browser.locator(".summary", has_text="Stopped by hand: Edits fail in long files").wait_for()
    assert browser.get_by_role("button", name="Stop new").count() == 0
    browser.get_by_role("link", name="History", exact=True).click()
    assert browser.locator("tbody tr").first.locator("td").all_inner_texts()[1::2] == [
        "Stopped",
        "new: Edits fail in long files",
    ]


def test_new_data_appears_and_a_zoom_stays(lab, server, browser):
    fill(lab)
    browser.goto(f"{server.url}/experiments/test")
    chart = browser.locator("#chart-effect-shown")
    chart.locator(".point").nth(2).wait_for(state="attached")
    chart.scroll_into_view_if_needed()
    box = chart.bounding_box()
    browser.mouse.move(box["x"] + 150, box["y"] + 80)
    browser.mouse.down()
    browser.mouse.move(box["x"] + 350, box["y"] + 200, steps=5)
    browser.mouse.up()
    wait_for(lambda: chart.evaluate("chart => chart._fullLayout.xaxis.autorange === false"))
    zoom = chart.evaluate("chart => chart._fullLayout.xaxis.range")
    lab.send(call("new-0-0", 73, credits=900))
    wait_for(lambda: chart.evaluate("chart => chart.data[2].x.length") == 4)
    assert chart.evaluate("chart => chart._fullLayout.xaxis.range") == zoom


def test_markup_stays_text_in_pages_charts_and_the_report(lab, server, browser, tmp_path):
    lab.write(
        "metrics.yaml",
        f"mine: {{label: '{MARKUP}', numerator: credits, denominator: user_days, better: lower}}",
    )
    fill(lab, MARKUP, hypothesis=f"'</script>{MARKUP}'", primary="mine")
    place = {"user": MARKUP, "session": MARKUP, "client": MARKUP, "surface": MARKUP}
    lab.send(
        exposure(variant=MARKUP, **place),
        call(credits=2000, model=MARKUP, **place),
        event("signal", name=MARKUP, **place),
    )
    lab.stop()

    def stays_text():
        assert MARKUP in browser.locator("main").inner_text()
        assert browser.locator("main img, .modebar").count() == 0

    for path in ("/", "/alerts", "/history", f"/status?user={MARKUP}", "/experiments/test/sessions"):
        browser.goto(server.url + path)
        stays_text()
    browser.get_by_role("link", name=MARKUP).click()
    browser.get_by_text(f"{MARKUP} = 1").wait_for()
    stays_text()
    browser.goto(f"{server.url}/experiments/test")
    with browser.expect_download() as report:
        browser.get_by_role("link", name="Report").click()
    report.value.save_as(tmp_path / "report.html")
    for url in (browser.url, (tmp_path / "report.html").as_uri()):
        browser.goto(url)
        browser.get_by_role("img", name="The effect over time").get_by_text(MARKUP).wait_for()
        browser.locator(".legendtext, .drawing span", has_text=MARKUP).first.wait_for(state="attached")
        stays_text()


@on_both_databases
def test_every_page_works_empty_and_full_and_needs_a_reader(lab, http):
    viewer = lab.bearer("viewer")
    assert [http.get(path, headers=viewer).status_code for path in PAGES] == [
        200,
        404,
        404,
        404,
        200,
        200,
        200,
        200,
        200,
        200,
        404,
    ]
    fill(lab)
    assert {http.get(path, headers=viewer).status_code for path in PAGES[:5] + PAGES[6:-1]} == {200}
    assert {http.get(path).status_code for path in PAGES} == {401}
    assert {http.get(path, headers=lab.bearer("client")).status_code for path in PAGES} == {403}
    for path in (
        "/experiments/test/report.html?by=nothing",
        "/usage?days=0",
        "/planner?effect=lots",
        "/session?user=%00&id=x",
    ):
        assert http.get(path, headers=viewer).status_code == 400
    assert "unsafe" not in http.get("/", headers=viewer).headers["content-security-policy"]


def test_a_stop_needs_an_admin_and_the_pages_own_token(lab, http):
    def stop_as(role, **changes):
        http.post("/sign-in", data={"key": lab.key(role)})
        page = http.get("/experiments/test").text
        token = page.partition('name="csrf" value="')[2].partition('"')[0]
        answer = http.post(
            "/experiments/test/stop", data={"csrf": token, "reason": "why", "run": "1"} | changes
        )
        return "Stop new" in page, answer.status_code

    lab.define()
    assert [stop_as("viewer"), stop_as("admin", csrf=""), stop_as("admin", run="7")] == [
        (False, 403),
        (True, 403),
        (True, 400),
    ]
    assert lab.run().stops == {}
    assert stop_as("admin") == (True, 303)
    assert lab.run().stops["new"].by.startswith("admin-")


def test_a_leading_equals_sign_stays_text_in_a_csv_and_numbers_stay_numbers(lab, http):
    fill(lab, "=1+1")
    lab.send(exposure("@who", "control"), call("@who", session="-2+3", credits=9000))

    def rows(path):
        return list(
            csv.DictReader(
                io.StringIO(http.get(path, headers=lab.bearer("viewer")).text.removeprefix("\ufeff"))
            )
        )

    cost = next(row for row in rows("/experiments/test/scorecard.csv") if row["effect"])
    assert (cost["variant"], float(cost["effect"]) < 0) == ("'=1+1", True)
    assert [rows("/experiments/test/sessions.csv")[0][name] for name in ("user", "session", "credits")] == [
        "'@who",
        "'-2+3",
        "9000.0",
    ]
    assert [row["users"] for row in rows("/usage.csv?days=2")] == ["160", "160"]


@on_both_databases
def test_the_dearest_sessions_count_what_the_experiment_counts(lab, http):
    lab.define()
    lab.send(
        exposure("u", "new", 2),
        *(
            call(hours=hours, session="s", credits=credits)
            for hours, credits in ((1, 500), (3, 7), (26, 4), (50, 90))
        ),
    )
    lab.send(call(hours=4, session="cheap", credits=10))
    lab.stop(now=instant(40))
    text = http.get("/experiments/test/sessions.csv", headers=lab.bearer("viewer")).text
    assert [(row[2], row[3]) for row in csv.reader(text.splitlines()[1:])] == [
        ("s", "11.0"),
        ("cheap", "10.0"),
    ]


def test_looking_a_user_up_says_why_and_exposes_nobody(lab, http):
    lab.define(targeting="{surface: cli}")
    viewer = lab.bearer("viewer")
    assert "not targeted: surface" in http.get("/status?user=u", headers=viewer).text
    assert "<td>assigned</td>" in http.get("/status?user=u&context=surface=cli", headers=viewer).text
    assert sum(lab.units().values()) == 0


def test_the_command_line_writes_the_same_report(lab, cli, tmp_path):
    fill(lab)
    cli("results", "test", "--html", "report.html")
    assert "Ship: cost per user-day is 18% lower" in (tmp_path / "report.html").read_text()


def test_an_invalid_experiment_shows_its_counts_and_no_comparison(lab, http):
    fill(lab)
    lab.enrol("control", 300, lambda user, n: [call(user, 3, credits=1000)], hours=2)
    page = http.get("/experiments/test", headers=lab.bearer("viewer")).text
    assert "No estimate: the arms cannot be compared." in page
    assert "$8.99" in page
    assert not any(shown in page for shown in (">better<", "chart-effect", "chart-why", "at exposure"))


def test_our_commands_show_as_code_and_other_backticks_stay(lab, http):
    lab.define()
    stop_by_hand(lab.database, "test", None, reason="see `<b>` and `x`", actor="test", now=instant(1))
    page = http.get("/alerts", headers=lab.bearer("viewer")).text
    assert "<code>abplatform run</code>" in page
    assert "see `&lt;b&gt;` and `x`" in page
