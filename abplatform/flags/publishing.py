"""From a run to the flag that clients evaluate. Nothing of the plan or its results goes with it."""

from abplatform.config.run import Run
from abplatform.flags.buckets import bucket_ranges
from abplatform.flags.flag import Flag


def flag_of(run: Run) -> Flag:
    variants = [
        {
            "name": name,
            "value": run.values[name],
            "buckets": [owned.start, owned.stop],
            "stopped": name in run.stops,
        }
        for name, owned in bucket_ranges(run.plan, run.rollout).items()
    ]
    return Flag(
        {
            "key": run.key,
            "run": run.number,
            "unit": run.plan.unit,
            "targeting": run.plan.targeting,
            "variants": variants,
            # A closed run enrols nobody, whatever a client's clock says.
            "starts_at": run.starts_at if run.closed_at is None else None,
            "ends_at": run.ends_at,
            "shipped": run.shipped,
        }
    )
