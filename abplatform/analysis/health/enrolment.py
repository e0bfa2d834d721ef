"""Whether the arms filled as planned."""

import shlex
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from abplatform import clock
from abplatform.analysis.results import Health
from abplatform.analysis.snapshot import Snapshot
from abplatform.analysis.wording import listed
from abplatform.errors import quote
from abplatform.stats.ratio import arms_differ
from abplatform.stats.sample_ratio import is_mismatch
from abplatform.stats.sequential import Mask
from abplatform.store.totals.measures import UNITS, USAGE_ROWS

# A stray unit is shown; more than this share of them is a fault of the set-up.
MAX_STRAY_SHARE = 0.01
LOST_USAGE_ALPHA = 0.001
KEYS_NAMED = 3


def sample_ratio(snapshot: Snapshot) -> Health:
    arms = snapshot.enrolling_arms
    weights = [snapshot.shares[name] for name in arms]
    planned = ":".join(f"{100 * weight / sum(weights):.3g}" for weight in weights)

    def counts(among: Mask) -> list[int]:
        return [int((snapshot.arm(name) & among).sum()) for name in arms]

    def shown(numbers: list[int]) -> str:
        return listed(f"{number:,} in {name}" for name, number in zip(arms, numbers, strict=True))

    exposed = [snapshot.size(name) for name in arms]
    with_usage = counts(snapshot.totals.per_unit(USAGE_ROWS) > 0)
    seen = f"Exposed {snapshot.units}: {shown(exposed)}; planned {planned}."
    if is_mismatch(exposed, weights):
        message = f"{seen} Chance cannot explain that. Look for exposures that one arm fails to send."
    elif is_mismatch(with_usage, weights) or any(_loses_usage(snapshot, name) for name in arms[1:]):
        message = f"{seen} Those with usage: {shown(with_usage)}. Look for events that one arm fails to send."
    else:
        return Health(check="sample_ratio", ok=True, message=seen)
    return Health(check="sample_ratio", ok=False, message=message, consequence="invalid")


def _loses_usage(snapshot: Snapshot, variant: str) -> bool:
    """Compare the arms' shares of exposed units that have usage, which shows a loss sooner than counts do."""
    sample = snapshot.sample_of(USAGE_ROWS, UNITS, variant)
    sample = replace(sample, y=np.sign(sample.y), history_y=np.sign(sample.history_y))
    return arms_differ(sample, LOST_USAGE_ALPHA / len(snapshot.run.plan.treatments))


def two_variants(snapshot: Snapshot) -> Health:
    count = int(snapshot.totals.in_two_variants.sum())
    if not count:
        return Health(
            check="two_variants",
            ok=True,
            message=f"No {snapshot.run.plan.unit.noun} was seen in two variants.",
        )
    message = (
        f"{snapshot.units.capitalize()} seen in two variants: {count:,}. Each counts under its first. "
        "Check that every client uses the same id."
    )
    return _strays(snapshot, "two_variants", count, message)


def unknown_variants(snapshot: Snapshot) -> Health:
    strays = snapshot.totals.strays
    if not strays.users:
        return Health(check="unknown_variants", ok=True, message="Every exposure named one of the variants.")
    message = (
        f"Users exposed to a variant that the file does not have: {strays.users:,}. "
        f"The last: {strays.last_reason}"
    )
    if strays.keys:
        message += f" {_way_out(map(quote, strays.keys[:KEYS_NAMED]), strays.keys[0])}"
    return _strays(snapshot, "unknown_variants", strays.users, message)


def hash_mismatch(snapshot: Snapshot) -> Health:
    """Every laptop holds a client key, so a key's word alone must not put a unit in an arm."""
    totals, wrong = snapshot.totals, snapshot.misassigned
    if not (count := int(wrong.sum())):
        elsewhere = (totals.hash_agreement < 0).any()
        message = (
            "Arms are taken as assigned elsewhere." if elsewhere else "No exposure contradicts the hash."
        )
        return Health(check="hash_mismatch", ok=True, message=message)
    numbers, key_of = np.unique(totals.sender, return_inverse=True)
    sent, mismatched = np.bincount(key_of), np.bincount(key_of[wrong], minlength=len(numbers))
    # A key that only ever mismatches comes before a larger one that is right half of the time.
    suspicion = mismatched * (mismatched / sent) ** 2
    keys = np.argsort(-suspicion)[: min(np.count_nonzero(mismatched), KEYS_NAMED)]
    names = [totals.key_names.get(int(numbers[key]), "NAME") for key in keys]
    senders = [f"{quote(n)} ({mismatched[k]:,} of its {sent[k]:,})" for k, n in zip(keys, names, strict=True)]
    first = clock.describe(int(totals.exposed_at[wrong].min()), snapshot.run.zone)
    message = (
        f"{snapshot.units.capitalize()} exposed in an arm that does not match their hash: {count:,}, the "
        f"first dated {first}. They are left out of the results and of the kill switch. "
        f"{_way_out(senders, names[0])} If another system assigns the arms, add `assignment: external`."
    )
    return _strays(snapshot, "hash_mismatch", count, message)


def _way_out(senders: Iterable[str], key: str) -> str:
    # The time is left to the admin: a sender can backdate its rows, and a key may be a whole team's.
    return (
        f"They were sent with the key {listed(senders)}. If they are false, "
        f"`abplatform keys withdraw {shlex.quote(key)} --since TIME` deletes all that it sent since then."
    )


def _strays(snapshot: Snapshot, check: str, count: int, message: str) -> Health:
    many = count > MAX_STRAY_SHARE * len(snapshot.totals.variant)
    return Health(check=check, ok=False, message=message, consequence="blocks_ship" if many else None)
