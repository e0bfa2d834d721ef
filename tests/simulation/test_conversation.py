from dataclasses import replace

import numpy as np
import pytest
from ledgers import sums_of
from support import instant

from abplatform import clock
from abplatform.config.prices import PRICES
from abplatform.event_checks import parse_event
from abplatform.ledger.calls import read_calls
from abplatform.ledger.causes import PARTS, bill_of, credits_of
from abplatform.ledger.savings import detail_of, saving_costs
from abplatform.ledger.table import EventTable
from abplatform.simulation.agent import PRICES_PER_MILLION
from abplatform.simulation.conversation import BATCH, COMPRESS, FEWER_TOOLS, NUMBERS, conversation_events
from abplatform.simulation.team import Team
from abplatform.telemetry.pricing import PriceBook

BOOK = PriceBook(PRICES.validate_python(PRICES_PER_MILLION))
SESSIONS = Team(100, seed=2).sessions(0, instant())


def events_under(variants, reporting=(), sessions=SESSIONS):
    sent = (each for session in sessions for each in conversation_events(session, variants, reporting))
    return [parse_event(each, now=clock.now()) for each in sent]


def test_simulated_sessions_have_every_cause_of_cost_and_leave_nothing_untraced():
    long = replace(SESSIONS[0], id="long", size=100)
    sums = sums_of(events_under({}, sessions=[*SESSIONS, long]), BOOK)
    assert {part for part in PARTS if credits_of(sums, part) < 1e-3 * bill_of(sums)} == {
        "utility",
        "unattributed",
    }


@pytest.mark.parametrize(
    ("key", "variant"),
    [(NUMBERS, "no-numbers"), (COMPRESS, "selective"), (BATCH, "batched"), (FEWER_TOOLS, "fewer")],
)
def test_what_control_reports_is_what_the_same_sessions_save_under_the_variant(key, variant):
    control, treated = events_under({}, [key]), events_under({key: variant})
    table = EventTable.of(control)
    savings = saving_costs(table, read_calls(table, BOOK), np.zeros(len(table), int)).sums()
    reported = credits_of(savings, "saving", *(detail_of(key, "unapplied", name) for name in (variant, None)))
    assert reported == pytest.approx(
        bill_of(sums_of(control, BOOK)) - bill_of(sums_of(treated, BOOK)), rel=0.1
    )
