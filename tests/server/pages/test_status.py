"""Status, Alerts and History, in a browser and through the status's JSON."""

import gzip
import re
from contextlib import ExitStack

import pytest
from dashboard import fill
from fastapi.testclient import TestClient
from playwright.sync_api import expect
from receiver import SECRET, Receiver
from support import Server, call, experiment_text, exposure, on_both_databases

from abplatform import clock
from abplatform.errors import UnavailableError
from abplatform.flags.hashing import bucket
from abplatform.monitor.ended_runs import review_ended_runs
from abplatform.monitor.file_watcher import FileWatcher
from abplatform.server.app import create_app
from abplatform.server.services import Services
from abplatform.server.state import refusal_buffer
from abplatform.store.access import create_key, revoke_key
from abplatform.store.db import shared_settings
from abplatform.store.runs import alerts, history
from abplatform.store.runs.alerts import Alert, Delivery

HAIKU = "{control: {}, new: {value: {claude: {model: haiku}, codex: {model: mini}}}}"


class Site:
    """One worker, in this process."""

    def __init__(self, lab, receivers=("Slack abc123",)):
        self.viewer, self.client = lab.bearer("viewer"), lab.bearer("client")
        self.services = Services(lab.database, receivers=receivers, experiments=lab.folder)
        self.http = TestClient(create_app(self.services))

    def status(self):
        return self.http.get("/api/status", headers=self.viewer).raise_for_status().json()

    def titles(self, part="problems"):
        return [problem["title"] for problem in self.status()[part]]

    def page(self, path):
        return self.http.get(path, headers=self.viewer).raise_for_status().text

    def send(self, *events, headers=None):
        return self.http.post("/v1/events", json={"events": events}, headers=headers or self.client)


def later(monkeypatch, hours):
    now = clock.now() + hours * clock.HOUR
    monkeypatch.setattr(clock, "now", lambda: now)


def add_alerts(lab, count, delivery, since):
    with lab.database.write() as connection:
        for n in range(count):
            alert = Alert(f"{since}-{n}", "health", since + n, "test", 1, f"alert {n}", "Look.", {})
            alerts.store_alert(connection, alert, is_addressed=True)
        alerts.write_rows(connection, alerts.deliveries, [(f"{since}-{n}", *delivery) for n in range(count)])


@pytest.fixture
def server(lab, monkeypatch):
    """With two workers, a receiver that refuses every alert, and a file that was never valid."""
    with ExitStack() as stack:
        receiver = stack.enter_context(Receiver(*[503] * 100))
        monkeypatch.setenv("ABPLATFORM_WEBHOOK_URLS", receiver.url)
        monkeypatch.setenv("ABPLATFORM_WEBHOOK_SECRET", SECRET)
        lab.define("deleted", variants=HAIKU, targeting="{surface: cli}")
        lab.define()
        lab.write("never.yaml", "wieght: 1")
        yield stack.enter_context(Server(lab.root, options=["--workers", "2"]))


def test_a_browser_sees_each_problem_the_look_up_and_every_alert(lab, server, browser):
    key = {"X-API-Key": create_key(lab.database, "harness", "client", now=0), "Connection": "close"}
    server.http.post("/v1/events", json={"events": [call(colour="red") for _ in range(50)]}, headers=key)
    server.http.post("/v1/events", content='{"events": [', headers=key)
    for _ in range(6):
        server.http.post("/v1/events", headers=key | {"X-API-Key": "CANARY"})
    (lab.folder / "deleted.yaml").unlink()
    lab.stop()
    add_alerts(lab, 60, Delivery("Slack abc123", 1, None, clock.now(), None), clock.now())

    browser.goto(f"{server.url}/status")
    for words in (
        r"50 events were rejected, because a field is unknown.*colour.*Sent with the key harness\.",
        r"1 request to send events was refused, because the body is not valid JSON.*the key harness\.",
        "6 requests to send events were refused, because the key is unknown",
        "The file never.yaml has never been valid.*wieght",
        "The file deleted.yaml is gone, but its experiment is still running",
    ):
        found = browser.locator("#problems section", has_text=re.compile(words, re.DOTALL))
        expect(found).to_be_visible(timeout=20_000)
    worst = re.compile("Urgent Alerts are not reaching Webhook.*HTTP 503", re.DOTALL)
    expect(browser.locator("#problems section").first).to_contain_text(worst, timeout=20_000)
    expect(browser.locator("#headline")).to_have_text("6 things need attention")
    expect(browser.get_by_role("img", name="6 things need attention")).to_be_visible()

    for user in ("bob@corp.example", "alice "):
        browser.goto(f"{server.url}/status?user={user.replace(' ', '+')}")
        expect(browser.locator("#who tbody td").first).to_have_text(arm_of_deleted(user.strip()))

    browser.goto(f"{server.url}/alerts")
    cards = browser.locator("section.alert")
    expect(cards.first).to_contain_text(re.compile("Not delivered.*has not reached Webhook", re.DOTALL))
    assert (cards.count(), "CANARY" in browser.content()) == (50, False)
    browser.get_by_role("link", name="Next").click()
    expect(cards).to_have_count(11)
    assert b"CANARY" not in lab.stored_bytes()


