"""Imports into an experiment on days."""

from types import SimpleNamespace

import pandas as pd
import pytest
from senders import exposed
from support import on_both_databases

import abplatform
from abplatform.errors import InputError
from abplatform.telemetry.tables import sources, spool

HEADER = "user,time,session,variant,credits\n"


@on_both_databases
@pytest.mark.parametrize("chunk_rows", [2, 50_000])
def test_a_session_belongs_to_the_day_of_its_earliest_row_in_any_file(lab, monkeypatch, chunk_rows):
    monkeypatch.setattr(spool, "CHUNK_ROWS", chunk_rows)
    monkeypatch.setattr(spool, "RUNS_PER_CHUNK", 2)
    monkeypatch.setattr(sources, "BATCH_ROWS", chunk_rows)
    lab.define(unit="day")
    first = """\
a,2025-09-02T00:10Z,late,new,1
a,2025-09-01T23:50Z,late,new,1
a,2025-09-01T10:00Z,early,new,1
a,2025-09-02T09:00Z,,control,1
a,2025-09-03T09:00Z,,new,1
b,2025-08-31T23:00Z,old,,1
b,2025-09-01T01:00Z,old,new,1
b,2025-09-02T23:00Z,late,,1
b,2025-09-03T01:00Z,late,control,1
"""
    assert lab.import_text(HEADER + first, experiment="test").exposed_units == 4
    lab.import_text(HEADER + "a,2025-09-05T10:00Z,late,new,1\n", "next.csv", experiment="test")
    assert exposed(lab) == [
        ("a", "2025-09-01/early", "new"),
        ("a", "2025-09-01/late", "new"),
        ("a", "2025-09-02", "control"),
        ("a", "2025-09-03", "new"),
        ("b", "2025-09-02/late", "control"),
    ]


def test_a_daily_total_belongs_to_its_own_day_whatever_its_session(lab):
    lab.define(unit="day")
    days = "a,2025-08-31,s,,1\na,2025-09-01,s,new,1\na,2025-09-02,s,control,1\na,2025-09-03,s,new,1\n"
    lab.import_text(HEADER.replace("time", "day") + days, experiment="test")
    assert exposed(lab, "session, variant") == [
        ("2025-09-01", "new"),
        ("2025-09-02", "control"),
        ("2025-09-03", "new"),
    ]


def test_a_table_with_no_time_is_refused(lab):
    lab.define(unit="day")
    with pytest.raises(InputError, match="no column gives the time, and test randomises days"):
        lab.import_text("user,variant,credits\na,new,1\n", experiment="test")


def test_a_frame_enrols_each_of_a_users_days():
    times = pd.to_datetime(["2025-09-01T10:00Z", "2025-09-02T10:00Z", "2025-09-02T11:00Z"])
    frame = pd.DataFrame({"user": "a", "time": times, "variant": ["x", "y", "y"], "credits": 1})
    reader = abplatform.from_frame(frame, unit="day", variants=["x", "y"])
    found = exposed(SimpleNamespace(database=reader._database))
    assert found == [("a", "2025-09-01", "x"), ("a", "2025-09-02", "y")]
