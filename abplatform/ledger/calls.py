"""Each model call in its thread: what it kept of the last call's context, and what it paid for again."""

from dataclasses import dataclass

import numpy as np

from abplatform.columns import Floats, Ints, Mask
from abplatform.events import COMPACTION
from abplatform.ledger.billing import CallRates, bills
from abplatform.ledger.runs import begins, previous, running_max, running_sum
from abplatform.ledger.table import EventTable
from abplatform.ledger.threads import Aside, context_sizes, find_threads
from abplatform.telemetry.pricing import PriceBook

COMPACTED_BELOW = 0.5  # of the last context. A smaller fall is a rewind, or dropped thinking or results
# Vendors that charge nothing for writes cache in blocks, so a call always reads a little less than was sent.
CACHE_BLOCK_TOKENS = 1024


@dataclass(frozen=True)
class Calls:
    """Arrays with a place for each model call. The steps of threads come first, by thread and time."""

    row: Ints  # its place among the events
    time: Floats
    pause: Floats  # since the thread's last call; NaN for its first
    thread: Ints  # a call that is no step has one of its own
    aside: Ints
    in_subagent: Mask
    is_first: Mask
    switched: Mask  # to another model
    fell: Mask  # its context is smaller than the last
    compacted: Mask
    context: Floats
    kept: Floats  # of the last call's context, the oldest tokens
    read: Floats
    written: Floats
    written_1h: Floats
    output: Floats
    rewritten: Floats  # the kept tokens that the cache should have held and did not
    credits: Floats  # NaN where unknown
    rates: CallRates
    is_split: Mask  # its rates are known
    next_call: Ints  # for each event, the place of its thread's next step, or -1

    def __len__(self) -> int:
        return len(self.row)

    @property
    def steps(self) -> int:
        return int(np.count_nonzero(self.aside == Aside.STEP))

    @property
    def rewritten_credits(self) -> Floats:
        """Their price above that of reading them."""
        written, rates = np.minimum(self.rewritten, self.written), self.rates
        return written * (rates.write - rates.read) + (self.rewritten - written) * (rates.fresh - rates.read)

    @property
    def rebuilt(self) -> Floats:
        """A context that shrank had to be written again whatever the cache held."""
        return self.rewritten * ~self.fell


def read_calls(events: EventTable, book: PriceBook) -> Calls:
    rows, thread, aside, in_subagent, next_call = find_threads(events)
    credits, rates, is_split = bills(events, rows, book)
    read, written, written_1h, output = (
        np.nan_to_num(events.number(f"{kind}_tokens")[rows])
        for kind in ("cache_read", "cache_write", "cache_write_1h", "output")
    )
    context, time, is_first = context_sizes(events)[rows], events.number("time")[rows], begins(thread)
    before, model = np.where(is_first, 0, previous(context)), events.text("model").codes[rows]
    fell = context < before

    is_marked = np.zeros(len(rows) + 1, bool)
    may_mark = events.is_a("signal") | events.is_a("model_call")
    is_marked[next_call[may_mark & events.text("name").among([COMPACTION])]] = True
    # A compaction leaves the starting context. A rewind leaves more, which the call then reads from cache.
    start = -running_max(-context, is_first)
    is_rewind = (read > start) & (read > COMPACTED_BELOW * (context + start))
    compacted = fell & (is_marked[:-1] | ((context < COMPACTED_BELOW * before) & ~is_rewind))
    kept = np.where(compacted, start, np.minimum(context, before))

    lost = np.maximum(kept - read, 0)
    uses_cache = running_sum(read + written > 0, is_first) > 0
    is_missed = uses_cache & (lost - written > CACHE_BLOCK_TOKENS) & (rates.fresh >= rates.read)
    is_missed &= ~np.isnan(events.number("cache_read_tokens")[rows])
    rewritten = np.where(is_missed, lost, np.minimum(lost, written)) * (rates.write >= rates.read)
    return Calls(
        row=rows,
        time=time,
        pause=np.where(is_first, np.nan, time - previous(time)),
        thread=thread,
        aside=aside,
        in_subagent=in_subagent,
        is_first=is_first,
        switched=~is_first & (model != previous(model)),
        fell=fell,
        compacted=compacted,
        context=context,
        kept=kept,
        read=read,
        written=written,
        written_1h=written_1h,
        output=output,
        rewritten=rewritten,
        credits=credits,
        rates=rates,
        is_split=is_split,
        next_call=next_call,
    )
