import json
from datetime import date, datetime
from zoneinfo import ZoneInfo

import pyarrow as arrow
import pytest
from pyarrow import parquet
from support import call, exposure, instant, on_both_databases

from abplatform.errors import InputError
from abplatform.store.opening import open_database

CLEAN = """\
timestamp,user,input_tokens,cost_usd
2025-09-02T12:17:00Z,é1,24091,1.25
2025-09-15T08:00:00Z,u2,1200,1234.5
"""
SAME_AS_CLEAN = {
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "title and empty rows": "Usage report, September\nuser: all\n\n"
    + CLEAN.replace("25\n", "25\n\n  \n,,,\n"),
    "header in words": CLEAN.replace(
        "timestamp,user,input_tokens,cost_usd", "Timestamp, USER ,Input Tokens,Cost (USD)"
    ),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "decomposed accent": CLEAN.replace("é", "e\u0301"),
    "german": "sep=;\ntimestamp;user;input_tokens;cost_usd\n02.09.2025 12:17;é1;24.091;1,25\n15.09.2025 08:00;u2;1.200;1.234,5\n",
    "french": "timestamp;user;input_tokens;cost_usd\n02/09/2025 12:17;é1;24\u00a0091;1,25 $\n15/09/2025 08:00;u2;1 200;1 234,5 $\n",
    "american": 'timestamp,user,input_tokens,cost_usd\n9/2/25 12:17 PM,é1,"24,091",$1.25\n9/15/25 8:00 AM,u2,"1,200","$1,234.50"\n',
    "month names": CLEAN.replace("2025-09-02T12:17:00Z", "2 Sep 2025 14:17 GMT+2").replace(
        "2025-09-15T", "Sep 15 2025 "
    ),
    "epochs and exponents": "timestamp,user,input_tokens,cost_usd\n1756815420,é1,24091.0,1.25E+00\n1757923200000,u2,1.2e3,1234.5\n",
}


@pytest.mark.parametrize("text", SAME_AS_CLEAN.values(), ids=SAME_AS_CLEAN)
def test_a_file_as_people_save_it_gives_the_very_same_events(lab, text):
    lab.import_text(CLEAN)
    again = lab.import_text(text)
    assert (again.events, again.new_events) == (2, 0)
    assert [lab.usage()[name] for name in ("users", "input_tokens", "credits")] == [2, 25_291, 123_575]


def test_json_lines_and_parquet_give_the_same_events_as_csv(lab):
    lab.import_text(CLEAN)
    rows = [
        {"timestamp": "2025-09-02T12:17:00Z", "user": "é1", "usage": {"in": 24091}, "cost_usd": 1.25},
        {"timestamp": "2025-09-15T08:00:00Z", "user": "u2", "usage": {"in": 1200}, "cost_usd": 1234.5},
    ]
    columns = {"input_tokens": "usage.in"}
    assert lab.import_text("\n\n".join(map(json.dumps, rows)), "usage.jsonl", columns=columns).new_events == 0
    times = arrow.array(
        [datetime.fromisoformat(row["timestamp"]) for row in rows], arrow.timestamp("ns", "UTC")
    )
    parquet.write_table(
        arrow.Table.from_pylist(rows).set_column(0, "timestamp", times), lab.root / "usage.parquet"
    )
    imported = lab.import_file(lab.root / "usage.parquet", columns=columns)
    assert (imported.events, imported.new_events) == (2, 0)


