"""Deleting usage also deletes what the importer has noted about it."""

from base64 import b64decode
from datetime import date

import pytest
from sqlalchemy import select
from support import on_both_databases

from abplatform import clock
from abplatform.errors import InputError
from abplatform.store.db.schema.events import imports, shared_rows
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


@on_both_databases
def test_a_forgotten_id_leaves_the_log_of_imports_which_still_knows_its_files(lab):
    name = "Zoë@corp.example"
    own = "time,credits\n2025-09-01T10:00Z,1\n"
    both = f"user,time,credits\n{name},2025-09-02T10:00Z,10\nbo,2025-09-02T10:00Z,100\n"

    def import_all():
        lab.import_text(own, constants={"user": name})
        lab.import_text(both, where={"user": [name, "bo"]})

    def log():
        with lab.database.read() as connection:
            return connection.execute(select(imports)).all()

    import_all()
    assert str(log()).count("corp.example") == 2
    forget(lab.database, name.lower())
    import_all()
    assert (len(log()), lab.usage()["credits"]) == (2, 100)
    assert "corp.example" not in str(log())
    with pytest.raises(InputError, match="with other columns or units"):
        lab.import_text(both, where={"user": [name]}, cost_unit="usd")
