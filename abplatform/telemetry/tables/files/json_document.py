"""JSON documents: an array of rows, or an object with them under a key. Pages may follow one another."""

import json
import mmap
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import msgspec
from msgspec import Raw

from abplatform.errors import InputError, quote
from abplatform.telemetry.tables.files.json_lines import FIRST_BLOCK_CHARACTERS, flatten, table_of_lines
from abplatform.telemetry.tables.files.text_file import BLOCK_CHARACTERS, MAX_LINE_CHARACTERS, Block, Text
from abplatform.telemetry.tables.sources import FileError, IsWanted, Table, chosen_part, header_rank

KEYS_DEEP = 3
_values = msgspec.json.Decoder(Raw).decode_lines  # whatever white space parts them
_items = msgspec.json.Decoder(list[Raw]).decode
_members = msgspec.json.Decoder(dict[str, Raw]).decode
_OF_A_BUCKET = re.compile(r"results|object|(start|end).*|date|day|time(stamp)?", re.IGNORECASE)
_TO_LINES = bytes.maketrans(b"\r\n\0", b"  \n")


def open_document(text: Text, is_wanted: IsWanted, part: str | None) -> Table | None:
    """None if the file is JSON Lines."""
    if _is_lines(text, is_wanted, part):
        return None
    data = _mapped(text)
    try:
        pages = _values(data)
        key = _key_of_rows(text.path, pages, is_wanted, part)
        rows = [row for page in pages for row in _rows_of(text.path, page, key)]
        if rows and _is_bucket(rows[0]):
            rows = [result for bucket in rows for result in _results(bucket)]
        if not rows:
            raise FileError(f"{text.path}: has no rows of data.")
        return replace(table_of_lines(text.path, _blocks(rows)), part=key, has_lines=False)
    except RecursionError:
        raise FileError(f"{text.path}: is nested too deep.") from None
    except msgspec.DecodeError as error:
        cause, _, place = str(error).removeprefix("JSON is malformed: ").partition(" (byte ")
        end = int(place.rstrip(")") or len(data))
        line = 1 + sum(data[at : min(at + (1 << 20), end)].count(b"\n") for at in range(0, end, 1 << 20))
        raise FileError(f"{text.path}:{line}: not valid JSON ({cause}).") from None


def _is_lines(text: Text, is_wanted: IsWanted, part: str | None) -> bool:
    """Whether the first line is a row, or a broken one."""
    with text.open() as file:
        first, _, rest = file.read(MAX_LINE_CHARACTERS).lstrip().replace("\r", "\n").partition("\n")
    try:
        record = json.loads(first)
        cells = flatten(record) if isinstance(record, dict) else None
    except (InputError, RecursionError):
        return True
    except ValueError:
        is_named_lines = "jsonl" in text.path.name.lower() or "ndjson" in text.path.name.lower()
        return not first or (is_named_lines and first.strip() not in ("{", "["))
    if cells is None:
        return not isinstance(record, list)
    is_row = any(is_wanted(name) for name, cell in cells.items() if not isinstance(cell, list))
    has_lists = any(isinstance(cell, list) for cell in cells.values())
    return not has_lists or (is_row and part is None and bool(rest.strip()))


def _mapped(text: Text) -> mmap.mmap:
    """As UTF-8 in a temporary file, so that a large document need not fit in memory."""
    with TemporaryFile(prefix="abplatform-") as copy, text.open() as file:
        while characters := file.read(BLOCK_CHARACTERS):
            copy.write(characters.encode())
        copy.flush()
        return mmap.mmap(copy.fileno(), 0, access=mmap.ACCESS_READ)


def _key_of_rows(path: Path, pages: list[Raw], is_wanted: IsWanted, part: str | None) -> str | None:
    """None if the pages are arrays of rows, or are rows themselves."""
    members = _dotted(pages[0])
    headers = {
        key: list(_dotted(items[0])) if items else []
        for key, value in members.items()
        if _starts(value, b"[") and (not (items := _items(value)) or _starts(items[0], b"{"))
    }
    own = header_rank([key for key in members if key not in headers], is_wanted)[0]
    inner = max((header_rank(header, is_wanted)[0] for header in headers.values()), default=0)
    if not headers or (part is None and own and (own >= inner or len(pages) > 1)):
        return None
    return chosen_part(path, headers, is_wanted, part)


def _dotted(value: Raw, depth: int = KEYS_DEEP) -> dict[str, Raw]:
    """An object's members, and those of the objects within it."""
    found: dict[str, Raw] = {}
    for key, member in _members(value).items() if depth and _starts(value, b"{") else ():
        inner = {f"{key}.{name}": each for name, each in _dotted(member, depth - 1).items()}
        found |= inner or {key: member}
    return found


def _rows_of(path: Path, page: Raw, key: str | None) -> list[Raw]:
    if key is None:
        return _items(page) if _starts(page, b"[") else [page]
    if (rows := _dotted(page).get(key)) is None or not _starts(rows, b"["):
        raise FileError(f"{path}: its first page has a list {quote(key)}, but a later page has none.")
    return _items(rows)


def _is_bucket(row: Raw) -> bool:
    """A span of time with its results. It has no cost of its own, which each result would repeat."""
    members = _members(row) if _starts(row, b"{") else {}
    has_results = "results" in members and _starts(members["results"], b"[")
    return has_results and all(map(_OF_A_BUCKET.fullmatch, members))


def _results(bucket: Raw) -> list[Raw]:
    if not _is_bucket(bucket):
        return [bucket]
    shared = _members(bucket)
    return [
        Raw(msgspec.json.encode(shared | _members(result))) if _starts(result, b"{") else result
        for result in _items(shared.pop("results"))
    ]


def _blocks(rows: list[Any]) -> Iterator[Block]:
    """A line for each row."""
    start, size, room = 0, 0, FIRST_BLOCK_CHARACTERS
    for end, length in enumerate(map(len, rows), 1):
        if (size := size + length) >= room or end == len(rows):
            lines = b"\0".join(rows[start:end]).translate(_TO_LINES)
            yield Block(lines.decode(), range(start + 1, end + 1), end / len(rows))
            start, size, room = end, 0, min(8 * room, BLOCK_CHARACTERS)


def _starts(value: Raw, mark: bytes) -> bool:
    return memoryview(value)[:1] == mark
