"""Which units were reported in an arm that the hash does not give them."""

import numpy as np

from abplatform.config.run import Run
from abplatform.stats.agreement import departs_from_chance
from abplatform.stats.sequential import Mask
from abplatform.store.totals.unit_totals import Totals


def misassigned(run: Run, totals: Totals) -> Mask:
    """No unit is, if somebody else randomises. The plan can say so, or agreement at chance shows it."""
    disagrees: Mask = totals.hash_agreement < 0
    if disagrees.any() and run.plan.assignment != "external":
        known = np.flatnonzero(totals.hash_agreement)
        known = known[np.argsort(totals.exposed_at[known], kind="stable")]
        arm, sender = totals.variant[known], np.unique(totals.sender[known], return_inverse=True)[1]
        chance = np.array(list(run.plan.shares.values()))[arm]
        # Invented users can bring the whole to chance, but hardly every key and every arm as well.
        if departs_from_chance(~disagrees[known], chance, [sender, sender * len(run.plan.variants) + arm]):
            return disagrees
    return np.zeros_like(disagrees)
