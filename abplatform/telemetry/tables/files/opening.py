"""Open a file as a table, whatever its format."""

from pathlib import Path

from abplatform.telemetry.tables.files.csv_file import open_csv
from abplatform.telemetry.tables.files.json_document import open_document
from abplatform.telemetry.tables.files.json_lines import open_json_lines
from abplatform.telemetry.tables.files.parquet_file import open_parquet
from abplatform.telemetry.tables.files.text_file import Text
from abplatform.telemetry.tables.files.workbook import open_workbook
from abplatform.telemetry.tables.sources import (
    FileError,
    IsWanted,
    Table,
    check_width,
)


def open_table(path: Path, is_wanted: IsWanted, part: str | None = None) -> Table:
    if not path.is_file():
        raise FileError(f"{path}: {'is not a file' if path.exists() else 'no such file'}.")
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".zip", ".tar", ".tgz", ".7z", ".bz2", ".xz", ".zst"):
        raise FileError(f"{path}: cannot read {suffix} files. Unpack it first.")
    if suffix in (".parquet", ".pq"):
        table = open_parquet(path)
    elif suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
        table = open_workbook(path, is_wanted, part)
    elif suffix in (".jsonl", ".ndjson", ".json"):
        text = Text(path)
        table = open_document(text, is_wanted, part) or open_json_lines(text)
    else:
        table = open_csv(Text(path), is_wanted)
    if part is not None and table.part is None:
        raise FileError(f"{path}: has no sheets or named lists, so leave out --part.")
    if not any(table.columns):
        raise FileError(f"{path}: is empty.")
    check_width(path, len(table.columns))
    return table
