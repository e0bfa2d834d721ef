"""A search's outcome, for the terminal and as JSON."""

import json
from collections.abc import Iterator
from difflib import SequenceMatcher

from rich.text import Text

from abplatform.analysis.wording import counted, dollars, listed, percent
from abplatform.offline.shrink.coverage import State
from abplatform.offline.shrink.judging import Change
from abplatform.offline.shrink.prompt import estimated_tokens, instructions, size
from abplatform.offline.shrink.search import Outcome
from abplatform.render import SIMULATED

_COVERAGE: dict[State, tuple[str, str]] = {
    "uncovered": ("Dropped or reworded, and covered by no check. Review these yourself:", "yellow"),
    "unclear": (
        "Dropped or reworded, and without them the harness crashed, which may be an outage:",
        "yellow",
    ),
    "untested": ("Dropped or reworded, and not yet tested:", "yellow"),
    "covered": ("Changed, but covered: a check fails without each, and passes with the winner:", ""),
}


def shrink_report(found: Outcome) -> Iterator[Text]:
    """A model wrote some of this text, so nothing in it is left for a terminal to act on."""
    for line, style in _lines(found):
        yield Text("".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in line), style)


def shrink_json(found: Outcome) -> dict[str, object]:
    return {
        "simulated": found.simulated,
        "original": found.original,
        "winner": found.winner,
        "tasks": found.tasks,
        "held_out": found.held_out,
        "candidates": [{"text": each.text, "rejected_because": each.fault} for each in found.candidates],
        "held_out_rejection": found.rejection,
        "earlier_rejections": found.earlier_rejections,
        "credits_per_task": found.cost and found.cost._asdict(),
        "input_tokens_per_task": found.input_tokens and found.input_tokens._asdict(),
        "instructions": [
            {
                "text": each.instruction,
                "closest": each.closest,
                "state": each.state,
                "checks": [*map(str, each.checks)],
            }
            for each in found.coverage
        ],
        "unsteady_checks": [str(each.check) for each in found.unsteady],
        "unconfirmed_checks": found.unconfirmed,
        "spent": {"runs": found.runs, "credits": found.credits, "unknown_charges": found.unknown_charges},
        "written": [*map(str, found.written)],
        "halted_because": found.halted_because,
    }


def _lines(found: Outcome) -> Iterator[tuple[str, str]]:
    if found.simulated:
        yield SIMULATED, "yellow"
    yield f"Searching on {listed(found.tasks)}. Held out: {listed(found.held_out)}.", ""
    for number, each in enumerate(found.candidates, 1):
        length = f", {percent(size(each.text) / size(found.original))} as long," * bool(each.text)
        verdict = f"was rejected: {each.fault}" if each.fault else "broke no check"
        yield f"Candidate {number}{length} {verdict}.", "" if each.fault else "green"
    if found.ended_by_budget:
        yield "The search ended early, to leave enough of the budget for the confirmation.", ""
    yield "", ""
    if found.winner:
        yield from _winner(found, found.winner)
    elif found.rejection:
        yield f"The shortest candidate was not confirmed on the held-out tasks: {found.rejection}.", "red"
        yield "Nothing was written. Add new tasks to hold out before you search again with --fresh.", ""
    elif not found.halted_because:
        yield "No candidate passed. Raise --candidates to go on, or try a stronger model with --fresh.", "red"
    yield from ((caveat, "yellow") for caveat in _caveats(found))
    yield _spending(found), ""
    if found.written:
        *draft, text = found.written
        yield f"The winner's text is in {text}.", ""
        if draft:
            yield f"The draft is {draft[0]}. Review it, add a `start`, and run `abplatform apply`.", "bold"
        else:
            yield "The experiment's file is not as `shrink` wrote it, and was left as it is.", "yellow"


def _winner(found: Outcome, winner: str) -> Iterator[tuple[str, str]]:
    before, after = estimated_tokens(found.original), estimated_tokens(winner)
    yield (
        f"Confirmed on the held-out tasks: the prompt is {percent(1 - size(winner) / size(found.original))} "
        f"shorter, about {after:,} tokens in place of {before:,}.",
        "bold green",
    )
    if tokens := found.input_tokens:
        yield f"Input tokens of a task: {tokens.after:,.0f} in place of {tokens.before:,.0f}, {tokens}.", ""
    yield _saving(found.cost), ""
    yield "", ""
    yield from _diff(found.original, winner)
    for state, (heading, style) in _COVERAGE.items():
        if alike := [each for each in found.coverage if each.state == state]:
            yield from (("", ""), (heading, style))
        for each in alike:
            checks = f" ({'; '.join(map(str, each.checks))})" * bool(each.checks)
            yield f"  {_on_one_line(each.instruction)}{checks}", ""
            if each.closest:
                yield f"    closest now: {_on_one_line(each.closest)}", "dim"
    yield "", ""


def _diff(original: str, winner: str) -> Iterator[tuple[str, str]]:
    """By instruction, since a prompt's paragraph is often one long line."""
    old, new = ([_on_one_line(each[0]) for each in instructions(text)] for text in (original, winner))
    for change, first, last, start, end in SequenceMatcher(a=old, b=new).get_opcodes():
        if change == "equal":
            yield from ((f"  {line}", "dim") for line in old[first:last])
        else:
            yield from ((f"- {line}", "red") for line in old[first:last])
            yield from ((f"+ {line}", "green") for line in new[start:end])


def _saving(cost: Change | None) -> str:
    if cost is None:
        return "The dollars saved are unknown, because the harness's calls have no price or cost nothing."
    saved = 1000 * (cost.before - cost.after)
    doubt = " That is within the noise of these runs." * (cost.high is not None and cost.high > 0)
    return (
        f"Cost of 1,000 tasks: {dollars(1000 * cost.after)} in place of {dollars(1000 * cost.before)}, "
        f"{cost}, which {'saves' if saved >= 0 else 'adds'} {dollars(abs(saved))}.{doubt}"
    )


def _caveats(found: Outcome) -> Iterator[str]:
    for check, now, before in found.unsteady:
        guards = "guards nothing" if len(before.failures) == before.runs else "is flaky"
        winner = f", and the winner in {len(now.failures)}" * bool(found.winner)
        yield (
            f"{check} {guards}: the original failed it in {len(before.failures)} of "
            f"{counted(before.runs, 'run')}{winner} ({[*before.failures, *now.failures][0]})."
        )
    if found.winner and found.unconfirmed:
        yield f"No held-out task checks {listed(found.unconfirmed)}, so that was tested in the search alone."
    if found.winner and found.earlier_rejections:
        yield (
            f"Held-out tasks rejected {counted(found.earlier_rejections, 'earlier finalist')} for this key. "
            "If they were these same tasks, this confirmation counts for less."
        )


def _spending(found: Outcome) -> str:
    spent = f"The search has used {counted(found.runs, 'run')} and "
    if not found.unknown_charges:
        return f"{spent}{dollars(found.credits)}."
    return (
        f"{spent}at least {dollars(found.credits)}. The full cost of {found.unknown_charges:,} of its runs "
        "and requests is unknown."
    )


def _on_one_line(text: str) -> str:
    return " ".join(text.split())