def arm_of_deleted(user):
    return "new" if bucket("deleted:1:", user) >= 5000 else "control"


def test_all_is_well_until_there_is_no_receiver_or_no_folder(lab):
    lab.define()
    status = Site(lab).status()
    assert "so it is not known to work" in status["minor"][0]["title"]
    assert (status["headline"], status["problems"], len(status["well"])) == ("All is well", [], 7)
    site = Site(lab, receivers=())
    assert site.titles() == ["No receiver is set, so alerts reach nobody."]
    assert 'aria-label="1 thing needs attention"' in site.page("/history")
    lab.folder.rename(lab.root / "moved")
    assert "is missing" in site.titles()[1]
    assert {"alerts", "files"}.isdisjoint(site.status()["well"])


def test_simulated_data_needs_no_receiver(lab):
    with lab.database.write() as connection:
        shared_settings.write(connection, "simulated", "yes")
    site = Site(lab, receivers=())
    assert (site.titles(), site.titles("minor")) == ([], ["No receiver is set, so alerts reach nobody."])


def test_a_finished_runs_alert_and_entry_show_its_checklist(lab):
    fill(lab, end="2025-09-05")
    review_ended_runs(lab.database)
    site = Site(lab)
    for page in map(site.page, ("/alerts", "/history")):
        assert re.search(
            r'new: Ship.*<p class="point">Met: .*<b>Next:</b>.*<code>ship: new<', page, re.DOTALL
        )


def test_a_broken_edit_and_a_deleted_price_file_show_until_they_are_mended(lab):
    lab.write("prices.yaml", "own: {input: 1, output: 2}")
    lab.define()
    (lab.folder / "prices.yaml").unlink()
    lab.write("test.yaml", experiment_text(wieght=1))
    FileWatcher(lab.database, lab.folder).apply_changes()
    site = Site(lab)
    assert site.titles() == [
        "The latest edit of test.yaml cannot be applied, so its experiment goes on as it was.",
        "The file prices.yaml is gone, but its prices are still in force.",
    ]
    (lab.folder / "test.yaml").unlink()
    lab.apply(prune=True)
    FileWatcher(lab.database, lab.folder).apply_changes()
    assert site.titles() == []


def test_each_cause_of_rejection_has_its_own_count(lab):
    lab.define()
    lab.define("draft", start=None)
    site = Site(lab)
    bound = site.http.post("/v1/keys", json={"user": "ann"}, headers=site.client).json()["key"]
    site.send(call("bob"), headers={"X-API-Key": bound})
    site.send(call(id="same"))
    exposures = [exposure("u", "new", experiment=key) for key in ("typo", "draft")]
    site.send(*exposures, exposure("u", "neww"), exposure("u", "new", -5), 5, call(id="same", hours=9))
    site.send(call(colour=1), call(size=1), call(credits=-1), call(time="noon"), {"id": "x", "type": "task"})
    assert sorted(site.titles()) == sorted(
        [
            *["1 event was rejected, because a field is unknown."] * 2,
            "1 event for test was rejected, because the variant is unknown.",
            *(
                f"1 event was rejected, because the {why}."
                for why in (
                    *("key belongs to another user", "experiment is unknown", "experiment is a draft"),
                    *("experiment had not started", "event is not a JSON object", "id was already used"),
                    *("field credits is not valid", "field time is not valid", "field time is missing"),
                )
            ),
        ]
    )


