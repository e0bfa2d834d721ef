"""The decision to ship, with the verdict that stood when it was taken."""

from datetime import datetime
from typing import NamedTuple

from pydantic import BaseModel

from abplatform.config.fields import PlacedError
from abplatform.config.run import Run
from abplatform.errors import quote


class Standing(NamedTuple):
    verdict: str | None  # None where it could not be computed
    summary: str


class Decision(BaseModel, frozen=True):
    variant: str
    at: datetime
    by: str
    verdict: str | None  # None for a rollback, with no data, or where the analysis failed
    against_verdict: bool
    summary: str  # of how things stood
    reason: str


def is_at_stake(stored: Run, run: Run) -> bool:
    """Whether `run` newly ships a variant that `stored` has tested. Raising `run` does not get round that."""
    name = run.shipped
    if name is None or name == run.plan.control or name not in stored.plan.treatments:
        return False
    lifts_a_stop = stored.number != run.number and name in stored.stops
    return stored.values[name] == run.values[name] and (name != stored.shipped or lifts_a_stop)


def decided(run: Run, standing: Standing | None, *, reason: str, by: str, at: datetime) -> Decision:
    """`standing` is None where nothing was at stake."""
    reason, against = reason or run.plan.conclusion.strip(), bool(standing and standing.verdict != "ship")
    if standing is None:
        is_rollback = run.shipped == run.plan.control
        summary = "The control needs no verdict." if is_rollback else "There was no data, and so no verdict."
    elif standing.verdict is None:
        summary = f"The verdict was unknown: {standing.summary}"
    else:
        summary = f"The verdict was {quote(standing.verdict.replace('_', ' '))}. {standing.summary}"
    if against and not reason:
        raise PlacedError(
            f"ship: {quote(run.shipped)} was not shipped, because shipping against the verdict needs a "
            f"reason. {summary} "
            "To ship it anyway, add a `conclusion` to the file, or run `abplatform apply --reason`.",
            "ship",
        )
    return Decision(
        variant=run.shipped or "",
        at=at,
        by=by,
        verdict=standing.verdict if standing else None,
        against_verdict=against,
        summary=summary,
        reason=reason,
    )
