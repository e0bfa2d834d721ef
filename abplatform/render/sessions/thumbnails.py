"""Lists of sessions, each with a small picture."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from abplatform import clock
from abplatform.analysis.sessions.lanes import overlap_of
from abplatform.analysis.sessions.session import Session
from abplatform.ledger.threads import Aside
from abplatform.render.sessions import shapes, words
from abplatform.render.sessions.shapes import Bar
from abplatform.render.sessions.time_axis import TimeAxis
from abplatform.store.queries.sessions import SessionTotals, VariantSessions

if TYPE_CHECKING:
    from sqlalchemy import Connection

MOST_LANES = 12
_BETWEEN_SUBAGENTS = 15 * clock.SECOND


class Thumbnail(NamedTuple):
    totals: SessionTotals
    context: str  # of the main thread, as `shapes.context_path` gives it
    most_tokens: float
    subagents: list[Bar]
    caption: str


class VariantThumbnails(NamedTuple):
    """The fields of `VariantSessions`."""

    total: int
    subagent_overlap: float | None
    dearest: list[Thumbnail]
    typical: list[Thumbnail]
    delegating: list[Thumbnail]


class FoundThumbnails(NamedTuple):
    total: int
    dearest: list[Thumbnail]


def of_variant(connection: "Connection", found: VariantSessions) -> VariantThumbnails:
    return VariantThumbnails(
        found.total,
        found.subagent_overlap,
        thumbnails(connection, found.dearest),
        thumbnails(connection, found.typical),
        thumbnails(connection, found.delegating, only_subagents=True),
    )


def thumbnails(
    connection: "Connection", sessions: Sequence[SessionTotals], *, only_subagents: bool = False
) -> list[Thumbnail]:
    """Each shows the span of time that its totals cover."""
    loaded = (Session.load(connection, n.user, n.session, n.started_at, n.ended_at + 1) for n in sessions)
    return [_thumbnail(each, totals, only_subagents) for each, totals in zip(loaded, sessions, strict=True)]


def _thumbnail(session: Session, totals: SessionTotals, only_subagents: bool) -> Thumbnail:
    if not len(session.rows):  # deleted since its totals were read
        return Thumbnail(totals, "", 0, [], "")
    calls, stretches = session.calls, session.lanes.subagents
    is_drawn = (calls.aside == Aside.STEP) & ~calls.in_subagent
    if only_subagents and len(stretches.lane):
        axis, is_drawn[:] = TimeAxis(stretches.start, stretches.end, _BETWEEN_SUBAGENTS), False
    else:
        axis = shapes.axis_of(session, session.rows)
    return Thumbnail(
        totals,
        shapes.context_path(session, axis, is_drawn),
        float(calls.context[is_drawn].max(initial=0)),
        shapes.subagent_bars(axis, stretches, MOST_LANES),
        words.how_subagents_ran(overlap_of(session.lanes)),
    )
