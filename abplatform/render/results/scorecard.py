"""The scorecard's words and figures, the same in the terminal and on the page."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Literal, NamedTuple

from abplatform.analysis.metric_result import MetricResult
from abplatform.analysis.results import AsPlanned, MetricInfo, Results, VariantResult
from abplatform.analysis.wording import figure, interval, percent, price, signed_percent
from abplatform.config.experiment import Judge
from abplatform.render import SIMULATED as SIMULATED  # for the templates
from abplatform.render.results import estimates
from abplatform.units import Unit

Tone = Literal["good", "bad", "warn", "plain"]

VERDICTS: dict[str, tuple[str, Tone]] = {
    "continue": ("Keep going", "plain"),
    "ship": ("Ship", "good"),
    "do_not_ship": ("Do not ship", "bad"),
    "inconclusive": ("Inconclusive", "warn"),
    "invalid": ("Invalid", "bad"),
}
_GUARDRAILS: dict[str, tuple[str, Tone]] = {
    "inside": ("inside {} margin", "good"),
    "open": ("may be beyond {} margin", "plain"),
    "breached": ("beyond {} margin", "bad"),
    "unknown": ("{} margin unknown", "warn"),
}
_CAUSED_THE_STOP: tuple[str, Tone] = ("caused the stop", "bad")


class ScoreRow(NamedTuple):
    label: str
    role: str
    control: str
    variant: str
    change: str
    interval: str  # or why there is none
    has_interval: bool
    readings: list[tuple[str, Tone]]
    info: MetricInfo
    result: MetricResult
    is_folded: bool = False
    whose: str = ""  # which estimate it is, where the metric has several
    continues: bool = False  # the row above is another estimate of the same metric
    decides: bool = False  # of the primary's two estimates
    note: str = ""
    is_stop: bool = False  # the kill switch's own figure, which has no interval

    @property
    def title(self) -> str:
        """For a table of plain text."""
        if self.continues:
            return f"  {self.whose}"
        return f"{self.label}, {self.whose}" if self.is_stop else self.label


def in_order_of_attention(results: Results) -> list[str]:
    """The variant that is shipped, then those that were stopped, the latest first, then any that can ship."""

    def rank(name: str) -> tuple[bool, float, bool]:
        variant = results.treatments[name]
        is_shipped = results.decision is not None and results.decision.variant == name
        return not is_shipped, -variant.stop.at.timestamp() if variant.stop else 0, variant.verdict != "ship"

    return sorted(results.treatments, key=rank)


def score_rows(results: Results, variant: VariantResult | AsPlanned) -> list[ScoreRow]:
    """The metric that caused a stop comes first."""
    stop = variant.stop if isinstance(variant, VariantResult) else None
    evidence = (stop and stop.evidence) or {}
    first, rest = [], []
    for name, info in results.metrics.items():
        if result := variant.metrics.get(name):
            rows = list(rows_of(info, result, estimates.judge_of(results, name)))
            if name == evidence.get("metric") and variant.verdict != "invalid":
                first = _with_the_stop(results, rows, evidence)
            else:  # What nobody asked for is out of sight, unless the verdict names it.
                rest += [row._replace(is_folded=info.role == "other" and not result.watched) for row in rows]
    return first + rest


def rows_of(info: MetricInfo, result: MetricResult, judge: Judge | None = None) -> Iterator[ScoreRow]:
    """A row for each estimate."""
    for each in estimates.of(result, judge):
        whose = each.whose if result.average_user else ""
        row = score_row(info, each.result)._replace(whose=whose, decides=each.decides)
        if each.judge == "average_user":
            unguarded = info.model_copy(update={"margin": None})
            row = row._replace(control="", variant="", info=unguarded, continues=True)
        yield row


def _with_the_stop(results: Results, rows: list[ScoreRow], evidence: Mapping[str, object]) -> list[ScoreRow]:
    """The kill switch has tests of its own, which can be sure while the interval here is still wide."""
    total, *others = rows
    readings = [_CAUSED_THE_STOP]
    if isinstance(margin := evidence.get("margin"), float):
        readings.append((_GUARDRAILS["breached"][0].format(percent(margin)), "bad"))
    effect, whose = evidence.get("effect"), str(evidence.get("whose"))
    if not isinstance(effect, float) or (whose, signed_percent(effect)) == ("total", total.change):
        return [total._replace(readings=readings), *others]
    total = total._replace(whose=total.whose or "over all usage", readings=[], continues=True)
    tested = {
        "typical_unit": f"for the typical {noun(results)}",
        "average_user": estimates.WHOSE["average_user"],
    }
    fired = score_row(total.info, MetricResult(value=None, effect=effect, direction="worse"))._replace(
        whose=tested.get(whose, "as the kill switch measured it"),
        control="",
        variant="",
        interval="when it was stopped",
        readings=readings,
        is_stop=True,
    )
    return [fired, total, *others]


def why_figures_differ(rows: Sequence[ScoreRow]) -> Iterator[str]:
    """Only for the differences that these rows show."""
    fired = [row for row in rows if _CAUSED_THE_STOP in rows[0].readings and row.label == rows[0].label]
    if fired and not any(row.result.guardrail == "breached" for row in fired):
        yield (
            "The kill switch has tests of its own, which limit the weight of the heaviest users. "
            "So it can be sure of harm while an interval here is still wide."
        )
    if any(row.result.average_user and row.change for row in rows):
        yield estimates.NOTE
    if any(row.change and _plain_change(row.result) not in (None, row.change) for row in rows):
        yield "A change allows for users' earlier usage, so it can differ from the gap between the values."


def _plain_change(result: MetricResult) -> str | None:
    before, after = result.control_value, result.value
    return signed_percent(after / before - 1) if before and after is not None else None


class Bar(NamedTuple):
    """Places on an axis from 0 to 100, whose middle is no change."""

    span: tuple[float, float] | None  # the interval
    effect: float
    harm: tuple[float, float] | None  # beyond the margin


def axis_limit(rows: Sequence[ScoreRow]) -> float:
    """Wide enough for the effects and margins that decide, and for most of their intervals."""
    rows = [row for row in rows if row.role in ("primary", "guardrail")] or rows
    needed = [abs(size) for row in rows for size in (row.result.effect, row.info.margin) if size]
    ends = sorted(abs(end) for row in rows for end in (row.result.low, row.result.high) if end is not None)
    widest = max([0.0, *needed, *ends[len(ends) * 3 // 4 :][:1]])
    return next((limit for limit in (0.05, 0.1, 0.15, 0.2, 0.3, 0.5, 0.75) if limit >= 1.1 * widest), 1)


def place_on_axis(change: float, limit: float) -> float:
    """From 0 at `-limit` to 100 at `limit`. What lies beyond them is put at the end."""
    return round(50 + 50 * max(-1, min(change / limit, 1)), 1)


def bar(row: ScoreRow, limit: float) -> Bar | None:
    place = partial(place_on_axis, limit=limit)
    result, margin = row.result, row.info.margin
    if result.effect is None:
        return None
    harm = (
        None
        if margin is None
        else (place(margin), 100.0)
        if row.info.better == "lower"
        else (0.0, place(-margin))
    )
    span = 0 if result.low is None else place(result.low), 100 if result.high is None else place(result.high)
    return Bar(None if row.is_stop else span, place(result.effect), harm)


def noun(results: Results) -> str:
    return Unit(results.unit).noun


def _wait(days: float) -> str:
    size, unit = (days, "day") if days >= 1 else (days * 24, "hour")
    return f"{size:.3g} {unit}{'s' * (size != 1)}"


def _value(info: MetricInfo, value: float | None) -> str:
    return price(value) if info.is_cost else figure(value, is_proportion=info.is_proportion)


def score_row(info: MetricInfo, result: MetricResult) -> ScoreRow:
    readings: list[tuple[str, Tone]] = []
    if direction := "worse" if result.watched else result.direction:
        readings.append((direction, "good" if direction == "better" else "bad"))
    if result.watched == "blocks_ship":
        readings.append(("blocks ship", "bad"))
    if result.guardrail and info.margin is not None:
        words, tone = _GUARDRAILS[result.guardrail]
        readings.append((words.format(percent(info.margin)), tone))
    has_interval = result.low is not None or result.high is not None
    return ScoreRow(
        f"{info.label}, after {_wait(info.wait_days)}" if info.wait_days else info.label,
        info.role,
        _value(info, result.control_value),
        _value(info, result.value),
        "" if result.effect is None else signed_percent(result.effect),
        interval(result.low, result.high) if has_interval else result.reason or "no interval yet",
        has_interval,
        readings,
        info,
        result,
    )