def test_a_dump_of_api_events_imports_as_those_events(lab):
    lab.define()
    events = [
        exposure("u", "new"),
        call(credits=2, attributes={"team": "a"}),
        {**call(), "type": "task", "ok": True},
    ]
    lab.import_text("\n".join(map(json.dumps, events)), "events.jsonl")
    lab.send(*events)
    assert (lab.value("credits_per_successful_task"), lab.usage()["model_calls"]) == (2, 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("user,time,credits\n", "has no rows of data"),
        ("who,time,credits\na,2025-09-01,1\n", "Pass --map user=COLUMN"),
        ("user,credits\na,1\n", "Pass --map time=COLUMN"),
        ("user,time,spend\na,2025-09-01,1\n", "Pass --map credits=COLUMN"),
        ("user,time,cost\na,2025-09-01,1\n", "Pass --cost-unit"),
        ("user,time,credits\na,2025-09-01,$1\n", ':2: "$1" is in dollars'),
        ("user,time,credits\na,01/02/2025,1\n", ':2: "01/02/2025" could be day first or month first'),
        (
            "user,time,credits\na,13/02/2025,1\na,02/13/2025,1\n",
            ':3: time: "02/13/2025" does not have the same order of day and month',
        ),
        ("user,time,credits\na,2025-09-01 10:00 CST,1\n", ':2: time: the zone name "CST"'),
        ("user,time,credits\na,2025-09-01 10:00 +25:00,1\n", "is not a date"),
        ("date,user,credits\n2025-09-01,a,1\n2025-09-01,Total,1\n", ":3: looks like a row of totals"),
        ("user,time,credits\nNULL,2025-09-01,1\n", ":2: user: is required"),
        ("user,time,credits\na,10:22,1\n", ':2: time: "10:22" is not a date'),
        ("user,time,credits\na,45901.5,1\n", ':2: time: "45901.5" is a spreadsheet'),
        ("user,time,credits\na,0001-01-01,1\n", ":2: time: the year 1 is out of range"),
        (
            "user;time;credits\na;2025-09-01;1.234\n",
            ':2: the mark in "1.234" could separate thousands or decimals',
        ),
        ('user,time,credits\na,2025-09-01,"1,234"\n', "could separate thousands or decimals"),
        (
            "user;time;credits\na;2025-09-01;1,5\nb;2025-09-01;2.5\n",
            ':3: credits: "2.5" does not fit the other numbers, which use a decimal comma',
        ),
        ("user,time,credits\na,2025-09-01,1,5\n", ":2: has 4 cells where the header has 3"),
        ("user,time,credits\na,2025-09-01,NaN\n", ':2: credits: "NaN" is not a number'),
        ("user,time,credits\na,2025-09-01,1\nTotal,,1\n", ":3: looks like a row of totals"),
        ('user,time,credits\n"a,2025-09-01,1\nb,2025-09-01,1\n', ":2: not valid CSV"),
        ("user,User,time,credits\na,b,2025-09-01,1\n", "look like the same column"),
        (
            "user,time,input_tokens,cache_read_tokens\na,2025-09-01,5,90\n",
            "pass --map fresh_input_tokens=input_tokens",
        ),
        (CLEAN.encode() + CLEAN.encode("cp1252"), "is not UTF-8, UTF-16 or Windows-1252 text throughout"),
        ("user,time,credits\n" + "x" * 1_000_001, ":2: is longer than 1,000,000 characters"),
    ],
    ids=lambda value: ascii(value)[:50],
)
def test_a_file_that_cannot_be_read_for_sure_names_the_cause_and_stores_nothing(lab, text, message):
    with pytest.raises(InputError) as error:
        lab.import_text(text)
    assert message in str(error.value)
    assert lab.usage()["users"] == 0


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.parquet", "user,time", "not a readable Parquet file"),
        ("a.json", '[\n{"user": 1,\n"time": 2,}]', ":3: not valid JSON"),
        ("a.jsonl", '{"a":' * 5000, "nested more than 8 levels"),
        ("a.jsonl", '{"user": ["u"], "time": "2025-09-01", "credits": 1}', "user: must be text or a number"),
        ("a.xlsx", "PK", "not a readable workbook"),
    ],
    ids=lambda value: value[:20],
)
def test_other_broken_files(lab, name, text, message):
    with pytest.raises(InputError, match=message):
        lab.import_text(text, name)


def test_options_settle_what_is_ambiguous(lab):
    lab.import_text("user;time;credits\na;01/02/2025;1.234\n", date_order="month-first", decimal_mark="comma")
    assert [(row["day"], row["credits"]) for row in lab.usage("day")] == [("2025-01-02", 1234)]


def test_bad_rows_are_named_and_can_be_skipped(lab):
    text = 'user,time,credits,note\na,2025-09-01T10:00,1,"two\nlines"\nb,soon,2,\nc,2025-09-01T10:00,-3,\n'
    with pytest.raises(InputError, match=r"(?s)csv:4: time.*csv:5: credits.*Nothing was stored"):
        lab.import_text(text)
    assert lab.usage()["users"] == 0
    assert lab.import_text(text, skip_bad_rows=True).reading.bad_rows == 2
    assert lab.usage()["credits"] == 1


@on_both_databases
def test_overlapping_exports_store_each_row_once_and_twins_twice(lab):
    header, twin = "user,time,credits\n", "a,2025-09-02T10:00Z,10\n"
    lab.import_text(header + "a,2025-09-01T10:00Z,1\n" + twin * 2)
    lab.import_text(header + "a,2025-09-03T10:00Z,100\n" + twin * 2)
    assert (lab.usage()["model_calls"], lab.usage()["credits"]) == (4, 121)


def test_twins_are_numbered_across_the_chunks_of_a_large_file(lab):
    assert lab.import_text("user,time,credits\n" + "a,2025-09-02T10:00Z,1\n" * 4500).new_events == 4500


