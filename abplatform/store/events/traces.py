"""Keep the spans of recent traces, and bring a trace's events up to date as more of it arrives.

A trace is that of one key, so that no key can move or hide what another has sent.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from hashlib import blake2b
from typing import Any, NamedTuple
from zlib import crc32

import msgspec
from sqlalchemy import BigInteger, Connection, Select, and_, delete, select

from abplatform import clock
from abplatform.events import NO_USER, Assigned, Event, HashedIds, NoUserError
from abplatform.store.db.database import Database
from abplatform.store.db.dialects import (
    all_rows,
    delete_rows,
    is_among,
    rows_parameter,
    rows_source,
    take_locks,
    write_rows,
)
from abplatform.store.db.schema.columns import Label
from abplatform.store.db.schema.events import spans
from abplatform.store.events.batches import Batch, Rejected
from abplatform.store.events.copies import EVENTS, Copy, Origin
from abplatform.store.events.reconcile import unclaimed
from abplatform.store.events.reconcile.claims import Claims
from abplatform.store.events.reconcile.settling import Settlement
from abplatform.store.events.users import aliases_of, find_users
from abplatform.telemetry.otlp.traces.counting import Counted, count
from abplatform.telemetry.otlp.traces.spans import Assignment, Span

KEPT_FOR = 7 * clock.DAY
# Of a long trace, a batch reads only the spans that ended this long before its own began, or later.
LOOK_BACK = 10 * clock.MINUTE
_ALWAYS = 2**62
_CHUNK_TRACES = 200
_FIRST_LOCK, _LOCKS = 2048, 256
_ASKED = {"trace": Label, "sender": BigInteger, "since": BigInteger}
_decode, _encode = msgspec.json.Decoder(Span).decode, msgspec.json.Encoder().encode


class Trace(NamedTuple):
    id: str
    sender: int


class _Kept(NamedTuple):
    span: Span
    until: int


@dataclass
class Outdated:
    """Events that their traces no longer have in that form, each with its key's number."""

    events: list[tuple[Event, int]] = field(default_factory=list)
    nameless: dict[Batch, list[Rejected]] = field(default_factory=lambda: defaultdict(list))

    def take_out(self, connection: Connection) -> Settlement:
        """Only that key's copies go. Nothing changes until the settlement is stored."""
        users = find_users(connection, {event.user for event, _ in self.events})
        gone = {(users[event.user], event.id, sender) for event, sender in self.events}
        rows = EVENTS.find(connection, list({key[:2] for key in gone}))
        kept = {
            key: [c for c in row.copies if (*key, c.origin.sender_number) not in gone or c.item.reporter]
            for key, row in rows.items()
        }
        settlement = Settlement(connection, Claims(connection))
        settlement.reopen(rows, kept)
        return settlement


def add_spans(connection: Connection, batches: Sequence[Batch]) -> Outdated:
    """Store their spans, and add to each batch the events that are new or changed."""
    sent: dict[Trace, dict[Span, Batch]] = defaultdict(dict)
    for batch in batches:
        while batch.spans:
            _, span = batch.spans.popitem()
            sent[Trace(span.trace, batch.origin.sender_number)].setdefault(span, batch)
    if connection.dialect.name != "sqlite":  # or two parts of a trace could each miss the other
        take_locks(connection, sorted({_FIRST_LOCK + crc32(trace.id.encode()) % _LOCKS for trace in sent}))
    stored, outdated, rows, waiting = _related(connection, sent), Outdated(), [], _Waiting()
    for trace, arrived in sent.items():
        old = {kept.span for kept in stored[trace]}
        if not (new := [span for span in arrived if span not in old]):
            continue
        batch, lasting = arrived[new[-1]], _lasting(new, stored[trace])
        for span in new:
            text, until = _encode(span), _ALWAYS if span in lasting else span.end
            digest = blake2b(text, digest_size=8).hexdigest()
            rows.append((*trace, until, digest, span.user or None, batch.now, text.decode()))
        fresh = _change(trace, old, [*old, *new], outdated, waiting, batch.origin)
        _add_to(batch, fresh)
        if any(not span.parent for span in new):  # so no user is likely to follow
            for client in (each.event.client or "" for each in fresh if each.event.user == NO_USER):
                outdated.nameless[batch].append(Rejected(0, NoUserError(client)))
    write_rows(connection, spans, sorted(rows, key=lambda row: row[:4]))
    waiting.store(connection)
    return outdated


def withdraw_spans(connection: Connection, traces: Sequence[Trace], since: int) -> Settlement:
    """Take out those that arrived from `since` on. The settlement has the events that the rest make."""
    before = _read(connection, dict.fromkeys(traces, 0))
    key = {name: _ASKED[name] for name in ("trace", "sender")}
    delete_rows(connection, spans, key, traces, spans.c.received_at >= since)
    after, outdated, waiting = _read(connection, dict.fromkeys(traces, 0)), Outdated(), _Waiting()
    copies = []
    for trace in traces:
        old, left = ([kept.span for kept in each[trace]] for each in (before, after))
        origin = Origin(None, trace.sender, since - 1)
        fresh = _change(trace, old, left, outdated, waiting, origin)
        copies += [Copy(event, origin) for event, _ in fresh if event.user != NO_USER]
    waiting.store(connection)
    settlement = outdated.take_out(connection)
    users = find_users(connection, {event.user for event, _ in copies})
    settlement.send([Copy(event._replace(user=users[event.user]), by) for event, by in copies])
    return settlement


