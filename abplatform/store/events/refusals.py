"""Count whole requests that were refused, by route, cause and key. They share the table of rejections."""

from collections.abc import Mapping
from typing import Literal, NamedTuple, get_args

from sqlalchemy import Connection, select

from abplatform.store.access import key_number
from abplatform.store.db.schema.access import keys
from abplatform.store.events.copies import NO_SENDER
from abplatform.store.events.rejections import (
    REFUSED,
    Cause,
    Counted,
    Tally,
    add_counts,
    causes,
    stored_counts,
)

Route = Literal["events", "telemetry", "flags", "laptops"]
RefusalCause = Literal[
    "no key",
    "unknown key",
    "revoked key",
    "forbidden",
    "broken JSON",
    "bad body",
    "too large",
    "format",
    "unavailable",
]


class Refusal(NamedTuple):
    route: Route
    why: RefusalCause
    key_digest: str  # it is stored only as the number of a key that we issued


class RefusedRequests(NamedTuple):
    route: Route
    why: RefusalCause
    cause: Cause


def _name(route: Route, why: RefusalCause) -> str:
    return f"{REFUSED}{route}: {why}"


_NAMED = {_name(route, why): (route, why) for route in get_args(Route) for why in get_args(RefusalCause)}


def store_refusals(connection: Connection, refused: Mapping[Refusal, Tally]) -> None:
    sent = {refusal.key_digest for refusal in refused}
    issued = set(connection.scalars(select(keys.c.digest).where(keys.c.digest.in_(sent))))

    def counted(route: Route, why: RefusalCause, digest: str) -> Counted:
        if digest not in issued:
            return Counted("", 0, _name(route, why), NO_SENDER)
        return Counted(
            "", 0, _name(route, "revoked key" if why == "unknown key" else why), key_number(digest)
        )

    add_counts(connection, [(counted(*refusal), tally) for refusal, tally in refused.items()])


def all_refusals(connection: Connection) -> list[RefusedRequests]:
    counts = [(counted, tally) for counted, tally in stored_counts(connection) if counted.cause in _NAMED]
    return [RefusedRequests(*_NAMED[cause.name], cause) for cause in causes(connection, counts)]
