"""Simulated usage up to yesterday: files to import, an experiment over its last 14 days, and new events."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from abplatform import clock
from abplatform.flags.hashing import bucket
from abplatform.units import Unit
from benchmarks.performance.shapes import SHAPES

KEY = "main"
BATCH = 500
EXPERIMENT_DAYS = 14
YESTERDAY = (clock.now() // clock.DAY - 1) * clock.DAY
START = YESTERDAY - EXPERIMENT_DAYS * clock.DAY
LAST_WEEK = clock.to_datetime(YESTERDAY - 7 * clock.DAY).date()
_YESTERDAYS_NUMBER = 56  # a working day

Sent = dict[str, Any]


def variant_of(key: str, unit_id: str) -> str:
    return "control" if bucket(f"{key}:1:", unit_id) < 5000 else "new"


def bodies(events: list[Sent]) -> list[bytes]:
    return [json.dumps({"events": events[n : n + BATCH]}).encode() for n in range(0, len(events), BATCH)]


@dataclass(frozen=True)
class Dataset:
    """The variant changes nothing. Files are written on first use, and serve again on the same day."""

    shape: str
    events: int  # about
    folder: Path

    @property
    def unit(self) -> Unit:
        return SHAPES[self.shape].unit

    def plan(self, start: int = START) -> Sent:
        # A false stop would leave the kill switch nothing to do.
        return {
            "start": clock.to_datetime(start).isoformat(),
            "unit": self.unit.value,
            "variants": ["control", "new"],
            "primary": self.unit.cost_metric,
            "on_harm": "alert",
        }

    def file(self, *, earlier: bool = False) -> Path:
        """A CSV in order of time, for `import --experiment main`. `earlier` has as many days before those."""
        name = f"{self.shape}-{self.events}-{clock.to_datetime(YESTERDAY).date()}{'-earlier' * earlier}"
        if not (path := self.folder / f"{name}.csv").exists():
            days = SHAPES[self.shape].history_days + EXPERIMENT_DAYS
            ago = range(days * (1 + earlier), days * earlier, -1)
            table = self._make({_YESTERDAYS_NUMBER - n: YESTERDAY - n * clock.DAY for n in ago})
            if not earlier:
                is_running = pc.greater_equal(table["time"], pa.scalar(clock.to_datetime(START)))
                table = table.append_column(
                    "variant", pc.if_else(is_running, self._variants(KEY, table), None)
                )
            self.folder.mkdir(parents=True, exist_ok=True)
            parquet.write_table(self._session_starts(table), path.with_suffix(".parquet"))
            csv.write_csv(
                table, str(unfinished := path.with_suffix(".part")), csv.WriteOptions(quoting_style="none")
            )
            unfinished.rename(path)
        return path

    def sessions(self, *, earlier: bool = False) -> pa.Table:
        """The user, session, surface and first time of each, in order of time."""
        return parquet.read_table(self.file(earlier=earlier).with_suffix(".parquet"))

    def exposures(self, key: str, start: int, sessions: pa.Table) -> list[Sent]:
        """Each unit's first session from the start on."""
        sessions = sessions.filter(pc.field("time") >= clock.to_datetime(start))
        units = pc.dictionary_encode(sessions[self.unit.value].combine_chunks()).indices
        first = sessions.take(np.unique(units, return_index=True)[1])
        constant = {"id": key, "type": "exposure", "experiment": key}
        return [row | constant for row in _sent(first.append_column("variant", self._variants(key, first)))]

    def new_events(self, wanted: int) -> list[Sent]:
        """The next of yesterday's events, with exposures as clients send them. No call repeats one."""
        return list(islice(self._yesterday, wanted))

    @cached_property
    def _yesterday(self) -> Iterator[Sent]:
        # Once the day is used up, the same people live it again.
        for number in count(_YESTERDAYS_NUMBER, 7):
            table = self._make({number: YESTERDAY})
            if "id" not in table.column_names:
                table = table.append_column("id", pa.array([f"{number}-{n}" for n in range(len(table))]))
            for part in table.to_batches(10_000):
                yield from self.exposures(KEY, START, self._session_starts(pa.table(part)))
                yield from _sent(part)

    def _make(self, days: dict[int, int]) -> pa.Table:
        table = SHAPES[self.shape].make(self.events, days)
        return table.filter(pc.field("time") < clock.to_datetime(YESTERDAY + clock.DAY)).sort_by("time")

    def _variants(self, key: str, table: pa.Table) -> pa.Array:
        units = pc.dictionary_encode(table[self.unit.value].combine_chunks())
        variants = [variant_of(key, unit_id) for unit_id in units.dictionary.to_pylist()]
        return pa.array(variants, pa.string()).take(units.indices)

    @staticmethod
    def _session_starts(table: pa.Table) -> pa.Table:
        names = [name for name in ("user", "session", "surface") if name in table.column_names]
        starts = table.group_by(names).aggregate([("time", "min")]).rename_columns([*names, "time"])
        return starts.sort_by([("time", "ascending"), ("session", "ascending")])


def _sent(table: pa.Table) -> Iterator[Sent]:
    for row in table.to_pylist():
        team = {"attributes": {"team": row.pop("attributes.team")}} if "attributes.team" in row else {}
        known = {name: value for name, value in row.items() if value is not None}
        yield known | team | {"time": row["time"].isoformat()}
