"""A session's cost by cause, and its events."""

import math
from typing import NamedTuple

import numpy as np

from abplatform.analysis.sessions.session import Incident, Session
from abplatform.columns import Ints
from abplatform.events import CREDITS_PER_DOLLAR
from abplatform.ledger.causes import PARTS, Sums, credits_of
from abplatform.render.sessions import words
from abplatform.render.spend import waste


class CostRow(NamedTuple):
    part: str
    credits: float
    details: list[tuple[str, float]]  # titles and credits, the dearest first


class EventRow(NamedTuple):
    time: int
    lane: str
    type: str
    subject: str
    incidents: list[Incident]
    lasted: str
    figures: list[str]  # of a model call: its cost, and its input, cache-read, cache-write and output tokens


def cost_rows(sums: Sums) -> list[CostRow]:
    def details_of(part: str) -> list[tuple[str, float]]:
        own = {cause.detail: each.credits for cause, each in sums.items() if cause.part == part}
        dearest = [] if list(own) == [""] else sorted(own, key=lambda detail: -own[detail])
        return [(waste.detail_title(part, detail), own[detail]) for detail in dearest if own[detail]]

    rows = (CostRow(part, credits_of(sums, part), details_of(part)) for part in PARTS)
    return sorted((row for row in rows if row.credits), key=lambda row: -row.credits)


def event_rows(session: Session, rows: Ints) -> list[EventRow]:
    events, credits = session.events, np.full(len(session.events), np.nan)
    credits[session.calls.row] = session.calls.credits
    incidents = {kind: set(np.intersect1d(found, rows).tolist()) for kind, found in session.incidents.items()}
    tokens = [events.number(f"{kind}_tokens") for kind in ("input", "cache_read", "cache_write", "output")]

    def event_row(row: int) -> EventRow:
        event_type, subject = words.text_at(events, "type", row), words.subject(events, row)
        value, lasted = (events.number(name)[row] for name in ("value", "duration_ms"))
        figures = ["" if math.isnan(each[row]) else f"{each[row]:,.0f}" for each in tokens]
        dollars = credits[row] / CREDITS_PER_DOLLAR
        is_refused = row in incidents["failure"] and not any(figures)
        figures.insert(0, ("" if is_refused else "unknown") if math.isnan(dollars) else f"${dollars:,.4f}")
        title = event_type.replace("_", " ")
        return EventRow(
            time=int(session.time[row]),
            lane=words.lane_name(session.lanes.lane[row]),
            type=title.capitalize(),
            subject=subject * (subject != title) + ("" if math.isnan(value) else f" = {value:g}"),
            incidents=[kind for kind, found in incidents.items() if row in found],
            lasted="" if math.isnan(lasted) else words.span(lasted * 1000),
            figures=figures if event_type == "model_call" else [],
        )

    return list(map(event_row, rows.tolist()))
