"""What shipped changes have saved, in words that can be quoted."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from abplatform.analysis.shipped.records import Basis, Saved, ShippedChange, ShippedSavings, Total
from abplatform.analysis.wording import counted, estimated_dollars
from abplatform.render.front_page.overview import saving_range, tone_of_saving

_BASES: dict[Basis, str] = {
    "holdout": "The holdout measured this.",
    "experiments": "This is the experiments' estimate, at the level of usage that they saw.",
    "both": "The holdout measured part of this, and the rest is the experiments' estimate.",
}


class Figure(NamedTuple):
    label: str
    value: str
    note: str
    tone: str = ""


def day(at: datetime) -> str:
    return f"{at:%b} {at.day}, {at.year}"


def figures(savings: ShippedSavings) -> Iterator[Figure]:
    running = next((each for each in savings.holdouts if each.until is None), None)
    if savings.per_month:
        yield _figure(
            f"A month, on average since {day(running.since)}" if running else "A month, from now on",
            savings.per_month,
        )
    elif all(each.pulled_back_at for each in savings.changes):
        yield Figure("A month, from now on", "Nothing", "No change is shipped now.")
    else:
        yield Figure("A month, from now on", "Unknown", "No change that is shipped has an estimate.")
    if savings.so_far and savings.since and savings.until:
        last = savings.until - timedelta(microseconds=1)
        yield _figure(f"In total, from {day(savings.since)} to {day(last)}", savings.so_far)
    elif any(each.per_month for each in savings.changes):
        yield Figure("In total so far", "Unknown", "No usage has arrived since shipping.")


def _amount(saved: Saved) -> str:
    return f"{estimated_dollars(saved.dollars)} {'more spent' if saved.dollars < 0 else 'saved'}"


def _figure(label: str, total: Total) -> Figure:
    span, tone = saving_range(total.low, total.high), tone_of_saving(total.low, total.high)
    doubt = ", so it may be chance" * (tone == "plain" and total.low is not None)
    return Figure(label, _amount(total), f"{span[0].upper()}{span[1:]}{doubt}. {_BASES[total.basis]}", tone)


def warnings(savings: ShippedSavings) -> Iterator[str]:
    """What somebody who quotes the figures must know."""
    unknown = [each for each in savings.changes if not (each.counted_by or each.pulled_back_at)]
    if unknown and savings.per_month:
        yield f"This leaves out {counted(len(unknown), 'shipped change')} whose effect on cost is unknown."
    for holdout in savings.holdouts:
        if holdout.is_carried_forward:
            yield f"The holdout {holdout.experiment} is over, and later days are assumed to save at its rate."
    for key, reason in savings.unused_holdouts.items():
        yield f"The holdout {key} {reason}, so it is not used."
    for holdout in savings.holdouts:
        if holdout.failed_checks:
            yield f"The holdout {holdout.experiment} fails a health check, so its figures may be wrong."


def method(savings: ShippedSavings) -> Iterator[str]:
    for each in savings.holdouts:
        total, days = each.so_far, counted(round(each.days), "day")
        yield (
            f"The holdout {each.experiment} measured {days} of usage from {day(each.since)}, and found "
            f"{_amount(total)} in total ({saving_range(total.low, total.high)})."
        )
    if savings.holdouts:
        yield (
            "A holdout measures all changes together, including experiments that began after it, so their "
            "own estimates are not added. It counts only the users whom it targets, and those who are held "
            "out save nothing. A recent change has had little time to move its monthly average."
        )
    if any(total and total.basis != "holdout" for total in (savings.per_month, savings.so_far)):
        yield (
            "An estimate is what the experiment showed at the decision, for everybody who is targeted. It "
            "assumes that usage has stayed at that level. Changes for the same users compound, so two "
            "savings of 20% make 36%. The range adds up the ends of the 95% intervals."
        )
        yield (
            "Estimates tend to be too high, because changes ship when they look good, and two of them may "
            "remove the same waste. A holdout has neither fault."
        )


def how_counted(change: ShippedChange) -> str:
    if change.pulled_back_at:
        return f"Pulled back on {day(change.pulled_back_at)}"
    by = {"holdout": "Counted by the holdout", "experiment": "Counted by this estimate", None: "Not counted"}
    return by[change.counted_by]
