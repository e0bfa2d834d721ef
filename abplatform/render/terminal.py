"""Results for the terminal. Everything is a `Text`, so that no name is read as markup."""

from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from abplatform.analysis.explained import Explained
from abplatform.analysis.paired.paired_records import PairedResults
from abplatform.analysis.results import Results
from abplatform.analysis.wording import around_dollars, counted
from abplatform.render import SIMULATED
from abplatform.render.results import estimates, paired
from abplatform.render.results.notes import (
    acted_note,
    decision_notes,
    method_note,
    model_note,
    rollout_note,
    scope_notes,
)
from abplatform.render.results.scorecard import VERDICTS, ScoreRow, noun, score_rows
from abplatform.render.results.sections import Section, headlines, sections

_STYLES = {"good": "green", "bad": "red", "warn": "yellow", "plain": ""}
_MARKS = {"met": "green", "open": "", "failed": "red", "unknown": "yellow", None: ""}


def results_report(
    results: Results, *, all_metrics: bool, by: Sequence[str] = ()
) -> Iterator[RenderableType]:
    yield Text.assemble((results.experiment, "bold"), f"  run {results.run}, {results.state}")
    if results.simulated:
        yield Text(SIMULATED, "yellow")
    yield from map(Text, decision_notes(results))
    yield from (Text(note, "yellow") for note in scope_notes(results))
    for name, variant in results.treatments.items():
        yield Text()
        yield from _verdict(variant, f"{name}: ")
        yield from map(Text, headlines(variant))
        if results.offline and (offline := results.offline.treatments.get(name)):
            yield Text(f"Offline{', simulated' * results.offline.simulated}: {offline.headline}.")
    yield Text()
    problems = [check for check in results.health if not check.ok]
    yield from (Text(f"Health, {check.check}: {check.message}", "yellow") for check in problems)
    if results.hypothesis:
        yield Text(f"Hypothesis: {results.hypothesis}")
    sizes = ", ".join(f"{arm.units:,} in {name}" for name, arm in results.variants.items())
    fresh = f"; last event {results.last_event:%Y-%m-%d %H:%M %Z}" if results.last_event else ""
    yield Text(f"{noun(results).capitalize()}s: {sizes}{fresh}")
    yield from map(Text, filter(None, (rollout_note(results), model_note(results), acted_note(results))))
    if not results.last_event:
        return
    for name, variant in results.treatments.items():
        rows = (row for row in score_rows(results, variant) if all_metrics or not row.is_folded)
        yield _scorecard(results.control, name, rows)
        if variant.as_planned:
            yield Text("Before `exclude` was edited", "bold")
            yield _scorecard(results.control, name, score_rows(results, variant.as_planned))
        # Unless it is asked for, a change in cost that may be chance is not broken down.
        is_explained = all_metrics or by or (variant.why and variant.metrics[variant.why.metric].direction)
        shown = variant if is_explained else variant.model_copy(update={"why": None})
        yield from sections_report(sections(results, shown, by, everything=all_metrics))
    yield Text(f"{estimates.NOTE} {method_note(results)}", "dim")
    if not all_metrics:
        yield Text("Add --all for every metric and breakdown.", "dim")


def _verdict(variant: Explained, name: str = "") -> Iterator[RenderableType]:
    yield Text.assemble(name, (variant.headline, _STYLES[VERDICTS[variant.verdict][1]]), style="bold")
    if variant.money:
        before, *amount = around_dollars(variant.money)
        yield Text.assemble(before, *zip(amount, ("bold", ""), strict=False))
    # Plain lines, which the terminal wraps, so that a program can search them.
    for check in variant.checklist:
        yield Text.assemble((f"  {check.status or '':8}", _MARKS[check.status]), check.text)
    yield Text.assemble(("Next: ", "bold"), variant.next_step)


def sections_report(parts: Iterable[Section], *, simulated: bool = False) -> Iterator[RenderableType]:
    if simulated:
        yield Text(SIMULATED, "yellow")
    for section in parts:
        yield Text.assemble((f"{section.title}. ", "bold"), section.note)
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        for heading in section.header:
            table.add_column(Text(heading), overflow="fold")
        for row in section.rows:
            table.add_row(*map(Text, row))
        yield table if section.rows else Text()


def paired_report(results: PairedResults) -> Iterator[RenderableType]:
    if results.simulated:
        yield Text(SIMULATED, "yellow")
    if results.bench:
        yield Text(paired.extent(results))
    for heading, part in paired.parts(results):
        for name, variant in part.treatments.items():
            yield Text(
                f"\n{heading}: {name} against {part.control}, on {counted(variant.units, 'task')}", "bold"
            )
            yield from _verdict(variant)
            yield _scorecard(part.control, name, paired.score_rows(part, variant))
            if not part.groups:
                yield from sections_report(paired.sections(part, variant))
    yield Text(paired.METHOD, "dim")


def _scorecard(control: str, name: str, rows: Iterable[ScoreRow]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column("Metric", overflow="fold")
    for heading in (control, name, "Change"):
        table.add_column(Text(heading), justify="right", overflow="fold")
    table.add_column("95% interval", overflow="fold")
    table.add_column("Reading", overflow="fold")
    for row in rows:
        label = Text(row.title, "bold" if row.role == "primary" else "")
        readings = [Text(words, _STYLES[tone]) for words, tone in row.readings]
        reading = Text(", ").join([Text("decides", "bold")] * row.decides + readings)
        table.add_row(label, *map(Text, (row.control, row.variant, row.change, row.interval)), reading)
    return table
