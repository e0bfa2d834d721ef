"""The totals that the store would give for some of a large team's users, without storing them again."""

from dataclasses import replace
from itertools import compress

import numpy as np

from abplatform.stats.sequential import Ints
from abplatform.store.totals.unit_totals import Totals

_OF_UNITS = ("exposed_at", "counts_from", "attributes", "sender", "hash_agreement", "in_two_variants")


def drawn(totals: Totals, variant: Ints) -> Totals:
    """Each user gets the arm in `variant`, or is left out by -1. Users must be the unit, and nothing wait."""
    kept, slices = variant >= 0, {}
    place = np.cumsum(kept) - 1
    for name, whole in totals.slices.items():
        rows = np.flatnonzero(kept[whole.owner])
        values = {measure: amounts.take(rows) for measure, amounts in whole.values.items()}
        slices[name] = replace(
            whole, owner=place[whole.owner[rows]], labels=whole.labels.take(rows), values=values
        )
    return replace(
        totals,
        units=list(compress(totals.units, kept.tolist())),
        user=place[kept],
        variant=variant[kept],
        slices=slices,
        **{name: getattr(totals, name)[kept] for name in (*_OF_UNITS, "own_day_ends_at")},
    )
