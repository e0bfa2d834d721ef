"""When each variant was shipped and pulled back. A run itself keeps only what is shipped now."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from sqlalchemy import Connection, insert, select

from abplatform.config.decision import Decision
from abplatform.config.run import Run
from abplatform.store.db.schema.runs import decisions, shipping_edits


class Shipment(NamedTuple):
    """A time in which everybody who was targeted had a treatment."""

    run: Run
    variant: str
    since: int
    until: int | None
    against_verdict: bool = False
    retargeted: bool = False  # the targeting was edited when it shipped, or later
    is_default: bool = False  # it became the control of a later run, which held-out users get too


class _Edit(NamedTuple):
    at: int
    shipped: str | None
    retargeted: bool


def note_shipping(connection: Connection, before: Run | None, run: Run, *, now: int) -> None:
    """`before` is the same run before the edit, or None if it is new."""
    retargeted = bool(before and before.plan.targeting != run.plan.targeting)
    if run.shipped != (before.shipped if before else None) or (retargeted and run.shipped):
        edit = _Edit(now, run.shipped, retargeted)._asdict()
        connection.execute(insert(shipping_edits).values(experiment=run.key, run=run.number, **edit))


def shipments(connection: Connection, experiments: Mapping[str, Sequence[Run]]) -> list[Shipment]:
    """The oldest first."""
    rows = connection.execute(select(decisions.c.experiment, decisions.c.run, decisions.c.record))
    decided = {(key, number): Decision.model_validate_json(record) for key, number, record in rows}
    edits: dict[tuple[str, int], list[_Edit]] = {}
    for row in connection.execute(select(shipping_edits).order_by(shipping_edits.c.id)):
        edits.setdefault((row.experiment, row.run), []).append(_Edit(row.at, row.shipped, row.retargeted))
    found: list[Shipment] = []
    for key, runs in experiments.items():
        for n, run in enumerate(runs):
            place = key, run.number
            found += _of_run(run, edits.get(place, []), decided.get(place), runs[n + 1 :])
    return sorted(found, key=lambda each: (each.since, each.run.key))


def _of_run(
    run: Run, edits: list[_Edit], decision: Decision | None, later: Sequence[Run]
) -> Iterator[Shipment]:
    turns = [(next(same).at, name) for name, same in groupby(edits, attrgetter("shipped"))]
    retargeted_at = [edit.at for edit in edits if edit.retargeted]
    replaced_at = later[0].created_at if later else None
    for (since, name), until in zip(turns, [*(at for at, _ in turns[1:]), replaced_at], strict=False):
        if name is None or name not in run.plan.treatments or run.plan.is_same_as_control(name):
            continue
        if (stop := run.stops.get(name)) and (until is None or stop.at < until):
            until = max(stop.at, since)
        against = bool(decision and decision.variant == name and decision.against_verdict)
        retargeted = any(since <= at and (until is None or at < until) for at in retargeted_at)
        yield (shipment := Shipment(run, name, since, until, against, retargeted))
        if later and until == replaced_at:
            yield from _as_the_default(shipment, later)


def _as_the_default(shipment: Shipment, later: Sequence[Run]) -> Iterator[Shipment]:
    value = shipment.run.values[shipment.variant]
    dropped = next((run for run in later if run.values[run.plan.control] != value), None)
    if dropped is not later[0]:
        until = dropped.created_at if dropped else None
        yield shipment._replace(since=later[0].created_at, until=until, is_default=True)
