"""An edit to an experiment file, as `apply` and the history say it."""

import json
from collections.abc import Mapping, Sequence

from abplatform.config.changes import left_out
from abplatform.config.exclusion import Exclusion
from abplatform.config.metric import ATTRIBUTE_PREFIX
from abplatform.config.run import Run

NAMED = 10


def describe_edits(stored: Run, run: Run) -> str:
    """Empty if there are none."""
    before, after = _parts(stored), _parts(run)

    def change(name: str) -> str:
        if name in ("metric definitions", "enrolment", "ship"):
            return f"ship to {run.shipped or 'nothing'}" if name == "ship" else name
        if name == "exclude":
            old, new = (describe_exclusion(each.plan.exclude) for each in (stored, run))
            return f"exclude from [{old}] to [{new}]"
        old, new = (
            json.dumps(json.loads(str(each[name]))[name], ensure_ascii=False) for each in (before, after)
        )
        return f"{name} from {old} to {new}" if len(old) + len(new) < 200 else name

    changed = [name for name in after if after[name] != before[name]]
    # Shipping always ends enrolment, so that goes without saying.
    return ", ".join(
        change(name) for name in changed if not (name == "enrolment" and run.shipped and "ship" in changed)
    )


def notes_on_edits(stored: Run, run: Run) -> list[str]:
    """What an edit to a run with exposures does, where that may come as a surprise."""
    notes = []
    if stored.plan.targeting != run.plan.targeting and not run.shipped:
        notes.append(
            "Targeting only affects later exposures: whoever was exposed stays in the results. "
            "To take them out, use `exclude`"
        )
    if left_out(stored.plan.exclude) != left_out(run.plan.exclude):
        notes.append(
            "The run already has data, so the results now show both the original `exclude` and the new one"
        )
    if run.plan_edited and not stored.plan_edited and run.ends_at:
        notes.append("The plan has changed, so the intervals will no longer narrow at the planned end")
    return notes


def describe_exclusion(exclusion: Exclusion) -> str:
    users, days = exclusion.users, [str(day.date()) for day in exclusion.days]
    where = " and ".join(
        f"{key.removeprefix(ATTRIBUTE_PREFIX)} is {some_of(values, ' or ')}"
        for key, values in exclusion.where.items()
    )
    parts = (
        users and f"the user{'s' * (len(users) > 1)} {some_of(users)}",
        where and f"exposures and events where {where}",
        days and f"the day{'s' * (len(days) > 1)} {some_of(days)}",
    )
    return "; ".join(part for part in parts if part) or "nothing"


def some_of(names: Sequence[str], between: str = ", ") -> str:
    return between.join([*names[:NAMED], *[f"{len(names) - NAMED:,} more"] * (len(names) > NAMED)])


def _parts(run: Run) -> Mapping[str, object]:
    # Compared as JSON, where the order of variants counts and 1 is not true.
    parts: dict[str, object] = {
        name: run.plan.model_dump_json(include={name}) for name in type(run.plan).model_fields
    }
    return parts | {"ship": run.shipped, "metric definitions": run.own_metrics, "enrolment": run.closed_at}
