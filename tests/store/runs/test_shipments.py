import gzip

import pytest
from sqlalchemy import delete
from support import ROOT, instant, on_both_databases

from abplatform.store.db.schema.runs import history
from abplatform.store.opening import open_database
from abplatform.store.runs.definitions import load_runs
from abplatform.store.runs.history import Entry, record_for
from abplatform.store.runs.shipments import shipments

THREE = {"variants": "[control, new, newer]"}
# Each hour's edit, and the entry that format 0011 had for it. Then variant, since, until and retargeted.
STORIES = {
    "back": (
        [
            ({}, "run 1 added (running)"),
            ({"ship": "new"}, "changed ship to new, enrolment (shipped). It has no data"),
            (
                {"ship": "new", "hypothesis": "x, ship to control (shipped)"},
                'changed hypothesis from "" to "x, ship to control (shipped)" (shipped)',
            ),
            ({"ship": "control"}, "changed ship to control (shipped)"),
            ({"ship": "new"}, "changed ship to new (shipped)"),
            ({}, "changed ship to nothing, enrolment (running)"),
        ],
        [("new", 1, 3, False), ("new", 4, 5, False)],
    ),
    "born": (
        [
            (THREE | {"ship": "newer"}, "run 1 added (shipped)"),
            (THREE | {"ship": "new"}, "changed ship to new (shipped)"),
            (
                THREE | {"ship": "new", "targeting": "{surface: cli}"},
                'changed targeting from {} to {"surface": ["cli"]} (shipped)',
            ),
        ],
        [("newer", 0, 1, False), ("new", 1, None, True)],
    ),
    "flag": ([(THREE | {"ship": "newer"}, "run 1 added (shipped)")], [("newer", 0, None, False)]),
}


def read(database, key):
    def hour(time):
        return time and (time - instant()) // (instant(1) - instant())

    with database.read() as connection:
        found = shipments(connection, load_runs(connection, [key]))
    return [(each.variant, hour(each.since), hour(each.until), each.retargeted) for each in found]


def tell_the_stories(lab):
    for key, (edits, _) in STORIES.items():
        for hour, (keys, _) in enumerate(edits):
            lab.define(key, instant(hour), **keys)


def assert_stories(database):
    assert {key: read(database, key) for key in STORIES} == {key: each[1] for key, each in STORIES.items()}


@on_both_databases
def test_shipments_are_known_with_no_history_and_from_the_history_of_an_earlier_format(lab):
    tell_the_stories(lab)
    with lab.database.write() as connection:
        connection.execute(delete(history))
    assert_stories(lab.database)

    with lab.database.write() as connection:
        for key, (edits, _) in STORIES.items():
            for hour, (_, message) in enumerate(edits):
                record_for(connection, key, 1, Entry(instant(hour), "applied", "test", message))
        connection.exec_driver_sql("DROP TABLE shipping_edits")
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '0011'")
    lab.database.migrate()
    assert_stories(lab.database)


@pytest.mark.parametrize("name", ["nothing", "enrolment"])
def test_a_variant_may_have_any_name(lab, name):
    for hour, ship in enumerate((name, None)):
        lab.define(now=instant(hour), variants=f"[control, {name}]", ship=ship)
    assert read(lab.database, "test") == [(name, 0, 1, False)]


def test_the_saved_database_of_shipments_opens_whole(tmp_path):
    """It has the stories above, and must never be written again."""
    (tmp_path / "saved.db").write_bytes(gzip.decompress((ROOT / "tests/formats/0012.db.gz").read_bytes()))
    with open_database(f"sqlite:///{tmp_path}/saved.db") as database:
        assert_stories(database)
