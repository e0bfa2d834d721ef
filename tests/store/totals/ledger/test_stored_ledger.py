"""Whatever happens to events, the stored ledger is the one that tracing all of them at once gives."""

import json
from datetime import date
from random import Random
from zoneinfo import ZoneInfo

import pytest
from ledger_sessions import MODEL, assert_as_if_traced_at_once, flat, step, team_of
from senders import Sender, rows
from support import call, event, exposure, instant, on_both_databases, saving

from abplatform import clock
from abplatform.ledger.causes import PRICED_CALLS, UNPRICED_CALLS, Cause, bill_of, credits_of
from abplatform.store.db.database import Database
from abplatform.store.opening import open_database
from abplatform.store.queries.ledger import period_ledger, reported_savings, session_ledger
from abplatform.store.totals.ledger import reading
from abplatform.store.totals.ledger import refresh as tracer
from abplatform.store.totals.ledger.refresh import refresh_ledger
from abplatform.store.totals.refresh import refresh
from abplatform.store.upkeep.backups import back_up, restore
from abplatform.store.upkeep.deletion import delete_before, forget
from abplatform.store.upkeep.withdrawal import withdraw

SECOND_DAY = date(2025, 9, 2)
READ, WRITE = 0.3e-4, 3.75e-4  # credits for a token


def trace_one_chunk(database):
    tracer.work_off(database, tracer.rollup_state.c.tracings, tracer._trace_a_chunk, whole=False)


@pytest.fixture
def notebook(url, lab):
    with Database(url, read_only=True) as database:
        yield database


def import_events(lab, events, name):
    lab.import_text("\n".join(map(json.dumps, events)), f"{name}.jsonl")


@pytest.mark.parametrize(("url", "seed"), [("sqlite", 0), ("sqlite", 1), ("postgresql", 2)], indirect=["url"])
def test_any_order_of_batches_imports_and_refreshes_gives_the_same_ledger(lab, notebook, monkeypatch, seed):
    random = Random(seed)
    monkeypatch.setattr(tracer, "CHUNK_DAYS", random.choice([2, 100]))
    monkeypatch.setattr(reading, "CHUNK_EVENTS", random.choice([3, 1000]))
    events = team_of(random)
    events.sort(key=random.choice([lambda e: random.random(), lambda e: e["time"]]), reverse=seed % 2)
    while batch := events[: random.randint(1, 30)]:
        del events[: len(batch)]
        lab.send(*batch) if random.random() < 0.6 else import_events(lab, batch, len(events))
        random.choice([refresh, refresh_ledger, trace_one_chunk, id])(lab.database)
        assert_as_if_traced_at_once(lab, notebook)
    parts = {cause.part for cause in assert_as_if_traced_at_once(lab).total}
    assert parts >= {"tool_results", "cache_rebuilt", "starting_context", "saving"}


def test_a_thread_keeps_its_context_over_midnight_and_a_late_event_corrects_the_next_day(lab):
    lab.send(step(23.99, 10_000, 0), step(24.01, 12_100, 10_000))
    assert credits_of(before := period_ledger(lab.database, since=SECOND_DAY).total, "starting_context") == (
        pytest.approx(10_000 * READ)
    )
    lab.send(event("tool_call", hours=23.995, session="s", name="Read", result_tokens=2000))
    after = period_ledger(lab.database, since=SECOND_DAY).total
    assert (credits_of(before, "tool_results"), after[Cause("tool_results", "Read")].credits) == (
        0,
        pytest.approx(2000 * WRITE),
    )


def test_once_traced_no_event_is_read_and_an_import_traces_its_own(lab, monkeypatch):
    for module in (reading, tracer):
        monkeypatch.setattr(module, "read_sessions", None)
    for n in range(2):
        import_events(lab, [step(23 + 48 * n, 900, 0, session=f"s{n}")], n)
    found = assert_as_if_traced_at_once(lab)
    assert found[1:] == (date(2025, 9, 1), date(2025, 9, 3), 2, 1)


def test_the_kill_switch_traces_nothing(lab):
    lab.define()
    lab.send(exposure("u", "new"), step(1, 900, 0))
    lab.check()
    assert (rows(lab, "SELECT * FROM ledger_sheets"), len(rows(lab, "SELECT * FROM untraced_days"))) == (
        [],
        1,
    )


@on_both_databases
def test_it_follows_withdrawal_prices_forgetting_retention_and_the_time_zone(lab, url, notebook):
    events = team_of(Random(7))
    lab.send(*(e for e in events if e["time"] >= "2025-09-03"))
    Sender(lab, "laptops").send(*(e for e in events if e["time"] < "2025-09-03" and e["user"] == "u0"))
    lab.send(*(e for e in events if e["time"] < "2025-09-03" and e["user"] != "u0"))
    prices = f"{MODEL}: {{input: 1, output: 2, cache_read: 0.5, cache_write: 4}}"
    seen = [flat(assert_as_if_traced_at_once(lab).by_labels)]
    for change in (
        lambda: withdraw(lab.database, "laptops", since=1, actor="ana", now=clock.now()),
        lambda: (lab.write("prices.yaml", prices), lab.apply()),
        lambda: forget(lab.database, "u1"),
        lambda: delete_before(lab.database, instant(72), []),
    ):
        change()
        assert_as_if_traced_at_once(lab, notebook)
        assert flat(assert_as_if_traced_at_once(lab).by_labels) not in seen
        seen.append(flat(period_ledger(lab.database).by_labels))
    assert rows(lab, f"SELECT * FROM ledger_sheets WHERE \"user\" = 'u1' OR day < {instant(72)}") == []

    open_database(url, ZoneInfo("Asia/Tokyo")).close()
    for day in lab.usage("day"):
        found = period_ledger(lab.database, since=(on := date.fromisoformat(day["day"])), until=on)
        assert bill_of(found.total) == pytest.approx(day["credits"] or 0, abs=1e-5)


