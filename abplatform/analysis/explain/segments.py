"""For whom a variant works: the effect in groups of units, and in parts of their work."""

import json
from collections.abc import Mapping, Sequence

import numpy as np

from abplatform.analysis.comparison import ALPHA, Comparison
from abplatform.analysis.results import Interaction, Segment, Split
from abplatform.analysis.snapshot import Snapshot
from abplatform.analysis.wording import change, in_sentence, listed, percent
from abplatform.columns import Coded
from abplatform.config.experiment import Judge
from abplatform.config.metric import ATTRIBUTE_PREFIX
from abplatform.config.run import Run
from abplatform.errors import InputError, closest, quote
from abplatform.stats import heterogeneity
from abplatform.store.db.database import Database
from abplatform.store.totals.loading import load_totals
from abplatform.store.totals.parts import Parts
from abplatform.store.totals.raw_events import any_event_has, attributes_like
from abplatform.store.totals.unit_slices import PART_LABELS
from abplatform.store.totals.unit_totals import Totals
from abplatform.text import clean_text
from abplatform.units import UnitId

# The variant can change these, so a split by one shows where the money went and not what caused it.
BREAKDOWNS = ("model", "token_kind")
SPLIT_FIELDS = ("client_version", "provider")
_BUILT_IN = (*PART_LABELS, *SPLIT_FIELDS, *BREAKDOWNS)
MAX_SEGMENTS = 20
DIFFER_ALPHA = 0.05
UNKNOWN, OTHERS = "(not known)", "(all others)"


def folded(name: str) -> str:
    """The same for the ways in which people type a name."""
    return "_".join(name.replace("-", " ").casefold().split())


def _spelling(database: Database, snapshot: Snapshot, typed: str) -> str:
    """The name as the data has it. An exact match wins, since two attributes can differ only in case."""
    try:
        name = clean_text(typed)
    except InputError as error:
        raise InputError(f"The name to split by {error}.") from None
    known = _names(snapshot)
    if name in known:
        return name
    with database.read() as connection:
        known += [] if folded(name) in _BUILT_IN else attributes_like(connection, name)
    return name if name in known else next((each for each in known if folded(each) == folded(name)), name)


def _names(snapshot: Snapshot) -> list[str]:
    at_exposure = (json.loads(each) for each in set(snapshot.totals.attributes.tolist()) if each)
    return [*_BUILT_IN, *snapshot.run.plan.segments, *sorted({name for each in at_exposure for name in each})]


def dimensions(database: Database, snapshot: Snapshot, asked: Sequence[str]) -> list[str]:
    """Those that were asked for, and the surface and the file's segments where they vary."""
    asked = [_spelling(database, snapshot, name) for name in asked if name.strip()]
    varied = {"surface": _parts(snapshot.totals, "surface").value}
    varied |= {
        name: snapshot.totals.known_at_exposure(name)
        for name in snapshot.run.plan.segments
        if name not in varied
    }
    usual = [name for name, values in varied.items() if len(np.unique(values.codes)) > 1]
    return [name for name in dict.fromkeys((*asked, *usual)) if name not in BREAKDOWNS]


def within_segments(comparison: Comparison, labels: Coded) -> dict[str, Comparison]:
    """A unit whose label is None is in no segment."""
    present = labels.take(comparison.snapshot.compared(comparison.variant) & ~labels.among([None]))
    segments = _commonest(present, labels.names)
    return {
        name: comparison.within(labels.among(values), one_of=len(segments))
        for name, values in segments.items()
    }


def within_parts(comparison: Comparison, parts: Parts) -> dict[str, Comparison]:
    """A unit is in each segment that it has worked in, with that work alone."""
    snapshot, variant = comparison.snapshot, comparison.variant
    segments = _commonest(parts.value.take(snapshot.compared(variant)[parts.member]), parts.value.names)
    return {
        name: Comparison(snapshot.with_totals(parts.totals(values)), variant).within(
            parts.members(values), one_of=len(segments)
        )
        for name, values in segments.items()
    }


def _commonest(present: Coded, every: Sequence[str | None]) -> dict[str, set[str]]:
    """Each segment's name and values, the commonest first."""
    codes, firsts, counts = np.unique(present.codes, return_index=True, return_counts=True)
    kept = [
        every[code] or ""
        for code in codes[np.lexsort((firsts, -counts))][: MAX_SEGMENTS - (len(codes) > MAX_SEGMENTS)]
    ]
    segments = {value or UNKNOWN: {value} for value in kept}
    if len(kept) < len(codes):
        segments[OTHERS] = {value for value in every if value is not None} - {*kept}
    return segments


def _parts(totals: Totals, label: str) -> Parts:
    return totals.once(("parts", label), lambda: Parts(totals, label, totals.known_at_exposure(label)))


def _parts_by(database: Database, snapshot: Snapshot, dimension: str, metrics: Sequence[str]) -> Parts | None:
    """None where the dimension is one of exposures: the file says so, or no event has it."""
    run, totals = snapshot.run, snapshot.totals
    if dimension in PART_LABELS:
        return _parts(totals, dimension)
    if dimension in run.plan.segments:
        return None
    field = dimension if dimension in SPLIT_FIELDS else ATTRIBUTE_PREFIX + dimension
    with database.read() as connection:
        if not any_event_has(connection, field):
            return None
    names = (*metrics, *run.checked_metrics)
    split = load_totals(database, run, snapshot.cutoff, now=snapshot.now, metrics=names, split_by=field)
    return Parts(split, "surface", split.known_at_exposure(dimension))


def split_by(database: Database, comparison: Comparison, dimension: str, metrics: Sequence[str]) -> Split:
    snapshot = comparison.snapshot
    parts, known = (
        _parts_by(database, snapshot, dimension, metrics),
        snapshot.totals.known_at_exposure(dimension),
    )
    if parts and parts.is_by_event:
        if parts.whole is not snapshot.totals:  # read a moment later, so it may have more units
            snapshot = Snapshot(snapshot.run, parts.whole, snapshot.cutoff, now=snapshot.now)
        segments = within_parts(Comparison(snapshot, comparison.variant), parts)
    elif snapshot.totals.units and known.among([""]).all():
        raise InputError(_no_such_attribute(snapshot, dimension))
    else:
        segments = within_segments(comparison, known)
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
        by_event=bool(parts and parts.is_by_event),
    )


def _no_such_attribute(snapshot: Snapshot, name: str) -> str:
    problem = f"No exposure or event of the run has the attribute {quote(name)}."
    if match := closest(name, set(_names(snapshot)) - {name}, cutoff=0.7):
        return f"{problem} Did you mean {quote(match)}?"
    return (
        f"{problem} You can split by surface, client, model, token_kind, or an attribute that events carry. "
        "To use an attribute of the flag's context, list it under `segments` in the experiment's file."
    )


def harmed_surface(comparison: Comparison) -> str | None:
    """A surface on which the variant is shown to be beyond a margin, or worse on the primary."""
    run, snapshot = comparison.run, comparison.snapshot
    segments = within_parts(comparison, _parts(snapshot.totals, "surface"))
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
            summary=_under_each_arm(comparison, segments),
        )
        for key, p_value, segments in found
    ]


def _under_each_arm(comparison: Comparison, segments: Mapping[str, Comparison]) -> str:
    primary = comparison.run.plan.primary

    def changes(judge: Judge) -> str:
        return listed(
            f"{change('it', part.estimate(primary, judge))} under {name}" for name, part in segments.items()
        )

    if not comparison.run.metrics[primary].is_cost:
        return changes("bill")
    return f"{changes('bill')}. For the average user, {changes('average_user')}"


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
