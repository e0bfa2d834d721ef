"""What to do about a verdict."""

import json
import math
import re
import shlex
from collections.abc import Sequence
from dataclasses import replace

from abplatform import clock
from abplatform.analysis.comparison import Comparison
from abplatform.analysis.decide.duration import Wait
from abplatform.analysis.decide.settling import Settling
from abplatform.analysis.explained import Check, Outline
from abplatform.analysis.wording import counted, listed
from abplatform.config.run import Run

FIX_HEALTH = "Fix the fault that the failing health check describes. Waiting will not clear it."
IN_A_HARMED_HOLDOUT = "Look through the changes that were shipped or tested meanwhile for the harmful one."
CHECK_TELEMETRY = "Check that the variant's model calls arrive, each with its model and its cost."
_PLAIN_IN_YAML = re.compile(r"(?!(?i:true|false|yes|no|on|off|null)$)[A-Za-z][\w.-]*")


def to_ship(comparison: Comparison, headline: str, checks: Sequence[Check]) -> Outline:
    name = comparison.variant
    line = f"ship: {name if _PLAIN_IN_YAML.fullmatch(name) else json.dumps(name, ensure_ascii=False)}"
    next_step = f"To give it to everybody, add `{line}` to the experiment's file."
    return Outline("ship", headline, checks, next_step, line_to_add=line)


def after_harm(comparison: Comparison) -> str:
    run, name = comparison.run, comparison.variant
    if comparison.has_ended or name in run.stops:
        return (
            "Keep the control, or fix the variant and raise `run` in the experiment's file to test it again."
        )
    return stop_it(run, name)


def stop_it(run: Run, variant: str) -> str:
    command = f"abplatform stop {run.key} --variant {shlex.quote(variant)} --reason TEXT"
    return f"Its users still get it, so stop it on the experiment's page or with `{command}`."


def while_open(comparison: Comparison, settling: Settling | None, wait: Wait | None) -> str:
    run, now = comparison.run, comparison.snapshot.now
    leave_it = "Expect no answer from this holdout" if run.plan.holdout else "Keep the control"
    if settling and settling.is_ruled_out:
        leave_it = "Look for changes that save more" if run.plan.holdout else leave_it
        return f"{leave_it}, since {settling.clause}."
    days, why = (settling.days, f": {settling.clause}") if settling else (None, "")
    if days == math.inf:
        way_out = ", though `unit: day` may" * (run.plan.unit.is_whole_user and not run.plan.holdout)
        never = f"at this rate it will not settle within a year{way_out}"
        return f"{leave_it}, or try a larger change{why}, so {never}."
    more = f"about {counted(int(days), 'more day')}" if days else None
    if comparison.is_over:
        took = f", which would have taken {more}" * bool(more)
        return f"{leave_it}, or raise `run` to test it again{why}{took}."
    until = wait and wait.until and clock.describe(wait.until, run.zone)
    if comparison.has_ended:
        return f"Come back on {until}."
    if days and settling and settling.is_after_the_end:
        return f"It needs {more}, which is after the planned end, so move `end` later{why}."
    if wait and wait.until and now + (days or 0) * clock.DAY <= wait.until:
        return f"Keep it running until at least {until}{why}."
    if days:
        return f"Keep it running for {more}{why}."
    margins = comparison.snapshot.margins
    if run.plan.goal != "improve" and not margins:
        return "Add a metric under `guardrails` in the experiment's file."
    unknown = [name for name in dict.fromkeys((run.plan.primary, *margins)) if comparison.why_unknown(name)]
    if unknown := [name for name in unknown if not run.metrics[name].wait]:
        return f"Keep it running, and check that both arms send the events that measure {listed(unknown)}."
    return f"Keep it running{why}."


def in_context(outline: Outline, comparison: Comparison, also_passing: Sequence[str]) -> Outline:
    """A holdout is never shipped, a run that has shipped is decided, and only one variant can ship."""
    run, found = comparison.run, outline.headline.partition(": ")[2]
    if run.shipped is not None:
        outline = replace(
            outline, next_step=f"There is nothing to do: {run.shipped} was shipped.", line_to_add=None
        )
        if run.shipped != comparison.variant or run.shipped in run.stops:
            return outline
        lead = {"ship": "Shipped", "do_not_ship": "Shipped despite harm"}.get(
            outline.verdict, "Shipped without proof"
        )
        return replace(outline, headline=f"{lead}: {found}", opening=outline.opening or outline.headline)
    if (
        run.plan.holdout
        and comparison.variant not in run.stops
        and outline.verdict in ("ship", "do_not_ship")
    ):
        next_step = (
            "There is nothing to ship: a holdout only measures what your changes do together."
            if outline.verdict == "ship"
            else IN_A_HARMED_HOLDOUT
        )
        lead = "Holdout: with all changes together, "
        opening = lead + (outline.opening or outline.headline).partition(": ")[2]
        return replace(outline, headline=lead + found, opening=opening, next_step=next_step, line_to_add=None)
    if outline.verdict == "ship" and also_passing:
        rivals = f"{listed(also_passing)} {'passes' if len(also_passing) == 1 else 'pass'} too"
        return replace(outline, next_step=f"{outline.next_step} Only one variant can ship, and {rivals}.")
    return outline
