import html
import re

import pytest
from playwright.sync_api import expect


def wanted_by(answer):
    return html.unescape(re.search('name="next" value="(.*?)"', answer.text)[1])


def test_a_shared_link_opens_after_sign_in_and_a_stop_names_the_person(lab, server, browser, cli):
    lab.define()
    shared = f"{server.url}/experiments/test?run=1&variant=new#main"

    def open_while_signed_out():
        browser.get_by_role("button", name="Sign out").click()
        browser.wait_for_url("**/sign-in")
        browser.goto(shared)

    open_while_signed_out()
    for key in ("mistyped", cli("keys", "create", "Finance", "--role", "viewer").out):
        browser.get_by_label("Viewer or admin key").fill(key.strip())
        with browser.expect_navigation():
            browser.keyboard.press("Enter")
    assert browser.url == shared
    expect(browser.locator(".account")).to_contain_text("Finance viewer")

    open_while_signed_out()
    link = cli("keys", "link", "--role", "admin")
    browser.goto(link.out.strip())
    browser.get_by_label("Your name").fill("On call <b>")
    with browser.expect_navigation():
        browser.keyboard.press("Enter")
    assert browser.url == shared
    expect(browser.locator(".account")).to_contain_text("On call <b> admin")
    browser.get_by_role("button", name="Stop new").click()
    browser.keyboard.type("Edits fail")
    with browser.expect_navigation():
        browser.keyboard.press("Enter")
    assert lab.run().stops["new"].by == "On call <b>"
    assert re.search(rf"{link.err.split()[-1]}\tadmin\t.*\tOn call <b>", cli("keys", "list").out)


def test_a_sign_in_never_leads_to_another_host(lab, http):
    key = lab.key("viewer")

    def location(wanted):
        return http.post("/sign-in", data={"key": key, "next": wanted}).headers["location"]

    elsewhere = ("https://x.example/", "//x.example", "/\\x.example", "/\t/x.example", " //x.example", "x:y")
    assert {location(wanted) for wanted in elsewhere} == {"/"}
    assert location("/status?user=a%26b#keys") == "/status?user=a%26b#keys"


@pytest.mark.parametrize(
    ("referer", "wanted"),
    [("http://testserver/experiments/test?run=1", "/experiments/test?run=1"), ("http://testserver.x/", "")],
)
def test_a_form_sent_while_signed_out_changes_nothing_and_leads_back(lab, http, referer, wanted):
    lab.define()
    answer = http.post("/experiments/test/stop", data={"reason": "why"}, headers={"referer": referer})
    assert (answer.status_code, wanted_by(answer), lab.run().stops) == (401, wanted, {})
    assert "nothing was changed" in answer.text


def test_a_named_link_keeps_its_name(http, cli):
    token = cli("keys", "link", "--name", "on-call").out.strip().partition("token=")[2]
    assert "Your name" not in http.get("/sign-in", params={"token": token}).text
    http.post("/sign-in", data={"token": token, "person": "another"})
    assert "Signed in as on-call" in http.get("/history").text
