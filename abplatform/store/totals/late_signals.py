"""Find the day of each signal's task, where that may not be the day on which the signal was sent.

Only the refresher stores this, in its turn, so a signal and its task meet in any order of arrival.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import tzinfo
from hashlib import blake2b
from itertools import chain, groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection

from abplatform import clock
from abplatform.config.metric import LONGEST_WAIT
from abplatform.events import MAX_CLOCK_LEAD, Event
from abplatform.store.db.dialects import delete_rows, is_among, write_rows
from abplatform.store.db.schema.events import events as stored
from abplatform.store.db.schema.totals import late_signals
from abplatform.store.totals.attribution import anchors
from abplatform.store.totals.changes import note_edits
from abplatform.store.totals.chunks import in_chunks
from abplatform.store.totals.event_columns import EventColumns
from abplatform.store.totals.raw_events import (
    MOVED_IN,
    LateSignal,
    Moves,
    UserDay,
    as_columns,
    events_within,
    for_spans,
    late_signals_near,
    read_events,
    whole_days,
)

_NAMES = ("time", "session", "task", "type")


class _Key(NamedTuple):
    user: str
    time: int
    session: str
    task: str


def store_moves(connection: Connection, moves: Moves) -> None:
    key = {column.name: column.type for column in late_signals.primary_key}
    delete_rows(connection, late_signals, key, [each[: len(key)] for each in moves.gone])
    write_rows(connection, late_signals, moves.new)
    if moves.days:
        note_edits(connection, moves.days)


def pending_moves(connection: Connection, queued: Sequence[tuple[str, int]], zone: tzinfo) -> Moves:
    """What a refresher would store, for a reader that may not write."""
    of_user = {user: list(days) for user, days in groupby(sorted(queued), itemgetter(0))}

    def find(connection: Connection, users: Sequence[str]) -> Moves:
        days = whole_days((day for user in users for day in of_user[user]), zone)
        return find_moves(connection, days, read_events(connection, days, ()), zone)

    parts = zip(*in_chunks(list(of_user), find, connection), strict=True)
    return Moves(*(list(chain(*each)) for each in parts))


def find_moves(connection: Connection, days: Sequence[UserDay], events: EventColumns, zone: tzinfo) -> Moves:
    """After a change to these days, whose `events` were read as the stored moves have them."""
    near = late_signals_near(connection, days)
    own = events.only(events.numbers["moved"] != MOVED_IN) if "moved" in events.numbers else events
    digests = _digests(connection, days, own)
    known, unsure, named = {}, set(digests), _named(own) if near else set()
    for n, signal in near:
        key, day = _Key(*signal[:4]), days[n]
        was_sent_then = day.starts_at <= signal.time < day.ends_at
        may_move = (n, "task", signal.task) in named or (n, "session", signal.session) in named
        counts_then = signal.day == day.starts_at
        if was_sent_then and digests.get(key) == signal.digest and (counts_then or not may_move):
            unsure.discard(key)
        elif was_sent_then or counts_then or may_move or (n, "signal", signal.task) in named:
            known[key] = signal
    read = {(day.user, day.starts_at) for day in days}
    digests |= {key: s.digest for key, s in known.items() if (key.user, _day_of(key.time, zone)) not in read}
    unsure |= known.keys() & digests.keys()
    placed = {
        key: LateSignal(*key, _day_of(time, zone), digests[key])
        for key, time in _anchor_times(connection, sorted(unsure)).items()
    }
    gone, new = set(known.values()) - set(placed.values()), set(placed.values()) - set(known.values())
    moved = [each for each in gone | new if each.day != _day_of(each.time, zone)]
    return Moves(
        sorted(gone), sorted(new), {(s.user, day) for s in moved for day in (_day_of(s.time, zone), s.day)}
    )


def _day_of(time: int, zone: tzinfo) -> int:
    return clock.day_around(time, zone)[0]


def _named(events: EventColumns) -> set[tuple[int, str, str]]:
    """The sessions and tasks that each day has work of, and the tasks that its signals name."""
    found, is_signal = set(), events.is_a("signal")
    for kind, name, rows in (
        ("session", "session", ~is_signal),
        ("task", "task", ~is_signal),
        ("signal", "task", is_signal),
    ):
        pairs = zip(events.day[rows].tolist(), events.text(name).take(rows).decoded(), strict=True)
        found |= {(day, kind, text) for day, text in set(pairs)}
    return found


def _digests(connection: Connection, days: Sequence[UserDay], events: EventColumns) -> dict[_Key, int]:
    """Of the signals whose own day does not settle where they count, so that a correction is noticed."""
    doubtful = events.only(anchors(events).is_doubtful)
    columns = [doubtful.number("time").tolist(), *(doubtful.text(name).decoded() for name in _NAMES[1:3])]
    wanted = set(zip((days[n].user for n in doubtful.day.tolist()), *columns, strict=True))
    theirs = [days[n] for n in np.unique(doubtful.day).tolist()]
    query = events_within(connection.dialect.name, (*_NAMES, *(n for n in Event._fields if n not in _NAMES)))
    contents = defaultdict(list)
    for n, time, session, task, *rest in for_spans(
        connection, query.where(stored.c.type == "signal"), theirs
    ):
        if (theirs[n].user, time, session, task) in wanted:
            contents[_Key(theirs[n].user, time, session or "", task or "")].append(repr(rest))
    return {
        key: int.from_bytes(blake2b(repr(sorted(rows)).encode(), digest_size=7).digest())
        for key, rows in contents.items()
    }


def _anchor_times(connection: Connection, signals: Sequence[_Key]) -> Mapping[_Key, int]:
    """The signals come in order of user and time. One that finds nothing keeps its own time."""
    if not signals:
        return {}
    first, last = {s.user: s.time for s in reversed(signals)}, {s.user: s.time for s in signals}
    spans = [UserDay(user, first[user] - LONGEST_WAIT, last[user] + MAX_CLOCK_LEAD + 1) for user in last]
    names = {name: list({getattr(each, name) for each in signals} - {""}) for name in ("task", "session")}
    is_related = is_among(connection, stored.c.task, names["task"]) | is_among(
        connection, stored.c.session, names["session"]
    )
    rows = for_spans(connection, events_within(connection.dialect.name, _NAMES).where(is_related), spans)
    times = (found := as_columns(rows, _NAMES)).number("time")[anchors(found).row].tolist()
    anchored = {
        (spans[n].user, time, session or "", task or ""): int(anchor)
        for (n, time, session, task, kind), anchor in zip(rows, times, strict=True)
        if kind == "signal" and -MAX_CLOCK_LEAD <= time - anchor <= LONGEST_WAIT
    }
    return {each: anchored.get(each, each.time) for each in signals}
