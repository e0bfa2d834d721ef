"""From runs to the flags that clients evaluate. Nothing of a plan or its results goes with them."""

from collections.abc import Collection, Iterable
from typing import Any

from abplatform.config.run import Run
from abplatform.flags.buckets import bucket_ranges
from abplatform.flags.flag import Flag


def flags_of(runs: Collection[Run]) -> dict[str, Flag]:
    holdouts = [run for run in runs if run.plan.holdout and run.starts_at and run.closed_at is None]
    return {run.key: flag_of(run, () if run.plan.holdout else holdouts) for run in runs}


def flag_of(run: Run, holdouts: Iterable[Run] = ()) -> Flag:
    # A holdout that began later must not pull users out of a run that has enrolled them.
    held = [
        {
            "flag": _document(holdout),
            "applies": bool(run.shipped or (run.starts_at or 0) >= (holdout.starts_at or 0)),
        }
        for holdout in holdouts
    ]
    return Flag(_document(run) | {"holdouts": held})


def _document(run: Run) -> dict[str, Any]:
    plan = run.plan
    variants = [
        {
            "name": name,
            "value": run.values[name],
            "buckets": [owned.start, owned.stop],
            "stopped": name in run.stops,
        }
        for name, owned in bucket_ranges(plan, run.rollout).items()
    ]
    return {
        "key": run.key,
        "run": run.number,
        "unit": plan.unit,
        "targeting": plan.targeting,
        "segments": plan.segments,
        "layer": plan.layer and {"seed": f"layer:{plan.layer.name}:", "buckets": plan.layer.buckets},
        "variants": variants,
        # A closed run enrols nobody, whatever a client's clock says.
        "starts_at": run.starts_at if run.closed_at is None else None,
        "ends_at": run.ends_at,
        "shipped": run.shipped,
        "is_holdout": plan.holdout,
        "holdouts": [],
    }
