"""One experiment on the team, from its first look to its planned end, in a cheap way and in the full way."""

import json
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from abplatform import clock
from abplatform.analysis.analyse import analyse
from abplatform.analysis.comparison import Comparison, primaries_shown_better
from abplatform.analysis.decide.verdict import decide
from abplatform.analysis.explained import Check
from abplatform.analysis.health import check_health
from abplatform.analysis.snapshot import Snapshot
from abplatform.config.exclusion import Exclusion
from abplatform.config.run import Run
from abplatform.monitor.kill_switch import check_run
from abplatform.stats.sequential import Ints, Mask
from abplatform.store.events.ingest import ingest
from abplatform.store.totals.loading import load_totals
from abplatform.store.totals.unit_totals import Totals
from benchmarks.drawn_totals import drawn
from benchmarks.messy_team.team import (
    CONTROL,
    DAYS,
    KEY,
    OUTAGE_DAY,
    START,
    Arm,
    Delivery,
    SimulatedTeam,
    date,
    user_id,
)
from benchmarks.workspace import Workspace, workspace

# The first noon, when much work is in progress, and then the ends of days.
LOOKS = [START + int(day * clock.DAY) for day in (0.5, 1, 2, 4, 7, 8, 9, 10, 11, 12, DAYS)]


class Outcome(NamedTuple):
    first_ship: int | None  # the number of the look
    stop: int | None
    last_reasons: str | None  # if the verdict at the planned end is `ship`


class Rates(NamedTuple):
    ships_at_some_look: float
    ships_at_the_end: float
    stopped: float

    @classmethod
    def of(cls, outcomes: Sequence[Outcome]) -> "Rates":
        counted = [(each.first_ship, each.last_reasons, each.stop) for each in outcomes]
        return cls(*np.mean([[part is not None for part in each] for each in counted], axis=0).tolist())


class Stored(NamedTuple):
    """A team's totals at each look, with every member in every arm."""

    team: SimulatedTeam
    run: Run
    totals: list[Totals]
    members: list[Ints]  # for each look, the number of the member that each unit is a copy of


def store(team: SimulatedTeam, arms: Sequence[Arm]) -> dict[bool, Stored]:
    """By whether the file excludes the bots and the outage."""
    numbers = {user_id(member, arm): n for n, member in enumerate(team.members) for arm in arms}
    with workspace() as space:
        run = _define(space, team, arms, excludes=False)
        excluding = replace(run, plan=run.plan.model_copy(update={"exclude": _exclusion(team, arms)}))
        runs = {False: run, True: excluding} if team.is_messy else {False: run}
        stored = {excludes: Stored(team, each, [], []) for excludes, each in runs.items()}
        for now in _deliver(space, team.deliveries(dict.fromkeys(team.members, arms))):
            for each in stored.values():
                each.totals.append(totals := load_totals(space.database, each.run, run.cutoff(), now=now))
                each.members.append(np.array([numbers[unit.user] for unit in totals.units]))
    return stored


def from_totals(stored: Stored, arm: Arm, seed: int) -> Outcome:
    """Keep one copy of each member, and repeat only the statistics."""
    plan, in_variant = stored.run.plan, _in_variant(stored.team, seed)
    variants = {name: plan.variants[name] for name in (CONTROL.name, arm.name)}
    run = replace(stored.run, plan=plan.model_copy(update={"variants": variants}))
    assigned, first_ship = in_variant * list(plan.variants).index(arm.name), None
    for look, (now, totals, members) in enumerate(zip(LOOKS, stored.totals, stored.members, strict=True)):
        kept = drawn(totals, np.where(totals.variant == assigned[members], in_variant[members], -1))
        comparison = Comparison(Snapshot(run, kept, run.cutoff(), now=now), arm.name)
        if not comparison.has_ended and comparison.harms:
            return Outcome(first_ship, look, None)
        # Most of the time would go into verdicts that cannot change the outcome.
        if (first_ship is None or comparison.has_ended) and primaries_shown_better([comparison]):
            found = decide(comparison, check_health(comparison.snapshot), is_better=True)
            if found.verdict == "ship":
                first_ship = look if first_ship is None else first_ship
                if comparison.has_ended:
                    return Outcome(first_ship, None, _reasons(found.checklist))
    return Outcome(first_ship, None, None)


def from_events(team: SimulatedTeam, arm: Arm, seed: int, *, excludes: bool) -> Outcome:
    """The same run in a database of its own, with the kill switch's check and the results at every look."""
    draws, first_ship = zip(team.members, _in_variant(team, seed), strict=True), None
    deliveries = team.deliveries({member: [arm if gets_it else CONTROL] for member, gets_it in draws})
    with workspace() as space:
        run = _define(space, team, [CONTROL, arm], excludes=excludes)
        for look, now in enumerate(_deliver(space, deliveries)):
            findings = check_run(space.database, run, now=now) if run.state(now) == "running" else []
            if any(finding.kind == "stopped" for finding in findings):
                return Outcome(first_ship, look, None)
            result = analyse(space.database, run, now=now).treatments[arm.name]
            if result.verdict == "ship" and first_ship is None:
                first_ship = look
    return Outcome(first_ship, None, _reasons(result.checklist) if result.verdict == "ship" else None)


def _reasons(checklist: Sequence[Check]) -> str:
    return " ".join(check.text for check in checklist)


def _in_variant(team: SimulatedTeam, seed: int) -> Mask:
    return np.random.default_rng(seed).random(len(team.members)) < 0.5


def _exclusion(team: SimulatedTeam, arms: Sequence[Arm]) -> Exclusion:
    bots = [user_id(bot, arm) for bot in team.bots for arm in arms]
    return Exclusion.model_validate({"users": bots, "days": [date(OUTAGE_DAY)]})


def _define(space: Workspace, team: SimulatedTeam, arms: Sequence[Arm], *, excludes: bool) -> Run:
    (space.folder / "prices.yaml").write_text(team.price_file, encoding="utf-8")
    plan = {
        "start": date(0),
        "end": date(DAYS),
        "assignment": "external",
        "variants": [arm.name for arm in arms],
        "primary": "credits_per_user_day",
        "guardrails": team.guardrails,
        "exclude": _exclusion(team, arms).model_dump(mode="json") if excludes else {},
    }
    return space.define(KEY, json.dumps(plan))


def _deliver(space: Workspace, deliveries: Sequence[Delivery]) -> Iterator[int]:
    """Yields the time of each look, once all that had arrived by then is stored."""
    ends = [START, *LOOKS]
    for batch, group in groupby(deliveries, key=lambda each: bisect_right(ends, each.arrives_at)):
        if batch == len(ends):
            return
        events = [each.event for each in group]
        if rejected := ingest(space.database, events, now=ends[batch], assigned_here=True):
            raise rejected[0].error
        if batch:
            yield ends[batch]
