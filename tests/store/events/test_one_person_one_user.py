"""One person is one user, by whichever paths their id arrives, and in any order."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import unquote

import pytest
from fastapi.testclient import TestClient
from senders import Sender, claude_logs, rows
from support import at, call, exposure, instant, on_both_databases

import abplatform
from abplatform import clock
from abplatform.client.connection import parse_flags
from abplatform.client.laptop import Laptop
from abplatform.client.launcher import launch
from abplatform.client.launcher.launch_plan import LaunchPlan
from abplatform.flags.hashing import bucket
from abplatform.server.app import create_app
from abplatform.server.services import Services
from abplatform.store.events import users
from abplatform.store.opening import open_database
from abplatform.store.upkeep.deletion import delete_before
from abplatform.text import pseudonym, safe_id

HAIKU = "{control: , new: {value: {claude: {model: haiku}}}}"
PEOPLE = [f"dev{n}@corp.example" for n in range(12)]


@pytest.fixture
def http(lab):
    return TestClient(create_app(Services(lab.database)), headers=lab.bearer("admin"))


def stored_users(lab):
    return {user for (user,) in rows(lab, 'SELECT "user" FROM events UNION SELECT "user" FROM exposures')}


def spend_by_otlp(http, user, time=None):
    time = time or clock.to_datetime(clock.now() + clock.MINUTE).isoformat()
    cost = {"event.name": "api_request", "speed": "fast", "cost_usd": "0.1", "request_id": user + time}
    logs = claude_logs({"abplatform.user": user}, **cost, **{"event.timestamp": time})
    assert http.post("/v1/logs", json=logs).json() == {}


def evaluate(http, user):
    answer = http.post("/ofrep/v1/evaluate/flags/test", json={"context": {"targetingKey": user}}).json()
    http.app.state.services.exposures.flush()
    return answer["variant"]


def variant_of(id):
    return "new" if bucket("test:1:", id) >= 5000 else "control"


@pytest.mark.parametrize("telemetry_first", [False, True])
def test_an_exposure_over_ofrep_joins_usage_over_otlp(lab, http, telemetry_first):
    lab.define()
    spellings = {
        "ana@corp.example": "ana@corp.example",
        "Ben@Corp.example": "ben@corp.example",
        "cy\u00a0": "cy\u00a0",
        "di": "di\u00a0",
        "Eve\u00a0Li": "Eve\u00a0Li",
        "Flo Li": "Flo\u00a0Li",
        "jos\u00e9": "jose\u0301",
        "zo\u00eb": "zo%C3%AB",
    }
    for flagged, reported in spellings.items():
        if telemetry_first:
            spend_by_otlp(http, reported)
        assert evaluate(http, flagged) == variant_of(flagged)
        if not telemetry_first:
            spend_by_otlp(http, reported)
    assert len(stored_users(lab)) == sum(lab.units().values()) == len(spellings)
    assert {user for (user,) in rows(lab, 'SELECT "user" FROM events')} == stored_users(lab)
    assert (b"corp.example" in lab.stored_bytes().lower()) != telemetry_first


def test_ids_that_differ_in_case_are_two_users_unless_they_are_addresses(lab):
    ids = ["Al", "al", "auth0|aB", "auth0|Ab", "Ana@corp.example", "ana@corp.example"]
    for user in ids:
        lab.send(call(user))
    assert stored_users(lab) == set(ids[:-1])


@on_both_databases
def test_an_import_a_look_up_an_exclusion_and_forget_find_the_person(lab, url, http, cli):
    lab.define()
    spend_by_otlp(http, "ana@corp.example", at(1))
    table = "user,variant,session,time,credits\n" + "".join(
        f"{user},new,s,{at(hours)},1\n"
        for user, hours in (("ana@corp.example", 0), ("Ana@corp.example", 0), ("Ben@corp.example", 0))
    )
    for _ in range(2):
        lab.import_text(table, experiment="test")
    spend_by_otlp(http, "ben@corp.example", at(1))
    costs = {row["user"]: row["credits"] for row in lab.usage("user")}
    assert costs == {pseudonym("ana@corp.example"): 12, "Ben@corp.example": 11}
    for typed, count in (("ANA@corp.example ", 3), (pseudonym("ben@corp.example"), 2)):
        assert len(abplatform.open(url).events(user=typed)) == count
        assert http.get("/session", params={"user": typed, "id": "s"}).status_code == 200
    lab.define(exclude="{users: [ben@corp.example]}")
    assert (lab.units()["new"], lab.value("credits_per_user_day")) == (1, 12)

    assert "Deleted 2 events and 1 exposure." in cli("forget", "ben@corp.example").out
    assert "Deleted 3 events and 1 exposure." in cli("forget", "ana@corp.example").out
    assert rows(lab, "SELECT * FROM user_aliases") == []
    spend_by_otlp(http, "ben@corp.example", clock.to_datetime(clock.now() + clock.SECOND).isoformat())
    assert stored_users(lab) == {pseudonym("ben@corp.example")}


def test_an_address_does_not_outlast_its_data(lab):
    lab.send(call("old@corp.example", 1), call("new@corp.example", 1), call("new@corp.example", 30))
    delete_before(lab.database, instant(24), [])
    assert rows(lab, 'SELECT DISTINCT "user" FROM user_aliases') == [("new@corp.example",)]


@on_both_databases
def test_two_writers_that_meet_a_person_at_once_agree(lab):
    people = [f"p{n}@corp.example" for n in range(30)]

    def send(form):
        sender = Sender(lab, form.__name__)
        return [sender.send(call(form(person))) for person in people]

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(send, (str, pseudonym))) == [[{}] * 30] * 2
    assert len(stored_users(lab)) == 30


def launched(http, person):
    """The variant that the launcher gives, once its exposure and its telemetry's have been sent."""
    http.app.state.services.flag_cache.refresh()
    agent, flags = launch.AGENTS["claude"], parse_flags(http.get("/v1/flags").content).values()
    context = {"user": safe_id(person), "session": "s", "surface": "cli"}
    laptop = Laptop(None, frozenset(), {}, person)
    plan = LaunchPlan(agent, [], flags, laptop, context, clock.now())
    (sent,), identity = plan.exposures, launch.identity.for_telemetry(context, plan, {})
    assert "@" not in json.dumps([sent, identity])
    resource = dict(map(unquote, pair.split("=")) for pair in identity["OTEL_RESOURCE_ATTRIBUTES"].split(","))
    if PEOPLE.index(person) % 2:
        assert http.post("/v1/events", json={"events": [sent | {"id": "x", "time": at()}]}).json()["accepted"]
    http.post("/v1/logs", json=claude_logs(resource))
    return sent["variant"]


