"""Count what was rejected, by cause and by the key that sent it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, case, func, literal_column, select

from abplatform import clock
from abplatform.agents.otlp.money import UnreadUsageError
from abplatform.config.run import Run, UnknownVariantError
from abplatform.errors import InputError
from abplatform.event_checks import EVENT_FIELDS
from abplatform.events import NoUserError
from abplatform.store.access import key_number
from abplatform.store.db.dialects import write_rows
from abplatform.store.db.schema.access import keys
from abplatform.store.db.schema.events import rejections, stray_users
from abplatform.store.events.batches import Batch, Rejected
from abplatform.store.events.reconcile import unclaimed

RECENT = clock.DAY  # a cause that was not seen for so long is over, and its count starts again if it returns
REFUSED = "refused "  # begins the causes that count whole requests
NAMES_KEPT_APART = 10  # for each key: of unknown fields, and of unknown experiments
_SLOT = " #"  # parts such a cause from the number of its row


class Rejection(StrEnum):
    """As stored. The other causes are a field's name, which follows `MISSING` if it was left out."""

    UNKNOWN_FIELD = "unknown field"
    UNKNOWN_EXPERIMENT = "unknown experiment"
    UNKNOWN_VARIANT = "unknown variant"
    DRAFT = "draft"
    BEFORE_START = "before the start"
    NOT_AN_OBJECT = "not an object"
    REUSED_ID = "reused id"
    ANOTHER_USER = "another user"
    NO_USER = "telemetry with no user id"
    UNREAD_USAGE = "cost or tokens that were not understood"
    MISSING = "missing "
    OTHER = "other"


_BY_NAME = (Rejection.UNKNOWN_FIELD, Rejection.UNKNOWN_EXPERIMENT)
_BEGINNINGS = {
    Rejection.UNKNOWN_FIELD: re.compile(r"unknown field |has [\d,]+ fields"),
    Rejection.UNKNOWN_EXPERIMENT: re.compile("unknown experiment "),
    Rejection.DRAFT: re.compile(r"\S+ is a draft"),
    Rejection.BEFORE_START: re.compile("time: is before the start"),
    Rejection.NOT_AN_OBJECT: re.compile("an event must be"),
    Rejection.REUSED_ID: re.compile("id: .* is already stored"),
    Rejection.ANOTHER_USER: re.compile("user: the key "),
}


class Counted(NamedTuple):
    """The key of a row."""

    experiment: str
    run: int
    cause: str
    sender: int


class Tally(NamedTuple):
    times: int
    last_at: int
    last_reason: str

    def plus(self, other: "Tally | None") -> "Tally":
        if other is None:
            return self
        latest = self if self.last_at >= other.last_at else other
        return Tally(self.times + other.times, latest.last_at, latest.last_reason)


Count = tuple[Counted, Tally]


def count_rejections(connection: Connection, rejected: dict[Batch, list[Rejected]]) -> None:
    if not (errors := [(batch, error) for batch, each in rejected.items() for _, error in each]):
        return
    strays = {
        (error.run.key, error.run.number, error.user): (batch.origin.sender, batch.now)
        for batch, error in reversed(errors)
        if isinstance(error, UnknownVariantError)
    }
    write_rows(connection, stray_users, [(*key, *strays[key]) for key in sorted(strays)])
    counts = [
        (Counted(*_cause(error), batch.origin.sender_number), Tally(1, batch.now, str(error)))
        for batch, error in errors
    ]
    add_counts(connection, _apart_by_name(connection, counts))


def _apart_by_name(connection: Connection, counts: list[Count]) -> Iterator[Count]:
    """Each unknown name takes one of a few numbered rows while it goes on. The rest share the plain one."""
    slots: dict[Counted, dict[str, str]] = defaultdict(dict)  # the numbered cause of each reason
    if named := [(counted, tally) for counted, tally in counts if counted.cause in _BY_NAME]:
        senders = rejections.c.sender.in_({counted.sender for counted, _ in named})
        goes_on = rejections.c.last_at > min(tally.last_at for _, tally in named) - RECENT
        for counted, tally in stored_counts(connection, senders, goes_on):
            if _SLOT in counted.cause:
                slots[counted._replace(cause=_plain(counted.cause))][tally.last_reason] = counted.cause
    for counted, tally in counts:
        taken = slots[counted]
        if counted.cause in _BY_NAME and len(taken) < NAMES_KEPT_APART:
            numbered = (f"{counted.cause}{_SLOT}{n}" for n in range(NAMES_KEPT_APART))
            taken.setdefault(tally.last_reason, next(each for each in numbered if each not in taken.values()))
        yield counted._replace(cause=taken.get(tally.last_reason, counted.cause)), tally


