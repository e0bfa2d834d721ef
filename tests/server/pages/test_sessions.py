import html
import re

import pytest
from support import call, event, exposure, instant, on_both_databases, saving

SECOND = 1 / 3600
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def read(lab, http):
    viewer = lab.bearer("viewer")

    def text_of(path, status=200, **query):
        response = http.get(path, params=query, headers=viewer)
        assert response.status_code == status
        assert "<img src=x" not in response.text
        main = response.text.partition("<main")[2]
        return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", main)).split())

    return text_of


def delegating(user, *, in_turn):
    starts = [10 + 30 * n * in_turn for n in range(3)]
    own = {"user": user, "session": f"of-{user}"}
    step = own | {"credits": 1, "input_tokens": 9000, "duration_ms": 10_000}
    return [
        call(hours=1 + 10 * SECOND, thread="main", **step),
        *(
            call(hours=1 + (start + n) * SECOND, thread=f"main/{number}", **step)
            for number, start in enumerate(starts)
            for n in (10, 20, 30)
        ),
        *(
            event("tool_call", hours=1 + (start + 30) * SECOND, kind="subagent", duration_ms=30_000, **own)
            for start in starts
        ),
    ]


def test_a_long_session_is_shown_whole_and_subagents_in_turn_look_unlike_those_together(lab, server, browser):
    lab.define()
    tokens = {"input_tokens": 1000, "cache_read_tokens": 900, "output_tokens": 5}
    lab.send(
        *(exposure("u", "new"), exposure("v", "control")),
        *(call(hours=2 + n * SECOND, session="long", credits=1 + (n >= 1500), **tokens) for n in range(1600)),
        call(session="unpriced", model="unheard-of", input_tokens=10),
        *delegating("u", in_turn=True),
        *delegating("v", in_turn=False),
    )

    browser.goto(f"{server.url}/session?user=u&id=long")
    totals = browser.locator("#totals .stat > b").all_inner_texts()
    assert totals == ["$17.00", "1,600", "26 min", "1,600,000", "1,440,000", "8,000"]
    assert "test: new. This user was exposed on Sep 1, 2025 00:00" in browser.inner_text("#experiments")
    plot = browser.locator("#whole .plot")
    plot.click(position={"x": plot.bounding_box()["width"] - 20, "y": 100})
    browser.get_by_role("heading", name="Events 1,401 to 1,600 of 1,600").wait_for()
    assert "02:26:39" in browser.locator("tr.event").last.inner_text()

    browser.goto(f"{server.url}/session?user=u&id=unpriced")
    assert browser.locator("#totals .stat > b").first.inner_text() == "unknown"
    assert "0.00" not in browser.inner_text("main")

    def lefts_of(bars):
        boxes = [bar.bounding_box() for bar in bars.all()]
        assert len({box["y"] for box in boxes}) == 3
        return [round((box["x"] - boxes[0]["x"]) / box["width"]) for box in boxes]

    browser.set_viewport_size({"width": 390, "height": 800})
    for name, words, lefts in (("of-v", "together", [0, 0, 0]), ("of-u", "in turn", [0, 1, 2])):
        browser.goto(f"{server.url}/experiments/test/sessions")
        row = browser.locator("#delegating li", has_text=name)
        assert lefts_of(row.locator(".subagent")) == lefts
        row.get_by_role("link").click()
        browser.get_by_text(f"3 sub-agents ran {words}.").wait_for()
        assert lefts_of(browser.locator("#whole .subagent")) == lefts


