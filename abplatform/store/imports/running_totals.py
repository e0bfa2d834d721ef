"""Files in which each row gives what its session has used so far."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from sqlalchemy import select

from abplatform import clock
from abplatform.errors import InputError, quote
from abplatform.events import TOKEN_FIELDS
from abplatform.store.db.database import Database
from abplatform.store.db.dialects import all_rows, is_among
from abplatform.store.db.schema.events import events as stored
from abplatform.telemetry.tables.arrays import Mask, Shelf, grouped_by, joined, where, with_column
from abplatform.telemetry.tables.ids import identified
from abplatform.telemetry.tables.reading import Reading, credits_of
from abplatform.telemetry.tables.spool import Chunk

_AMOUNTS = ("credits", *TOKEN_FIELDS)
_SAYS_TOTAL = re.compile(r"total|cumul|running|so.?far|to.?date", re.IGNORECASE)


def ask_if_running_totals(reading: Reading, chunks: list[Chunk]) -> None:
    """A call's own cost can rise as its context grows, so the column's name must suggest it too."""
    names = {field: name for field, name in reading.columns.items() if field in _AMOUNTS}
    field = next((field for field in _AMOUNTS if field in names), None)
    if field is None or not _SAYS_TOTAL.search(names[field]) or "session" not in reading.columns:
        return
    rises = 0
    for events in filter(None, (chunk.events(["user", "session", "time", field]) for chunk in chunks)):
        if {"session", field} <= set(events.column_names):
            rows = _in_order(events.drop_null())
            steps = np.diff(rows[field].to_numpy())[~_starts(rows)[1:]]
            if (steps < 0).any():
                return
            rises += (steps > 0).sum()
    if rises:
        raise InputError(
            f"{reading.table.path}: {quote(names[field])} never falls within a session, so it may be what "
            "the session has used so far. Nothing was stored. If it is, pass --running-total. If each row "
            "is one call's usage, pass --no-running-total."
        )


def as_steps(database: Database, reading: Reading, chunks: list[Chunk], *, replace: bool) -> list[Chunk]:
    """Each model call gets what its row adds. The chunks must hold whole users."""
    shelf, done = Shelf(), []
    for chunk in chunks:
        if events := chunk.events():
            # An id is made from the row as it stands, so it is the same wherever an export begins.
            events = identified(events)
            is_call = where(pc.equal(events["type"], "model_call"))
            if is_call.any():
                steps = _steps(database, reading.table.path, events.filter(is_call), replace=replace)
                reading.reported_credits -= credits_of(events.filter(is_call)) - credits_of(steps)
                events = joined([steps, events.filter(~is_call)])
            chunk = chunk._replace(event_pieces=[shelf.put(events)])
        done.append(chunk)
    return done


def _steps(database: Database, path: Path, calls: pa.Table, *, replace: bool) -> pa.Table:
    if "session" not in calls.column_names or calls["session"].null_count:
        raise InputError(f"{path}: --running-total needs a session and a time of day in every row.")
    calls = _in_order(calls)
    last_copies = len(calls) - 1 - grouped_by(calls[::-1], ("user", "id")).firsts
    calls = calls.take(np.sort(last_copies))
    session_of = np.cumsum(_starts(calls)) - 1
    before = _stored_before(database, path, calls, replace=replace)
    for name in (name for name in _AMOUNTS if name in calls.column_names):
        known = np.flatnonzero(where(calls[name].is_valid()))
        totals, sessions = calls[name].take(known).to_numpy(), session_of[known]
        is_first = np.diff(sessions, prepend=-1) > 0
        previous = np.where(is_first, before[sessions, _AMOUNTS.index(name)], np.roll(totals, 1))
        if len(falls := np.flatnonzero(totals < previous * (1 - 1e-9))):
            call = calls.slice(known[falls[0]], 1).to_pylist()[0]
            raise InputError(
                f"{path}: {name} falls from {previous[falls[0]]:g} to {call[name]:g} in the session "
                f"{quote(call['session'])} at {clock.describe(call['time'])}, so it is not a running "
                "total. Nothing was stored. If each row is one call's usage, pass --no-running-total instead."
            )
        steps = np.full(len(calls), np.nan)
        steps[known] = np.maximum(totals - previous, 0).round(9)
        column = pa.array(steps, mask=np.isnan(steps)).cast(calls[name].type)
        calls = with_column(calls, name, column)
    return calls


def _stored_before(database: Database, path: Path, calls: pa.Table, *, replace: bool) -> NDArray[np.float64]:
    """What earlier files stored of each session, before its first row in this one."""
    starts = np.flatnonzero(_starts(calls))
    query = select(*(stored.c[name] for name in ("user", "session", "time", *_AMOUNTS))).where(
        stored.c.type == "model_call", stored.c.source.is_not(None)
    )
    found = defaultdict[tuple[str, str], list[list[Any]]](list)
    with database.read() as connection:
        for name in ("user", "session"):
            query = query.where(is_among(connection, stored.c[name], calls[name].unique().to_pylist()))
        for user, session, *rest in all_rows(connection, query):
            found[user, session].append(rest)
    before = np.zeros((len(starts), len(_AMOUNTS)))
    sessions = zip(*(calls[name].take(starts).to_pylist() for name in ("user", "session")), strict=True)
    for n, (key, own) in enumerate(
        zip(sessions, np.split(calls["time"].to_numpy(), starts[1:]), strict=True)
    ):
        if not (rows := found.get(key)):
            continue
        times = np.array([row[0] for row in rows])
        if not replace and (np.setdiff1d(own, times) < times.max()).any():
            raise InputError(
                f"{path}: a later part of the session {quote(key[1])} was imported first, and its total "
                "already includes these rows. Nothing was stored. Join the two files into one, and import "
                "that with --replace."
            )
        before[n] = np.nansum(np.array(rows, float)[times < own[0], 1:], axis=0)
    return before


def _in_order(rows: pa.Table) -> pa.Table:
    names = (name for name in ("user", "session", "time", *_AMOUNTS) if name in rows.column_names)
    return rows.sort_by([(name, "ascending") for name in names])


def _starts(rows: pa.Table) -> Mask:
    return np.diff(grouped_by(rows, ("user", "session")).of_row, prepend=-1) > 0
