import asyncio
import threading
import unicodedata
from concurrent.futures import ThreadPoolExecutor

import pytest
from fastapi.testclient import TestClient
from senders import Sender, claude_logs, rows
from support import call, event, exposure, instant, on_both_databases

from abplatform import clock
from abplatform.errors import UnavailableError
from abplatform.events import SessionClaim
from abplatform.flags.publishing import flag_of
from abplatform.server.app import create_app
from abplatform.server.services import Services
from abplatform.server.state import group_commit
from abplatform.store.events.ingest import Writer
from abplatform.store.events.rejections import Strays, unknown_variant_rejections

OTHER = {"control": "new", "new": "control"}


def hashed(lab, unit_id, key="test", number=None):
    return flag_of(lab.run(key, number))._assign(unit_id).variant


def agreement(lab):
    return {
        None if each is None else bool(each) for (each,) in rows(lab, "SELECT matches_hash FROM exposures")
    }


@pytest.fixture
def http(lab):
    return TestClient(create_app(Services(lab.database)))


@on_both_databases
def test_every_door_records_the_key_and_the_arrival(lab, http):
    lab.define()
    laptops, before = Sender(lab, "laptops"), clock.now()
    http.headers.update(laptops.headers)
    http.post("/v1/events", json={"events": [call(), exposure("u", "new"), exposure("s", "neww")]})
    http.post("/v1/logs", json=claude_logs({"abplatform.user": "o", "abplatform.variant.test": "new"}))
    http.post("/ofrep/v1/evaluate/flags/test", json={"context": {"targetingKey": " f"}})
    http.app.state.services.exposures.flush()
    for table, count in (("events", 2), ("exposures", 3), ("stray_users", 1)):
        found = rows(lab, f"SELECT sender, received_at FROM {table}")
        assert [(sender, before <= at <= clock.now()) for sender, at in found] == [
            (laptops.number, True)
        ] * count
    assert rows(lab, "SELECT matches_hash FROM exposures WHERE \"user\" = 'f'") == [(True,)]


@on_both_databases
def test_an_exposure_says_whether_it_has_its_hashs_variant_at_full_rollout(lab):
    lab.define()
    truth = {f"u{n}": hashed(lab, f"u{n}") for n in range(40)}
    lab.define(rollout="1%")
    Sender(lab, "laptops").send(*(exposure(user, variant) for user in truth for variant in OTHER))
    found = rows(lab, 'SELECT "user", variant, matches_hash FROM exposures')
    assert {(user, variant): bool(matches) for user, variant, matches in found} == {
        (user, variant): truth[user] == variant for user in truth for variant in OTHER
    }


def test_what_no_key_sent_is_not_judged(lab):
    lab.define()
    lab.send(exposure("u", "new"), exposure("u", "control"))
    lab.import_text("user,variant,time,credits\na,new,2025-09-02T10:00:00Z,1\n", experiment="test")
    assert rows(lab, "SELECT sender, matches_hash FROM exposures") == [(None, None)] * 3


@pytest.mark.parametrize("unit", ["user", "session"])
def test_ids_that_are_cleaned_or_become_pseudonyms_still_agree(lab, http, unit):
    lab.define(unit=unit, primary="credits_per_session")
    http.headers.update(Sender(lab, "laptops").headers)
    for n in range(8):
        spellings = (f" padded{n} ", unicodedata.normalize("NFD", f"José{n}"), n)
        sent = [exposure(each, hashed(lab, str(each)), session=each) for each in spellings]
        assert http.post("/v1/events", json={"events": sent}).json()["accepted"] == 3
        for given, chosen in ((f"a{n}@corp.example",) * 2, (f"jos%C3%A9{n}", f"josé{n}")):
            ids = {"abplatform.user": given, "abplatform.session": given}
            http.post("/v1/logs", json=claude_logs(ids | {"abplatform.variant.test": hashed(lab, chosen)}))
    assert (agreement(lab), sum(lab.units().values())) == ({True}, 40)


@pytest.mark.parametrize(
    ("unit", "given", "expected"),
    [
        ("user", {}, {None}),
        ("session", {"abplatform.user": "u"}, {None}),
        ("user", {"abplatform.user": "u"}, {True, False}),
        ("session", {"abplatform.session": "s"}, {True, False}),
    ],
)
def test_telemetry_is_judged_only_by_an_id_that_the_agent_was_given(lab, http, unit, given, expected):
    lab.define(unit=unit, primary="credits_per_session")
    http.headers.update(Sender(lab, "laptops").headers)
    for variant in OTHER:
        http.post("/v1/logs", json=claude_logs(given | {"abplatform.variant.test": variant}))
    assert agreement(lab) == expected


def test_a_client_that_names_no_run_may_still_hold_the_last_ones_flag(lab):
    lab.define(now=instant(0))
    lab.define(now=instant(48), run=2)
    laptops = Sender(lab, "laptops")
    laptops.send(exposure("soon", OTHER[hashed(lab, "soon")], 48.1))
    assert agreement(lab) == {None}
    laptops.send(exposure("later", OTHER[hashed(lab, "later")], 50))
    assert agreement(lab) == {None, False}


