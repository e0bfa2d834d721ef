"""A paired comparison as small tables of text, for the terminal and for pages."""

from collections.abc import Iterator, Sequence

from abplatform.analysis.paired.paired_records import PairedResults, PairedVariant
from abplatform.analysis.results import MetricInfo
from abplatform.analysis.wording import counted, price
from abplatform.render.results.scorecard import ScoreRow, score_row
from abplatform.render.results.sections import Section

NAMED = 10
METHOD = (
    "Tasks are paired and repeats averaged, so each task is one observation. Intervals are 95%, for one look."
)


def score_rows(results: PairedResults, variant: PairedVariant) -> list[ScoreRow]:
    metrics = {
        "cost_per_task": MetricInfo(
            label="Cost per task",
            role="primary",
            better="lower",
            margin=None,
            is_proportion=False,
            is_cost=True,
        ),
        "task_success_rate": MetricInfo(
            label="Success", role="guardrail", better="higher", margin=results.margin, is_proportion=True
        ),
        "cost_per_solved_task": MetricInfo(
            label="Cost per solved task",
            role="shown",
            better="lower",
            margin=None,
            is_proportion=False,
            is_cost=True,
        ),
    }
    return [score_row(info, variant.metrics[name]) for name, info in metrics.items()]


def parts(results: PairedResults) -> list[tuple[str, PairedResults]]:
    """Each group under its heading, and then all tasks together."""
    whole = "All tasks" + (f" where {results.trigger} fired" if results.trigger else "")
    return [*((f"{results.by} {name}", group) for name, group in results.groups.items()), (whole, results)]


def extent(results: PairedResults) -> str:
    if (bench := results.bench) is None:
        return ""
    runs = (
        counted(bench.runs, "run")
        if bench.runs == bench.planned
        else f"Unfinished: {bench.runs:,} of {bench.planned:,} runs"
    )
    return f"{runs} for {price(bench.credits)}, begun {bench.started:%Y-%m-%d %H:%M %Z}."


def sections(results: PairedResults, variant: PairedVariant) -> Iterator[Section]:
    if variant.failed_checks:
        rows = [
            (
                c.task,
                c.expected,
                "not measured" if c.value is None else f"{c.value:.3g}",
                f"{c.failures} of {c.runs}",
                str(c.control_failures),
            )
            for c in sorted(variant.failed_checks, key=lambda check: not check.is_regression)[:NAMED]
        ]
        note = f"{len(variant.failed_checks):,} in all." if len(variant.failed_checks) > NAMED else ""
        yield Section(
            "Failed behaviour checks", note, ("Task", "Expected", "Found", "Failed runs", "In control"), rows
        )
    if variant.moved_most:
        moved = [
            (
                t.task,
                price(t.control),
                price(t.variant),
                "+" * (t.variant > t.control) + price(t.variant - t.control),
            )
            for t in variant.moved_most
        ]
        yield Section(
            "The tasks that moved most",
            "The cost of one run.",
            ("Task", "Control", "Variant", "Change"),
            moved,
        )
    lists = {
        "Unpaired tasks, left out": variant.unpaired,
        "Crashes, counted as failures": variant.crashes,
        "Crashes in control": results.variants[results.control].crashes,
        "Invalid runs, left out": variant.invalid,
        "Invalid runs of control, left out": results.variants[results.control].invalid,
    }
    yield from (Section(f"{title}: {len(items):,}", _first(items)) for title, items in lists.items() if items)


def _first(items: Sequence[str]) -> str:
    return "; ".join([*items[:NAMED], *["..."] * (len(items) > NAMED)])
