"""Deleting usage also deletes what the importer has noted about it."""

from base64 import b64decode
from datetime import date

from sqlalchemy import select
from support import on_both_databases

from abplatform import clock
from abplatform.store.db.schema.events import shared_rows
from abplatform.store.upkeep.deletion import delete_before, forget


def marks(lab):
    with lab.database.read() as connection:
        return sum(len(b64decode(text)) // 8 for text in connection.scalars(select(shared_rows.c.marks)))


@on_both_databases
def test_digests_go_with_their_rows_and_the_rest_still_protect_theirs(lab):
    def text(*days):
        rows = (f"{user},2025-09-0{n}T10:00Z,{10**n},t{n}\n" for n in days for user in ("ana", "bo"))
        return "user,time,credits,team\n" + "".join(rows)

    lab.import_text(text(1, 2, 3))
    lab.import_text(text(1, 2, 3, 4))
    assert marks(lab) == 8
    forget(lab.database, "ana")
    assert marks(lab) == 4
    delete_before(lab.database, clock.to_instant(date(2025, 9, 2)), [])
    assert marks(lab) == 3
    lab.import_text(text(1, 2, 3), where={"team": ["t2"]}, replace=True)
    assert lab.usage()["credits"] == 11_100


def test_no_digest_of_a_replaced_daily_total_outlasts_its_user(lab):
    for credits in (100, 120):
        lab.import_text(f"date,user,credits\n2025-09-01,ana,{credits}\n")
    assert marks(lab)
    forget(lab.database, "ana")
    assert marks(lab) == 0
