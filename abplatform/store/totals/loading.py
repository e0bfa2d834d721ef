"""Load a run's totals. A process holds those of running experiments between loads."""

import threading
from collections.abc import Hashable, Iterable
from dataclasses import replace
from weakref import WeakKeyDictionary

from abplatform import clock
from abplatform.config.run import Run
from abplatform.errors import InputError
from abplatform.store.db.database import Database
from abplatform.store.runs.final_results import final_results_of
from abplatform.store.totals.held import HeldTotals
from abplatform.store.totals.latest_prices import LatestPrices
from abplatform.store.totals.ledger.refresh import refresh_ledger
from abplatform.store.totals.refresh import refresh
from abplatform.store.totals.unit_slices import SliceReader
from abplatform.store.totals.unit_totals import Matured, Totals
from abplatform.store.totals.windows import FOREVER

HELD_FOR = 30 * clock.MINUTE

_held: WeakKeyDictionary[Database, dict[Hashable, HeldTotals]] = WeakKeyDictionary()
_holding = threading.Lock()


def load_totals(
    database: Database,
    run: Run,
    cutoff: int | None,
    *,
    now: int | None = None,
    metrics: Iterable[str] | None = None,
    trigger: str | None = None,
    split_by: str = "",
) -> Totals:
    """Of some `metrics`; by default of all, and in full.

    With a `trigger`, only units that sent that signal count, from then on. `split_by` names a field of
    events that is to take the place of their surface.
    """
    if metrics is None:
        refresh_ledger(database)
    else:  # the kill switch's check of one run must not be the one to work off somebody's large backlog
        refresh(database, whole=False)
    names, in_full = tuple(dict.fromkeys(run.metrics if metrics is None else metrics)), metrics is None
    now, until = now or clock.now(), cutoff or FOREVER
    may_hold = not (split_by or run.reads_from) and cutoff in map(run.cutoff, run.plan.variants)

    def load(reader: SliceReader) -> Totals:
        held = _hold(database, reader, cutoff) if may_hold else HeldTotals(reader)
        with held.lock, database.read() as connection:
            if final_results_of(connection, run):
                raise InputError(
                    f"Retention has deleted the events of {run.key}, run {run.number}. "
                    "Its final results remain."
                )
            held.update(connection, database)
            return held.totals(connection, database)

    with database.read() as connection:
        prices = LatestPrices.of(connection, max(run.starts_at or 0, run.reads_from), min(now, until))
    with_parts, matured = in_full or bool(split_by), {}
    reader = SliceReader(run, names, until, prices, in_full, with_parts, trigger, split_by)
    for wait in {run.metrics[name].wait or 0 for name in names} - {0}:
        if (horizon := _mature_until(now, wait, until)) < until:
            theirs = tuple(name for name in names if run.metrics[name].wait == wait)
            older = replace(reader, metrics=theirs, until=horizon, in_full=False, wait=wait)
            matured[wait] = Matured(horizon, load(older))
    return replace(load(reader), matured=matured)


def _mature_until(now: int, wait: int, cutoff: int) -> int:
    """It moves in steps, since each step has all users read again."""
    step = min(max(wait // 24, clock.MINUTE), clock.HOUR)
    return cutoff if now - wait >= cutoff else (now - wait) // step * step


def _hold(database: Database, reader: SliceReader, cutoff: int | None) -> HeldTotals:
    """Of runs that are over, only the one in hand is kept: there is no end to their number."""
    run, now = reader.run, clock.now()
    key = (
        run.key,
        run.number,
        cutoff,
        reader.trigger,
        reader.with_parts,
        reader.wait,
        reader.metrics,
        repr(run.plan.exclude),
    )
    with _holding:
        _held[database] = kept = {
            other: held
            for other, held in _held.get(database, {}).items()
            if now - held.used_at < HELD_FOR or other == key
            if held.reader.run.state(now) == "running" or replace(held.reader.run, plan=run.plan) == run
        }
        if key not in kept or _meaning(kept[key].reader) != _meaning(reader):
            kept[key] = HeldTotals(reader)
        kept[key].reader, kept[key].used_at = reader, now
        return kept[key]


def _meaning(reader: SliceReader) -> object:
    """All that held rows depend on, but for the data and what their key says."""
    run, plan = reader.run, reader.run.plan
    deciding = run.metrics[plan.primary], plan.primary, list(plan.margins), plan.metrics
    return (
        reader.measures,
        reader.until,
        reader.prices,
        run.zone,
        plan.unit,
        list(plan.variants),
        bool(plan.limits),
        deciding,
    )
