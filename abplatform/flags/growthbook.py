"""Flags as the features that GrowthBook's SDKs evaluate."""

import itertools
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from abplatform.config.experiment import BUCKETS
from abplatform.config.versions import bounds_as_written
from abplatform.flags.flag import Flag
from abplatform.flags.hashing import bucket
from abplatform.flags.publishing import PublishedFlag
from abplatform.text import scalar_text
from abplatform.units import Unit

Rule = dict[str, Any]
STRANGERS_CHANCE = 1e-9  # of passing for one of a list of people
_USER = "id"
# These SDKs hash a seed and then one attribute, so no rule can put the date after the user: the caller must.
_HASHED = {Unit.USER: _USER, Unit.DAY: "user_day", Unit.SESSION: "session"}
_OPERATORS = {">=": "$vgte", "<=": "$vlte", ">": "$vgt", "<": "$vlt", "=": "$veq", "==": "$veq", "!=": "$vne"}
# These SDKs take a missing version for 0, and order only those of three numbers as we do.
_THREE_NUMBERS = r"^v?[0-9]+\.[0-9]+\.[0-9]+($|[-+])"


def features(flags: Iterable[PublishedFlag], now: int) -> dict[str, Any]:
    """They know no start or end, so this must be built again when one passes."""
    by_key = {flag.key: flag for flag in flags}
    rules = {key: _rules(flag, now) for key, flag in by_key.items()}
    return {
        "features": {
            key: {
                "defaultValue": flag.values[flag.control],
                "rules": _holdout_rules(flag, rules) + rules[key],
            }
            for key, flag in by_key.items()
        }
    }


def _holdout_rules(flag: Flag, rules_of: Mapping[str, list[Rule]]) -> list[Rule]:
    """An experiment whose arms are both tracked, and whose users go on to the next rule unless held out."""
    rules = []
    for holdout, applies in flag.holdouts:
        meta = [
            {"key": name, "passthrough": not (applies and name == holdout.control)} for name in holdout.values
        ]
        rules += [
            rule | {"variations": [flag.values[flag.control]] * 2, "meta": meta}
            for rule in rules_of[holdout.key]
        ]
    return rules


def _rules(flag: PublishedFlag, now: int) -> list[Rule]:
    if flag.is_stopped or not (flag.shipped or flag.is_enrolling(now)):
        return []
    readable = {name: condition for name, condition in flag.targeting.items() if name not in flag.people}
    conditions = [c for name, condition in readable.items() for c in _conditions(name, condition)]
    filters = [f for name, people in flag.people.items() for f in _filters_for(name, people, flag.seed)]
    if flag.calendar and not flag.shipped:
        conditions.append({"day": {"$regex": r"^[0-9]{4}-[0-9]{2}-[0-9]{2}$", "$gte": flag.first_day}})
    targeted: Rule = {"condition": {"$and": conditions}} if conditions else {}
    if flag.shipped:
        return [targeted | {"filters": filters, "force": flag.shipped.value}]
    hashed = _HASHED[flag.unit]
    if flag.layer:
        filters.append(_filter(hashed, flag.layer["seed"], [flag.layer["buckets"]]))
    experiment = {
        "key": flag.key,
        "phase": str(flag.run),
        "seed": flag.seed,
        "hashVersion": 2,
        "hashAttribute": hashed,
        "variations": list(flag.values.values()),
        "meta": [{"key": name} for name in flag.values],
        # A stopped variant owns no bucket, so its users fall through to the control, untracked.
        "ranges": [
            [first / BUCKETS, (past if answer.reason == "SPLIT" else first) / BUCKETS]
            for first, past, answer in flag.buckets
        ],
        "filters": filters,
    }
    return [targeted | experiment]


def _filter(attribute: str, seed: str, ranges: Iterable[Iterable[int]]) -> Rule:
    shares = [[edge / BUCKETS for edge in edges] for edges in ranges]
    return {"seed": seed, "hashVersion": 2, "attribute": attribute, "ranges": shares}


def _filters_for(name: str, people: list[str], seed: str) -> Iterator[Rule]:
    """A Bloom filter, since buckets are the only hashes that these SDKs take of an attribute.

    Each filter passes the listed people's buckets under one seed. A stranger must pass them all.
    """
    chance = 1.0
    for number in itertools.count():
        own_seed = f"{seed}{name}:{number}:"
        buckets = sorted({bucket(own_seed, person) for person in people})
        yield _filter(_USER if name == "user" else name, own_seed, ((b, b + 1) for b in buckets))
        if (chance := chance * len(buckets) / BUCKETS) < STRANGERS_CHANCE:
            return


def _conditions(name: str, condition: frozenset[str] | str) -> list[Rule]:
    name = _USER if name == "user" else name
    if not isinstance(condition, str):
        return [{name: {"$in": [form for text in sorted(condition) for form in _forms(text)]}}]
    bounds = [{name: {_OPERATORS[sign]: _padded(version)}} for sign, version in bounds_as_written(condition)]
    return [{name: {"$regex": _THREE_NUMBERS}}, *bounds]


def _forms(text: str) -> list[object]:
    """We compare as text, and they by type."""
    with suppress(ValueError, RecursionError):
        if scalar_text(typed := json.loads(text)) == text:
            return [text, typed]
    return [text]


def _padded(version: str) -> str:
    release, dash, rest = version.partition("+")[0].partition("-")
    return release + ".0" * (2 - release.count(".")) + dash + rest
