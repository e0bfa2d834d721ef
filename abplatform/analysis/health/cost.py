"""Whether all cost is priced and counted, and whose it is."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from abplatform.analysis.results import Health
from abplatform.analysis.snapshot import MAX_UNPRICED_SHARE, Snapshot
from abplatform.analysis.wording import in_sentence, listed, percent
from abplatform.stats.ratio import arms_differ
from abplatform.store.totals.measures import (
    CREDITS,
    HIDDEN_COMPACTIONS,
    INCOMPLETE_CREDITS,
    TASKS,
    UNITS,
    UNPRICED_ROWS,
    WITH_INPUT,
    WITH_OUTPUT,
    Measure,
)

MAX_SESSIONLESS_SHARE = 0.01
UNCOUNTED_COST_ALPHA = 0.01
COMPACTIONS_ALPHA = 0.05
DOMINANT_SHARE = 1 / 3
DOMINANT_AMONG_USERS = 50  # among fewer, a third is nothing unusual


def unpriced_calls(snapshot: Snapshot, arms: list[str]) -> Health:
    unpriced = {name: int(count) for name in arms if (count := snapshot.total(UNPRICED_ROWS, name))}
    if not unpriced:
        return Health(check="unpriced_calls", ok=True, message="Every model call has a cost.")
    seen = listed(
        f"{n:,} in {name} ({percent(snapshot.unpriced_share(name))})" for name, n in unpriced.items()
    )
    ok = all(snapshot.unpriced_share(name) <= MAX_UNPRICED_SHARE for name in unpriced)
    weakened = "The more there are, the less the kill switch can see of a rise in cost."
    meaning = (
        "Cost leaves them out."
        if ok
        else f"That is over 1% of an arm's calls, so its cost is unknown. {weakened}"
    )
    return Health(
        check="unpriced_calls",
        ok=ok,
        message=f"Calls with no known price: {seen}. {meaning} "
        "`abplatform usage --by model` names the models to add to prices.yaml.",
        consequence=None if ok else "blocks_ship",
    )


def uncounted_cost(snapshot: Snapshot, arms: list[str]) -> Health:
    """Cost that a metric cannot see must not pass for a saving."""
    run = snapshot.run
    problems = []
    if (share := snapshot.totals.sessionless_share) > MAX_SESSIONLESS_SHARE:
        problems.append(f"{percent(share)} of these users' cost names no session, so no arm counts it.")
    parts = [("The share of calls that report their output tokens", WITH_OUTPUT, WITH_INPUT)]
    for metric in dict.fromkeys((run.plan.primary, *snapshot.margins)):
        counted, _, unreported = snapshot.totals.ratios[metric]
        if counted.field == "credits" and not (counted.where or unreported):
            parts.append((f"The share of cost that counts in {in_sentence(run, metric)}", counted, CREDITS))
    for what, part, whole in parts:
        if any(_share_differs(snapshot, part, whole, arm) for arm in arms[1:]):
            shares = (
                f"{percent(snapshot.total(part, a) / (snapshot.total(whole, a) or 1))} in {a}" for a in arms
            )
            problems.append(f"{what} differs: {listed(shares)}.")
    if not problems:
        return Health(check="uncounted_cost", ok=True, message="No arm has cost that the metrics miss.")
    message = f"{' '.join(problems)} Send every call with its session, its client and all its tokens."
    return Health(check="uncounted_cost", ok=False, message=message, consequence="blocks_ship")


def incomplete_cost(snapshot: Snapshot, arms: list[str]) -> Iterator[Health]:
    """Only where an agent's transcripts or telemetry leave out calls."""
    problems = []
    if credits := sum(snapshot.total(INCOMPLETE_CREDITS, arm) for arm in arms):
        share = percent(credits / sum(snapshot.total(CREDITS, arm) for arm in arms))
        problems.append(
            f"{share} of it is known only from transcripts. They leave out the calls that write titles, "
            "and those of Claude Code and Gemini CLI omit compactions too. Turn on the agents' telemetry."
        )
    counts = {arm: round(snapshot.total(HIDDEN_COMPACTIONS, arm)) for arm in arms}
    if any(counts.values()):
        seen = listed(f"{count:,} in {arm}" for arm, count in counts.items())
        advice = "" if credits else " Copilot CLI reports those calls only through `abplatform sync`."
        problems.append(f"Compactions whose cost is missing: {seen}.{advice}")
    samples = (snapshot.sample_of(HIDDEN_COMPACTIONS, x, arm) for arm in arms[1:] for x in (UNITS, TASKS))
    if differ := any(counts.values()) and any(
        s.x.any() and arms_differ(s, COMPACTIONS_ALPHA) for s in samples
    ):
        problems.append("One arm has more of them, so their costs cannot be compared.")
    if problems:
        message = f"Cost is incomplete. {' '.join(problems)}"
        consequence: Literal["blocks_ship"] | None = "blocks_ship" if differ else None
        yield Health(check="incomplete_cost", ok=False, message=message, consequence=consequence)


def _share_differs(snapshot: Snapshot, part: Measure, whole: Measure, variant: str) -> bool:
    return part != whole and arms_differ(snapshot.sample_of(part, whole, variant), UNCOUNTED_COST_ALPHA)


def dominant_user(snapshot: Snapshot, arms: list[str]) -> Health:
    """The intervals allow for it, so it blocks nothing. It is often a script or a shared id."""
    run, totals = snapshot.run, snapshot.totals
    for metric in dict.fromkeys((run.plan.primary, *snapshot.margins)):
        if totals.ratios[metric].unreported:
            continue
        for arm in arms:
            sizes = np.abs(totals.per_unit(totals.ratios[metric].numerator))
            by_user = np.bincount(totals.user, sizes * snapshot.arm(arm))
            if (
                np.count_nonzero(by_user) >= DOMINANT_AMONG_USERS
                and (share := by_user.max() / by_user.sum()) > DOMINANT_SHARE
            ):
                message = (
                    f"One user is {percent(share)} of the total behind {in_sentence(run, metric)} in {arm}, "
                    "so its value says little about the others. "
                    "`abplatform usage --by user` helps to find a script or a shared id."
                )
                return Health(check="dominant_user", ok=False, message=message)
    return Health(check="dominant_user", ok=True, message="No one user dominates a total.")
