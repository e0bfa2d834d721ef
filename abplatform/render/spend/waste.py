"""The bill by its causes, in words and for the terminal."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.text import Text

from abplatform.analysis.ledger.report import Detail, Part, Split, WasteReport
from abplatform.analysis.wording import counted, dollars_and_cents
from abplatform.ledger import causes
from abplatform.render import SIMULATED
from abplatform.render.aligned import aligned_rows
from abplatform.render.spend.opportunities import opportunities_report

METHOD = "Each token is charged to its cause in every call that carried it."
_PARTS = {
    causes.STARTING_CONTEXT: (
        "Starting context",
        "The system prompt, tool definitions, instructions and first prompt",
    ),
    causes.TOOL_RESULTS: ("Tool results", "What tools and commands returned"),
    causes.REPEATS: ("Repeated commands and reads", "Work that a task did again, with no file changed since"),
    causes.PROMPTS: ("Prompts", "What people typed or attached, after their first prompt"),
    causes.OUTPUT: ("Output", "What the model wrote, and carrying it through later calls"),
    causes.CACHE_REBUILT: ("Rebuilt cache", "The extra price of tokens that the cache had lost"),
    causes.BACKGROUND_FETCHES: (
        "Background fetches",
        "Calls that only asked for the result of background work",
    ),
    causes.SUBAGENTS: ("Sub-agents", "The whole cost of their threads"),
    causes.COMPACTION: (
        "Compaction and trimming",
        "Writing and carrying summaries, and caching a shortened context",
    ),
    causes.UTILITY: ("Side calls", "Titles, routing and other calls beside the conversation"),
    causes.UNATTRIBUTED: ("Unattributed", "What the reported counts cannot explain"),
}
_OF_TOOLS = {
    "shell": "Commands",
    "shell:test": "Commands that test",
    "shell:lint": "Commands that lint",
    "shell:build": "Commands that build",
    "shell:install": "Commands that install",
    "shell:search": "Commands that search",
    "shell:read": "Commands that read",
    "shell:other": "Other commands",
    "mcp": "MCP servers",
    "background": "Background results",
    "several": "Several tools at once",
    "web_search": "Web search",
    "fees": "Fees for searches and the like",
    "other": "Other tools",
}
_DETAILS = {
    causes.TOOL_RESULTS: _OF_TOOLS,
    causes.REPEATS: _OF_TOOLS | {"calls": "Calls that did nothing else"},
    causes.OUTPUT: {"billed": "Writing it", "carried": "Carrying it"},
    causes.CACHE_REBUILT: {
        "under_5m": "Within 5 minutes",
        "5m_to_1h": "After a pause of 5 to 60 minutes",
        "over_1h": "After a longer pause",
    },
    causes.SUBAGENTS: {name: title for name, (title, _) in _PARTS.items()},
    causes.COMPACTION: {
        "calls": "Writing summaries",
        "summary": "Carrying summaries",
        "rewritten": "Caching a shortened context",
    },
    causes.UTILITY: {"": "Titles and routing"},
    causes.UNATTRIBUTED: {
        "totals": "Totals of many calls",
        "no_tokens": "Calls with no token counts",
        "no_rates": "Calls with no price per token",
        "no_session": "Calls with no session",
        "no_thread": "Calls of an unknown thread",
        "no_tool_calls": "Growth with no tool calls",
        "unexplained": "Growth beyond reported sizes",
    },
}
_SHORT_TITLES = {
    causes.STARTING_CONTEXT: "Start",
    causes.TOOL_RESULTS: "Tools",
    causes.CACHE_REBUILT: "Cache",
}
_SHORT_TITLES |= {
    causes.REPEATS: "Repeats",
    causes.COMPACTION: "Compaction",
    causes.BACKGROUND_FETCHES: "Fetches",
}
SMALLEST_DETAIL = 0.01  # of the bill
MAX_DETAILS, MAX_SPLIT_PARTS, BAR_CELLS = 5, 5, 20


def part_title(part: str) -> str:
    return _PARTS[part][0]


def part_meaning(part: str) -> str:
    return _PARTS[part][1]


def detail_title(part: str, detail: str) -> str:
    kind, _, name = detail.partition(":")
    other = {"mcp": f"MCP server {name}", "shell": f"Commands: {name}"}.get(kind, detail)
    return _DETAILS.get(part, {}).get(detail, other)


def share_of_bill(share: float) -> str:
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def extent(report: WasteReport) -> str:
    """What follows the amount of the bill."""
    priced = report.calls - report.unpriced_calls
    people = f" by {report.users:,} users" * (report.users > 1)
    days = (
        f"on {report.last_day}"
        if report.first_day == report.last_day
        else f"from {report.first_day} to {report.last_day}"
    )
    return f"for {counted(priced, 'model call')}{people} {days}"


def unpriced_note(report: WasteReport) -> str | None:
    models = [name or "no model" for name, split in report.splits["model"].items() if split.unpriced_calls]
    if not models:
        return None
    named = ", ".join(models[:3]) + f" and {len(models) - 3:,} more" * (len(models) > 3)
    return (
        f"The cost of {report.unpriced_calls:,} of {counted(report.calls, 'call')} is unknown, and is left "
        f"out ({named}). Such calls lack token counts, or their model needs a price "
        "in experiments/prices.yaml."
    )


def waste_report(
    report: WasteReport, *, by: Sequence[str] = (), everything: bool = False
) -> Iterator[RenderableType]:
    if report.simulated:
        yield Text(SIMULATED, "yellow")
    if report.calls > report.unpriced_calls:
        yield Text.assemble((dollars_and_cents(report.credits), "bold"), f" {extent(report)}")
    if unpriced := unpriced_note(report):
        yield Text(unpriced, "yellow")
    if not report.credits:
        return
    yield Text()
    yield from _parts(report, everything)
    yield Text(f"\n{METHOD}", "dim")
    for each in dict.fromkeys(by):
        yield Text()
        yield from _splits(report, each)
    if report.needs:
        yield Text("\nNot traced in full", "bold")
        yield from (Text(need.advice) for need in report.needs)
    yield Text()
    yield from opportunities_report(report.opportunities, everything=everything)


def _parts(report: WasteReport, everything: bool) -> Iterator[Text]:
    rows: list[tuple[str, Detail]] = []
    for name, part in sorted(report.parts.items(), key=lambda pair: pair[0] == causes.UNATTRIBUTED):
        if part.credits:
            details = [
                (f"  {detail_title(name, n)}", each) for n, each in part.details.items() if each.credits
            ]
            large = [pair for pair in details if pair[1].share >= SMALLEST_DETAIL][:MAX_DETAILS]
            rows += [(part_title(name), part), *(details if everything else large)]
    largest = max(part.share for part in report.parts.values())
    lines = aligned_rows(
        [[title, dollars_and_cents(row.credits), share_of_bill(row.share)] for title, row in rows]
    )
    for line, (_, row) in zip(lines, rows, strict=True):
        if isinstance(row, Part):
            bar = "█" * round(BAR_CELLS * row.share / largest)
            yield Text.assemble((line, "bold"), (f"  {bar}".rstrip(), "cyan"))
        else:
            yield Text(line)


def _splits(report: WasteReport, by: str) -> Iterator[Text]:
    names = [name for name, part in report.parts.items() if part.credits][:MAX_SPLIT_PARTS]

    def cells(split: Split) -> list[str]:
        if not split.credits:
            return ["unknown" if split.unpriced_calls else dollars_and_cents(0), *[""] * len(names)]
        return [
            dollars_and_cents(split.credits),
            *(f"{split.parts[name] / split.credits:.0%}" for name in names),
        ]

    header = [by.capitalize(), "Cost", *(_SHORT_TITLES.get(name) or part_title(name) for name in names)]
    first, *others = aligned_rows(
        [header, *([n or "none", *cells(each)] for n, each in report.splits[by].items())]
    )
    yield Text(first, "bold")
    yield from map(Text, others)
