"""The bill by its causes: one record for the terminal, JSON, the page and notebooks."""

from dataclasses import dataclass
from datetime import date
from typing import TypeVar

from abplatform.analysis.ledger.needs import Need, needs_of
from abplatform.analysis.ledger.opportunities import Opportunities
from abplatform.ledger.causes import (
    PARTS,
    PRICED_CALLS,
    UNPRICED_CALLS,
    Amount,
    Cause,
    Labels,
    Ledger,
    Sums,
    bill_of,
    credits_of,
)

SPLITS = Labels._fields
Priced = TypeVar("Priced", bound="Detail | Split")


@dataclass(frozen=True)
class Detail:
    credits: float
    share: float  # of the whole bill
    tokens: int  # that it put into contexts, each counted once


@dataclass(frozen=True)
class Part(Detail):
    details: dict[str, Detail]  # the dearest first


@dataclass(frozen=True)
class Split:
    """The calls of one client, surface, team or model."""

    credits: float
    calls: int
    unpriced_calls: int
    parts: dict[str, float]  # credits


@dataclass(frozen=True)
class WasteReport:
    credits: float
    calls: int
    unpriced_calls: int  # of those. Their cost is unknown, and is in no figure
    first_day: date | None
    last_day: date | None
    users: int
    simulated: bool
    parts: dict[str, Part]  # every part, the dearest first
    splits: dict[str, dict[str, Split]]  # by each of SPLITS, then by name, or "" for calls with none
    needs: list[Need]
    opportunities: Opportunities


def build_report(ledger: Ledger, opportunities: Opportunities, *, simulated: bool = False) -> WasteReport:
    total = ledger.total
    whole = _split(total)
    parts = {name: _part(name, total, whole.credits) for name in PARTS}
    splits = {by: {name: _split(sums) for name, sums in ledger.split(by).items()} for by in SPLITS}
    return WasteReport(
        credits=whole.credits,
        calls=whole.calls,
        unpriced_calls=whole.unpriced_calls,
        first_day=ledger.first_day,
        last_day=ledger.last_day,
        users=ledger.users,
        simulated=simulated,
        parts=_dearest_first(parts),
        splits={
            by: _dearest_first({n: s for n, s in each.items() if s.calls}) for by, each in splits.items()
        },
        needs=needs_of(total),
        opportunities=opportunities,
    )


def _part(name: str, sums: Sums, bill: float) -> Part:
    def share(credits: float) -> float:
        return credits / bill if bill else 0.0

    own = {cause.detail: each for cause, each in sorted(sums.items()) if cause.part == name}
    details = {n: Detail(each.credits, share(each.credits), round(each.amount)) for n, each in own.items()}
    credits, tokens = credits_of(sums, name), sum(each.tokens for each in details.values())
    return Part(credits, share(credits), tokens, {} if list(details) == [""] else _dearest_first(details))


def _split(sums: Sums) -> Split:
    def count(cause: Cause) -> int:
        return round(sums.get(cause, Amount()).amount)

    unpriced, parts = count(UNPRICED_CALLS), {name: credits_of(sums, name) for name in PARTS}
    return Split(bill_of(sums), count(PRICED_CALLS) + unpriced, unpriced, parts)


def _dearest_first(named: dict[str, Priced]) -> dict[str, Priced]:
    return dict(sorted(named.items(), key=lambda pair: -pair[1].credits))
