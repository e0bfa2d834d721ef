"""Find transcripts, tell whose they are, and read what is new in one."""

from __future__ import annotations

import json
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple
from zlib import crc32

from abplatform.agents.claude_code.transcript import ClaudeReader
from abplatform.agents.codex.transcript import CodexReader
from abplatform.agents.copilot.transcript import CopilotReader
from abplatform.agents.gemini.transcript import GeminiReader
from abplatform.agents.own_files import home_of
from abplatform.agents.transcripts.activity import Activity
from abplatform.agents.transcripts.reader import Reader
from abplatform.agents.transcripts.rows import ODD_SHAPE
from abplatform.errors import InputError

READERS: tuple[type[Reader], ...] = (ClaudeReader, CodexReader, CopilotReader, GeminiReader)
MAX_HEAD_ROWS = 100  # in which a transcript must show whose it is
MAX_HEAD_BYTES = 4 * 1024 * 1024
_CHECKED_BYTES = 256
_BUFFER_BYTES = 256 * 1024
_NEWLINE = ord("\n")
_parse = json.JSONDecoder().raw_decode


class Transcript(NamedTuple):
    path: Path
    reader: type[Reader]


class Search(NamedTuple):
    transcripts: list[Transcript]
    others: list[Path]  # files that could have been some, and are not


class Cursor(NamedTuple):
    """How far a file has been read. It can be saved as JSON."""

    offset: int
    check: int  # a digest of the bytes before it, by which a file that was written anew is noticed
    state: dict[str, Any]


@dataclass
class Rows:
    read: int = 0  # all that were looked at
    unknown: int = 0  # of a type or shape that the reader does not know
    unreadable: int = 0  # not JSON
    first_skipped: int = 0  # the number of that line, counted from where the reading began

    @property
    def skipped(self) -> int:
        return self.unknown + self.unreadable


@dataclass
class Reading:
    reader: Reader
    activities: list[Activity] = field(default_factory=list)
    rows: Rows = field(default_factory=Rows)
    offset: int = 0
    check: int = 0
    bytes_read: int = 0

    @property
    def cursor(self) -> Cursor:
        return Cursor(self.offset, self.check, self.reader.saved())


def parse_json(line: bytes) -> Any:
    """None if it is not JSON."""
    try:
        text = line.decode("utf-8", "replace").lstrip()
        row, end = _parse(text)
    except (ValueError, RecursionError):
        return None
    return None if text[end:].strip() else row


def own_transcripts() -> list[Transcript]:
    """Those of this machine's user. A conversation comes before its sub-agents."""
    found = (
        Transcript(path, reader)
        for reader in READERS
        for pattern in reader.patterns
        for path in home_of(reader.agent).glob(pattern)
    )
    return sorted(found, key=lambda transcript: str(transcript.path))


def candidates(folder: Path) -> list[Path]:
    paths = (*folder.rglob("*.jsonl"), *folder.rglob("session-*.json"))
    return sorted(filter(Path.is_file, paths), key=str)


def transcripts_at(path: Path) -> Search:
    """A file may be none, but a folder must hold some."""
    found = {
        each: recognise(each) for each in (candidates(path) if path.is_dir() else [path] * path.is_file())
    }
    if path.is_dir() and not any(found.values()):
        raise InputError(
            f"{path}: is a folder with no transcripts of Claude Code, Codex, Copilot CLI or Gemini CLI. "
            "To read a table, name its file."
        )
    others = [each for each, transcript in found.items() if transcript is None and each.stat().st_size]
    return Search(list(filter(None, found.values())), others)


def recognise(path: Path) -> Transcript | None:
    with path.open("rb") as file:
        if _is_one_document(path, file.read(4096)):
            return Transcript(path, GeminiReader)
        file.seek(0)
        most = MAX_HEAD_BYTES if path.suffix != ".json" else 4096
        for _ in range(MAX_HEAD_ROWS):
            if isinstance(row := parse_json(file.readline(most - file.tell()).removeprefix(BOM_UTF8)), dict):
                for reader in READERS:
                    if reader.recognises(row):
                        return Transcript(path, reader)
    return None


def read(
    transcript: Transcript, cursor: Cursor | None = None, parse: Callable[[bytes], Any] = parse_json
) -> Reading:
    """What follows the cursor. An activity can come again in a later reading, with larger counts."""
    with transcript.path.open("rb", _BUFFER_BYTES) as file:
        is_document = transcript.path.suffix == ".json" and _is_one_document(transcript.path, file.read(4096))
        if cursor is None or is_document or (reading := _resumed(transcript, cursor, file)) is None:
            file.seek(0)
            reading = Reading(transcript.reader(), offset=len(BOM_UTF8) * (file.read(3) == BOM_UTF8))
        reading.reader.open(transcript.path)
        start = file.seek(reading.offset)
        _read_lines(reading, _lines_of_document(file.read()) if is_document else file, parse)
        reading.offset = file.tell() if is_document else reading.offset
        reading.bytes_read, reading.check = reading.offset - start, _check(file, reading.offset)
    reading.reader.report_task()
    reading.activities = merged(reading.reader.found)
    return reading


def merged(activities: Iterable[Activity]) -> list[Activity]:
    """One for each set of copies."""
    distinct: dict[tuple[str, str], Activity] = {}
    for activity in activities:
        if (first := distinct.setdefault(identity := activity[:2], activity)) is not activity:
            distinct[identity] = first.merged_with(activity)
    return list(distinct.values())


def _resumed(transcript: Transcript, cursor: Cursor, file: BinaryIO) -> Reading | None:
    """None if the file was written anew, or if another version of the reader saved the cursor."""
    with suppress(*ODD_SHAPE):
        if _check(file, cursor.offset) == cursor.check:
            return Reading(transcript.reader.restored(cursor.state), offset=cursor.offset)
    return None


def _read_lines(reading: Reading, lines: Iterable[bytes], parse: Callable[[bytes], Any]) -> None:
    carries_nothing, read_row, rows = reading.reader.carries_nothing, reading.reader.read, reading.rows
    number = blank = consumed = 0
    for number, line in enumerate(lines, 1):
        if line[-1] != _NEWLINE and parse_json(line) is None:  # the agent is still writing it
            blank += 1
            break
        consumed += len(line)
        if carries_nothing(line):
            continue
        if (row := parse(line)) is None:
            if line.isspace():
                blank += 1
                continue
            rows.unreadable += 1
        else:
            try:
                if read_row(row):
                    continue
            except ODD_SHAPE:
                pass
            rows.unknown += 1
        rows.first_skipped = rows.first_skipped or number
    rows.read, reading.offset = number - blank, reading.offset + consumed


def _is_one_document(path: Path, head: bytes) -> bool:
    """Gemini CLI used to write a whole conversation anew at each step."""
    return path.suffix == ".json" and all(name in head for name in (b'"projectHash"', b'"messages"'))


def _lines_of_document(document: bytes) -> Iterator[bytes]:
    whole = parse_json(document)
    if not isinstance(whole, dict) or not isinstance(whole.get("messages"), list):
        return iter([b"?\n"])
    return (f"{json.dumps(row)}\n".encode() for row in ({**whole, "messages": None}, *whole["messages"]))


def _check(file: BinaryIO, offset: int) -> int:
    start = file.seek(max(offset - _CHECKED_BYTES, 0))
    return crc32(file.read(offset - start))
