"""Sessions worth looking into: those of each variant, and the dearest of a period."""

from collections.abc import Sequence
from datetime import date
from heapq import nsmallest
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection

from abplatform.columns import Floats, Ints
from abplatform.config.run import Run
from abplatform.store.db.database import Database
from abplatform.store.events.users import stored_ids
from abplatform.store.queries.usage import span_of
from abplatform.store.totals import measures as m
from abplatform.store.totals.chunks import in_chunks
from abplatform.store.totals.day_units import unit_reader
from abplatform.store.totals.loading import load_totals
from abplatform.store.totals.unit_totals import Totals
from abplatform.store.totals.versions import all_users
from abplatform.store.totals.windows import FOREVER, Selection, Window, WindowReader

EXAMPLES = 4  # of typical sessions, and of those with sub-agents
_SUBAGENT_SECONDS = m.measure("sum", "seconds", type="tool_call", kind="subagent")
_COUNTS = (m.FIRST_TIME, m.LAST_TIME, m.CALLS.stored(), m.TOOL_CALLS, m.TASKS, m.UNPRICED_ROWS)
_MEASURES = (m.CREDITS, *_COUNTS, _SUBAGENT_SECONDS)


class SessionTotals(NamedTuple):
    user: str
    session: str
    credits: float | None  # None if no call has a known cost
    started_at: int
    ended_at: int
    model_calls: int
    tool_calls: int
    tasks: int
    unpriced_calls: int
    subagent_seconds: float


class VariantSessions(NamedTuple):
    total: int
    subagent_overlap: float | None  # the metric of that name
    dearest: list[SessionTotals]
    typical: list[SessionTotals]  # nearest to the median cost
    delegating: list[SessionTotals]  # chosen by their sub-agents' time, which overlap does not change


class FoundSessions(NamedTuple):
    total: int
    dearest: list[SessionTotals]


def variant_sessions(database: Database, run: Run, count: int) -> dict[str, VariantSessions]:
    """With each variant's `count` dearest. Only what the experiment counts is counted."""
    return {variant: _of_variant(database, run, variant, count) for variant in run.plan.variants}


def _of_variant(database: Database, run: Run, variant: str, count: int) -> VariantSessions:
    totals = load_totals(database, run, cutoff := run.cutoff(variant))
    is_own = totals.variant == list(run.plan.variants).index(variant)
    unit, costs = (each[is_own[totals.session_credits.unit]] for each in totals.session_credits)
    priced = costs[costs > 0]
    median = float(np.median(priced)) if len(priced) else 0.0
    delegated = totals.per_unit(_SUBAGENT_SECONDS) * is_own
    owners = {
        *unit[_largest(costs, count)],
        *unit[_largest(-abs(costs - median), EXAMPLES)],
        *(n for n in _largest(delegated, 3 * EXAMPLES) if delegated[n]),
    }
    windows = [
        Window(*totals.units[int(n)], max(int(totals.counts_from[n]), run.reads_from), cutoff or FOREVER)
        for n in owners
    ]
    with database.read() as connection:
        users = sorted({window.user for window in windows})
        read, _ = unit_reader(connection, run, users, cutoff or FOREVER, Selection.of(run))
        found = sorted(_sessions(read(windows, _MEASURES), windows), key=_dearest_first)
    typical = nsmallest(EXAMPLES, found, key=lambda each: abs((each.credits or 0) - median))
    delegating = nsmallest(EXAMPLES, found, key=lambda each: -each.subagent_seconds)
    return VariantSessions(
        total=len(costs),
        subagent_overlap=_overlap(totals, np.flatnonzero(is_own)),
        dearest=found[:count],
        typical=sorted(typical, key=_dearest_first) if len(costs) > count else [],
        delegating=[each for each in delegating if each.subagent_seconds],
    )


def period_sessions(
    connection: Connection, since: date | None, until: date | None, *, search: str, count: int
) -> FoundSessions:
    """Counted within these days. `search` is a user, or else a part of a user's or a session's id."""
    span, users = span_of(connection, since, until), all_users(connection)
    named = sorted(stored_ids(connection, [search]).intersection(users)) if search else []
    part = "" if named else search.lower()

    def dearest_of(connection: Connection, users: Sequence[str]) -> FoundSessions:
        windows = [Window(user, "", *span) for user in users]
        found = [
            each
            for each in _sessions(WindowReader(connection, windows, _MEASURES), windows)
            if part in each.session.lower() or part in each.user.lower()
        ]
        return FoundSessions(len(found), nsmallest(count, found, key=_dearest_first))

    chunks = in_chunks(named or users, dearest_of, connection)
    dearest = nsmallest(count, (each for chunk in chunks for each in chunk.dearest), key=_dearest_first)
    return FoundSessions(sum(chunk.total for chunk in chunks), dearest)


def _sessions(reader: WindowReader, windows: Sequence[Window]) -> list[SessionTotals]:
    found = reader.sums(("session",), _MEASURES)
    known = found.values.get(m.CREDITS, np.full(len(found.owner), np.nan))
    columns = (
        [windows[n].user for n in found.owner.tolist()],
        found.label("session").decoded(),
        np.where(np.isnan(known), None, known.round(9)).tolist(),  # type: ignore[call-overload]
        *(found.amounts(each).astype(np.int64).tolist() for each in _COUNTS),
        found.amounts(_SUBAGENT_SECONDS).round(3).tolist(),
    )
    return [each for each in map(SessionTotals, *columns) if each.session]


def _overlap(totals: Totals, units: Ints) -> float | None:
    ratio = totals.ratios["subagent_overlap"]
    worked, passed = (totals.per_unit(each)[units].sum() for each in (ratio.numerator, ratio.denominator))
    return float(worked / passed) if passed else None


def _largest(values: Floats, count: int) -> Ints:
    return np.argsort(-values, kind="stable")[:count]


def _dearest_first(each: SessionTotals) -> tuple[float, int, str, str]:
    return -(each.credits or 0), each.started_at, each.user, each.session