@on_both_databases
def test_the_same_file_read_another_way_does_not_count_twice(lab):
    lab.define()
    text = "user,time,cost,variant\na,2025-09-02T10:00Z,2,new\n"
    lab.import_text(text, cost_unit="usd", experiment="test")
    assert lab.value("credits_per_user_day") == 200
    with pytest.raises(InputError, match="Pass --replace"):
        lab.import_text(text, cost_unit="credits", experiment="test")
    lab.import_text(text, cost_unit="credits", experiment="test", replace=True)
    assert lab.value("credits_per_user_day") == 2


def test_input_without_cache_is_added_up(lab):
    lab.write("prices.yaml", "mine: {input: 1000, cache_read: 0, output: 0}")
    lab.apply()
    text = "user,time,model,input_tokens,cache_read_tokens\na,2025-09-02T10:00Z,mine,4000,1500\n"
    lab.import_text(text, columns={"fresh_input_tokens": "input_tokens"})
    assert (lab.usage()["input_tokens"], lab.usage()["credits"]) == (5500, 400)


def test_an_empty_cost_is_unknown(lab):
    lab.import_text(
        "user,time,credits\na,2025-09-02T10:00Z,\na,2025-09-02T11:00Z,n/a\na,2025-09-02T12:00Z,0\n"
    )
    assert [lab.usage()[name] for name in ("model_calls", "unpriced_calls", "credits")] == [3, 2, 0]


def test_sums_filters_signals_and_constants(lab):
    lab.define(metrics="[satisfaction]")
    text = "Who,Date,Hour,A,B,Team,Happy,Arm\na,2025-09-02,10:00,1,2,x,yes,NEW\na,2025-09-02,11:00,1,,X,0,new\nb,2025-09-02,10:00,9,9,y,1,new\n"
    lab.import_text(
        text,
        experiment="test",
        columns={"user": "who", "time": "Date+Hour", "credits": "A+B"},
        where={"Team": ["x"]},
        signals={"satisfaction": "Happy"},
        constants={"model": "mine"},
        cost_unit="requests",
        credits_per_request=3,
    )
    assert [(row["model"], row["credits"], row["active_hours"] * 12) for row in lab.usage("model")] == [
        ("mine", 12, 2)
    ]
    assert lab.value("satisfaction") == 0.5


def test_the_earliest_row_from_the_start_on_is_the_exposure_and_counts(lab):
    lab.define()
    lab.import_text(
        "user,time,credits,variant\na,2025-09-01T12:00Z,2,new\na,2025-09-01T10:00Z,1,new\n"
        "a,2025-08-31T10:00Z,50,\nb,2025-08-31T10:00Z,50,control\n",
        experiment="test",
    )
    assert [arm.units for arm in lab.results().variants.values()] == [0, 1]
    assert lab.value("credits_per_user_day") == 3


def test_rows_with_no_time_fall_at_the_start_and_have_no_hours(lab):
    lab.define(metrics="[credits_per_active_hour]")
    lab.import_text("user,credits,variant\na,5,new\nb,7,new\n", experiment="test")
    assert (lab.value("credits_per_user_day"), lab.value("credits_per_active_hour")) == (6, None)
    with pytest.raises(InputError, match="row of totals"):
        lab.import_text("user,credits,variant\na,5,new\nTotal,5,\n", experiment="test")


@on_both_databases
def test_a_later_import_replaces_daily_totals(lab):
    lab.define()
    lab.import_text(
        "user,date,credits,variant\na,2025-09-01,10,new\na,2025-09-02,20,new\na,2025-09-02,5,new\n",
        experiment="test",
    )
    assert lab.value("credits_per_user_day") == 17.5
    lab.import_text("user,date,credits\na,2025-09-02,8\n")
    assert lab.value("credits_per_user_day") == 9
    lab.import_text("user,date,credits,model\na,2025-09-02,1,x\na,2025-09-02,3,y\n")
    assert lab.value("credits_per_user_day") == 7
    assert [lab.usage()[name] for name in ("user_days", "active_hours", "sessions", "model_calls")] == [
        2,
        None,
        None,
        None,
    ]


def test_daily_totals_do_not_inflate_cost_per_hour_or_session(lab):
    lab.define()
    lab.send(exposure("u", "new"), call(credits=1, session="s"))
    lab.import_text("user,date,credits,session\nu,2025-09-02,99,t\n")
    assert [lab.value(f"credits_per_{per}") for per in ("user_day", "active_hour", "session")] == [50, 12, 1]


def test_a_daily_total_of_tokens_is_not_priced_as_one_huge_call(lab):
    lab.import_text("user,date,model,input_tokens\nu,2025-09-02,gemini-2.5-pro,1000000\n")
    assert lab.usage()["credits"] == 125


