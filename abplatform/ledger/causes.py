"""The causes of cost, and sums of credits by cause."""

from collections.abc import Mapping
from datetime import date
from typing import NamedTuple

# These are exclusive, and add up to the bill. A cause with any other part is a count or a what-if.
PARTS = (
    STARTING_CONTEXT := "starting_context",
    TOOL_RESULTS := "tool_results",
    REPEATS := "repeats",
    PROMPTS := "prompts",
    OUTPUT := "output",
    CACHE_REBUILT := "cache_rebuilt",
    BACKGROUND_FETCHES := "background_fetches",
    SUBAGENTS := "subagents",
    COMPACTION := "compaction",
    UTILITY := "utility",
    UNATTRIBUTED := "unattributed",
)


class Cause(NamedTuple):
    part: str
    detail: str = ""


PRICED_CALLS, UNPRICED_CALLS = Cause("calls", "priced"), Cause("calls", "unpriced")
MAIN_THREADS, SUBAGENT_THREADS = Cause("threads", "main"), Cause("threads", "subagent")


class Amount(NamedTuple):
    credits: float = 0.0
    amount: float = 0.0  # of a part, the tokens that it put into contexts; otherwise a count


Sums = dict[Cause, Amount]


class Labels(NamedTuple):
    """What a report can be split by. Each is empty where the calls name none."""

    client: str = ""
    surface: str = ""
    team: str = ""
    model: str = ""


class Ledger(NamedTuple):
    """The sums of a period. Its days and users are those that have a model call."""

    by_labels: Mapping[Labels, Sums]
    first_day: date | None
    last_day: date | None
    days: int
    users: int

    @property
    def total(self) -> Sums:
        return added(*self.by_labels.values())

    def split(self, by: str) -> dict[str, Sums]:
        found: dict[str, list[Sums]] = {}
        for labels, sums in self.by_labels.items():
            found.setdefault(getattr(labels, by), []).append(sums)
        return {name: added(*each) for name, each in found.items()}


def added(*sums: Mapping[Cause, Amount]) -> Sums:
    total: Sums = {}
    for each in sums:
        for cause, new in each.items():
            old = total.get(cause, Amount())
            total[cause] = Amount(old.credits + new.credits, old.amount + new.amount)
    return total


def credits_of(sums: Mapping[Cause, Amount], part: str, *details: str) -> float:
    """Of the whole part, unless details are named."""
    chosen = (c for c in sums if c.part == part and (not details or c.detail in details))
    return sum((sums[cause].credits for cause in chosen), 0.0)


def bill_of(sums: Mapping[Cause, Amount]) -> float:
    return sum((each.credits for cause, each in sums.items() if cause.part in PARTS), 0.0)
