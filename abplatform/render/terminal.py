"""Results and usage for the terminal. Everything is a `Text`, so that no name is read as markup."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from abplatform.analysis.results import Results, VariantResult
from abplatform.render.scorecard import SIMULATED, VERDICTS, method_note, model_note, rollout_note, score_rows
from abplatform.render.sections import Section, headlines, sections, verdict_sentence

_STYLES = {"good": "green", "bad": "red", "warn": "yellow", "plain": ""}


def results_report(
    results: Results, *, all_metrics: bool, by: Sequence[str] = ()
) -> Iterator[RenderableType]:
    yield Text.assemble((results.experiment, "bold"), f"  run {results.run}, {results.state}")
    if results.simulated:
        yield Text(SIMULATED, "yellow")
    if results.hypothesis:
        yield Text(results.hypothesis)
    sizes = ", ".join(f"{arm.units:,} in {name}" for name, arm in results.variants.items())
    fresh = f"; last event {results.last_event:%Y-%m-%d %H:%M %Z}" if results.last_event else ""
    yield Text(f"{results.unit.capitalize()}s: {sizes}{fresh}")
    yield from map(Text, filter(None, (rollout_note(results), model_note(results))))
    for name, variant in results.treatments.items():
        yield Text()
        yield Text.assemble(
            (f"{name}: ", "bold"), (verdict_sentence(variant), _STYLES[VERDICTS[variant.verdict][1]])
        )
        yield from map(Text, headlines(variant))
        if results.last_event:
            yield _scorecard(results, name, variant, all_metrics=all_metrics)
            yield from sections_report(sections(results, variant, by, everything=all_metrics))
    problems = [check for check in results.health if not check.ok]
    yield from (Text(f"Health, {check.check}: {check.message}", "yellow") for check in problems)
    if results.last_event:
        if not problems:
            yield Text("Health: every check passes.")
        yield Text(method_note(results), "dim")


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


def _scorecard(results: Results, name: str, variant: VariantResult, *, all_metrics: bool) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column("Metric", overflow="fold")
    for heading in (results.control, name, "Change"):
        table.add_column(Text(heading), justify="right", overflow="fold")
    table.add_column("95% interval", overflow="fold")
    table.add_column("Reading", overflow="fold")
    for row in score_rows(results, variant):
        if all_metrics or row.role != "other":
            label = Text(row.label, "bold" if row.role == "primary" else "")
            readings = Text(", ").join(Text(words, _STYLES[tone]) for words, tone in row.readings)
            table.add_row(label, *map(Text, (row.control, row.variant, row.change, row.interval)), readings)
    return table


def usage_report(rows: Sequence[dict[str, Any]], *, grouped: bool, simulated: bool) -> RenderableType:
    table = _usage_table(rows, grouped=grouped) if rows else Text("No usage is stored.")
    return Group(Text(SIMULATED, "yellow"), table) if simulated else table


def _usage_table(rows: Sequence[dict[str, Any]], *, grouped: bool) -> Table:
    if not grouped:
        table = Table(box=None, show_header=False, pad_edge=False)
        table.add_column()
        table.add_column(justify="right")
        for name, value in rows[0].items():
            table.add_row(_heading(name), _cell(value))
        return table
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    names = [name for name in rows[0] if not name.endswith("_tokens")]
    for name in names:
        is_label = name in ("user", "session", "model", "day")
        heading = _heading(name).replace(" ", "\n").replace("-", "-\n")
        table.add_column(
            heading, justify="left" if is_label else "right", no_wrap=not is_label, overflow="fold"
        )
    for row in rows:
        table.add_row(*(_cell(row[name]) for name in names))
    return table


def _heading(name: str) -> str:
    return name.replace("user_days", "user-days").replace("_", " ").capitalize()


def _cell(value: object) -> Text:
    if value is None:
        return Text("unknown", "dim")
    return Text(
        value if isinstance(value, str) else f"{value:,.2f}" if isinstance(value, float) else f"{value:,}"
    )
