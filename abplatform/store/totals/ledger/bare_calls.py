"""Calls that report nothing but their cost. A session of those alone has no sheets: its rollups serve."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from sqlalchemy import Select, Text, and_, func, literal_column, select

from abplatform.columns import Coded, Ints, Mask
from abplatform.ledger.causes import PRICED_CALLS, UNATTRIBUTED, UNPRICED_CALLS, Cause
from abplatform.ledger.costs import Costs
from abplatform.store.db.dialects import rows_source
from abplatform.store.db.schema.totals import ledger_sheets, rollups
from abplatform.store.totals.event_columns import EventColumns
from abplatform.store.totals.ledger.sheets import Rows, packed
from abplatform.store.totals.window_queries import SPAN, days_of_the_unit

_CAUSES = [Cause(UNATTRIBUTED, "no_tokens"), PRICED_CALLS, UNPRICED_CALLS]


def are_bare(events: EventColumns, team: Coded, group: Ints, all_costs: Sequence[Costs]) -> Mask:
    """For each group, whether rollups say all that its costs do."""
    says_more = ~np.isnan(events.number("input_tokens")) | (events.number("ok") == 0) | ~team.among([""])
    is_call = events.is_a("model_call")
    bare: Mask = (np.bincount(group, is_call) > 0) & (np.bincount(group, is_call & says_more) == 0)
    for costs in all_costs:
        bare[costs.group[~Coded(costs.cause, costs.causes).among(_CAUSES)]] = False
    return bare


@cache
def bare_rollups(dialect: str) -> Select[Any]:
    """For spans of users."""
    span, row, sheet = rows_source(dialect, SPAN), rollups.c, ledger_sheets.c
    same = and_(sheet.user == row.user, sheet.day == row.day, sheet.session == row.session)
    labels = row.client, row.surface, row.model, literal_column("''", Text), row.grain
    counts = (func.coalesce(each, 0.0) for each in (row.credits, row.usage_rows, row.unpriced_rows))
    columns = [row.user, row.day, row.session, row.part, *labels, row.first_at, row.last_at, *counts]
    return (
        select(*columns)
        .join_from(span, rollups, days_of_the_unit(dialect, False, span, rollups, "since", "until"))
        .where(row.with_input.is_(None), row.usage_rows > 0, ~select(sheet.day).where(same).exists())
    )


def as_sheets(rows: Rows) -> Rows:
    """Of `bare_rollups`."""
    if not rows:
        return rows
    *labels, credits, calls, unpriced = zip(*rows, strict=True)
    amounts = np.column_stack([credits, np.subtract(calls, unpriced), unpriced])
    group, cause = np.nonzero(amounts)
    costs = Costs(group, cause, _CAUSES, *(amounts[group, cause] * each for each in (cause == 0, cause > 0)))
    return list(zip(*labels, *packed([costs], np.arange(len(rows))), strict=True))
