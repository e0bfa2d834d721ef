"""When each variant was shipped and pulled back, from the history. A run keeps only its last decision."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, get_args

from sqlalchemy import Connection, select

from abplatform.config.decision import Decision
from abplatform.config.run import Run, State
from abplatform.store.db.schema.runs import decisions, history

_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*"')  # values that people wrote, which could say anything
_OUTCOME = re.compile(rf"(?:changed (?P<edits>.*?)|run \d+ added) \((?P<state>{'|'.join(get_args(State))})\)")
_SHIP = re.compile(r"(?:^|, )ship to (.*?)(?:, metric definitions)?(?:, enrolment)?$")
_TARGETING = re.compile(r"(?:^|, )targeting\b")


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
    message: str


def shipments(connection: Connection, experiments: Mapping[str, Sequence[Run]]) -> list[Shipment]:
    """The oldest first."""
    rows = connection.execute(select(decisions.c.experiment, decisions.c.run, decisions.c.record))
    decided = {(key, number): Decision.model_validate_json(record) for key, number, record in rows}
    edits: dict[tuple[str, int], list[_Edit]] = {}
    query = select(history.c.experiment, history.c.run, history.c.at, history.c.message)
    for key, number, *edit in connection.execute(query.filter_by(kind="applied").order_by(history.c.id)):
        edits.setdefault((key, number), []).append(_Edit(*edit))
    found: list[Shipment] = []
    for key, runs in experiments.items():
        for n, run in enumerate(runs):
            if (decision := decided.get((key, run.number))) or run.shipped:
                found += _of_run(run, edits.get((key, run.number), []), decision, runs[n + 1 :])
    return sorted(found, key=lambda each: (each.since, each.run.key))


def _of_run(
    run: Run, edits: list[_Edit], decision: Decision | None, later: Sequence[Run]
) -> Iterator[Shipment]:
    turns: list[tuple[int, str | None]] = []  # what was shipped from when
    retargeted_at = []
    for at, message in edits:
        if message.startswith("pruned"):
            turns.append((at, None))
        elif outcome := _OUTCOME.match(_QUOTED.sub("", message)):
            retargeted_at += [at] * bool(_TARGETING.search(outcome["edits"] or ""))
            if ship := _SHIP.search(outcome["edits"] or ""):
                turns.append((at, ship[1]))
            elif outcome["state"] == "shipped" and not outcome["edits"]:
                turns.append((at, ""))
    if turns and turns[0][1] == "":  # the run was added with `ship`, and that entry names no variant
        is_replaced = any(name in run.plan.variants for _, name in turns[1:])
        others = [name for name in run.plan.treatments if is_replaced and name != turns[1][1]]
        named = decision.variant if decision and not is_replaced else others[0] if len(others) == 1 else None
        turns[0] = turns[0][0], named
    if run.shipped and (not turns or turns[-1][1] != run.shipped):
        turns.append((turns[-1][0] if turns else run.closed_at or 0, run.shipped))
    replaced_at = later[0].created_at if later else None
    for (since, name), until in zip(turns, [*(at for at, _ in turns[1:]), replaced_at], strict=False):
        if name not in run.plan.treatments or run.plan.is_same_as_control(name):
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
