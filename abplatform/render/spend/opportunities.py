"""What to test next, as the terminal and the page both say it."""

from collections.abc import Iterator
from urllib.parse import urlencode

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.text import Text

from abplatform.agents.stock import AGENTS
from abplatform.analysis.ledger.opportunities import Opportunities, Opportunity
from abplatform.analysis.wording import dollars, estimated_dollars, listed, percent
from abplatform.events import CREDITS_PER_DOLLAR

HEADING = "What to test next"
SHOWN_IN_FULL = 3


def headline(found: Opportunity) -> str:
    return found.title + (f" ({AGENTS[found.agent].client})" if found.agent else "")


def amount(found: Opportunity) -> str:
    if found.credits_per_month is None:
        return dollars(found.credits)
    return f"{estimated_dollars(found.credits_per_month / CREDITS_PER_DOLLAR)} a month"


def size(found: Opportunity) -> str:
    return f"That is {percent(found.share)} of the bill."


def planner_link(found: Opportunity) -> str:
    asked = {
        "effect": f"{100 * found.planned_effect:g}",
        "change": found.change,
        "agent": found.agent,
        "to": found.to,
    }
    return "/planner?" + urlencode({name: value for name, value in asked.items() if value})


def opportunities_report(found: Opportunities, *, everything: bool) -> Iterator[RenderableType]:
    yield Text.assemble((f"{HEADING}. ", "bold"), found.note)
    shown = found.ranked if everything else found.ranked[:SHOWN_IN_FULL]
    for number, each in enumerate(shown, 1):
        yield Text(f"\n{number}. {headline(each)}: up to {amount(each)}", "bold")
        for line in (f"{size(each)} {each.confirmation}", each.assumption):
            yield Padding.indent(Text(line), 3)
        # A line break in a command would be copied with it.
        yield Group(Text(f"   {each.command}", "cyan", no_wrap=True, overflow="ignore"))
    if smaller := found.ranked[len(shown) :]:
        names = (f"{each.change} (up to {amount(each)})" for each in smaller)
        yield Text(f"\nPass --all to also see {listed(names)}.")
    if found.left_out and (everything or not found.ranked):
        yield Text("\nNot offered", "bold")
        yield from (Text(f"- {each.title}. {each.reason}") for each in found.left_out)
