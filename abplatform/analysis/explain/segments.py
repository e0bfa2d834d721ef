"""For whom a variant works: the effect in groups that were settled before it could act."""

from collections.abc import Mapping, Sequence

import numpy as np

from abplatform.analysis.comparison import ALPHA, Comparison
from abplatform.analysis.results import Interaction, Segment, Split
from abplatform.analysis.snapshot import Snapshot
from abplatform.analysis.wording import change, in_sentence, listed, percent
from abplatform.config.run import Run
from abplatform.errors import InputError, quote
from abplatform.stats import heterogeneity
from abplatform.store.db.database import Database
from abplatform.store.totals.event_columns import Coded
from abplatform.units import UnitId

# The variant can change these, so a split by one shows where the money went and not what caused it.
BREAKDOWNS = ("model", "token_kind")
MAX_SEGMENTS = 20
DIFFER_ALPHA = 0.05
UNKNOWN, OTHERS = "(not known)", "(all others)"


def dimensions(snapshot: Snapshot, asked: Sequence[str]) -> list[str]:
    known_at_exposure = snapshot.totals.known_at_exposure
    for name in asked:
        if name not in BREAKDOWNS and snapshot.totals.units and known_at_exposure(name).among([""]).all():
            raise InputError(
                f"No exposure has the attribute {quote(name)}. Split by surface, client, model, "
                "token_kind, or an attribute that exposures carry. "
                "Name it under `segments` to keep it from flag contexts."
            )
    usual = [
        name
        for name in ("surface", *snapshot.run.plan.segments)
        if len(np.unique(known_at_exposure(name).codes)) > 1
    ]
    return [name for name in dict.fromkeys((*asked, *usual)) if name not in BREAKDOWNS]


def within_segments(comparison: Comparison, labels: Coded) -> dict[str, Comparison]:
    """The commonest first. A unit whose label is None is in no segment."""
    labelled = ~labels.among([None])
    present = labels.codes[comparison.snapshot.compared(comparison.variant) & labelled]
    codes, firsts, counts = np.unique(present, return_index=True, return_counts=True)
    kept = codes[np.lexsort((firsts, -counts))][: MAX_SEGMENTS - (len(codes) > MAX_SEGMENTS)]
    segments = {labels.names[code] or UNKNOWN: labels.codes == code for code in kept}
    if len(kept) < len(codes):
        segments[OTHERS] = labelled & ~np.isin(labels.codes, kept)
    return {name: comparison.within(units, one_of=len(segments)) for name, units in segments.items()}


def split_by(database: Database, comparison: Comparison, dimension: str, metrics: Sequence[str]) -> Split:
    segments = within_segments(comparison, comparison.snapshot.totals.known_at_exposure(dimension))
    p_value = _p_value(comparison, segments)
    return Split(
        dimension=dimension,
        segments=[
            Segment(
                name=name,
                units=part.snapshot.size(part.variant),
                control_units=part.snapshot.size(part.snapshot.control),
                metrics={metric: part.result(metric) for metric in metrics},
            )
            for name, part in segments.items()
        ],
        p_value=p_value,
        differ=p_value is not None and p_value < DIFFER_ALPHA,
    )


def harmed_surface(comparison: Comparison) -> str | None:
    """A surface on which the variant is shown to be beyond a margin, or worse on the primary."""
    run, snapshot = comparison.run, comparison.snapshot
    segments = within_segments(comparison, snapshot.totals.known_at_exposure("surface"))
    margins = dict(snapshot.margins) | ({run.plan.primary: 0.0} if run.plan.goal == "improve" else {})
    alpha = ALPHA / (len(margins) or 1)
    for name, part in segments.items() if len(segments) > 1 else ():
        for metric, margin in margins.items():
            if part.gain(metric, margin) < -part.boundary(alpha) and not part.may_be_speed(metric, margin):
                beyond = f", beyond its {percent(margin)} margin" if margin else ""
                return f"on {name}, {change(in_sentence(run, metric), part.estimate(metric))}{beyond}"
    return None


def interactions(
    comparison: Comparison, others: Sequence[tuple[Run, Mapping[UnitId, int]]]
) -> list[Interaction]:
    """Whether the primary's relative change depends on the units' arm in another experiment."""
    found = []
    for other, assigned in others:
        segments = within_segments(comparison, _arms_in(comparison.snapshot, other, assigned))
        if (p_value := _p_value(comparison, segments)) is not None:
            found.append((other.key, p_value, segments))
    primary = comparison.run.plan.primary
    return [
        Interaction(
            experiment=key,
            p_value=min(p_value * len(found), 1),
            interacts=p_value * len(found) < DIFFER_ALPHA,
            effects={name: part.result(primary) for name, part in segments.items()},
            summary=listed(
                f"{change('it', part.estimate(primary))} under {name}" for name, part in segments.items()
            ),
        )
        for key, p_value, segments in found
    ]


def _arms_in(snapshot: Snapshot, other: Run, assigned: Mapping[UnitId, int]) -> Coded:
    arms = [None if name in other.stops else name for name in other.plan.variants]
    units = snapshot.totals.units
    if other.plan.unit != snapshot.run.plan.unit:
        units = [other.plan.unit.id_of(*unit) for unit in units]
    return Coded(np.array([assigned.get(unit, len(arms)) for unit in units], dtype=int), [*arms, None])


def _p_value(comparison: Comparison, segments: Mapping[str, Comparison]) -> float | None:
    primary = comparison.run.plan.primary
    known = [part.test(primary) for part in segments.values() if not part.why_unknown(primary)]
    tests = [test for test in known if not test.too_little_data()]
    return heterogeneity.p_value(tests, single_look=comparison.is_final_look) if len(tests) > 1 else None
