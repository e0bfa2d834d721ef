from unittest.mock import patch
from zoneinfo import ZoneInfo

import pandas as pd
import pytest
from random_tables import write_case
from support import Lab, instant

from abplatform.errors import InputError
from abplatform.events import Event
from abplatform.notebook.frame_table import as_table
from abplatform.store.db.database import Database
from abplatform.store.events.writes import price_book
from abplatform.store.opening import open_database
from abplatform.telemetry.pricing import Priced
from abplatform.telemetry.tables import sources, spool
from abplatform.telemetry.tables.by_column.reader import BatchEvents, ColumnReader
from abplatform.telemetry.tables.by_row.reader import RowReader
from abplatform.telemetry.tables.files import csv_file, json_lines, text_file

PRICES = (
    "mine: [{input: 1, output: 2}, {since: '2025-09-14T00:20:00Z', input: 3, output: 0, cache_read: 0.1}]"
)
FIELDS = ", ".join(f'"{name}"' for name in (*Event._fields, *Priced._fields))


def outcome(case, source, folder):
    """What an import says, and what it stores."""
    folder.mkdir()
    with open_database(f"sqlite:///{folder}/lab.db", ZoneInfo(case.zone)) as database:
        lab = Lab(database, folder)
        lab.write("prices.yaml", PRICES)
        primary = "credits_per_session" if case.unit == "session" else "credits_per_user_day"
        lab.define(now=instant(0), unit=case.unit, primary=primary)
        try:
            done = lab.import_file(source, experiment=case.experiment, **case.options)
        except InputError as error:
            return str(error)
        read = done.reading
        said = [read.rows, read.filtered_rows, read.bad_rows, read.faults, read.types, read.daily_events]
        said += [f"{read.reported_credits:.9g}", done.events, done.new_events, done.exposed_units]
        return said, *stored(database)


def stored(database: Database):
    with database.read() as connection:
        events = connection.exec_driver_sql(f'SELECT {FIELDS} FROM events ORDER BY "user", id').all()
        exposed = 'SELECT experiment, run, "user", session, variant, time, attributes FROM exposures'
        book, width = price_book(connection), len(Event._fields)
        for row in events:
            event = Event(*row[:width])
            assert book.price(event._replace(ok=None if event.ok is None else bool(event.ok))) == row[width:]
        return events, connection.exec_driver_sql(f"{exposed} ORDER BY 1, 2, 3, 4, 5").all()


@pytest.mark.parametrize("seed", range(40))
def test_columns_store_the_same_rows_and_give_the_same_messages_as_the_row_reader(
    seed, tmp_path, monkeypatch
):
    case = write_case(seed, tmp_path)
    source = tmp_path / case.name
    if source.suffix == ".parquet" and seed % 2:
        source = as_table(pd.read_parquet(source))
    with monkeypatch.context() as small:
        small.setattr(text_file, "BLOCK_CHARACTERS", 1500)
        small.setattr(sources, "BATCH_ROWS", 30)
        small.setattr(spool, "CHUNK_ROWS", 4 if seed % 3 else 50_000)
        small.setattr(spool, "RUNS_PER_CHUNK", 24)
        small.setattr(spool, "MEMORY_BYTES", 3000 if seed % 4 else 10**9)
        by_columns = outcome(case, source, tmp_path / "columns")
    monkeypatch.setattr(csv_file, "_regular_batch", lambda *_: None)
    monkeypatch.setattr(json_lines._Parser, "familiar_batch", lambda *_: None)
    monkeypatch.setattr(ColumnReader, "read", lambda _, batch: BatchEvents([], [], 0, batch))
    assert by_columns == outcome(case, source, tmp_path / "rows")


@pytest.mark.parametrize(
    "line",
    [
        "2025-09-02T10:{m:02}:{s:02}.{n:03}Z;u{m};r{n};{n}.25;new",
        '"02.09.2025 10:{m:02}:{s:02}";"Zoë {m}";"";"1.{n:03},5";"control"',
        "Sep 2, 2025 10:{m:02}:{s:02} PM;{m};{n};${n}.5;",
        "1756815420{n:03};u{m};;{n};NEW",
    ],
)
def test_ordinary_rows_are_not_read_one_by_one(lab, line):
    lab.define()
    lines = [line.format(n=n, m=n // 60, s=n % 60) for n in range(1000)]
    with (
        patch.object(RowReader, "value", autospec=True, side_effect=RowReader.value) as fields,
        patch.object(RowReader, "number", autospec=True, side_effect=RowReader.number) as numbers,
    ):
        done = lab.import_text("\n".join(["time;user;id;cost_usd;variant", *lines]), experiment="test")
    assert done.new_events == 1000
    assert fields.call_count + numbers.call_count < 60


@pytest.mark.parametrize("options", [{"constants": {"user": "\udcff"}}, {"signals": {"\udcff": "credits"}}])
def test_an_option_that_is_not_unicode_gets_the_row_readers_message(lab, options):
    with pytest.raises(InputError, match=r"csv:2: .* holds a control character"):
        lab.import_text("user,time,credits,id\na,2025-09-02T10:00Z,1,x\n", **options)
