"""Read many transcripts at once, in several processes."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from abplatform.agents.transcripts.activity import Activity
from abplatform.agents.transcripts.files import Transcript, parse_json, read
from abplatform.agents.usage.calls import Tokens

BYTES_FOR_A_PROCESS = 20_000_000  # it does not pay to start one for fewer
MAX_PROCESSES = 8
_TOKENS = Activity._fields.index("tokens")
_Plain = tuple[Any, ...]  # an activity. Named tuples take several times as long to pass between processes


class _File(NamedTuple):
    transcript: Transcript
    activities: Sequence[_Plain] = ()
    skipped_rows: int = 0
    failure: str = ""


@dataclass
class Transcripts:
    """What they say. An activity that is in several of them counts once."""

    columns: dict[str, Sequence[Any]] = field(default_factory=dict)  # the fields of Activity and of Tokens
    files: Counter[str] = field(default_factory=Counter)  # by client
    skipped_rows: Counter[Path] = field(default_factory=Counter)
    failures: dict[Path, str] = field(default_factory=dict)


@contextmanager
def reading(transcripts: Sequence[Transcript]) -> Iterator[Iterable[_File]]:
    """Reading begins at once, so the caller can do other work before it calls `collect`."""
    size = sum(each.path.stat().st_size for each in transcripts if each.path.exists())
    processes = min(size // BYTES_FOR_A_PROCESS, os.cpu_count() or 1, MAX_PROCESSES, len(transcripts))
    if processes < 2:
        yield map(_read, transcripts)
        return
    pool = ProcessPoolExecutor(processes)
    try:
        yield pool.map(_read, transcripts, chunksize=len(transcripts) // (32 * processes) + 1)
    finally:
        pool.shutdown(cancel_futures=True)


def collect(files: Iterable[_File]) -> Transcripts:
    found, distinct = Transcripts(), dict[_Plain, _Plain]()
    for (path, reader), activities, skipped_rows, failure in files:
        if failure:
            found.failures[path] = failure
            continue
        found.files[reader.agent.client] += 1
        if skipped_rows:
            found.skipped_rows[path] = skipped_rows
        for each in activities:
            if (first := distinct.setdefault(each[:2], each)) is not each:
                distinct[each[:2]] = _plain(_named(first).merged_with(_named(each)))
    names = (*Activity._fields[:_TOKENS], *Tokens._fields, *Activity._fields[_TOKENS + 1 :])
    columns = zip(*distinct.values(), strict=True) if distinct else [()] * len(names)
    found.columns = dict(zip(names, columns, strict=True))
    return found


def _read(transcript: Transcript) -> _File:
    try:
        found = read(transcript, parse=_parse)
    except OSError as error:
        return _File(transcript, failure=error.strerror or str(error))
    return _File(transcript, list(map(_plain, found.activities)), found.rows.skipped)


def _parse(line: bytes) -> Any:
    try:
        return msgspec.json.decode(line)
    except (ValueError, RecursionError):  # it is stricter: agents do cut texts in the middle of a character
        return parse_json(line)


def _plain(activity: Activity) -> _Plain:
    return activity[:_TOKENS] + activity.tokens + activity[_TOKENS + 1 :]


def _named(plain: _Plain) -> Activity:
    end = _TOKENS + len(Tokens._fields)
    return Activity._make((*plain[:_TOKENS], Tokens(*plain[_TOKENS:end]), *plain[end:]))
