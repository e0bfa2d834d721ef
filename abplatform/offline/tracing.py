"""What the ledger says of one run."""

from itertools import product
from typing import get_args

from abplatform.config.run import Run
from abplatform.config.trials import Saved, Traced
from abplatform.events import SAVING
from abplatform.ledger.causes import PARTS, PRICED_CALLS, Amount, Cause, credits_of
from abplatform.ledger.savings import RECOVERY, State, detail_of
from abplatform.store.db.database import Database
from abplatform.store.queries.ledger import period_ledger


def trace_run(database: Database, run: Run) -> Traced:
    sums = period_ledger(database).total
    return Traced(
        model_calls=sums.get(PRICED_CALLS, Amount()).amount,
        parts={part: credits for part in PARTS if (credits := credits_of(sums, part))},
        recoveries=credits_of(sums, RECOVERY.part),
        savings=[
            Saved(variant=variant, state=state, credits=found.credits, tokens=found.amount)
            for variant, state in product([None, *run.plan.treatments], get_args(State))
            if (found := sums.get(Cause(SAVING, detail_of(run.key, state, variant))))
        ],
    )
