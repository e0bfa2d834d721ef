"""Files that meet in the store: two tools' totals, replaced imports, and running totals."""

import pytest
from senders import Sender
from support import at, call, on_both_databases

from abplatform import clock
from abplatform.errors import InputError
from abplatform.store.upkeep.withdrawal import withdraw


def credits(lab):
    return pytest.approx(lab.usage()["credits"])


@on_both_databases
def test_two_tools_daily_totals_add_up_and_each_replaces_only_its_own(lab):
    one, other = "date,user,credits\n2025-09-01,ana,{}\n", "day,login,cost_usd\n2025-09-01,ana,{}\n"
    for text, total in [
        (one.format(100), 100),
        (other.format(0.07), 107),
        (other.format(0.07), 107),
        (one.format(100), 107),
        (one.format(120), 127),
        (other.format(0.09), 129),
        (other.format(0.07), 129),
    ]:
        lab.import_text(text)
        assert credits(lab) == total


def test_the_same_totals_under_other_column_names_count_once(lab):
    lab.import_text("date,user,credits\n2025-09-01,a,10\n2025-09-02,a,20\n2025-09-03,a,5\n")
    lab.import_text("day,login,cost_usd\n2025-09-01,a,0.1\n2025-09-02,a,0.2\n2025-09-03,a,0.3\n")
    assert credits(lab) == 60


@pytest.mark.parametrize(("answer", "total"), [({"constants": {"client": "b"}}, 107), ({"replace": True}, 7)])
def test_lower_totals_in_a_file_of_another_name_get_a_question(lab, answer, total):
    text = "date,user,credits\n2025-09-01,ana,{}\n"
    lab.import_text(text.format(90), "one-0901.csv")
    lab.import_text(text.format(100), "tuesday.csv")
    with pytest.raises(InputError, match=r'"ana" has 7 credits on a day that had 100.*--set client=NAME'):
        lab.import_text(text.format(7), "other.csv")
    assert credits(lab) == 100
    lab.import_text(text.format(7), "other.csv", **answer)
    assert credits(lab) == total


@on_both_databases
@pytest.mark.parametrize(("clock", "ids"), [("T10:00Z", {"id": ""}), ("T10:00Z", {}), ("", {"id": ""})])
@pytest.mark.parametrize("order", [1, -1])
def test_replacing_a_file_leaves_the_rows_that_another_holds(lab, clock, ids, order):
    def text(*days):
        return "id,user,time,credits,team\n" + "".join(
            f"e{n},a,2025-09-0{n}{clock},{10**n},t{n}\n" for n in days
        )

    for each in (text(1, 2), text(2, 3))[::order]:
        lab.import_text(each, columns=ids)
    lab.import_text(text(1, 2), columns=ids, replace=True)
    assert credits(lab) == 1110
    lab.import_text(text(1, 2), columns=ids, where={"team": ["t1"]}, replace=True)
    assert credits(lab) == 1110
    lab.import_text(text(2, 3), columns=ids, where={"team": ["t3"]}, replace=True)
    assert credits(lab) == 1010


def test_replacing_both_of_two_misread_files_leaves_each_row_once(lab):
    files = [f"user,time,cost\na,2025-09-0{n}T10:00Z,1\na,2025-09-05T10:00Z,2\n" for n in (1, 2)]
    for text in files:
        lab.import_text(text, cost_unit="usd")
    assert [lab.import_text(text, cost_unit="credits", replace=True).kept_events for text in files] == [1, 0]
    assert credits(lab) == 4


def test_replacing_an_older_daily_file_leaves_the_newer_totals(lab):
    for total, replace in ((10, False), (25, False), (10, True)):
        lab.import_text(f"date,user,credits\n2025-09-01,a,{total}\n", replace=replace)
    assert credits(lab) == 25


@on_both_databases
def test_replacing_a_file_leaves_the_exposures_that_another_holds(lab):
    lab.define()
    text = "user,time,credits,variant\na,2025-09-02T10:00Z,1,new\n{},2025-09-02T10:00Z,1,new\n"
    for user in "bc":
        lab.import_text(text.format(user), experiment="test")
    lab.import_text(text.format("b"), experiment="test", where={"user": ["b"]}, replace=True)
    assert lab.results().variants["new"].units == 3


