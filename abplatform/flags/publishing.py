"""From runs to the flags that clients evaluate. Nothing of a plan or its results goes with them."""

import json
import re
from collections.abc import Collection, Iterable, Mapping, Set
from typing import Any

from abplatform import clock
from abplatform.config.metric import ATTRIBUTE_PREFIX
from abplatform.config.run import Run
from abplatform.days import offsets_of
from abplatform.flags.buckets import bucket_ranges
from abplatform.flags.flag import Flag
from abplatform.flags.hashing import conceal, conceal_draft, conceal_forecast, layer_seed, seed_of
from abplatform.units import Unit

OFFSETS_AHEAD = 10 * 366 * clock.DAY  # a run need have no end
_NAMES_A_PERSON = re.compile(r"(user|account|mail|login)([_.-]?(id|name))?$|^id$", re.IGNORECASE)


class PublishedFlag(Flag):
    """A flag on the server, which also knows the lists that its document holds only as hashes."""

    def __init__(self, document: dict[str, Any], people: dict[str, list[str]]) -> None:
        super().__init__(document)
        self.people = people


def flags_of(
    runs: Collection[Run], deletions: str = "", pseudonymous_seeds: Set[str] = frozenset()
) -> dict[str, PublishedFlag]:
    """Drafts are left out. `deletions` is a token that changes whenever the store deletes users."""
    holdouts = [run for run in runs if run.plan.holdout and run.starts_at and run.closed_at is None]
    return {
        run.key: flag_of(run, () if run.plan.holdout else holdouts, deletions, pseudonymous_seeds)
        for run in runs
        if run.starts_at is not None or run.shipped is not None
    }


def flags_json(flags: Mapping[str, Flag], runs: Iterable[Run]) -> str:
    """What `/v1/flags` serves."""
    unserved = [run for run in runs if run.key not in flags]
    drafts = [conceal_draft(run.key) for run in unserved]
    drafts += [conceal_forecast(run.key) for run in unserved if _wants_a_forecast(run)]
    served: dict[str, list[Any]] = {"flags": [], "drafts": sorted(drafts)}
    for flag in flags.values():
        # Release 0.1.0 reads only "flags", and would hash days by session. A shipped flag hashes nothing.
        is_apart = flag.unit is Unit.DAY and not flag.shipped
        served.setdefault("day_flags" if is_apart else "flags", []).append(flag.document)
    return json.dumps(served)


def _wants_a_forecast(draft: Run) -> bool:
    """A laptop learns no more of a draft than that, so there must be nothing more that it should heed."""
    control, *treatments = (draft.values[name] for name in (draft.plan.control, *draft.plan.treatments))
    return not (control or draft.plan.targeting) and treatments == [{"profile": draft.key}]


def flag_of(
    run: Run, holdouts: Iterable[Run] = (), deletions: str = "", pseudonymous_seeds: Set[str] = frozenset()
) -> PublishedFlag:
    # A holdout that began later must not pull users out of a run that has enrolled them.
    held = [
        {
            "flag": _document(holdout, deletions, pseudonymous_seeds),
            "applies": bool(run.shipped or (run.starts_at or 0) >= (holdout.starts_at or 0)),
        }
        for holdout in holdouts
    ]
    return PublishedFlag(
        _document(run, deletions, pseudonymous_seeds) | {"holdouts": held}, _lists_of_people(run)
    )


def _lists_of_people(run: Run) -> dict[str, list[str]]:
    return {
        name: values
        for name, values in run.plan.targeting.items()
        if isinstance(values, list) and (_NAMES_A_PERSON.search(name) or any("@" in v for v in values))
    }


def _document(run: Run, deletions: str, pseudonymous_seeds: Set[str]) -> dict[str, Any]:
    plan = run.plan
    layer = plan.layer and layer_seed(plan.layer.name)
    concealed = {
        name: sorted(conceal(seed_of(run.key, run.number), value) for value in values)
        for name, values in _lists_of_people(run).items()
    }
    excluding = [
        name.removeprefix(ATTRIBUTE_PREFIX)
        for name in plan.exclude.where
        if name.startswith(ATTRIBUTE_PREFIX)
    ]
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
        # A client that does not know `concealed` finds nobody in such a list, and gives the control.
        "targeting": plan.targeting | concealed,
        "concealed": list(concealed),
        "deletions": deletions,
        "segments": [*excluding, *plan.segments],  # what clients keep of a context, with its exposure
        "layer": plan.layer and {"seed": layer, "buckets": plan.layer.buckets},
        "launcher_hashes_pseudonyms": not pseudonymous_seeds.isdisjoint(
            (seed_of(run.key, run.number), layer)
        ),
        "variants": variants,
        # A closed run enrols nobody, whatever a client's clock says.
        "starts_at": run.starts_at if run.closed_at is None else None,
        "ends_at": run.ends_at,
        "shipped": run.shipped,
        "is_holdout": plan.holdout,
        "holdouts": [],
    } | _days(run)


def _days(run: Run) -> dict[str, Any]:
    if run.plan.unit is not Unit.DAY or run.starts_at is None or run.closed_at is not None:
        return {}
    since, until = sorted((run.starts_at, run.created_at or run.starts_at))
    offsets = offsets_of(run.zone, since - clock.DAY, until + OFFSETS_AHEAD)
    return {"days": {"first": run.first_day, "offsets": offsets}}
