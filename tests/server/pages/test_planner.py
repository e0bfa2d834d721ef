import html
import re
import shlex
from random import Random

import pytest
from playwright.sync_api import expect
from spending import spend
from support import call, shared

COPILOT = "data/copilot_requests/data_example.csv"


def own_export():
    """Sixty users who differ thirtyfold, mostly on weekdays."""
    random, rows = Random(0), ["time,user,credits"]
    usual = [random.lognormvariate(3, 0.9) for _ in range(60)]
    for day in range(1, 19):
        active = [n for n in range(60) if random.random() < (0.1 if day % 7 in (0, 1) else 0.7)]
        rows += (
            f"2025-06-{day:02}T12:00:00Z,u{n},{usual[n] * random.lognormvariate(0, 0.6):.2f}" for n in active
        )
    return rows


def copied(browser, kind):
    browser.locator(kind).get_by_role("button", name="Copy").click()
    expect(browser.locator(kind).get_by_role("button")).to_have_text("Copied")
    return browser.evaluate("navigator.clipboard.readText()")


def shown_code(response):
    """The command and the file."""
    found = (
        re.search(f"{before}<code>(.*?)</code>", response.text, re.DOTALL)
        for before in ('"command">', '"0">')
    )
    return [html.unescape(each[1]) for each in found]


@pytest.mark.parametrize("source", ["own", "copilot"])
def test_the_answer_follows_imports_at_once_and_moves_little_from_day_to_day(lab, server, browser, source):
    header, *rows = own_export() if source == "own" else shared(COPILOT).read_text("utf-8-sig").splitlines()
    address, answer = f"{server.url}/planner?effect=20", browser.locator("#answer")
    browser.goto(address)
    expect(answer).to_contain_text("no usage to work from")
    found, stored = [], ""
    for day in (16, 17, 18):
        last = f"2025-06-{day}"
        lab.import_text(
            "\n".join([header, *(row for row in rows if stored < row[:10] <= last)]), f"{day}.csv"
        )
        stored = last
        browser.goto(address)
        said = answer.inner_text()
        pattern = r"can confirm a saving of 20% in about (\d+) days, with day units.*take (\d+) to (\d+) days"
        found.append([int(each) for each in re.search(pattern, said, re.DOTALL).groups()])
        history = 16 if (source, day) == ("copilot", 17) else day  # only 9 users worked on that day
        browser.get_by_text(f"from {history} days of usage").click()
        cells = browser.locator("#working td").all_inner_texts()
        assert cells and not {"none", "nothing", "unknown"} & set(cells)
    days, lows, highs = zip(*found, strict=True)
    assert max(days) < 1.5 * min(days) and max(lows) < min(days) < min(highs), found
    expect(browser.locator(".file")).to_contain_text("unit: day")

    lab.send(call("newcomer", credits=3))  # months after the export
    browser.goto(address)
    assert answer.inner_text() == said


def test_an_opportunity_leads_to_a_copied_file_that_is_listed_as_a_draft(lab, server, browser, cli):
    spend(lab)
    browser.context.grant_permissions(["clipboard-read", "clipboard-write"])
    browser.get_by_role("link", name="Spend", exact=True).click()
    best = browser.locator(".opportunity").first
    title = best.locator("h3").inner_text().partition(" (")[0]
    promise = re.search(r"a saving of (\S+) in about (\d+) days", best.inner_text())
    best.get_by_role("link", name="Plan this test").click()
    expect(browser.locator("h1")).to_contain_text(title)
    expect(browser.locator("#answer h2")).to_contain_text(
        f"saving of {promise[1]} in about {promise[2]} days"
    )

    browser.get_by_label("Key of the experiment").fill("our-test")
    browser.get_by_role("button", name="Rename").click()
    expect(browser.locator(".file figcaption")).to_contain_text("our-test.yaml")
    text, command = copied(browser, ".file"), copied(browser, ".command")
    lab.write("our-test.yaml", text)
    browser.get_by_role("link", name="Find it in the list").click()
    browser.get_by_role("link", name="our-test", exact=True).first.wait_for()
    assert lab.run("our-test").starts_at is None
    expect(browser.locator("main")).to_contain_text(re.compile("draft", re.IGNORECASE))
    assert cli(*shlex.split(command.replace("our-test", "twin"))[1:]).code == 0
    assert (lab.folder / "twin.yaml").read_text() == text


@pytest.mark.parametrize("metric", ["null", "a' $(b) #: <c>"])
def test_what_users_name_stays_text_in_the_command_and_the_file(lab, http, cli, metric):
    label = r"<b>Two\nlines\u2028unit: session"
    lab.write(
        "metrics.yaml",
        f'"{metric}": {{numerator: credits, denominator: user_days, better: lower, label: "{label}"}}',
    )
    lab.define()
    lab.send(*(call(f"u{n}", 1 + 24 * day, credits=1 + n * day % 7) for n in range(10) for day in range(7)))
    asked = {"effect": 2, "share": 30, "metric": metric, "key": "é.1"}
    asked |= {"change": "cheaper-subagents", "agent": "claude", "to": "small[1m]"}
    response = http.get("/planner", params=asked, headers=lab.bearer("viewer"))
    assert all(words in response.text for words in ("unlikely to confirm", "What would help", "&lt;b&gt;Two"))
    command, text = shown_code(response)
    assert cli(*shlex.split(command)[1:]).code == 0 and (lab.folder / "é.1.yaml").read_text() == text
    (lab.folder / "é.1.yaml").write_text(re.sub("# (start|end):", r"\1:", text))
    assert cli("apply").code == 0
    run = lab.run("é.1")
    assert run.starts_at and run.plan.primary == metric and run.plan.shares["cheaper"] == pytest.approx(0.3)


def test_a_bad_key_keeps_the_answer_and_gives_nothing_to_copy(lab, http):
    lab.define()
    for key, problem in (("a; b", "only letters"), ("test", "exists already")):
        shown = http.get("/planner", params={"effect": 5, "key": key}, headers=lab.bearer("viewer")).text
        assert problem in shown and "no usage to work from" in shown and "data-copy" not in shown
    for query in ("change=cheaper-subagents&to=$(x)", "effect=100", "effect=5&metric=nope"):
        assert http.get(f"/planner?{query}", headers=lab.bearer("viewer")).status_code == 400
