"""One whole session, from the ledger's view of its calls."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from abplatform.analysis.sessions.lanes import Lanes, find_lanes
from abplatform.columns import Floats, Ints
from abplatform.events import COMPACTION, INTERRUPT, RECOVERIES, SAVING, Grain
from abplatform.ledger.calls import CACHE_BLOCK_TOKENS, Calls
from abplatform.ledger.causes import PRICED_CALLS, UNPRICED_CALLS, Amount, Sums, bill_of
from abplatform.ledger.table import EventTable
from abplatform.ledger.tracing import trace
from abplatform.store.queries.ledger import session_ledger
from abplatform.store.totals.sources import OMIT_CALLS
from abplatform.store.totals.windows import FOREVER

if TYPE_CHECKING:
    from sqlalchemy import Connection

Incident = Literal["compaction", "lost_cache", "recovery", "interrupt", "failure"]


class Cost(NamedTuple):
    credits: float | None  # None if no call has a known cost
    calls: int
    unpriced_calls: int


@dataclass(frozen=True)
class Session:
    events: EventTable  # in order of time
    calls: Calls

    @classmethod
    def load(
        cls, connection: "Connection", user: str, id: str, since: int = 0, until: int = FOREVER
    ) -> "Session":
        return cls(*session_ledger(connection, user, id, since, until))

    @cached_property
    def rows(self) -> Ints:
        """The events that are shown. A saving is no activity."""
        return np.flatnonzero(~self.events.is_a(SAVING))

    @property
    def time(self) -> Floats:
        return self.events.number("time")

    @property
    def started_at(self) -> int:
        return int(self.time[self.rows[0]])

    @property
    def ended_at(self) -> int:
        return int(self.time[self.rows[-1]])

    @property
    def is_timed(self) -> bool:
        """Imported rows may have only a date, or no time at all."""
        return bool((self.events.number("grain")[self.rows] == Grain.TIMED).any())

    @cached_property
    def lanes(self) -> Lanes:
        return find_lanes(self.events, self.calls)

    @cached_property
    def sums(self) -> Sums:
        return trace(self.events, self.calls, np.zeros(len(self.events), np.int64)).sums()

    @cached_property
    def cost(self) -> Cost:
        priced, unpriced = (round(self.sums.get(n, Amount()).amount) for n in (PRICED_CALLS, UNPRICED_CALLS))
        credits = None if np.isnan(self.calls.credits).all() else round(bill_of(self.sums), 9)
        return Cost(credits, priced + unpriced, unpriced)

    @property
    def lacks_calls(self) -> bool:
        """Whether it is known only from transcripts that leave some calls out."""
        senders = (self.events.text(name).take(self.calls.row).decoded() for name in ("client", "reporter"))
        return len(self.calls) > 0 and set(zip(*senders, strict=True)) <= OMIT_CALLS

    def tokens(self, kind: str) -> int | None:
        counts = self.events.number(f"{kind}_tokens")[self.calls.row]
        return None if np.isnan(counts).all() else int(np.nansum(counts))

    def names(self, field: str) -> list[str]:
        """The values of a field, the commonest first."""
        codes, names = self.events.text(field).take(self.rows)
        counts = np.bincount(codes)
        return [names[n] for n in np.argsort(-counts, kind="stable") if counts[n] and names[n]]

    @cached_property
    def incidents(self) -> dict[Incident, Ints]:
        """The rows of each kind."""
        events, calls = self.events, self.calls
        is_raised = events.is_a("signal") & (events.number("value") > 0)

        def signals(*names: str) -> Ints:
            return np.flatnonzero(is_raised & events.text("name").among(names))

        announced = signals(COMPACTION)
        unseen = announced[~np.append(calls.compacted, False)[calls.next_call[announced]]]
        return {
            "compaction": np.union1d(calls.row[calls.compacted], unseen),
            "lost_cache": np.sort(calls.row[calls.rebuilt > CACHE_BLOCK_TOKENS]),
            "recovery": signals(*RECOVERIES),
            "interrupt": signals(INTERRUPT),
            "failure": self.rows[events.number("ok")[self.rows] == 0],
        }