@on_both_databases
def test_a_session_names_its_variant_under_each_kind_of_unit(lab, read):
    lab.define()
    for key, unit in (("days", "day"), ("sessions", "session"), ("elsewhere", "session")):
        lab.define(key, unit=unit, primary="credits_per_session")
    lab.send(
        exposure("u", "new", 24),
        exposure("u", "control", 23, experiment="days", session="s"),
        exposure("u", "new", 30, experiment="days", session="next"),
        exposure("u", "new", 23, experiment="sessions", session="s"),
        exposure("u", "new", 30, experiment="elsewhere", session="next"),
        *(call(hours=hours, session="s", credits=1) for hours in (23, 31)),
        call(hours=33, session="next", credits=1),
        call("v", session="s", credits=1),
    )
    lab.stop(now=instant(32))
    page = read("/session", user="u", id="s")
    assert (
        "test : new . This user was exposed on Sep 2, 2025 00:00 UTC . Earlier events do not count." in page
    )
    assert "days : control . This user-day was exposed on Sep 1, 2025 23:00" in page
    assert "sessions : new . This session was exposed" in page
    assert "elsewhere" not in page
    page = read("/session", user="u", id="next")
    assert "days : new" in page
    assert "stopped before this session" in page
    assert "not exposed to any experiment" in read("/session", user="v", id="s")


def test_a_partly_priced_session_gives_a_floor_and_its_causes(lab, read):
    known = {"session": MARKUP, "model": "claude-sonnet-4-5", "output_tokens": 0}
    lab.send(
        call(input_tokens=100_000, **known),
        event("tool_call", hours=1.1, session=MARKUP, name=MARKUP, ok=False),
        call(hours=2, session=MARKUP, model=MARKUP),
        saving(session="only-savings"),
    )
    page = read("/session", user="u", id=MARKUP, page=99)
    for words in ("at least $0.30", "1 call is unknown", "Starting context $0.30 100.0%", "Failure (1)"):
        assert words in page
    assert "at least $0.30" in read("/sessions")
    read("/session", 404, user="u", id="only-savings")


def test_a_refused_call_costs_nothing_in_the_list_and_on_the_page(lab, read):
    lab.send(call(session="s", ok=False, credits=0))
    assert "Cost $0.00" in read("/session", user="u", id="s")
    assert "$0.00 s" in read("/sessions")


def test_sessions_with_one_event_no_tokens_or_no_time_have_a_page(lab, read):
    lab.send(call(session="bare", credits=250), event("task", session="idle"))
    lab.define()
    lab.import_text("user,session,variant,credits\nu,untimed,new,40\n", experiment="test")
    assert "size of the context is unknown" in read("/session", user="u", id="bare")
    assert "Cost unknown Model calls 0" in read("/session", user="u", id="idle")
    assert "There is no picture" in read("/session", user="u", id="untimed")
    assert re.findall(r"bare|untimed|idle", read("/sessions")) == ["bare", "untimed", "idle"]


@on_both_databases
def test_any_session_is_found_by_its_cost_its_user_or_its_id(lab, read):
    assert "No session is stored" in read("/sessions")
    lab.send(
        *(call(hours=24 * 60, session=f"new-{n}.", credits=n + 1) for n in range(25)),
        call("Ana@corp.example", session="old-0.", credits=900),
    )

    def found(**query):
        return re.findall(r"(?:new|old)-\d+(?=\.)", read("/sessions", **query))

    assert found() + found(page=2) == [f"new-{n}" for n in reversed(range(25))]
    assert "21 to 25 of 25 sessions" in read("/sessions", page=9) and found(page=9) == found(page=2)
    assert "The search is longer than 256 characters." in read("/sessions", 400, q="x" * 300)
    assert found(until="2025-09-30") == found(q=" ana@corp.example ") == found(q="OLD") == ["old-0"]
    assert "No user or session matches" in read("/sessions", q="old", days=7)
    assert MARKUP in read("/sessions", q=MARKUP)
    assert "is before the" in read("/sessions", 400, since="2025-09-02", until="2025-09-01")


def test_a_variants_typical_sessions_are_those_around_its_median(lab, read):
    lab.define()
    assert "no sessions yet" in read("/experiments/test/sessions")
    lab.enrol("new", 30, lambda user, n: [call(user, session=f"cost-{n + 1}.", credits=n + 1)])
    shown = re.findall(r"cost-(\d+)", read("/experiments/test/sessions"))
    assert list(map(int, shown)) == [17, 16, 15, 14, *range(30, 20, -1)]
