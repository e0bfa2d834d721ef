"""A session's figures and events in words."""

from typing import NamedTuple

from abplatform import clock
from abplatform.analysis.sessions.lanes import MAIN_LANE, Overlap
from abplatform.analysis.sessions.session import Incident
from abplatform.analysis.wording import counted, dollars_and_cents
from abplatform.ledger.table import EventTable

_UNITS = (("d", clock.DAY), ("h", clock.HOUR), ("min", clock.MINUTE), ("s", clock.SECOND))


class IncidentWords(NamedTuple):
    title: str
    meaning: str


INCIDENTS: dict[Incident, IncidentWords] = {
    "compaction": IncidentWords("Compaction", "The context was replaced by a summary"),
    "lost_cache": IncidentWords("Lost cache", "A call paid again for tokens that the cache had lost"),
    "recovery": IncidentWords("Recovery", "The agent read, ran or searched for something again"),
    "interrupt": IncidentWords("Interrupt", "The user stopped the agent"),
    "failure": IncidentWords("Failure", "A model call, a tool call or a task failed"),
}


def cost(credits: float | None, unpriced_calls: int) -> str:
    if credits is None or (unpriced_calls and not credits):
        return "unknown"
    return "at least " * bool(unpriced_calls) + dollars_and_cents(credits)


def span(microseconds: float) -> str:
    """In its two largest units."""
    if microseconds < 10 * clock.SECOND:
        return f"{round(microseconds / clock.SECOND, 2):g} s"
    if microseconds >= 10 * clock.MINUTE:
        microseconds -= microseconds % clock.MINUTE
    place = next(n for n, (_, size) in enumerate(_UNITS) if microseconds >= size)
    parts = []
    for name, size in _UNITS[place : place + 2]:
        count, microseconds = divmod(microseconds, size)
        if count:
            parts.append(f"{count:,.0f} {name}")
    return " ".join(parts)


def short_count(count: float) -> str:
    return f"{count / 1e6:,g}M" if count >= 1e6 else f"{count / 1000:g}k" if count >= 1000 else f"{count:g}"


def tokens(count: int | None) -> str:
    if count is None:
        return "unknown"
    return f"{count:,}" if count < 1e7 else short_count(round(count, -5 if count < 1e9 else -6))


def how_subagents_ran(overlap: Overlap) -> str:
    subagents = counted(overlap.subagents, "sub-agent")
    if overlap.subagents < 2:
        return f"{subagents} ran" if overlap.subagents else ""
    if overlap.most_at_once == 1:
        return f"{subagents} ran in turn"
    if overlap.most_at_once == overlap.subagents:
        return f"{subagents} ran together"
    if not overlap.alone:
        return f"{subagents} ran together, up to {overlap.most_at_once:,} at once"
    return f"{subagents}: {overlap.subagents - overlap.alone:,} ran together and {overlap.alone:,} alone"


def lane_name(lane: int) -> str:
    return "Main thread" if lane == MAIN_LANE else f"Sub-agent {lane:,}"


def subject(events: EventTable, row: int) -> str:
    """The model, tool or signal that an event is about, or else its type."""
    model, name, kind = (text_at(events, field, row) for field in ("model", "name", "type"))
    return ", ".join(filter(None, (model, name))) or kind.replace("_", " ")


def text_at(events: EventTable, field: str, row: int) -> str:
    column = events.texts.get(field)
    return (column and column.names[column.codes[row]]) or ""