def forget_traces(connection: Connection, users: Iterable[str]) -> int:
    """Whole, since most of a user's spans need not name them. Returns the number of spans."""
    names = [name for user in users for name in (user, *aliases_of(user))]
    theirs = select(spans.c.trace).where(is_among(connection, spans.c.user, names))
    return connection.execute(delete(spans).where(spans.c.trace.in_(theirs))).rowcount


def delete_old_spans(database: Database, before: int) -> None:
    """In short transactions, so that ingest goes on."""
    is_old = spans.c.received_at < before
    with database.read(time_limit=None) as connection:
        old = list(connection.scalars(select(spans.c.trace).where(is_old).distinct()))
    for start in range(0, len(old), _CHUNK_TRACES):
        with database.write() as connection:
            chosen = is_among(connection, spans.c.trace, old[start : start + _CHUNK_TRACES])
            connection.execute(delete(spans).where(chosen, is_old))


@dataclass
class _Waiting:
    """Events with no user are filed with the unclaimed, under a name that no session can have."""

    gone: list[Copy[Event]] = field(default_factory=list)
    new: list[Copy[Event]] = field(default_factory=list)

    def store(self, connection: Connection) -> None:
        unclaimed.drop(connection, self.gone)
        unclaimed.hold(connection, self.new)


def _change(
    trace: Trace,
    old: Collection[Span],
    new: Collection[Span],
    outdated: Outdated,
    waiting: _Waiting,
    by: Origin,
) -> list[Counted]:
    """Notes the events that go, and returns those that come."""
    before, after = (count(each) if each else {} for each in (old, new))
    gone = [each.event for key, each in before.items() if after.get(key) != each]
    fresh = [each for key, each in after.items() if before.get(key) != each]
    outdated.events += [(event, trace.sender) for event in gone if event.user != NO_USER]
    for listed, events in ((waiting.gone, gone), (waiting.new, [each.event for each in fresh])):
        listed += [Copy(e._replace(session=f"trace/{trace.id}"), by) for e in events if e.user == NO_USER]
    return fresh


def _add_to(batch: Batch, fresh: Sequence[Counted]) -> None:
    exposures: dict[tuple[str, str | None, Assignment], Event] = {}
    for event, assignments in sorted(fresh, key=lambda each: -each.event.time):
        if event.user != NO_USER:
            batch.add_event(event)
            exposures |= {(event.user, event.session, each): event for each in assignments}
    for (*_, assignment), event in exposures.items():
        context = {
            name: getattr(event, name) for name in ("user", "session", "surface", "client", "client_version")
        }
        own = {"id": "-", "type": "exposure", "time": clock.to_datetime(event.time)}
        batch.add_exposure(Assigned(context | own | assignment._asdict(), HashedIds((), ())))


def _lasting(new: Iterable[Span], stored: Sequence[_Kept]) -> set[Span]:
    """Roots, and the first span to name each user and session, can bear on all of a trace."""
    named = {kept.span.context for kept in stored if kept.until == _ALWAYS}
    firsts = {span.context: span for span in new if span.context not in named}
    return {*firsts.values(), *(span for span in new if not span.parent)}


def _related(connection: Connection, sent: dict[Trace, dict[Span, Batch]]) -> dict[Trace, list[_Kept]]:
    """The stored spans that these could change, or be changed by."""
    starts = {trace: min(span.start for span in arrived) for trace, arrived in sent.items()}
    stored = _read(connection, {trace: start - LOOK_BACK for trace, start in starts.items()})

    def needs_all(trace: Trace) -> bool:
        around = (kept.span for kept in stored[trace] if kept.span.call and kept.span.end >= starts[trace])
        is_in_long_total = any(span.start < starts[trace] - LOOK_BACK for span in around)
        # A trace's first batch leaves a lasting span, so where none is found nothing is stored.
        return bool(stored[trace]) and (is_in_long_total or bool(_lasting(sent[trace], stored[trace])))

    return stored | _read(connection, dict.fromkeys(filter(needs_all, sent), 0))


def _read(connection: Connection, since: dict[Trace, int]) -> dict[Trace, list[_Kept]]:
    found: dict[Trace, list[_Kept]] = {trace: [] for trace in since}
    if since:
        asked = rows_parameter(connection, _ASKED, [(*trace, time) for trace, time in since.items()])
        for id, sender, until, text in all_rows(connection, _by_trace(connection.dialect.name), asked):
            found[Trace(id, sender)].append(_Kept(_decode(text), until))
    return found


@cache
def _by_trace(dialect: str) -> Select[Any]:
    asked, row = rows_source(dialect, _ASKED), spans.c
    theirs = and_(row.trace == asked.c.trace, row.sender == asked.c.sender, row.until >= asked.c.since)
    return select(row.trace, row.sender, row.until, row.span).join_from(asked, spans, theirs)
