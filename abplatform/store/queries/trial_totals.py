"""Totals of a database that holds one benchmark run and nothing else."""

from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy import Connection, select

from abplatform.config.metric import Metric
from abplatform.store.db.schema.events import events
from abplatform.store.totals.measures import CREDITS, UNPRICED_CALLS, Measure
from abplatform.store.totals.ratios import measures_needed, ratio_of
from abplatform.store.totals.slices import FILTER_LABELS, Slices
from abplatform.store.totals.versions import all_users
from abplatform.store.totals.windows import FOREVER, Window, WindowReader


def value_of(connection: Connection, metric: Metric) -> float | None:
    """None where the events do not measure it."""
    found = _everything(
        connection, FILTER_LABELS, [_of_the_run(each).stored() for each in measures_needed(metric)]
    )
    numerator, denominator, unreported = ratio_of(metric, found.clients_with)
    if unreported or (metric.uses_credits and spending(connection)[1]):
        return None
    above, below = (
        1.0 if each.is_counted_by_reader else float(found.amounts(_of_the_run(each)).sum())
        for each in (numerator, denominator)
    )
    return above / below if below else None


def spending(connection: Connection) -> tuple[float | None, list[str]]:
    """The credits that are known, or None with no model call; and the models whose price is not."""
    found = _everything(connection, ("model",), [CREDITS, UNPRICED_CALLS])
    unpriced = zip(found.label("model").decoded(), found.amounts(UNPRICED_CALLS), strict=True)
    known = float(found.amounts(CREDITS).sum()) if CREDITS in found.values else None
    return known, sorted({model or "no model named" for model, calls in unpriced if calls})


def signals_sent(connection: Connection) -> list[str]:
    sent = select(events.c.name).where(events.c.type == "signal", events.c.value > 0)
    return sorted(connection.scalars(sent.distinct()))


def _of_the_run(measure: Measure) -> Measure:
    """A run is one session, whether or not its events name one."""
    return replace(measure, in_sessions_only=False)


def _everything(connection: Connection, by: tuple[str, ...], measures: Sequence[Measure]) -> Slices:
    windows = [Window(user, "", 0, FOREVER) for user in all_users(connection)]
    return WindowReader(connection, windows, measures).sums(by, measures)