def looked_up(http, person):
    page = http.get("/status", params={"user": person}).text
    return re.search(r">(control|new)<", page)[1]


def test_the_launcher_ofrep_and_the_look_up_give_an_address_one_variant(lab, http):
    lab.define(variants=HAIKU, targeting=f"{{user: {PEOPLE}}}")
    for person in PEOPLE:
        assert launched(http, person) == evaluate(http, person) == looked_up(http, f"{person} ")
    assert sum(lab.units().values()) == len(stored_users(lab)) == len(PEOPLE)
    assert rows(lab, "SELECT DISTINCT matches_hash FROM exposures") == [(None,)]


@on_both_databases
def test_an_upgrade_keeps_users_and_buckets_and_joins_people_who_were_stored_twice(
    lab, url, http, monkeypatch
):
    lab.define(variants=HAIKU)
    hidden = pseudonym("both@corp.example")
    with monkeypatch.context() as before_aliases:
        before_aliases.setattr(users, "claim_users", lambda _, ids: {each: each for each in ids})
        lab.send(exposure("both@corp.example", "new", 2), exposure(hidden, "new"))
        twice = call(hidden, credits=5)
        Sender(lab, "one").send(twice | {"credits": 1})
        Sender(lab, "other").send(twice)
        lab.send(*map(call, ("sdk@corp.example", "SDK@corp.example", pseudonym("otlp@corp.example"))))
    assert lab.units()["new"] == 2
    with lab.database.write() as connection:
        connection.exec_driver_sql("DELETE FROM settings WHERE name = 'pseudonymous_seeds'")
    open_database(url).__exit__()

    assert (lab.units()["new"], lab.value("credits_per_user_day")) == (1, 5)
    assert hidden not in repr(lab.events())
    lab.send(*map(call, ("sdk@corp.example", "SDK@corp.example", "otlp@corp.example", hidden)))
    assert dict(rows(lab, 'SELECT "user", count(*) FROM events GROUP BY 1')) == (
        dict.fromkeys(
            ("both@corp.example", "sdk@corp.example", "SDK@corp.example", pseudonym("otlp@corp.example")), 2
        )
    )
    for person in PEOPLE:
        assert launched(http, person) == looked_up(http, person) == variant_of(pseudonym(person))
