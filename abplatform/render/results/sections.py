"""What explains a result, as small tables of text that the terminal, pages and notebooks all show."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from abplatform.analysis.explain.segments import BREAKDOWNS, folded
from abplatform.analysis.metric_result import AverageUser, MetricResult
from abplatform.analysis.results import (
    CostPart,
    MetricInfo,
    Results,
    Split,
    TrendPoint,
    VariantResult,
)
from abplatform.analysis.wording import counted, figure, interval, price, signed_percent
from abplatform.errors import InputError
from abplatform.render.results import estimates
from abplatform.render.results.scorecard import ScoreRow, noun, rows_of, score_row

_QUANTILES = {"session_credits": "Session cost", "task_seconds": "Task seconds"}
_COMPARED = ("Control", "Variant", "Change", "95% interval", "Reading")
_PARTS = ("", "Control", "Variant", "Part")


class Section(NamedTuple):
    title: str
    note: str = ""
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    scores: Sequence[ScoreRow] = ()  # the same rows, where a page can draw their intervals


def headlines(variant: VariantResult) -> Iterator[str]:
    """What belongs beside the verdict."""
    if variant.as_planned:
        yield f"Before `exclude` was edited: {variant.as_planned.summary}"
    for other in variant.interactions:
        if other.interacts:
            yield f"It interacts with {other.experiment}, so their effects do not multiply: {other.summary}."


def why_note(variant: VariantResult) -> str:
    if variant.why is None:
        return ""
    plain, adjusted = signed_percent(variant.why.change), variant.metrics[variant.why.metric].effect
    note = f"The parts add up to the plain change in cost, {plain}."
    if adjusted is None or signed_percent(adjusted) == plain:
        return note
    return (
        f"{note} The scorecard says {signed_percent(adjusted)}, "
        "because it allows for what each arm's users usually spend."
    )


def sections(
    results: Results, variant: VariantResult, by: Sequence[str] = (), *, everything: bool = False
) -> Iterator[Section]:
    yield from why(variant, by, everything=everything)
    yield from splits(results, variant, by, everything=everything)
    yield from triggered(results, variant)
    if everything:
        yield from spread(results, variant)


def why(variant: VariantResult, by: Sequence[str] = (), *, everything: bool = True) -> Iterator[Section]:
    """It leaves to `splits` any breakdown that was asked for."""
    if not (found := variant.why):
        return
    if found.factors:
        yield Section("Why cost moved", why_note(variant), _PARTS, _part_rows(found.factors))
    if found.ledger:
        yield _breakdown("Why cost moved, by cause", variant, found.ledger)
    for name, parts in breakdowns(variant).items():
        if everything and len(parts) > 1 and name not in map(folded, by):
            yield _breakdown(f"Breakdown by {name.replace('_', ' ')}", variant, parts)


def breakdowns(variant: VariantResult) -> dict[str, list[CostPart]]:
    found = variant.why
    return dict(zip(BREAKDOWNS, (found.models, found.token_kinds), strict=True)) if found else {}


def splits(
    results: Results, variant: VariantResult, by: Sequence[str] = (), *, everything: bool = True
) -> Iterator[Section]:
    """First each that was asked for, as a table or as the reason why there is none."""
    asked = {folded(name): name.strip() for name in by if name.strip()}
    for key, name in asked.items():
        found = [each for each in variant.splits.values() if folded(each.dimension) == key and each.segments]
        if parts := breakdowns(variant).get(key):
            yield _breakdown(f"Breakdown by {key.replace('_', ' ')}", variant, parts)
        elif found:
            yield from (_split(results, each) for each in found)
        elif variant.verdict == "invalid":
            yield Section(f"By {name}", "There is no split, because the arms cannot be compared.")
        else:
            yield Section(f"By {name}", "There is no split yet, because the arms have no usage to compare.")
    for split in variant.splits.values():
        if folded(split.dimension) not in asked and (everything or split.differ):
            yield _split(results, split)


def spread(results: Results, variant: VariantResult) -> Iterator[Section]:
    if variant.quantiles:
        rows = [score_row(_quantile(name), result) for name, result in variant.quantiles.items()]
        yield _scored("The spread", "These changes do not allow for users' earlier usage.", rows)
    if len(variant.by_days_since_exposure) > 1:
        yield _by_days_since_exposure(results, variant)


def _quantile(name: str) -> MetricInfo:
    measure, _, percentile = name.rpartition("_p")
    label, is_cost = f"{_QUANTILES[measure]}, {percentile}th percentile", measure == "session_credits"
    return MetricInfo(
        label=label, role="shown", better="lower", margin=None, is_proportion=False, is_cost=is_cost
    )


def _by_days_since_exposure(results: Results, variant: VariantResult) -> Section:
    label, rows = results.metrics[results.primary].label, []
    for point in variant.by_days_since_exposure:
        if point.effect is not None:
            changes = [
                *_change_cells(point),
                *(_change_cells(point.average_user) if point.average_user else ()),
            ]
            rows.append((str(point.days_since_exposure), f"{point.units:,}", *changes))
    is_cost = variant.metrics[results.primary].average_user is not None
    names = [whose.capitalize() for whose in estimates.WHOSE.values()] if is_cost else ["Change"]
    header = (
        "Day",
        f"{noun(results).capitalize()}s",
        *(cell for name in names for cell in (name, "95% interval")),
    )
    return Section("By days since exposure", label, header, rows)


def _change_cells(found: TrendPoint | AverageUser) -> tuple[str, str]:
    return (
        ("", "") if found.effect is None else (signed_percent(found.effect), interval(found.low, found.high))
    )


def _cells(row: ScoreRow) -> tuple[str, ...]:
    """Those under `_COMPARED`."""
    reading = ", ".join(filter(None, ("decides" * row.decides, row.result.direction)))
    return row.control, row.variant, row.change, row.interval, reading


def _scored(title: str, note: str, rows: Sequence[ScoreRow]) -> Section:
    return Section(title, note, ("", *_COMPARED), [(row.title, *_cells(row)) for row in rows], rows)


def _aside(info: MetricInfo, result: MetricResult) -> Iterator[ScoreRow]:
    """Rows that decide nothing, and so are not held against a margin."""
    plain = info.model_copy(update={"role": "shown", "margin": None})
    return rows_of(plain, result.model_copy(update={"watched": None}))


def _part_rows(parts: Sequence[CostPart], *, all_costs: bool = False) -> list[tuple[str, ...]]:
    return [
        (
            part.name,
            *map(
                price if all_costs or part.name.startswith("cost ") else figure, (part.control, part.variant)
            ),
            signed_percent(part.part),
        )
        for part in parts
    ]


def _breakdown(title: str, variant: VariantResult, parts: Sequence[CostPart]) -> Section:
    per = "user-day" if variant.why and "user" in variant.why.metric else "session"
    note = f"Where the money went, per {per}. {why_note(variant)}"
    return Section(title, note, _PARTS, _part_rows(parts, all_costs=True))


def _split(results: Results, split: Split) -> Section:
    rows = [
        (segment, row)
        for segment in split.segments
        for name, result in segment.metrics.items()
        if name == results.primary or (result.direction and results.metrics[name].margin is not None)
        for row in _aside(results.metrics[name], result)
    ]
    return Section(
        f"By {split.dimension} {'of each event' if split.by_event else 'at exposure'}",
        _split_note(results, split),
        ("", f"{noun(results).capitalize()}s", "Metric", *_COMPARED),
        [(segment.name, f"{segment.units:,}", row.title, *_cells(row)) for segment, row in rows],
        [
            row._replace(label=segment.name, note=f"{row.label}, {counted(segment.units, noun(results))}")
            for segment, row in rows
        ],
    )


def _split_note(results: Results, split: Split) -> str:
    if len(split.segments) == 1:
        return f"The data has only one {split.dimension}, so there is nothing to compare it with."
    notes = [f"Intervals are widened for {len(split.segments)} segments."]
    if split.p_value is not None:
        label, finding = (
            results.metrics[results.primary].label,
            "differs" if split.differ else "is not shown to differ",
        )
        is_cost = any(segment.metrics[results.primary].average_user for segment in split.segments)
        whose = f" {estimates.WHOSE['bill']}" * is_cost
        notes.insert(0, f"The change in {label.lower()} {finding} between them{whose}.")
    if split.by_event:
        notes.append(
            f"A {noun(results)} can be in several rows, and the variant may have changed where work happens. "
            "So a row shows what was spent there, and is not a group that was settled beforehand."
        )
    return " ".join(notes)


def triggered(results: Results, variant: VariantResult) -> Iterator[Section]:
    if not (found := variant.triggered):
        return
    title = f"From the first {found.signal}"
    if found.reason:
        yield Section(title, f"Refused: {found.reason}.")
        return
    rows = [row for name, result in found.metrics.items() for row in _aside(results.metrics[name], result)]
    sizes = f"{counted(found.units, noun(results))}, against {found.control_units:,} in control"
    yield _scored(title, f"{sizes}. It does not decide the verdict.", rows)


def on_one_metric(experiments: Sequence[Results], metric: str) -> dict[tuple[str, str], MetricResult]:
    """Each variant's result, by experiment and variant. An invalid comparison has none to show."""
    found = {
        (results.experiment, name): variant.metrics[metric]
        for results in experiments
        for name, variant in results.treatments.items()
        if metric in variant.metrics and variant.units and variant.verdict != "invalid"
    }
    if not found:
        raise InputError(f"No experiment has a result for the metric {metric}.")
    return found


def side_by_side(experiments: Sequence[Results], metric: str) -> Section:
    found = on_one_metric(experiments, metric)
    info = next(results.metrics[metric] for results in experiments if metric in results.metrics)
    judges = estimates.judges_of(experiments, metric)
    shown = [(*names, result) for names, result in found.items()]
    note = "Each is against its own control, and they need not add up: a holdout measures them together."
    for results in experiments:
        for name, variant in results.treatments.items():
            planned = variant.as_planned and variant.as_planned.metrics.get(metric)
            if planned and (results.experiment, name) in found:
                shown.append((results.experiment, f"{name}, before exclude was edited", planned))
    rows = [
        (*(("", row.title) if row.continues else (key, name)), *_cells(row))
        for key, name, result in shown
        for row in rows_of(info, result, judges[key])
    ]
    note += f" {estimates.NOTE}" * any(result.average_user for result in found.values())
    return Section(info.label, note, ("Experiment", "Name", *_COMPARED), rows)
