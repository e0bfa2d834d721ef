"""The verdict for `apply` to record when a file says `ship`."""

import logging

from abplatform.analysis.analyse import analyse
from abplatform.config.decision import Standing
from abplatform.config.run import Run
from abplatform.store.db.database import Database

logger = logging.getLogger(__name__)


def judge(database: Database, run: Run, variant: str, now: int) -> Standing:
    try:
        found = analyse(database, run, now=now).treatments[variant]
    except Exception as error:  # whoever gives a reason can still ship, and the other files still apply
        logger.error("The verdict on %s could not be computed: %r", run.key, error)
        return Standing(None, f"the analysis failed with {type(error).__name__}.")
    return Standing(found.verdict, found.in_short())
