"""A saving is stored whole, from a client or a table, and changes no other number."""

import pytest
from support import at, call, event, exposure, on_both_databases, saving

from abplatform.analysis.sessions.session import Session
from abplatform.store.totals.refresh import refresh
from abplatform.store.totals.versions import last_received


def stored(lab):
    rows = [row for row in lab.events() if row.type == "saving"]
    return [(r.name, r.value, r.kind, bool(r.ok), r.output_tokens, r.attributes) for r in rows]


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"session": None}, "session: is required for the type saving"),
        ({"experiment": ""}, "experiment: is required"),
        ({"tokens": -1}, "tokens: must be a whole number"),
        ({"scope": "always"}, "scope: must be 'every_call', 'from_here' or 'one_call'"),
        ({"value": 3}, "value: does not belong on a saving"),
        ({"reporter": "gateway"}, "reporter: does not belong on a saving"),
        ({"output_tokens": 5}, "output_tokens: belongs only on a saving with the scope one_call"),
        ({"credits": 5}, "credits: belongs on the type model_call"),
        ({"type": "signal", "name": "x", "experiment": None}, "belongs on the type saving"),
    ],
)
def test_a_faulty_saving_is_rejected_with_its_field(lab, fields, reason):
    assert reason in lab.rejections([saving() | fields])[0]


def test_a_table_gives_the_same_savings_as_a_client(lab):
    lab.send(
        saving("a", 1, variant="new", attributes={"team": "x"}),
        saving("a", 2, scope="one_call", tokens=70_000, output_tokens=90, applied=True),
    )
    sent = stored(lab)
    assert sent == [
        ("test", 1000, "from_here", False, None, '{"team": "x", "variant": "new"}'),
        ("test", 70_000, "one_call", True, 90, None),
    ]
    lab.erase("a")
    lab.import_text(
        "time,user,session,type,experiment,variant,Tokens,scope,applied,output_tokens,credits,attributes.team\n"
        f"{at(1)},a,s,saving,test,new,1000,From_Here,no,,,x\n"
        f"{at(2)},a,s,saving,test,,70000,one_call,TRUE,90,,\n"
        f"{at(3)},a,s,model_call,,,,other words,,5,2,\n"
    )
    assert stored(lab) == sent
    assert lab.usage()["output_tokens"] == 5


@on_both_databases
def test_savings_change_no_other_number(lab):
    lab.write(
        "metrics.yaml", "everything:\n  numerator: {count: events}\n  denominator: users\n  better: lower\n"
    )
    lab.define(metrics="[everything]")
    for user, variant in [(f"u{n}", ("control", "new")[n % 2]) for n in range(12)]:
        of = {"session": "s", "client": "mine"}
        lab.send(
            exposure(user, variant),
            event("tool_call", user, 1.5, name="read", **of),
            event("task", user, 2, **of),
            call(user, 2.5, credits=len(user), output_tokens=5, **of),
            event("signal", user, 31, name="satisfaction", session="s"),
        )

    def numbers():
        results = lab.results().model_dump(exclude={"variants": {"new": {"direct"}}})
        return results, lab.usage("day"), lab.usage("session")

    def heard():
        with lab.database.read() as connection:
            return last_received(connection), len(Session.load(connection, "u0", "s").rows)

    before, last = numbers(), heard()
    avoided = {"scope": "one_call", "output_tokens": 80, "client": "mine"}
    lab.send(*(saving(f"u{n}", hours, **avoided) for n in range(13) for hours in (1, 7, 30)))
    assert numbers() == before
    refresh(lab.database)
    assert heard() == last
    assert numbers() == before
    rows = "".join(f"{at(60)},u{n},t,saving,test,5,every_call,true\n" for n in range(20))
    lab.import_text("time,user,session,type,experiment,tokens,scope,applied\n" + rows)
    assert numbers() == before
    assert heard() == last
