"""From a laptop's report to the sentences on the status page."""

import html
import json
import re
from urllib.error import URLError

import pytest
from fastapi.testclient import TestClient
from support import on_both_databases

from abplatform import clock
from abplatform.client import reports as client
from abplatform.client.reports import Obstacle, RowCounts, report_obstacles, report_rows
from abplatform.server.app import create_app
from abplatform.server.services import Services
from abplatform.store.access import create_key
from abplatform.store.laptops import reports
from abplatform.store.upkeep.deletion import forget
from abplatform.store.upkeep.withdrawal import withdraw

VARIANTS = "{control: {}, lean: {value: {claude: {profile: compress}}}}"
MISSING = Obstacle("profile_missing", "lean", "compress")


class Wire:
    """The client's connection, to an app in this process."""

    def __init__(self, lab):
        lab.define(variants=VARIANTS)
        self.lab, self.sent, self.is_down = lab, [], False
        self.key, self.viewer = create_key(lab.database, "team", "client", now=0), lab.bearer("viewer")
        self.http = TestClient(create_app(Services(lab.database)))

    def post(self, report, key=None):
        return self.http.post("/v1/reports", json=report, headers={"X-API-Key": key or self.key})

    def ask(self, path, report, *, timeout):
        self.sent.append(json.dumps(report).encode())
        if self.is_down:
            raise URLError("down")
        return self.post(report).raise_for_status()

    def tell(self, user, obstacle, agent="claude"):
        return report_obstacles(
            self, user, agent=agent, found={"test": obstacle}, memory=self.lab.root / user
        )

    def status(self):
        page = self.http.get("/status", headers=self.viewer).raise_for_status().text
        return " ".join(html.unescape(re.sub("<[^>]+>", " ", page)).split())

    def count(self, table):
        with self.lab.database.read() as connection:
            return connection.exec_driver_sql(f"SELECT count(*) FROM {table}").scalar()


@pytest.fixture
def wire(lab):
    return Wire(lab)


def later(monkeypatch, days):
    now = clock.now() + days * clock.DAY
    monkeypatch.setattr(clock, "now", lambda: now)


@on_both_databases
def test_the_page_counts_laptops_and_says_why_until_it_is_mended(wire):
    for user in ("ann", "bob"):
        wire.tell(user, MISSING)
    wire.tell("bob", MISSING._replace(cause="program_missing", enrolled=True), "codex")
    page = wire.status()
    assert "test cannot be applied on 2 laptops." in page
    assert "Sent with the key team. This last happened on" in page
    assert (
        'On 2 laptops, claude is left out of every arm: it cannot apply the variant "lean", '
        'because the profile "compress" is not installed.'
    ) in page
    assert 'On 1 laptop, codex could not apply the variant "lean" once assigned' in page
    wire.tell("ann", None)
    assert "test cannot be applied on 1 laptop." in wire.status()


@pytest.mark.parametrize("end", ["stop", "edit", "silence", "forget", "withdraw"])
def test_an_obstacle_that_is_over_clears_itself(lab, wire, monkeypatch, end):
    wire.tell("ann", MISSING)
    assert "cannot be applied" in wire.status()
    {
        "stop": lab.stop,
        "edit": lambda: lab.define(variants=VARIANTS.replace("compress", "squeeze"), run=2),
        "silence": lambda: later(monkeypatch, 8),
        "forget": lambda: forget(lab.database, "ann"),
        "withdraw": lambda: withdraw(lab.database, "team", since=0, actor="test", now=clock.now()),
    }[end]()
    assert "cannot be applied" not in wire.status()


def test_a_laptop_speaks_only_when_there_is_news(lab, wire, monkeypatch):
    def requests(*obstacles):
        before = len(wire.sent)
        for obstacle in obstacles:
            wire.tell("ann", obstacle)
        return len(wire.sent) - before

    def wait(seconds):
        now = client.time.time() + seconds
        monkeypatch.setattr(client.time, "time", lambda: now)

    assert [requests(None, None), requests(MISSING, MISSING)] == [0, 1]
    wait(client.REPEAT_SECONDS)
    assert requests(MISSING, MISSING) == 1
    wire.is_down = True
    assert requests(None, None) == 1
    wire.is_down = False
    wait(client.RETRY_SECONDS)
    assert (requests(None, None), wire.count("obstacles")) == (1, 0)
    (lab.root / "ann").write_text('{"claude test": [')
    assert requests(MISSING) == 1


def test_no_path_or_content_travels_or_is_stored(lab, wire):
    wire.tell("ann", Obstacle("cannot open /home/canary", "lean", "/home/canary/settings.json"))
    report_rows(wire, "ann", [RowCounts("claude", "canary 1", 5, 1)])
    assert len(wire.sent) == 2
    assert b"canary" not in b"".join(wire.sent)
    said = dict.fromkeys(("agent", "cause", "variant", "name", "version"), "canary") | {
        "read": 1,
        "unknown": 1,
    }
    findings = [said | {"experiment": "test"}, said | {"experiment": "canary"}]
    assert wire.post({"user": "canary", "experiments": findings, "transcripts": [said]}).status_code == 200
    assert "test cannot be applied on 2 laptops." in wire.status()
    assert b"canary" not in lab.stored_bytes()


@on_both_databases
def test_a_drifted_format_shows_until_the_reader_catches_up(wire, monkeypatch):
    later(monkeypatch, 0)
    for user in ("ann", "ann", "bob"):
        report_rows(wire, user, [RowCounts("claude", "3.0.1", 100, 30, 2), RowCounts("codex", "1.0", 900)])
    report_rows(wire, "bob", [RowCounts("gemini", "0.9", 1000, 12), RowCounts("gemini", "0.8", 3, 1)])
    report_rows(wire, "cy", [RowCounts("claude", "3.0.1", 100_000)])  # who hides nobody's trouble
    page = wire.status()
    assert (
        "claude 3.0.1 have changed their format, so some usage may be missing. "
        "On 2 laptops, 96 of 300 rows could not be used: 90 of an unknown kind, and 6 unreadable" in page
    )
    assert (page.count("changed their format"), "gemini 0.9" in page, "codex" in page) == (1, True, False)
    later(monkeypatch, 1)
    for user in ("ann", "bob"):
        report_rows(wire, user, [RowCounts("claude", "3.0.1", 100)])
    assert "claude 3.0.1" not in wire.status()
    later(monkeypatch, 7)
    assert "skipped" not in wire.status()


@on_both_databases
def test_storage_is_bounded(wire, monkeypatch):
    for name, value in (("MAX_ENTRIES", 5), ("MAX_ROWS", 8), ("PRUNING_SHARE", 1)):
        monkeypatch.setattr(reports, name, value)

    def flood(user):
        report_rows(wire, user, [RowCounts("claude", f"1.{n}", 1) for n in range(20)])
        return wire.count("transcript_rows")

    assert [flood("ann"), flood("bob")] == [5, 8]
    later(monkeypatch, 8)
    assert flood("cy") == 5


def test_a_bad_report_or_another_users_is_refused(wire):
    bound = wire.http.post("/v1/keys", json={"user": "ann"}, headers={"X-API-Key": wire.key}).json()["key"]
    assert [wire.post({"user": user}, bound).status_code for user in ("ann", "bob")] == [200, 403]
    answer = wire.post({"user": "ann", "transcripts": [{"agent": "claude", "read": -1}]})
    assert (answer.status_code, answer.json()["error"].split(":")[0]) == (400, "transcripts.0.read")
    assert (
        wire.post({"user": "ann", "transcripts": [{"agent": "claude", "read": 1}] * 201}).status_code == 400
    )
