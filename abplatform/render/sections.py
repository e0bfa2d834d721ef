"""What explains a result, as small tables of text that the terminal, pages and notebooks all show."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from abplatform.analysis.metric_result import MetricResult
from abplatform.analysis.planning.power import Power, UnitPower
from abplatform.analysis.results import (
    CostPart,
    MetricInfo,
    Results,
    Split,
    Triggered,
    VariantResult,
    Why,
    Worth,
)
from abplatform.analysis.wording import figure, interval, percent, signed_percent
from abplatform.config.experiment import Judge
from abplatform.errors import InputError
from abplatform.render import estimates
from abplatform.render.scorecard import noun

_QUANTILES = {"session_credits": "Session cost", "task_seconds": "Task seconds"}
_COMPARED = ("Control", "Variant", "Change", "95% interval", "Reading")


class Section(NamedTuple):
    title: str
    note: str = ""
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    is_split: bool = False


def headlines(variant: VariantResult) -> Iterator[str]:
    """What belongs beside the verdict."""
    if variant.direct:
        yield variant.direct.summary
    if variant.as_planned:
        yield f"Before `exclude` was edited: {variant.as_planned.summary}"
    for other in variant.interactions:
        if other.interacts:
            yield f"It interacts with {other.experiment}, so their effects do not multiply: {other.summary}."


def verdict_sentence(variant: VariantResult) -> str:
    if not variant.worth:
        return variant.summary
    worth = worth_sentence(variant.worth)
    return f"{variant.summary.removesuffix('.')}; {worth[0].lower()}{worth[1:]}"


def worth_sentence(worth: Worth) -> str:
    def amount(dollars: float) -> str:
        size = float(f"{abs(dollars):.3g}")
        return f"{'-' if dollars < 0 else '+'}${size:,.{0 if size >= 10 else 2}f}"

    return (
        f"At full rollout the bill changes by {amount(worth.dollars_per_month)} a month "
        f"({interval(worth.low, worth.high, amount)}), from {amount(worth.monthly_bill)[1:]}."
    )


def why_note(variant: VariantResult) -> str:
    if variant.why is None:
        return ""
    plain, adjusted = signed_percent(variant.why.change), variant.metrics[variant.why.metric].effect
    note = f"The parts add up to the plain change in cost, {plain}."
    if adjusted is None or signed_percent(adjusted) == plain:
        return note
    return f"{note} Allowing for what each arm's users usually spend, it is {signed_percent(adjusted)}."


def sections(
    results: Results, variant: VariantResult, by: Sequence[str] = (), *, everything: bool = False
) -> Iterator[Section]:
    if variant.why:
        yield from _why(variant.why, why_note(variant), by, everything)
    for split in variant.splits.values():
        if everything or split.dimension in by or split.differ:
            yield _split(results, split)
    if variant.triggered:
        yield _triggered(results, variant.triggered)
    if everything and variant.quantiles:
        rows = [
            (f"{_QUANTILES[name[:-4]]}, {name[-2:]}th percentile", *cells(result))
            for name, result in variant.quantiles.items()
        ]
        yield Section("The spread", "Not adjusted for history.", ("", *_COMPARED), rows)
    if everything and len(variant.by_days_since_exposure) > 1:
        yield _by_days_since_exposure(results, variant)


def _by_days_since_exposure(results: Results, variant: VariantResult) -> Section:
    label, rows = results.metrics[results.primary].label, []
    for point in variant.by_days_since_exposure:
        if point.effect is not None:
            result = MetricResult(
                value=None, **point.model_dump(exclude={"day", "days_since_exposure", "units"})
            )
            changes = (cell for each in estimates.of(result) for cell in cells(each.result)[2:4])
            rows.append((str(point.days_since_exposure), f"{point.units:,}", *changes))
    is_cost = variant.metrics[results.primary].average_user is not None
    names = [whose.capitalize() for whose in estimates.WHOSE.values()] if is_cost else ["Change"]
    header = ("Day", "Units", *(cell for name in names for cell in (name, "95% interval")))
    return Section("By days since exposure", label, header, rows)


def cells(result: MetricResult, *, is_proportion: bool = False) -> tuple[str, ...]:
    values = (figure(value, is_proportion=is_proportion) for value in (result.control_value, result.value))
    if result.effect is None:
        return (*values, "", result.reason or "", "")
    return (*values, signed_percent(result.effect), interval(result.low, result.high), result.direction or "")


def _compared(
    label: str, info: MetricInfo, result: MetricResult, judge: Judge | None = None
) -> Iterator[tuple[str, ...]]:
    """A row for each estimate: its label, and then the cells under `_COMPARED`."""
    for each in estimates.of(result, judge):
        control, variant, *change, direction = cells(each.result, is_proportion=info.is_proportion)
        start = (label, control, variant) if each.judge == "bill" else (f"  {each.whose}", "", "")
        yield (*start, *change, ", ".join(filter(None, ("decides" * each.decides, direction))))


def _why(why: Why, adds_up: str, by: Sequence[str], everything: bool) -> Iterator[Section]:
    def rows(parts: Sequence[CostPart]) -> list[tuple[str, ...]]:
        return [
            (part.name, figure(part.control), figure(part.variant), signed_percent(part.part))
            for part in parts
        ]

    header = ("", "Control", "Variant", "Part")
    if why.factors:
        yield Section("Why cost moved", adds_up, header, rows(why.factors))
    note = f"Where the credits went, per {'user-day' if 'user' in why.metric else 'session'}. {adds_up}"
    if why.ledger:
        yield Section("Why cost moved, by cause", note, header, rows(why.ledger))
    for name, parts in (("model", why.models), ("token_kind", why.token_kinds)):
        if name in by or (everything and len(parts) > 1):
            yield Section(f"Breakdown by {name.replace('_', ' ')}", note, header, rows(parts))


def _split(results: Results, split: Split) -> Section:
    primary = results.metrics[results.primary]
    finding = "differs" if split.differ else "is not shown to differ"
    is_cost = any(segment.metrics[results.primary].average_user for segment in split.segments)
    finding += " between them" + f" {estimates.WHOSE['bill']}" * is_cost
    tested = "" if split.p_value is None else f"The change in {primary.label.lower()} {finding}. "
    rows = [
        (segment.name, f"{segment.units:,}", *row)
        for segment in split.segments
        for name, result in segment.metrics.items()
        if name == results.primary or (result.direction and results.metrics[name].margin is not None)
        for row in _compared(results.metrics[name].label, results.metrics[name], result)
    ]
    note = f"{tested}Intervals are widened for {len(split.segments)} segments."
    if split.by_event:
        note += (
            f" A {noun(results)} can be in several rows, and the variant may have changed where work happens."
            " So a row shows what was spent there, and is not a group that was settled beforehand."
        )
    title = f"By {split.dimension} {'of each event' if split.by_event else 'at exposure'}"
    header = ("", f"{noun(results).capitalize()}s", "Metric", *_COMPARED)
    return Section(title, note, header, rows, is_split=True)


def _triggered(results: Results, triggered: Triggered) -> Section:
    title = f"From the first {triggered.signal}"
    if triggered.reason:
        return Section(title, f"Refused: {triggered.reason}.")
    rows = [
        row
        for name, result in triggered.metrics.items()
        for row in _compared(results.metrics[name].label, results.metrics[name], result)
    ]
    note = f"{triggered.units:,} {noun(results)}s, against {triggered.control_units:,} in control."
    note += " It does not decide the verdict."
    return Section(title, note, ("", *_COMPARED), rows)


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
        ("" if n else key, *row)
        for key, name, result in shown
        for n, row in enumerate(_compared(name, info, result, judges[key]))
    ]
    note += f" {estimates.NOTE}" * any(result.average_user for result in found.values())
    return Section(info.label, note, ("Experiment", "Name", *_COMPARED), rows)


def power_sections(power: Power) -> Iterator[Section]:
    for unit, found in power.units.items():
        yield _power_of(unit, found, power.effect)


def _power_of(unit: str, found: UnitPower, effect: float | None) -> Section:
    title = f"Randomising {unit}s, on {found.metric}"
    if found.reason:
        return Section(title, f"Unknown: {found.reason}.")

    def size(value: float | None) -> str:
        return "none" if value is None else percent(value)

    columns: Mapping[str, list[str]] = {
        "Weeks": [f"{h.weeks}{' (extrapolated)' if h.extrapolated else ''}" for h in found.horizons],
        "Units": ["" if h.units is None else f"{h.units:,}" for h in found.horizons],
        "Smallest effect found": [size(h.smallest_effect) for h in found.horizons],
        **(
            {f"Chance of finding {percent(effect)}": [size(h.chance_of_finding) for h in found.horizons]}
            if effect
            else {}
        ),
        "Smallest harm stopped": [size(h.harm_stopped) for h in found.horizons],
    }
    note = "Sizes are those that are found, or stopped, in 80% of runs."
    if effect:
        needed = (
            "would not be found within a year"
            if found.days_needed is None
            else f"needs about {found.days_needed} days"
        )
        note += f" An effect of {percent(effect)} {needed}."
    return Section(title, note, list(columns), list(zip(*columns.values(), strict=True)))
