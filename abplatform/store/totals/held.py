"""One run's totals, held in memory and patched where users have changed."""

import threading
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import compress

import numpy as np
from sqlalchemy import Connection

from abplatform import clock
from abplatform.columns import Coded, Mask
from abplatform.store.db.database import Database
from abplatform.store.events.rejections import key_names, unknown_variant_rejections
from abplatform.store.totals import versions
from abplatform.store.totals.chunks import in_chunks
from abplatform.store.totals.entries import exposed_users
from abplatform.store.totals.held_units import GONE, HeldUnits
from abplatform.store.totals.late_signals import pending_moves
from abplatform.store.totals.measures import USES
from abplatform.store.totals.ratios import ratio_of
from abplatform.store.totals.raw_events import NO_MOVES, Moves
from abplatform.store.totals.slices import Slices, joined
from abplatform.store.totals.unit_slices import Known, Reading, SliceReader
from abplatform.store.totals.unit_totals import Totals
from abplatform.units import Unit


class HeldTotals:
    def __init__(self, reader: SliceReader) -> None:
        self.reader, self.lock, self.used_at = reader, threading.Lock(), clock.now()
        self._forget()

    def _forget(self) -> None:
        self._version: versions.DataVersion | None = None
        self._queued: list[tuple[str, int]] = []
        self._units = HeldUnits()
        self._of_units: dict[str, Slices] = {}
        self._of_users: dict[str, Slices] = {}
        self._pauses: dict[versions.DataVersion, int | None] = {}

    def update(self, connection: Connection, database: Database) -> None:
        # Read first: on Citus, a change that the workers do not yet show must still be ahead of it.
        version, held, reader = versions.data_version(connection), self._version, self.reader
        if version == held:
            return
        queued, earliest = versions.still_queued(connection), dict[str, int]()
        pending = pending_moves(connection, queued, reader.run.zone) if database.is_read_only else NO_MOVES
        queued += pending.days
        if held is None or held.deletions != version.deletions:
            self._forget()
            earliest = dict.fromkeys(exposed_users(connection, reader.run), 0)
        else:
            for user, day in (*versions.rolled_up_since(connection, held.sequence), *queued, *self._queued):
                if day < earliest.get(user, reader.until):
                    earliest[user] = day
        if earliest or self._version is None:
            self._read(connection, database, earliest, pending)
        self._version, self._queued = version, queued

    def _read(
        self, connection: Connection, database: Database, earliest: dict[str, int], pending: Moves
    ) -> None:
        """Each user has changed from that day on. Most changes are recent, so older days are kept."""
        yesterday = clock.day_around(clock.now() - clock.DAY, self.reader.run.zone)[0]
        reach = self.reader.run.plan.unit.looks_back(stamped_by_server=False)
        held = self._units.held_of(earliest)
        histories = {user: time for user, (time, _) in held.items() if earliest[user] - reach >= time}
        # An exposure can give its conversation's rows of the day before to another day unit.
        untouched = yesterday + (self.reader.run.plan.unit is Unit.DAY)
        older_days = {
            user for user in histories if earliest[user] >= untouched and held[user].recent_from == yesterday
        }
        users, known = sorted(earliest), Known(yesterday, older_days, histories)
        # The kill switch has a thread for each run already.
        beside = database if self.reader.in_full else None
        readings = in_chunks(
            users, partial(replace(self.reader, pending=pending).read, known=known), connection, beside
        )
        self._version = None  # after a failure from here on, it starts afresh
        self._patch(users, known, readings)

    def _patch(self, users: Sequence[str], known: Known, readings: list[Reading]) -> None:
        units, user = self._units, self._units.entries["user"]
        is_read, keeps_older = units.marked(users), units.marked(known.older_days)
        unit_keeps_older = keeps_older[user] & (units.entries["time"] < known.recent_from)
        has_new_history = units.marked(each for reading in readings for each in reading.with_history)
        of_units, of_users, of_histories = (defaultdict[str, list[Slices]](list) for _ in range(3))
        for numbers in units.replace(users, [reading.found for reading in readings], known.recent_from):
            reading = readings.pop(0)
            for parts, found, owners in (
                (of_units, reading.of_units, numbers),
                (of_users, reading.of_users, units.numbers_of(reading.found.users)),
                (of_histories, reading.of_histories, units.numbers_of(reading.with_history)),
            ):
                for name, slices in found.items():
                    parts[name].append(replace(slices, owner=owners[slices.owner].astype(np.int32)))
        _replace(self._of_units, of_units, is_read[user], unit_keeps_older)
        _replace(self._of_users, of_users, is_read, keeps_older)
        _replace(self._of_users, of_histories, has_new_history, keeps_older)

    def totals(self, connection: Connection, database: Database) -> Totals:
        units = self._units
        is_covered = units.entries["variant"] != GONE
        if excluded := self._of_units.get("excluded"):  # a unit that has nothing but such events goes too
            is_covered[excluded.owner] &= (
                self._of_units["outcome"].total(USES, len(is_covered))[excluded.owner] > 0
            )
        is_covered = is_covered[units.order]
        order, run = units.order[is_covered], self.reader.run
        found = {name: units.entries[name][order] for name in units.entries.dtype.names or ()}
        user, slices = np.cumsum(np.diff(found["user"], prepend=-1) != 0) - 1, dict[str, Slices]()
        for held, count, numbers, places in (
            (self._of_units, len(units.entries), order, np.arange(len(order))),
            (self._of_users, len(units.users), found["user"], user),
        ):
            place = np.full(count, len(order), dtype=np.int32)  # past all, for one that is not covered
            place[numbers] = places
            for name, rows in held.items():
                slices[name] = rows = replace(rows, owner=place.take(rows.owner))
                if rows.owner.max(initial=-1) == len(order):
                    slices[name] = joined([rows], rows.owner < len(order))
        clients = [cache(slices[name].clients_with) for name in ("outcome", "history")]
        return Totals(
            units=units.in_order if is_covered.all() else list(compress(units.in_order, is_covered.tolist())),
            user=user,
            exposed_at=found["time"],
            counts_from=found["counts_from"],
            variant=found["variant"],
            attributes=found["attributes"],
            sender=found["sender"],
            hash_agreement=found["hash_agreement"],
            in_two_variants=found["in_two_variants"],
            slices=slices,
            unit=run.plan.unit,
            own_day_ends_at=found["day_ends_at"],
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