@on_both_databases
def test_exposures_to_an_unknown_variant_name_their_keys(lab):
    lab.define()
    Sender(lab, "harness").send(exposure("a", "nwe"))
    Sender(lab, "laptops").send(*(exposure(user, "neww") for user in "bcb"))
    with lab.database.read() as connection:
        assert unknown_variant_rejections(connection, lab.run()) == Strays(
            3, 'unknown variant "neww". Did you mean "new"?', ("laptops", "harness")
        )


@on_both_databases
@pytest.mark.parametrize("batch_size", [1, 5])
def test_an_id_that_is_used_again_on_other_days_is_rejected(lab, http, batch_size):
    calls, key = [call(id="e1", hours=24 * day, credits=10) for day in range(5)], lab.bearer("client")
    for _ in range(2):
        batches = ({"events": calls[at : at + batch_size]} for at in range(0, 5, batch_size))
        answers = [http.post("/v1/events", json=batch, headers=key).json() for batch in batches]
        reasons = [each["reason"] for answer in answers for each in answer["rejected"]]
        assert sum(answer["accepted"] for answer in answers) == 1
        assert [reason[:68] for reason in reasons] == [
            'id: "e1" is already stored for this user at 2025-09-01 00:00 UTC, an'
        ] * 4
    assert (lab.usage()["credits"], lab.usage()["user_days"]) == (10, 1)
    assert rows(lab, "SELECT cause, count FROM rejections") == [("reused id", 8)]


@on_both_databases
def test_in_one_commit_each_batch_hears_of_its_own_reused_ids_and_retries_merge(lab):
    laptops = Sender(lab, "laptops")
    batches = [
        laptops.batch(call(id="e1", hours=1, credits=1)),
        laptops.batch(call(credits="x"), call(credits=5), call(id="e1", hours=2, credits=100)),
        laptops.batch(call(id="e1", hours=1.9, credits=2), call(id="e1", hours=-30)),
    ]
    rejected = Writer(lab.database).store(batches)
    assert [[each.position for each in own] for own in rejected] == [[], [0, 2], [1]]
    assert lab.usage()["credits"] == 7


@on_both_databases
def test_a_signals_correction_and_an_exposure_are_no_reuse(lab):
    lab.define()
    for hours in (1, 50):
        lab.send(
            event("signal", hours=hours, id="s", name="score", value=hours),
            exposure("u", "new", hours, id="s"),
        )
    assert [(each.time, each.value) for each in lab.events()] == [(instant(1), 50)]
    others = [event("signal", hours=50, id="s", name="other"), call(hours=50, id="s")]
    assert list(lab.rejections(others)) == [0, 1]


@on_both_databases
def test_links_and_their_events_that_race_all_end_in_the_root_session(lab):
    senders, together = [Sender(lab, f"k{n}") for n in range(3)], threading.Barrier(3)

    def write(turn):
        senders[turn].number = senders[0].number
        for user in range(15):
            links = [
                [],
                [SessionClaim("c", str(user), "subagent", 0, "b")],
                [SessionClaim("b", str(user), "subagent", 0, "a")],
            ][turn]
            together.wait(60)
            senders[turn].send(*[call(user, session="c", client="codex")][: not links], links=links)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(write, range(3)))
    assert [each.session for each in lab.events()] == ["a"] * 15


@pytest.mark.parametrize("url", ["postgresql"], indirect=True)
def test_a_link_does_not_wait_for_other_writers(lab):
    batch = Sender(lab, "laptops").batch(links=[SessionClaim("child", "u", "subagent", 0, "parent")])
    with lab.database.write():
        assert Writer(lab.database).store([batch], wait_seconds=2) == [[]]


@on_both_databases
def test_batches_behind_a_stuck_writer_are_all_refused_and_later_ones_stored(lab, monkeypatch):
    monkeypatch.setattr(group_commit, "WAIT_SECONDS", 0.3)
    laptops, commits = Sender(lab, "laptops"), group_commit.GroupCommit(lab.database)

    async def store_three():
        waiting = (commits.store("events", laptops.batch(call(credits=1))) for _ in range(3))
        return await asyncio.gather(*waiting, return_exceptions=True)

    with lab.database.write(alone=True):
        assert [type(each) for each in asyncio.run(store_three())] == [UnavailableError] * 3
    monkeypatch.setattr(group_commit, "WAIT_SECONDS", 60)
    assert (asyncio.run(store_three()), lab.usage()["credits"]) == ([[]] * 3, 3)


@on_both_databases
def test_a_large_batch_that_holds_a_repeat_and_a_reused_id_stores_the_rest(lab):
    laptops, calls = Sender(lab, "laptops"), [call(id=f"e{n}", credits=1) for n in range(400)]
    assert laptops.send(*calls[:200]) == {}
    assert list(laptops.send(call(id="e0", hours=9), *calls[199:])) == [0]
    assert (lab.usage()["model_calls"], lab.usage()["credits"]) == (400, 400)
