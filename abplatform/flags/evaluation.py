"""The answer that a flag gives one unit."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from pydantic import JsonValue

from abplatform.config.run import Run
from abplatform.config.versions import in_range
from abplatform.events import scalar_text
from abplatform.flags.buckets import bucket, bucket_ranges

Reason = Literal["SPLIT", "STATIC", "TARGETING_MATCH", "DISABLED"]


class Answer(NamedTuple):
    variant: str
    value: JsonValue
    reason: Reason  # only SPLIT enrols the unit
    why: str


def evaluate(run: Run, unit_id: str | None, attributes: Mapping[str, object], *, now: int) -> Answer:
    """Serve in this order: stop, ship, experiment, control."""
    plan = run.plan

    def control(reason: Reason, why: str) -> Answer:
        return Answer(plan.control, run.values[plan.control], reason, why)

    if run.shipped in run.stops:
        return control("DISABLED", "the shipped variant was stopped")
    if run.shipped is None and not run.live_treatments:
        return control("DISABLED", "the experiment was stopped")
    if run.shipped is None and not run.is_enrolling(now):
        return control("STATIC", f"the experiment is not running ({run.state(now)})")
    for name, condition in plan.targeting.items():
        if not _matches(attributes.get(name), condition):
            return control("STATIC", f"not targeted: {name}")
    if run.shipped is not None:
        reason: Reason = "TARGETING_MATCH" if plan.targeting else "STATIC"
        return Answer(run.shipped, run.values[run.shipped], reason, "shipped")
    if unit_id is None:
        return control("STATIC", f"no {plan.unit} id was given")

    place = bucket(f"{run.key}:{run.number}:", unit_id)
    variant = next((name for name, buckets in bucket_ranges(plan).items() if place in buckets), None)
    if variant is None:
        return control("STATIC", "outside the rollout")
    if variant in run.stops:
        return control("DISABLED", "the assigned variant was stopped")
    return Answer(variant, run.values[variant], "SPLIT", "assigned")


def _matches(given: object, condition: list[str] | str) -> bool:
    if isinstance(given, list):
        return any(_matches(item, condition) for item in given if not isinstance(item, list))
    if (text := scalar_text(given)) is None:
        return False
    return in_range(text, condition) if isinstance(condition, str) else text in condition
