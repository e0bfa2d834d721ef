"""What to test next: the ready changes, ranked by the most that each could save."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

from abplatform import clock
from abplatform.agents.stock import AGENTS
from abplatform.analysis.explain.worth import DAYS_PER_MONTH
from abplatform.analysis.ledger.ceilings import CEILINGS, Ceiling, Usage
from abplatform.analysis.ledger.confirmation import confirmation
from abplatform.analysis.planning.changes import CHANGES, new_command
from abplatform.analysis.planning.effort import QUICK, SAME_DAYS
from abplatform.analysis.planning.power import Planner
from abplatform.analysis.wording import estimated_dollars, percent
from abplatform.events import CREDITS_PER_DOLLAR
from abplatform.ledger.causes import Ledger, Sums, added, bill_of
from abplatform.store.db.database import Database
from abplatform.telemetry.pricing import PriceBook

SMALLEST_SHARE = 0.001  # of the bill
USUAL_WEEK = 7
STEADY_SHARE = 0.5  # of the days must have usage, for a month to be scaled from them
_AGENT_OF = {agent.client: name for name, agent in AGENTS.items()}


@dataclass(frozen=True)
class Opportunity:
    change: str
    title: str
    agent: str | None  # the stock agent that it is for; None for a team's own harness
    credits: float  # the ceiling, over the report's days
    share: float  # of the bill
    credits_per_month: float | None  # None where the days are too few, or too far apart
    assumption: str
    can_confirm: bool | None  # None where the planner cannot say
    days_to_confirm: int | None  # the planned effect
    confirmation: str
    planned_effect: float  # that the command plans for
    to: str | None
    command: str


@dataclass(frozen=True)
class LeftOut:
    change: str
    title: str
    reason: str


@dataclass(frozen=True)
class Opportunities:
    note: str
    ranked: list[Opportunity]
    left_out: list[LeftOut]


def opportunities(ledger: Ledger, book: PriceBook, history: Callable[[], Database]) -> Opportunities:
    """`history` gives the usage for the planner, which is read only if there is something to test."""
    if not (ledger.first_day and ledger.last_day and (bill := bill_of(ledger.total))):
        return Opportunities("No priced model call shows what could be saved.", [], [])
    days, usages = (ledger.last_day - ledger.first_day).days + 1, list(_usages(ledger, book))
    effort = QUICK if ledger.users > (QUICK.most_users or 0) else SAME_DAYS
    planner = cache(lambda: Planner(history(), effort=effort))
    is_steady = days >= USUAL_WEEK and ledger.days >= STEADY_SHARE * days
    ranked, left_out, least = [], [], SMALLEST_SHARE * bill
    for change, ceiling_of in CEILINGS.items():
        # One experiment makes one change, so it is offered for the client that has the most to gain.
        found = [(ceiling_of(usage), usage.agent) for usage in usages]
        offered = [each for each in found if CHANGES[change].suits(each[1]) and each[0].credits >= least]
        ceiling, agent = max(offered or found, key=lambda each: (each[0].credits != 0, each[0].credits))
        if reason := _why_left_out(change, ceiling, agent, bill):
            left_out.append(LeftOut(change, CHANGES[change].title, reason))
            continue
        others = sum(each.credits for each, _ in offered) - ceiling.credits
        more = f" Your other clients could save up to another {percent(others / bill)} of the bill." * (
            len(offered) > 1
        )
        test = confirmation(planner(), ceiling.credits / bill)
        ranked.append(
            Opportunity(
                change=change,
                title=CHANGES[change].title,
                agent=agent,
                credits=ceiling.credits,
                share=ceiling.credits / bill,
                credits_per_month=ceiling.credits / days * DAYS_PER_MONTH if is_steady else None,
                assumption=ceiling.assumption + more,
                can_confirm=test.can_confirm,
                days_to_confirm=test.days,
                confirmation=test.words,
                planned_effect=test.planned_effect,
                to=ceiling.to,
                command=f"{new_command(change, agent, ceiling.to)} --effect {percent(test.planned_effect)}",
            )
        )
    return Opportunities(
        _note(days, bill, is_steady=is_steady), sorted(ranked, key=lambda each: -each.credits), left_out
    )


def _usages(ledger: Ledger, book: PriceBook) -> Iterator[Usage]:
    """The dearest first."""
    found: dict[str | None, dict[str, Sums]] = {}
    for labels, sums in ledger.by_labels.items():
        by_model = found.setdefault(_AGENT_OF.get(labels.client), {})
        by_model[labels.model] = added(by_model.get(labels.model, {}), sums)
    noon = clock.to_instant(ledger.last_day) + clock.DAY // 2 if ledger.last_day else 0
    usages = (Usage(agent, by_model, book, noon) for agent, by_model in found.items())
    return iter(sorted(usages, key=lambda usage: -bill_of(usage.total)))


def _why_left_out(change: str, ceiling: Ceiling, agent: str | None, bill: float) -> str | None:
    if ceiling.credits <= 0:
        return ceiling.assumption
    if ceiling.credits < SMALLEST_SHARE * bill:
        return f"It could save under {percent(SMALLEST_SHARE)} of the bill."
    if agent and not CHANGES[change].suits(agent):
        most = f"{percent(ceiling.credits / bill)} of the bill"
        return f"It could save up to {most}, but a variant cannot set it for {AGENTS[agent].client}."
    return None


def _note(days: int, bill: float, *, is_steady: bool) -> str:
    period = "The dollars are for the days of this report, which has too little use to scale to a month."
    if is_steady:
        monthly = estimated_dollars(bill / days * DAYS_PER_MONTH / CREDITS_PER_DOLLAR)
        period = f"At the rate of these {days:,} days, a month costs {monthly}."
    return (
        "Each figure is a ceiling: the most that the change could save. A real change saves less, so each "
        f"test is planned for half. The figures overlap, so do not add them up. {period}"
    )
