"""The ledger of some events, with no database."""

import numpy as np

from abplatform.ledger.calls import read_calls
from abplatform.ledger.table import EventTable
from abplatform.ledger.tracing import trace


def sums_of(events, book):
    table = EventTable.of(events)
    return trace(table, read_calls(table, book), np.zeros(len(table), np.int64)).sums()
