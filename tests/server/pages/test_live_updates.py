import pytest
from dashboard import fill
from playwright.sync_api import expect
from support import ROOT, call, wait_for

STATE = """() => ({
    typed: document.querySelector("#mine").value,
    selected: String(getSelection()),
    focused: document.activeElement.id,
    open: document.querySelector("details").open,
    scrolled: document.querySelector(".scroll").scrollLeft,
})"""


def update(page):
    """One refresh, without waiting for its turn."""
    page.wait_for_function("() => timer")
    page.evaluate("keepRefreshing()")


def test_a_stop_shows_whatever_the_reader_is_doing_and_a_pause_is_announced(lab, server, browser, cli):
    fill(lab, hypothesis="Shorter prompts save.")
    browser.goto(f"{server.url}/experiments/test")
    main, paused = browser.locator("main"), browser.locator("#paused")
    chart = browser.locator(".chart").first
    chart.locator(".main-svg").first.wait_for()
    chart.evaluate("chart => { window.draws = 0; chart.on('plotly_react', () => window.draws++) }")
    update(browser)
    assert browser.evaluate("draws") == 0

    browser.locator("details:has([name=since]) > summary").click()
    browser.get_by_label("From", exact=True).fill("2025-09-02")
    browser.get_by_role("button", name="Stop new").click()
    browser.keyboard.type("Half a reas")
    browser.get_by_role("button", name="Cancel").click()
    browser.get_by_text("Shorter prompts save.").dblclick(position={"x": 10, "y": 10})
    lab.send(call("new-0-0", 73, credits=900))
    wait_for(lambda: update(browser) or browser.evaluate("draws"))
    assert browser.evaluate("String(getSelection())") == "Shorter"

    browser.get_by_role("button", name="Stop new").click()
    lab.stop()
    main.get_by_text("seen enough").first.wait_for()
    expect(browser.get_by_label("Reason")).to_have_value("Half a reas")
    expect(browser.get_by_label("Reason")).to_be_focused()
    expect(browser.get_by_label("From", exact=True)).to_have_value("2025-09-02")
    expect(browser.get_by_label("From", exact=True)).to_be_visible()
    browser.get_by_role("button", name="Cancel").click()
    wait_for(lambda: update(browser) or browser.get_by_label("Reason").count() == 0)

    for answer, words in (
        (lambda route: route.abort(), "The server does not answer"),
        (lambda route: route.fulfill(status=503), "database is not available"),
    ):
        browser.route("**/experiments/test", answer)
        update(browser)
        expect(paused).to_contain_text(words)
        expect(paused).to_contain_text("has not been updated since")
        browser.unroute("**/experiments/test")
        update(browser)
        expect(paused).to_be_hidden()

    browser.clock.install()
    hanging = []
    browser.route("**/experiments/test", lambda route: hanging.append(route))
    wait_for(lambda: browser.evaluate("timer && void keepRefreshing()") or hanging)
    browser.clock.fast_forward(9000)
    expect(paused).to_contain_text("slow to answer")
    hanging[0].continue_()
    browser.unroute("**/experiments/test")
    expect(paused).to_be_hidden()

    cli("keys", "revoke", cli("keys", "list").out.split()[0])
    update(browser)
    expect(paused).to_contain_text("signed out")
    assert paused.get_by_role("link").get_attribute("href").endswith("/sign-in?next=%2Fexperiments%2Ftest")
    browser.request.post(f"{server.url}/sign-in", form={"key": lab.key("viewer")}, max_redirects=0)
    update(browser)
    expect(paused).to_be_hidden()
    expect(browser.locator(".account .tag")).to_have_text("viewer")


@pytest.fixture
def patcher(page):
    page.add_script_tag(path=ROOT / "dashboards/static/patch.js")
    page.evaluate("""() => {
        window.parsed = (html) => new DOMParser().parseFromString(html, "text/html").body;
        window.patchTo = (html) => patch(document.body, parsed(html));
    }""")
    return page


def test_a_patch_keeps_what_the_reader_did_when_things_appear_above_it(patcher):
    def html(above, users, rest):
        return f"""{above}<section><h2>Results</h2><p>Of {users} users, most saved {rest}.</p>
        <div class="scroll" style="overflow: auto"><div style="width: 9000px">{users}</div></div>
        <details><summary>Why</summary>{users}</details><input id="mine"></section>"""

    patcher.evaluate("html => patchTo(html)", html("", 9, "$5"))
    patcher.get_by_text("Why").click()
    patcher.locator("#mine").fill("half a wo")
    patcher.evaluate("""() => {
        const text = document.querySelector("p").firstChild;
        getSelection().setBaseAndExtent(text, 12, text, 16);
        document.querySelector(".scroll").scrollLeft = 300;
    }""")
    before = patcher.evaluate(STATE)
    assert (before["selected"], before["open"], before["scrolled"]) == ("most", True, 300)
    stop = "<section><h2>Stopped</h2><p>By hand.</p></section>\n"
    for fresh in (html(stop, 1000, "$70"), html("", 1000, "more than $70")):
        patcher.evaluate("html => patchTo(html)", fresh)
        assert patcher.evaluate(STATE) == before
    assert patcher.locator("p").inner_text() == "Of 1000 users, most saved more than $70."


def test_any_page_can_be_patched_into_any_other(patcher):
    wrong = patcher.evaluate("""() => {
        let seed = 1;
        const below = (n) => (seed = (seed * 48271) % 2147483647) % n;
        const some = (most, make) => Array.from({ length: below(most + 1) }, make).join("");
        const text = () => some(5, () => ["a", "bb", " ", "  ", "c "][below(5)]);
        const element = (depth) => {
            const tag = ["div", "section", "summary", "span"][below(4)];
            const attributes = ["", "", ` id="i${below(4)}"`, ` class="c${below(2)}"`][below(4)];
            return `<${tag}${attributes}>${depth ? tree(depth - 1) : text()}</${tag}>`;
        };
        const tree = (depth) => some(5, () => (below(3) ? element(depth) : text()));
        return Array.from({ length: 500 }, () => tree(2)).filter((html) => {
            patchTo(html);
            return !document.body.isEqualNode(parsed(html));
        });
    }""")
    assert wrong == []
