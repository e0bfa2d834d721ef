"""Compute measures from raw events, over windows that each lie within one day of one user."""

import struct
from collections.abc import Iterable, Sequence
from hashlib import blake2b
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from sqlalchemy import BigInteger, Connection, Integer, and_, func, or_, select

from abplatform.store.dialects import rows_as_table
from abplatform.store.measure_sql import aggregate, condition, credits, total
from abplatform.store.measures import Measure
from abplatform.store.schema import Label, events

SESSION = np.dtype([("hash", "<u8"), ("credits", "<f8")])


class Window(NamedTuple):
    user: str
    session: str  # empty for all of the user's events
    since: int
    until: int
    coarsest_grain: int


class WindowTotals(NamedTuple):
    measures: bytes  # little-endian doubles, in the order asked for
    sessions: bytes  # a SESSION for each, so that one that spans days can be put together
    client_version: str


def compute(
    connection: Connection, windows: Sequence[Window], measures: Sequence[Measure]
) -> list[WindowTotals]:
    big, small = BigInteger(), Integer()
    columns = {"n": small, "user": Label, "session": Label, "since": big, "until": big, "grain": small}
    asked = rows_as_table(connection, columns, [(n, *window) for n, window in enumerate(windows)])  # type: ignore[arg-type]
    inside = asked.join(
        events,
        and_(
            events.c.user == asked.c.user,
            events.c.time >= asked.c.since,
            events.c.time < asked.c.until,
            events.c.grain <= asked.c.grain,
            or_(asked.c.session == "", events.c.session == asked.c.session),
        ),
    )

    values = np.zeros((len(windows), len(measures)), dtype="<f8")
    sums = select(asked.c.n, *(aggregate(connection, measure) for measure in measures))
    if rows := [tuple(row) for row in connection.execute(sums.select_from(inside).group_by(asked.c.n))]:
        found = np.nan_to_num(np.array(rows, dtype=float))
        values[found[:, 0].astype(int)] = found[:, 1:]

    for column, measure in enumerate(measures):
        if measure.operation == "wall":
            spans = (
                select(asked.c.n, events.c.session, events.c.time, events.c.duration_ms)
                .select_from(inside)
                .where(condition(connection, measure), events.c.duration_ms.is_not(None))
                .order_by(asked.c.n, events.c.session, events.c.time.desc())
            )
            for (n, _), group in groupby(connection.execute(spans), key=itemgetter(0, 1)):
                values[n, column] += _covered_seconds((row.time, row.duration_ms) for row in group)

    sessions, versions = [bytearray() for _ in windows], [""] * len(windows)
    version = func.coalesce(events.c.client + " ", "") + events.c.client_version
    by_session = select(asked.c.n, events.c.session, total(credits), func.max(version)).select_from(inside)
    for n, session, cost, client_version in connection.execute(
        by_session.group_by(asked.c.n, events.c.session)
    ):
        versions[n] = max(versions[n], client_version or "")
        if session is not None:
            sessions[n] += blake2b(session.encode(), digest_size=8).digest() + struct.pack("<d", cost or 0)
    return [
        WindowTotals(row.tobytes(), bytes(found), v)
        for row, found, v in zip(values, sessions, versions, strict=True)
    ]


def _covered_seconds(latest_first: Iterable[tuple[int, float]]) -> float:
    covered, covered_from = 0, None
    for end, duration_ms in latest_first:
        start = end - round(duration_ms * 1000)
        if covered_from is None or start < covered_from:
            covered += min(end, covered_from or end) - start
            covered_from = start
    return covered / 1e6
