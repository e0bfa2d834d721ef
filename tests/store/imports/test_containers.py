import gzip
import io
import json
from datetime import date, datetime

import openpyxl
import pyarrow as pa
import pytest
from pyarrow import parquet

from abplatform.errors import InputError
from abplatform.telemetry.tables.files.opening import open_table

HEADER = ["timestamp", "user", "input_tokens", "cost_usd"]
CELLS = [
    [datetime(2025, 9, 2, 12, 17, 59), "Zoë’s", 24091, 1.25],
    [datetime(2025, 9, 15), 123456789012, 1200, 0.07],
]
ROWS = [dict(zip(HEADER, (str(time), str(user), *rest), strict=True)) for time, user, *rest in CELLS]
CSV = "".join(",".join(map(str, row)) + "\r\n" for row in [HEADER, *CELLS])


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def as_parquet():
    parquet.write_table(pa.Table.from_pylist(ROWS), file := io.BytesIO())
    return file.getvalue()


def dumped(*pages, **style):
    return "\n".join(json.dumps(page, ensure_ascii=False, **style) for page in pages).encode()


def bucket(row):
    return {"timestamp": row["timestamp"], "results": [{name: row[name] for name in HEADER[1:]}]}


FILES = {
    "plain.csv": CSV.encode(),
    "windows-1252.csv": CSV.encode("cp1252"),
    "unicode-text.txt": CSV.replace(",", "\t").encode("utf-16"),
    "big-endian.csv": ("\ufeff" + CSV).encode("utf-16-be"),
    "lines.jsonl": dumped(*ROWS),
    "lines.json": dumped(*({**row, "tags": [{"name": "a", "model": "b"}]} for row in ROWS)),
    "array.json": dumped(ROWS),
    "array.jsonl": dumped(ROWS, indent=2),
    "powershell.json": dumped(ROWS, indent=4).decode().replace("\n", "\r\n").encode("utf-16"),
    "objects.json": dumped(*ROWS, indent=2),
    "key.json": dumped({"type": "page", "links": [{"href": "x"}], "daily": ROWS, "totals": {"cost": 1.32}}),
    "deep-key.json": dumped({"data": {"items": ROWS}, "errors": []}, indent=1),
    "pages.jsonl": dumped({"data": []}, {"data": ROWS[:1]}, {"data": ROWS[1:]}),
    "buckets.json": dumped({"data": [{"timestamp": 1, "results": []}, *map(bucket, ROWS)]}, indent=1),
    "columns.parquet": as_parquet(),
    "sheet.xlsx": workbook(Usage=[HEADER, *CELLS]),
    "report.xlsx": workbook(
        Summary=[["user", "cost_usd"], ["everybody", 1.32]],
        Usage=[[], [None, "September"], [None, *HEADER], [None, *CELLS[0]], [None, " "], [None, *CELLS[1]]],
    ),
}


@pytest.mark.parametrize("name", FILES)
def test_every_container_gives_the_very_same_events_packed_or_not(lab, name):
    lab.import_text(CSV)
    for imported in (
        lab.import_text(FILES[name], name),
        lab.import_text(gzip.compress(FILES[name]), f"{name}.gz"),
    ):
        assert (imported.events, imported.new_events) == (2, 0)
    assert {row["user"]: row["credits"] for row in lab.usage("user")} == pytest.approx(
        {"Zoë’s": 125, "123456789012": 7}
    )


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("name", ["é", "€", "Müller", "ÀÉÎ", "©®±", "Ñandú – ‘x’"])
def test_one_name_at_the_end_of_a_long_file_shows_its_encoding(tmp_path, encoding, name):
    (path := tmp_path / "a.csv").write_bytes(
        ("user,n\n" + f"{'a' * 999},1\n" * 1100 + f"{name},1").encode(encoding)
    )
    assert list(open_table(path, lambda name: name == "user").rows())[-1].cells[0] == name


def test_a_document_of_many_blocks_keeps_every_row_in_order(tmp_path):
    rows = [{"n": n, "note": "two\nlines"} for n in range(30_000)]
    (path := tmp_path / "a.json").write_bytes(dumped({"rows": rows}, indent=1))
    found = [(row.number, *row.cells) for row in open_table(path, lambda name: name == "n").rows()]
    assert found == [(n + 1, n, "two\nlines") for n in range(30_000)]


def test_results_beside_a_rows_own_cost_do_not_repeat_it(lab):
    lab.import_text(dumped([row | {"results": [{"test": 1}, {"test": 2}]} for row in ROWS]), "a.json")
    assert lab.usage()["credits"] == 132


def test_a_sheet_of_dates_holds_daily_totals(lab):
    lab.import_text(workbook(A=[["time", "user", "credits"], [date(2025, 9, 1), "a", 3]]), "a.xlsx")
    assert (lab.usage()["credits"], lab.usage()["model_calls"]) == (3, None)


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.csv.gz", gzip.compress(CSV.encode())[:-12], "not a complete gzip file"),
        ("a.xlsx.gz", gzip.compress(FILES["sheet.xlsx"])[:-12], "not a complete gzip file"),
        ("a.zip", b"PK", "Unpack it first"),
        ("a.json", b"", "is empty"),
        ("a.json", b'{"data": []}', "has no rows of data"),
        ("a.json", dumped(ROWS, indent=1)[:-9], "not valid JSON"),
        ("a.json", b"[\n" * 100_000, "nested too deep"),
        ("a.json", dumped({"data": ROWS}, {"error": "slow down"}), "a later page has none"),
        ("a.json", dumped({"May": ROWS, "June": ROWS}), '"May", "June" could hold the rows'),
        ("a.xlsx", workbook(), "has no rows of data"),
        (
            "a.xlsx",
            workbook(May=[HEADER, *CELLS], June=[HEADER, *CELLS]),
            '"May", "June" could hold the rows',
        ),
        ("a.xlsx", workbook(A=[HEADER, [*CELLS[0][:3], "#DIV/0!"]]), '"#DIV/0!" is not a number'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_for_sure_is_refused(lab, name, data, message):
    with pytest.raises(InputError, match=message):
        lab.import_text(data, name)


def test_each_sheet_is_imported_by_its_name(lab):
    book = workbook(May=[HEADER, CELLS[0]], June=[HEADER[::-1], CELLS[1][::-1]])
    for part, replace in (("May", False), ("June", False), ("May", True)):
        lab.import_text(book, "a.xlsx", part=part, replace=replace)
    assert lab.usage()["credits"] == 132
    with pytest.raises(InputError, match='Did you mean "June"'):
        lab.import_text(book, "a.xlsx", part="Jun")


def test_an_id_with_more_digits_than_a_sheet_keeps_is_refused(lab):
    book = workbook(Usage=[[], ["Title"], HEADER, [CELLS[0][0], 12345678901234567890, 1, 1]])
    with pytest.raises(InputError, match=r'row 4 of "Usage": user: .* a spreadsheet rounded'):
        lab.import_text(book, "a.xlsx")


def test_compare_reads_every_container(cli, tmp_path):
    rows = [["task", "variant", "usd"], [123456789012, "control", 2], [123456789012, "né", 1.5]]
    files = {
        "a.xlsx": workbook(Runs=[["Results"], *rows]),
        "a.json.gz": gzip.compress(
            dumped({"runs": [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]})
        ),
        "a.csv": "\n".join(",".join(map(str, row)) for row in rows).encode("cp1252"),
    }
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
        new = json.loads(cli("compare", name, "--cost", "usd", "--json").out)["variants"]["né"]
        assert new["moved_most"] == [{"task": "123456789012", "control": 200, "variant": 150}]
