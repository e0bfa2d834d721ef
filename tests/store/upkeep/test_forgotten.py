"""What a forgotten user did before stays out, however it comes again."""

import pytest
from support import at, call, exposure, on_both_databases

from abplatform import clock
from abplatform.store.events.rejections import all_rejections
from abplatform.store.upkeep.deletion import forget
from abplatform.text import pseudonym

ANN = "annabel@corp.example"


def now():
    return clock.to_datetime(clock.now()).isoformat()


@on_both_databases
def test_old_usage_stays_out_quietly_and_new_usage_counts(lab):
    lab.define()
    synced = {"reporter": "transcript", "client": "claude-code", "session": "s"}
    claim = {"type": "session", "user": "annabel", "session": "s", "time": at(1)}
    history = [call("annabel", **synced), exposure("annabel", "new"), claim]
    lab.send(*history)
    forget(lab.database, "annabel")

    lab.send(*history, call("annabel", 5), call("bob"))
    assert [row.user for row in lab.events()] == ["bob"]
    assert lab.units()["new"] == 0
    assert b"annabel" not in lab.stored_bytes()
    with lab.database.read() as connection:
        assert all_rejections(connection) == []

    lab.send(*history, later := call("annabel", time=now()))
    assert lab.events()[-1].id == later["id"]
    forget(lab.database, "annabel")
    lab.send(later)
    assert len(lab.events()) == 1


@pytest.mark.parametrize(
    ("stored", "typed", "spellings"),
    [
        (pseudonym(ANN), ANN, [ANN, ANN.upper(), pseudonym(ANN)]),
        (ANN, pseudonym(ANN), [ANN, ANN.upper(), pseudonym(ANN)]),
        (pseudonym("Ann Lee"), pseudonym("Ann Lee"), ["Ann Lee", "Ann\u00a0Lee"]),
        ("José", "José", ["Jose\u0301", pseudonym("José"), pseudonym("Jos%C3%A9")]),
    ],
)
def test_every_spelling_stays_out(lab, stored, typed, spellings):
    lab.send(call(stored))
    forget(lab.database, typed)
    lab.send(*map(call, spellings))
    assert lab.events() == []
    assert not any(form.encode() in lab.stored_bytes() for form in (stored, typed, *spellings))


@pytest.mark.parametrize(("gone", "other"), [("Al", "al"), ("al", "Al")])
def test_a_namesake_in_another_case_loses_nothing(lab, gone, other):
    lab.send(call("Al"), call("al"))
    forget(lab.database, gone)
    lab.send(call("Al"), call("al"))
    assert [row.user for row in lab.events()] == [other, other]


def test_an_import_leaves_their_old_rows_out_and_says_so(lab, cli):
    lab.define()
    lab.send(call(ANN))
    forget(lab.database, ANN)
    rows = [(ANN, at(1)), (ANN.upper(), at(2)), ("bob", at(1))]
    path = lab.root / "usage.csv"

    def imported():
        path.write_text("user,time,credits,variant\n" + "".join(f"{u},{t},1,new\n" for u, t in rows))
        return cli("import", path, "--experiment", "test").out

    assert "Left out 2 events from before a user was forgotten." in imported()
    assert ([row.user for row in lab.events()], lab.units()["new"]) == (["bob"], 1)
    assert b"annabel" not in lab.stored_bytes().lower()
    rows[2] = (ANN, now())
    imported()
    assert [row.user for row in lab.events()] == ["bob", ANN]
    del rows[2]
    assert "New: 0." in imported()
