"""One run's totals, held in memory and patched where users have changed."""

import threading
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import compress, islice
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from abplatform import clock
from abplatform.store.db.database import Database
from abplatform.store.events.ingest import key_names, unknown_variant_rejections
from abplatform.store.totals import versions
from abplatform.store.totals.chunks import in_chunks
from abplatform.store.totals.entries import Entry, exposed_users
from abplatform.store.totals.event_columns import Coded, Ints, Mask
from abplatform.store.totals.measures import USES
from abplatform.store.totals.ratios import ratio_of
from abplatform.store.totals.slices import Slices, joined
from abplatform.store.totals.unit_slices import Known, Reading, SliceReader
from abplatform.store.totals.unit_totals import Totals
from abplatform.units import UnitId

K = TypeVar("K")
_ENTRY = np.dtype([(name, object if name == "attributes" else np.int64) for name in ("user", *Entry._fields)])
_GONE = -1  # as the variant of a unit that is no longer covered


class HeldTotals:
    """Units and users keep their numbers for as long as this lives, so a change touches only their rows."""

    def __init__(self, reader: SliceReader) -> None:
        self.reader, self.lock, self.used_at = reader, threading.Lock(), clock.now()
        self._forget()

    def _forget(self) -> None:
        self._version: versions.DataVersion | None = None
        self._queued: list[tuple[str, int]] = []
        self._user_numbers: dict[str, int] = {}
        self._unit_numbers: dict[UnitId, int] = {}
        self._exposed_at: dict[str, int] = {}
        self._recent_from: dict[str, int] = {}  # as it was when each user was last read
        self._in_order: list[UnitId] = []
        self._order = np.zeros(0, dtype=np.int64)
        self._entries = np.zeros(0, dtype=_ENTRY)
        self._of_units: dict[str, Slices] = {}
        self._of_users: dict[str, Slices] = {}
        self._pauses: dict[versions.DataVersion, int | None] = {}

    def update(self, connection: Connection, database: Database) -> None:
        # Read first: on Citus, a change that the workers do not yet show must still be ahead of it.
        version, held, reader = versions.data_version(connection), self._version, self.reader
        if version == held:
            return
        queued, earliest = versions.still_queued(connection), dict[str, int]()
        if held is None or held.deletions != version.deletions:
            self._forget()
            users = (
                versions.all_users(connection)
                if reader.of_everyone
                else exposed_users(connection, reader.run)
            )
            earliest = dict.fromkeys(users, 0)
        else:
            for user, day in (*versions.rolled_up_since(connection, held.sequence), *queued, *self._queued):
                if day < earliest.get(user, reader.until):
                    earliest[user] = day
        if earliest or self._version is None:
            self._read(connection, database, earliest)
        self._version, self._queued = version, queued

    def _read(self, connection: Connection, database: Database, earliest: dict[str, int]) -> None:
        """Each user has changed from that day on. Most changes are recent, so older days are kept."""
        yesterday = clock.day_around(clock.now() - clock.DAY, self.reader.run.zone)[0]
        reach = self.reader.run.plan.unit.looks_back(stamped_by_server=False)
        histories = {
            u: time for u, day in earliest.items() if day - reach >= (time := self._exposed_at.get(u, 0))
        }
        known = Known(
            yesterday,
            {u for u in histories if earliest[u] >= yesterday == self._recent_from.get(u)},
            histories,
        )
        users = sorted(earliest)
        # The kill switch has a thread for each run already.
        beside = database if self.reader.in_full or self.reader.of_everyone else None
        readings = in_chunks(
            users, lambda own, chunk: _compact(self.reader.read(own, chunk, known)), connection, beside
        )
        self._version = None  # after a failure from here on, it starts afresh
        for user in users:
            self._exposed_at.pop(user, None)
        self._recent_from |= dict.fromkeys(users, yesterday)
        self._patch(users, known, readings)

    def _patch(self, users: Sequence[str], known: Known, readings: list[Reading]) -> None:
        of_units, of_users, of_histories = (defaultdict[str, list[Slices]](list) for _ in range(3))
        new_entries, with_history = [], []
        while readings and (reading := readings.pop(0)):
            user_numbers, numbers = (
                _numbered(self._user_numbers, reading.exposed_at),
                _numbered(self._unit_numbers, reading.units),
            )
            rows = [(self._user_numbers[unit.user], *entry) for unit, entry in reading.units.items()]
            new_entries.append((numbers, np.array(rows, dtype=_ENTRY)))
            with_history += reading.with_history
            self._exposed_at |= reading.exposed_at
            for parts, found, owners in (
                (of_units, reading.of_units, numbers),
                (of_users, reading.of_users, user_numbers),
                (of_histories, reading.of_histories, _numbered(self._user_numbers, reading.with_history)),
            ):
                for name, slices in found.items():
                    parts[name].append(replace(slices, owner=owners[slices.owner].astype(np.int32)))
        is_read, keeps_older, user = (
            self._marked(users),
            self._marked(known.older_days),
            self._entries["user"],
        )
        _replace(
            self._of_units,
            of_units,
            is_read[user],
            keeps_older[user] & (self._entries["time"] < known.recent_from),
        )
        _replace(self._of_users, of_users, is_read, keeps_older)
        _replace(self._of_users, of_histories, self._marked(with_history), keeps_older)
        self._entries["variant"][is_read[user]] = _GONE
        self._add_entries(new_entries)

    def _marked(self, users: Iterable[str]) -> Mask:
        marks = np.zeros(len(self._user_numbers), dtype=bool)
        marks[[self._user_numbers[user] for user in users if user in self._user_numbers]] = True
        return marks

    def _add_entries(self, new: list[tuple[Ints, NDArray[Any]]]) -> None:
        if added := sorted(islice(self._unit_numbers, len(self._entries), None)):
            places = [bisect_left(self._in_order, unit) for unit in added]
            self._order = np.insert(self._order, places, [self._unit_numbers[unit] for unit in added])
            self._in_order = sorted(self._in_order + added)
            self._entries = np.concatenate([self._entries, np.zeros(len(added), dtype=_ENTRY)])
        for numbers, rows in new:
            self._entries[numbers] = rows

    def totals(self, connection: Connection, database: Database) -> Totals:
        is_covered = self._entries["variant"] != _GONE
        if excluded := self._of_units.get("excluded"):  # a unit that has nothing but such events goes too
            is_covered[excluded.owner] &= (
                self._of_units["outcome"].total(USES, len(is_covered))[excluded.owner] > 0
            )
        is_covered = is_covered[self._order]
        order, run = self._order[is_covered], self.reader.run
        found = {name: self._entries[name][order] for name in _ENTRY.names or ()}
        user, slices = np.cumsum(np.diff(found["user"], prepend=-1) != 0) - 1, dict[str, Slices]()
        for held, count, numbers, places in (
            (self._of_units, len(self._entries), order, np.arange(len(order))),
            (self._of_users, len(self._user_numbers), found["user"], user),
        ):
            place = np.full(count, len(order), dtype=np.int32)  # past all, for one that is not covered
            place[numbers] = places
            for name, rows in held.items():
                slices[name] = rows = replace(rows, owner=place.take(rows.owner))
                if rows.owner.max(initial=-1) == len(order):
                    slices[name] = joined([rows], rows.owner < len(order))
        clients = [cache(slices[name].clients_with) for name in ("outcome", "history")]
        return Totals(
            units=self._in_order if is_covered.all() else list(compress(self._in_order, is_covered.tolist())),
            user=user,
            exposed_at=found["time"],
            counts_from=found["counts_from"],
            variant=found["variant"],
            attributes=found["attributes"],
            sender=found["sender"],
            hash_agreement=found["hash_agreement"],
            in_two_variants=found["in_two_variants"].astype(bool),
            slices=slices,
            scope=self.reader.scope,
            ratios={name: ratio_of(run.metrics[name], *clients) for name in self.reader.metrics},
            prices=self.reader.prices,
            strays=unknown_variant_rejections(connection, run),
            key_names=key_names(connection),
            last_received=versions.last_received(connection),
            longest_pause=partial(self._longest_pause, database),
        )

    def _longest_pause(self, database: Database) -> int | None:
        with database.read() as connection:
            if (version := versions.data_version(connection)) not in (pauses := self._pauses):
                self._pauses = pauses = {
                    version: versions.longest_pause(connection, self.reader.run.starts_at or 0)
                }
        return pauses[version]


def _numbered(numbers: dict[K, int], owners: Iterable[K]) -> Ints:
    return np.array([numbers.setdefault(each, len(numbers)) for each in owners], dtype=np.int64)


def _compact(reading: Reading) -> Reading:
    for found in (reading.of_units, reading.of_users, reading.of_histories):
        found |= {name: slices.compact() for name, slices in found.items()}
    return reading


def _replace(held: dict[str, Slices], new: dict[str, list[Slices]], is_read: Mask, keeps_older: Mask) -> None:
    """One at a time, so that no more than one is in memory twice."""
    for name in list(new):
        if (old := held.pop(name, None)) is None:
            held[name] = joined(new.pop(name))
            continue
        stale = np.flatnonzero(is_read.take(old.owner))
        if "is_recent" in old.by:
            codes, names = old.label("is_recent")
            stale = stale[Coded(codes[stale], names).among([True]) | ~keeps_older[old.owner[stale]]]
        parts, kept = new.pop(name), np.ones(len(old.owner), dtype=bool)
        kept[stale] = False
        held[name] = joined([old, *parts], kept) if len(stale) or any(len(p.owner) for p in parts) else old