@on_both_databases
def test_refused_requests_add_up_over_workers_and_name_a_revoked_key(lab):
    old = create_key(lab.database, "old laptop", "flags", now=0)
    revoke_key(lab.database, "old laptop", now=1)
    workers = Site(lab), Site(lab)
    for site in workers:
        http, zipped = site.http, site.client | {"Content-Encoding": "gzip"}
        answers = [
            http.get("/v1/flags"),
            http.get(f"/api/features/{old}"),
            http.post("/v1/events", headers=site.viewer),
            http.post("/v1/events", content=gzip.compress(b" " * 9_000_000, 1), headers=zipped),
            http.post("/v1/traces", content="x", headers=site.client),
            http.post("/ofrep/v1/evaluate/flags", json={}, headers=site.client),
            http.get("/status"),
        ]
        assert [answer.status_code for answer in answers] == [401, 401, 403, 413, 415, 400, 401]
    workers[0].services.refusals.flush()
    found = {each["title"]: each["senders"] for each in workers[1].status()["problems"]}
    assert {title.removeprefix("2 requests "): len(senders) for title, senders in found.items()} == {
        "for flags were refused, because no key was sent.": 0,
        "for flags were refused, because the key was revoked.": 1,
        "to send events were refused, because the key is not allowed to do that.": 2,
        "to send events were refused, because the body is too large.": 2,
        "to send telemetry were refused, because the body's type or encoding is not supported.": 2,
        "for flags were refused, because the body is not in the expected form.": 2,
    }
    assert [{"key": "old laptop", "count": 2}] in found.values()
    assert old.encode() not in lab.stored_bytes()


def test_a_flood_of_bad_keys_takes_one_row_and_outlasts_an_outage(lab, monkeypatch):
    def refuse(**_):
        raise UnavailableError("down")

    monkeypatch.setattr(refusal_buffer, "MAX_WAITING", 5)
    site = Site(lab)
    with monkeypatch.context() as outage:
        outage.setattr(lab.database, "write", refuse)
        assert site.send(call()).status_code == 503
        for n in range(30):
            site.send(headers={"X-API-Key": f"guess {n}"})
        outage.setattr(lab.database, "read", refuse)
        assert site.titles() == ["The database is not answering, so this status is incomplete."]
        assert "The clients are unknown" in site.page("/status")
        assert len(site.services.refusals._waiting) == 6
    assert site.titles() == [
        "30 requests to send events were refused, because the key is unknown.",
        "1 request to send events was refused, because the database was busy or down.",
    ]
    with lab.database.read() as connection:
        assert connection.exec_driver_sql("SELECT count(*) FROM rejections").scalar() == 2


@on_both_databases
def test_a_problem_needs_attention_for_a_day_and_is_counted_afresh_if_it_returns(lab, monkeypatch):
    site, title = Site(lab, receivers=()), "{} events were rejected, because a field is unknown.".format
    for hours in (0, 23):
        later(monkeypatch, hours)
        site.send(call(colour=1), call(colour=1))
    later(monkeypatch, 23)
    assert title(4) in site.titles()
    later(monkeypatch, 2)
    assert (title(4) in site.titles(), site.titles("minor")) == (False, [title(4)])
    site.send(*[call(colour=1)] * 3)
    assert (title(3) in site.titles(), site.titles("minor")) == (True, [])


@on_both_databases
def test_a_receiver_that_was_given_up_on_is_urgent_until_it_takes_an_alert(lab):
    site, name = Site(lab), "Slack abc123"
    alerts.store_test(lab.database, {name: "HTTP 404"}, by="ann", now=clock.now())
    assert site.titles() == [f"Alerts are not reaching {name}."]
    assert "after 1 try (HTTP 404). It was given up." in site.page("/alerts")
    alerts.store_test(lab.database, {name: None}, by="ann", now=clock.now())
    assert (site.titles(), site.titles("minor")) == ([], [f"Alerts did not always reach {name}."])


@on_both_databases
def test_alerts_and_history_are_paged_and_lose_nothing(lab):
    run, site = lab.define(), Site(lab)
    add_alerts(lab, 2, Delivery("Slack abc123", 9, None, None, "HTTP 500"), 1000)
    add_alerts(lab, 60, Delivery("Slack abc123", 1, None, 1, None), 2000)
    with lab.database.write() as connection:
        for n in range(60):
            history.record(connection, run, history.Entry(n, "stopped", "ann", f"entry {n}"))

    def shown(path, pattern):
        return [found for n in (1, 2) for found in re.findall(pattern, site.page(f"{path}page={n}"))]

    newest = [f"2000-{n}" for n in reversed(range(60))]
    assert shown("/alerts?", r'id="(\d+-\d+)"') == ["1000-1", "1000-0", *newest]
    assert shown("/alerts?order=newest&", r'id="(\d+-\d+)"') == [*newest, "1000-1", "1000-0"]
    assert shown("/history?experiment=test&", r"entry (\d+)") == [str(n) for n in reversed(range(60))]
    assert "51 to 62 of 62 alerts" in site.page(f"/alerts?page={10**30}")