def test_times_with_no_offset_are_in_the_databases_zone(lab, url):
    with open_database(url, ZoneInfo("America/New_York")):
        lab.import_text("user,time,credits\na,2025-09-02 01:00,1\na,2025-09-02T01:00Z,2\na,2025-09-03,4\n")
    assert [(row["day"][-2:], row["credits"]) for row in lab.usage("day")] == [
        ("01", 2),
        ("02", 1),
        ("03", 4),
    ]
    assert lab.usage(since=date(2025, 9, 2), until=date(2025, 9, 2))["credits"] == 1
    with pytest.raises(InputError, match="imports have read dates"):
        open_database(url, ZoneInfo("UTC"))


def test_a_cumulative_export_does_not_enrol_an_earlier_runs_rows_in_the_next(lab):
    lab.define(now=instant(0))
    lab.define(now=instant(48), run=2)
    text = "user,time,credits,variant\nold,2025-09-02T10:00Z,9,new\nboth,2025-09-02T10:00Z,9,control\nboth,2025-09-03T10:00Z,1,new\n"
    lab.import_text(text, experiment="test")
    assert ([arm.units for arm in lab.results().variants.values()], lab.value("credits_per_user_day")) == (
        [0, 1],
        1,
    )


def test_a_daily_total_does_not_reach_past_a_stop(lab):
    lab.define()
    lab.import_text("user,date,credits,variant\na,2025-09-01,3,new\na,2025-09-02,50,new\n", experiment="test")
    lab.stop(now=instant(30))
    assert lab.value("credits_per_user_day") == 3


@on_both_databases
def test_slices_of_one_daily_file_add_up_and_an_older_file_does_not_come_back(lab):
    text = "date,user,repo,credits\n2025-09-01,u,a,10\n2025-09-01,u,b,5\n"
    for where in ({"repo": ["a"]}, {"repo": ["b"]}, {}):
        lab.import_text(text, where=where)
    assert lab.usage()["credits"] == 15
    lab.import_text("date,user,credits\n2025-09-01,u,40\n")
    lab.import_text(text)
    assert lab.usage()["credits"] == 40


def test_a_date_column_of_midnights_is_daily(lab):
    for credits in (10, 25):
        lab.import_text(f"date,user,credits\n2025-09-01 00:00:00,u,{credits}\n")
    assert (lab.usage()["credits"], lab.usage()["model_calls"]) == (25, None)


@on_both_databases
def test_replace_undoes_a_wrong_unit_whatever_the_rows_were_merged_with_or_filtered_by(lab):
    first = "id,user,time,spend,team\ne1,u,2025-09-01T10:00Z,4,a\n"
    both = first + "e2,u,2025-09-01T11:00Z,4,b\n"
    options = {"columns": {"credits": "spend"}, "cost_unit": "credits"}
    lab.import_text(first, **options)
    lab.import_text(both, **options | {"cost_unit": "usd"}, where={"team": ["a"]})
    with pytest.raises(InputError, match="Pass --replace"):
        lab.import_text(both, **options)
    lab.import_text(both, **options, replace=True)
    assert lab.usage()["credits"] == 8


def test_replace_keeps_exposures_unless_it_enrols_again(lab):
    lab.define()
    text = "user,time,credits\nu,2025-09-01T10:00Z,4\n"
    lab.import_text(text, experiment="test", constants={"variant": "control"})
    lab.import_text(text, replace=True)
    assert lab.results().variants["control"].units == 1
    with pytest.raises(InputError, match="Pass --replace"):
        lab.import_text(text, experiment="test", constants={"variant": "new"})
    lab.import_text(text, experiment="test", constants={"variant": "new"}, replace=True)
    assert [arm.units for arm in lab.results().variants.values()] == [0, 1]


def test_row_numbers_are_not_taken_for_ids(lab):
    lab.import_text("id,user,time,credits\n1,u,2025-09-01T10:00Z,4\n")
    october = "id,user,time,credits\n1,u,2025-10-01T10:00Z,9\n"
    with pytest.raises(InputError, match="pass --map id= to ignore it"):
        lab.import_text(october)
    lab.import_text(october, columns={"id": ""})
    assert lab.usage()["credits"] == 13


def test_a_parquet_column_of_nanoseconds_is_no_obstacle(lab):
    columns = {"user": ["u"], "time": [datetime(2025, 9, 1, 10)], "credits": [1.5]}
    columns |= {
        name: arrow.array([1_500_000_123], kind("ns"))
        for name, kind in (("a", arrow.duration), ("b", arrow.time64))
    }
    parquet.write_table(arrow.table(columns), lab.root / "usage.parquet")
    assert lab.import_file(lab.root / "usage.parquet").new_events == 1
