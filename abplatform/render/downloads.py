"""Files to take away: CSV, and a report that needs nothing else."""

import csv
import io
from collections.abc import Mapping, Sequence
from importlib.resources import files

from abplatform import clock
from abplatform.analysis.direct_saving import DirectSaving
from abplatform.analysis.explain.segments import folded
from abplatform.analysis.metric_result import MetricResult
from abplatform.analysis.paired.paired_records import PairedResults
from abplatform.analysis.results import Results
from abplatform.render.results import estimates
from abplatform.render.results.sections import breakdowns
from abplatform.render.templates import fragment
from abplatform.store.queries.sessions import SessionTotals
from abplatform.store.runs.history import Entry

MOST_REPORT_BYTES = 500_000
_FORMULA_SIGNS = ("=", "+", "-", "@", "\t", "\r")


def as_csv(rows: Sequence[Mapping[str, object]], *, simulated: bool) -> str:
    """With a byte-order mark, by which spreadsheets know UTF-8."""
    labelled = [{**row, "data": "simulated"} if simulated else row for row in rows]
    out = io.StringIO()
    writer = csv.writer(out, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([*(list(row) for row in labelled[:1]), *(map(_inert, row.values()) for row in labelled)])
    return "\ufeff" + out.getvalue()


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_SIGNS) else cell


def scorecard_csv(results: Results, by: Sequence[str] = ()) -> str:
    """With a split, its rows follow those of the whole, and two more columns tell them apart."""

    def row(variant: str, units: int, metric: str, result: MetricResult) -> dict[str, object]:
        place = {"experiment": results.experiment, "run": results.run, "variant": variant}
        return place | {"units": units, "metric": metric} | estimates.columns(results, metric, result)

    rows = [
        row(name, arm.units, metric, result)
        | scope_columns(results, name, metric)
        | direct_columns(results, name, metric)
        for name, arm in results.variants.items()
        for metric, result in arm.metrics.items()
    ]
    asked = {*map(folded, by)}
    for name, arm in results.treatments.items():
        scope = scope_columns(results, results.control, results.primary)  # none of the whole's figures
        rows += [
            row(name, segment.units, metric, result) | scope | {"split": dimension, "segment": segment.name}
            for dimension, split in arm.splits.items()
            if folded(dimension) in asked
            for segment in split.segments
            for metric, result in segment.metrics.items()
        ]
        rows += [
            row(name, arm.units, arm.why.metric, MetricResult(value=part.variant, control_value=part.control))
            | scope
            | {"split": dimension, "segment": part.name, "part_of_change": part.part}
            for dimension, parts in breakdowns(arm).items()
            if arm.why and dimension in asked
            for part in parts
        ]
    blank = {column: None for each in rows for column in each}
    return as_csv([blank | each for each in rows], simulated=results.simulated)


def scope_columns(results: Results, variant: str, metric: str) -> dict[str, object]:
    """For each row of a table of results, since rows get copied without what stood around them."""
    columns: dict[str, object] = {"exploratory": str(results.exploratory)} if results.exploratory else {}
    if results.excluded:
        columns["excluded"] = results.excluded.summary
    if results.excluded_as_planned:
        planned = (arm := results.treatments.get(variant)) and arm.as_planned
        result = planned.metrics.get(metric) if planned else None
        for name in ("value", "control_value", "effect", "low", "high"):
            columns[f"as_planned_{name}"] = getattr(result, name, None)
        for name in ("effect", "low", "high"):
            columns[f"as_planned_average_user_{name}"] = getattr(result and result.average_user, name, None)
    return columns


def direct_columns(results: Results, variant: str, metric: str) -> dict[str, object]:
    """Only where some variant has a direct saving, and filled in the row of its primary metric."""
    if not any(arm.direct for arm in results.treatments.values()):
        return {}
    arm = results.treatments.get(variant) if metric == results.primary else None
    return {f"direct_{name}": getattr(arm and arm.direct, name, None) for name in DirectSaving.model_fields}


def file_name(results: Results, extension: str) -> str:
    return f"{results.experiment}-run-{results.run}{'-exploratory' * bool(results.exploratory)}.{extension}"


def session_row(session: SessionTotals) -> dict[str, object]:
    times = {
        name: clock.to_datetime(getattr(session, name)).isoformat() for name in ("started_at", "ended_at")
    }
    return session._asdict() | times


def report(results: Results, history: Sequence[Entry] = (), *, by: Sequence[str] = (), now: int) -> str:
    """Where it would be too large, the variants that need the least attention go without charts."""
    for in_full in (len(results.treatments), 5, 0):
        text = _standalone("report.html", results=results, history=history, by=by, now=now, in_full=in_full)
        if len(text.encode()) < MOST_REPORT_BYTES:
            break
    return text


def paired_report(results: PairedResults, title: str) -> str:
    return _standalone("paired_report.html", results=results, name=title)


def _standalone(template: str, **values: object) -> str:
    style = (files("abplatform.dashboards") / "static" / "style.css").read_text(encoding="utf-8")
    return fragment(template, style=style, **values)