def test_an_older_daily_file_with_ids_does_not_come_back(lab):
    for total in (25, 10, 25):
        lab.import_text(f"id,date,user,credits\nd1,2025-09-01,a,{total}\n")
    assert credits(lab) == 10


@pytest.mark.parametrize(
    ("other", "is_named"), [("ANA", True), ("ana.", True), ("ａｎａ", True), ("anna", False)]
)
def test_users_who_look_alike_are_pointed_out(cli, tmp_path, other, is_named):
    text = f"user,time,credits\nana,2025-09-01T10:00Z,1\n{other},2025-09-01T10:00Z,1\n"
    (tmp_path / "a.csv").write_text(text, encoding="utf-8")
    assert ("look alike, but count as two users" in cli("import", "a.csv").out) == is_named


def so_far(*rows):
    return "timestamp,user,session_id,total_cost_usd\n" + "".join(
        f"2025-09-01T10:0{minute}:00Z,ana,{session},{total}\n" for minute, session, total in rows
    )


COST = {"columns": {"credits": "total_cost_usd"}}


@pytest.mark.parametrize(("answer", "total"), [(True, 34), (False, 64)])
def test_what_looks_like_a_running_total_gets_a_question(lab, answer, total):
    text = so_far((0, "s1", 0.30), (5, "s1", 0.34))
    with pytest.raises(InputError, match="pass --running-total"):
        lab.import_text(text, **COST)
    lab.import_text(text, **COST, running_total=answer)
    assert credits(lab) == total
    with pytest.raises(InputError, match="Pass --replace"):
        lab.import_text(text, **COST, running_total=not answer)


def test_a_cost_that_falls_is_no_running_total(lab):
    text = so_far((0, "s1", 0.3), (1, "s1", 0.4), (2, "s1", 0.1))
    with pytest.raises(InputError, match='falls from 40 to 10 in the session "s1"'):
        lab.import_text(text, **COST, running_total=True)
    lab.import_text(text, **COST)
    assert credits(lab) == 80


@on_both_databases
def test_running_totals_go_on_from_what_earlier_files_stored(lab):
    for rows, total in [
        ([(2, "s1", 3), (2, "s2", 10), (1, "s1", 1), (3, "s2", "")], 1300),
        ([(2, "s1", 3), (4, "s1", 4)], 1400),
        ([(5, "s1", 6), (5, "s2", 11)], 1700),
    ]:
        lab.import_text(so_far(*rows), **COST, running_total=True)
        assert credits(lab) == total
    for row in ((0, "s1", 0.5), (3, "s1", 3.5)):
        with pytest.raises(InputError, match="was imported first"):
            lab.import_text(so_far(row), **COST, running_total=True)


@pytest.mark.parametrize("cell", ["1.23457E+11", '"1,23457E+11"', "1E+15"])
def test_an_id_that_a_spreadsheet_rounded_is_refused(lab, cell):
    with pytest.raises(InputError, match=r":3: user: .* is an id that a spreadsheet rounded"):
        lab.import_text(f"user,time,credits\n1e5,2025-09-01T10:00Z,1\n{cell},2025-09-01T10:00Z,1\n")


def test_calls_with_no_tokens_cost_nothing_whatever_their_model(lab):
    rows = ["claude-sonnet-4-0,1000,0"] * 254 + ["<synthetic>,0,0"] * 5
    lab.import_text(
        "user,time,model,input_tokens,output_tokens\n"
        + "".join(f"a,2025-09-02T10:00Z,{row}\n" for row in rows)
    )
    assert (credits(lab), lab.usage()["model_calls"], lab.usage()["unpriced_calls"]) == (254 * 0.3, 259, 0)


@on_both_databases
def test_an_imported_row_stays_when_the_key_that_first_sent_it_is_withdrawn(lab):
    Sender(lab, "laptops").send(call("a", 1, id="both", credits=1), call("a", 2, id="own", credits=10))
    for _ in range(2):
        assert lab.import_text(f"id,user,time,credits\nboth,a,{at(1)},1\n").new_events == 0
    assert credits(lab) == 11
    withdraw(lab.database, "laptops", since=0, actor="ana", now=clock.now())
    assert [(row.id, row.credits, row.sender) for row in lab.events()] == [("both", 1, None)]
