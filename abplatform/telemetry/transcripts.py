"""Read many transcripts at once, in other processes."""

import gc
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from abplatform import clock
from abplatform.agents.transcripts.activity import Activity
from abplatform.agents.transcripts.files import Transcript, merged, parse_json, read
from abplatform.agents.usage.calls import Tokens
from abplatform.events import EARLIEST_TIME, MAX_CLOCK_LEAD

BYTES_FOR_A_PROCESS = 5_000_000  # it does not pay to start one for fewer
BYTES_IN_A_BATCH = 2_000_000  # so that its activities stay in the processor's cache
MAX_PROCESSES = 8
_TOKENS = Activity._fields.index("tokens")
_FIELDS = (*Activity._fields[:_TOKENS], *Activity._fields[_TOKENS + 1 :], *Tokens._fields)


@dataclass
class Transcripts:
    """What they say. An activity that is in several of them counts once."""

    # The fields of Activity and of Tokens. Records take several times as long to pass between processes.
    columns: dict[str, list[Any]] = field(default_factory=lambda: {name: [] for name in _FIELDS})
    files: Counter[str] = field(default_factory=Counter)  # by client
    skipped_rows: Counter[Path] = field(default_factory=Counter)
    failures: dict[Path, str] = field(default_factory=dict)

    def activity(self, place: int) -> Activity:
        values = {name: column[place] for name, column in self.columns.items()}
        return Activity(tokens=Tokens(*map(values.pop, Tokens._fields)), **values)


@contextmanager
def reading(transcripts: Sequence[Transcript]) -> Iterator[Iterable[Transcripts]]:
    """Reading begins at once, so the caller can do other work before it calls `collect`."""
    batches: list[list[Transcript]] = []
    size = full_at = 0
    for each in transcripts:
        if size >= full_at:
            batches.append([])
            full_at = size + BYTES_IN_A_BATCH
        batches[-1].append(each)
        size += each.path.stat().st_size if each.path.exists() else 0
    cores = os.cpu_count() or 1
    if cores == 1 or not (processes := min(size // BYTES_FOR_A_PROCESS, cores, MAX_PROCESSES, len(batches))):
        yield map(_read, batches)
        return
    pool = ProcessPoolExecutor(processes, initializer=gc.disable)  # reading makes no cycles
    try:
        yield pool.map(_read, batches)
    finally:
        pool.shutdown(cancel_futures=True)


def collect(batches: Iterable[Transcripts]) -> Transcripts:
    found, places = Transcripts(), dict[tuple[str, str], int]()
    for batch in batches:
        found.files.update(batch.files)
        found.skipped_rows.update(batch.skipped_rows)
        found.failures |= batch.failures
        count, identities = len(places), zip(batch.columns["type"], batch.columns["key"], strict=True)
        firsts = [places.setdefault(each, len(places)) for each in identities]
        if len(places) < count + len(firsts):
            _merge_copies(found, batch, firsts)
        for name, column in found.columns.items():
            column += batch.columns[name]
    return found


def _merge_copies(found: Transcripts, batch: Transcripts, firsts: list[int]) -> None:
    """Take those that were found before out of the batch. `firsts` has the place of each among all."""
    count = len(found.columns["key"])
    copies = {first: batch.activity(place) for place, first in enumerate(firsts) if first < count}
    for name, values in _columns(
        [found.activity(at).merged_with(copy) for at, copy in copies.items()]
    ).items():
        for at, value in zip(copies, values, strict=True):
            found.columns[name][at] = value
        batch.columns[name] = [v for v, at in zip(batch.columns[name], firsts, strict=True) if at >= count]


def _read(transcripts: Sequence[Transcript]) -> Transcripts:
    found, activities, latest = Transcripts(), list[Activity](), clock.now() + MAX_CLOCK_LEAD
    for transcript in transcripts:
        try:
            one = read(transcript, parse=_parse)
        except OSError as error:
            found.failures[transcript.path] = error.strerror or str(error)
            continue
        # As ingest refuses them. One such time would stretch the report over centuries.
        activities += (dated := [each for each in one.activities if EARLIEST_TIME <= each.time <= latest])
        found.files[transcript.reader.agent.client] += 1
        if skipped := one.rows.skipped + len(one.activities) - len(dated):
            found.skipped_rows[transcript.path] = skipped
    if activities:
        found.columns = _columns(merged(activities))
    return found


def _columns(activities: Sequence[Activity]) -> dict[str, list[Any]]:
    columns = list(zip(*activities, strict=True))
    columns += zip(*columns.pop(_TOKENS), strict=True)
    return dict(zip(_FIELDS, map(list, columns), strict=True))


def _parse(line: bytes) -> Any:
    try:
        return msgspec.json.decode(line)
    except (ValueError, RecursionError):  # it is stricter: agents do cut texts in the middle of a character
        return parse_json(line)