def _plain(cause: str) -> str:
    return cause.partition(_SLOT)[0]


def add_counts(connection: Connection, counts: Iterable[Count]) -> None:
    sums: dict[Counted, Tally] = {}
    for counted, tally in counts:
        sums[counted] = tally.plus(sums.get(counted))
    old, recent = rejections.c, literal_column(str(RECENT), rejections.c.last_at.type)
    write_rows(
        connection,
        rejections,
        [(*counted, *tally) for counted, tally in sorted(sums.items())],
        update=lambda new: {
            "count": case(
                (old.last_at + recent > new.last_at, old["count"] + new["count"]), else_=new["count"]
            ),
            "last_at": new.last_at,
            "last_reason": new.last_reason,
        },
    )


def _cause(error: InputError) -> tuple[str, int, str]:
    """One of a fixed set, so that bad input cannot grow the table."""
    if isinstance(error, UnknownVariantError):
        return error.run.key, error.run.number, Rejection.UNKNOWN_VARIANT.value
    return "", 0, str(_kind_of(error))


def _kind_of(error: InputError) -> str:
    if isinstance(error, NoUserError):
        return Rejection.NO_USER
    if isinstance(error, UnreadUsageError):
        return Rejection.UNREAD_USAGE
    reason = str(error)
    if kind := next((kind for kind, beginning in _BEGINNINGS.items() if beginning.match(reason)), None):
        return kind
    name, _, fault = reason.partition(": ")
    if name not in (*EVENT_FIELDS, "launch", "clock_offset_ms"):
        return Rejection.OTHER
    return Rejection.MISSING + name if fault.startswith("is required") else name


class Strays(NamedTuple):
    """Exposures to a variant that the run does not have."""

    users: int = 0
    last_reason: str = ""
    keys: tuple[str, ...] = ()  # the names of those that sent them, the one with most users first


def unknown_variant_rejections(connection: Connection, run: Run) -> Strays:
    place, sender = {"experiment": run.key, "run": run.number}, stray_users.c.sender
    query = select(sender, func.count()).filter_by(**place).group_by(sender)
    if not (users := Counter(dict(connection.execute(query).all()))):
        return Strays()
    reasons = select(rejections.c.last_reason).filter_by(**place, cause=Rejection.UNKNOWN_VARIANT.value)
    reason = connection.scalar(reasons.order_by(rejections.c.last_at.desc()).limit(1))
    names = key_names(connection)
    senders = dict.fromkeys(names[number] for number, _ in users.most_common() if number in names)
    return Strays(users.total(), reason or "", tuple(senders))


def key_names(connection: Connection) -> dict[int, str]:
    """By the number that rows record, revoked keys too."""
    return {key_number(key.digest): key.name for key in connection.execute(select(keys))}


@dataclass
class Cause:
    name: str
    experiment: str
    last_at: int
    last_reason: str
    senders: Counter[str | None] = field(default_factory=Counter)  # by key, where that is known


def stored_counts(connection: Connection, *chosen: ColumnElement[bool]) -> list[Count]:
    width, rows = len(Counted._fields), connection.execute(select(rejections).where(*chosen))
    return [(Counted(*row[:width]), Tally(*row[width:])) for row in rows]


def all_rejections(connection: Connection) -> list[Cause]:
    """Events that wait for their user are among them."""
    counts = [each for each in stored_counts(connection) if not each[0].cause.startswith(REFUSED)]
    counts += [
        (Counted("", 0, Rejection.NO_USER.value, sender), Tally(count, at, str(NoUserError(client))))
        for at, count, client, sender in unclaimed.waiting(connection)
    ]
    return causes(connection, counts)


def causes(connection: Connection, counts: list[Count]) -> list[Cause]:
    """The latest first. The keys for which a cause is over are kept apart from those for which it goes on."""
    names, found = key_names(connection) if counts else {}, dict[tuple[object, ...], Cause]()
    since = clock.now() - RECENT
    for counted, tally in sorted(counts, reverse=True, key=lambda each: each[1].last_at):
        first = Cause(_plain(counted.cause), counted.experiment, tally.last_at, tally.last_reason)
        reason = tally.last_reason if _SLOT in counted.cause else None
        cause = found.setdefault((first.name, reason, counted.experiment, tally.last_at > since), first)
        cause.senders[names.get(counted.sender)] += tally.times
    return list(found.values())