def test_a_user_who_is_forgotten_during_tracing_stays_forgotten(lab, monkeypatch):
    lab.send(step(1, 900, 0), step(1, 900, 0, user="stays"))
    trace = tracer.sheet_columns

    def forget_meanwhile(*arguments):
        monkeypatch.setattr(tracer, "sheet_columns", trace)
        forget(lab.database, "u")
        return trace(*arguments)

    monkeypatch.setattr(tracer, "sheet_columns", forget_meanwhile)
    refresh_ledger(lab.database)
    assert rows(lab, 'SELECT "user" FROM ledger_sheets') == [("stays",)]


def test_a_restored_backup_traces_its_events_again(lab, tmp_path):
    lab.send(*team_of(Random(1)))
    refresh_ledger(lab.database)
    back_up(lab.database, tmp_path / "backup.db")
    with open_database(f"sqlite:///{tmp_path}/new.db") as restored:
        restore(restored, tmp_path / "backup.db")
        assert_as_if_traced_at_once(lab, restored)


@on_both_databases
def test_a_call_has_its_own_team_or_else_that_of_its_users_latest_exposure(lab):
    for key, hours, attributes in (
        ("old", 1, {"team": "a"}),
        ("test", 2, {"team": "b"}),
        ("x", 3, {"x": "team"}),
    ):
        lab.define(key)
        lab.send(exposure("u", "new", hours, experiment=key, attributes=attributes))
    lab.send(call(credits=1), call(credits=2, attributes={"team": "c"}), call("other", credits=4))
    teams = period_ledger(lab.database).split("team")
    assert {team: bill_of(sums) for team, sums in teams.items()} == {"b": 1, "c": 2, "": 4}


@on_both_databases
def test_a_draft_has_everybodys_cost_from_the_day_of_its_first_saving(lab, notebook):
    lab.send(call("early", credits=50), call("u", credits=9), call("other", 30, credits=7, client="bot"))
    assert reported_savings(lab.database, "test") is None
    lab.send(saving(hours=25, client="own"), step(26, 5000, 0, credits=2, client="own"))
    lab.send(saving(hours=2, experiment="test-2", session="t"), step(3, 900, 0, session="t"))
    for database in (notebook, lab.database):
        ledger, first_day, last_day = reported_savings(database, "test")
        assert (ledger.bill().tolist(), first_day, last_day) == (
            pytest.approx([7, 2]),
            SECOND_DAY,
            SECOND_DAY,
        )
        assert ledger.credits("saving").tolist() == pytest.approx([0, 2 * 1000 * 3.75 / (5000 * 3.75 + 1500)])
        assert ledger.clients("saving") == {"own"}
    lab.send(step(50, 5100, 5000, credits=3), step(75, 5200, 5100, credits=40))
    ledger, first_day, last_day = reported_savings(lab.database, "test")
    assert (ledger.bill().tolist(), first_day.day, last_day.day) == (pytest.approx([3]), 3, 3)


@on_both_databases
def test_calls_that_report_only_their_cost_are_read_from_rollups(lab):
    lab.send(call(credits=2, session="s"), call(session="s"), call(credits=3, client="own"))
    assert bill_of(assert_as_if_traced_at_once(lab).total) == 5
    assert rows(lab, "SELECT * FROM ledger_sheets") == []


def test_failed_calls_are_counted_as_usage_counts_them(lab):
    reported = [
        {},
        {"input_tokens": 0, "output_tokens": 0},
        {"output_tokens": 0},
        {"credits": 0},
        {"credits": 2},
    ]
    lab.send(*(call(hours=n, session="s", model=MODEL, ok=False, **each) for n, each in enumerate(reported)))
    total = period_ledger(lab.database).total
    assert total[PRICED_CALLS].amount == lab.usage()["model_calls"] == 4
    assert UNPRICED_CALLS not in total


def test_a_day_with_nothing_but_a_saving_is_found_again(lab):
    lab.send(saving(hours=23))
    refresh_ledger(lab.database)
    lab.send(step(25, 5000, 0))
    assert credits_of(period_ledger(lab.database).total, "saving") == pytest.approx(1000 * WRITE)


def test_one_session_is_read_call_by_call(lab):
    lab.send(
        step(25, 7000, 5000), step(1, 5000, 0), step(2, 900, 0, session="other"), step(2, 900, 0, "other")
    )
    with lab.database.read() as connection:
        _, calls = session_ledger(connection, "u", "s")
    assert (calls.context.tolist(), calls.kept.tolist()) == ([5000, 7000], [0, 5000])
