"""Each unit's parts add up to the credits that its experiment counts."""

from itertools import product
from random import Random

import pytest
from ledger_sessions import step, team_of, traced_at_once
from support import call, exposure, instant

from abplatform import clock
from abplatform.ledger.causes import PARTS, added, credits_of
from abplatform.store.db.database import Database
from abplatform.store.totals.ledger.owners import OwnerLedger
from abplatform.store.totals.loading import load_totals
from abplatform.store.totals.measures import CREDITS

EXCLUDE = "{where: {surface: ci}, days: [2025-09-03], users: [u3]}"


def is_bare(event):
    return event["type"] == "model_call" and "input_tokens" not in event


def totals_of(lab, database=None):
    return load_totals(database or lab.database, run := lab.run(), run.cutoff())


@pytest.mark.parametrize(
    ("url", "unit", "exclude"),
    [*product(["sqlite"], ["user", "session", "day"], [None, EXCLUDE]), ("postgresql", "session", EXCLUDE)],
    indirect=["url"],
)
def test_the_parts_add_up_for_each_unit(lab, url, unit, exclude):
    random = Random(unit)
    lab.define(unit=unit, primary="credits_per_session", exclude=exclude, end="2025-09-05 13:00")
    events = [e for e in team_of(random, users=6) if e["user"] == "u0" or not is_bare(e)]
    for user, session in sorted({(e["user"], e["session"]) for e in events if e["session"]}):
        lab.send(exposure(user, random.choice(["control", "new"]), random.uniform(0, 70), session=session))
    random.shuffle(events)
    with Database(url, read_only=True) as notebook:
        for batch in (events[::2], events[1::2]):
            lab.send(*batch)
            for database in (notebook, lab.database):
                totals = totals_of(lab, database)
                assert totals.ledger.bill() == pytest.approx(totals.per_unit(CREDITS))
                # Only bare calls are taken on trust from the rollups.
                on_sheets = OwnerLedger(totals.slices["ledger"], len(totals.units)).bill()
                traced = [unit.user != "u0" for unit in totals.units]
                assert on_sheets[traced] == pytest.approx(totals.per_unit(CREDITS)[traced])
                assert on_sheets.sum() > 0


def test_work_before_the_exposure_gives_context_but_no_cost(lab):
    lab.define()
    lab.send(*(exposure(f"u{n}", "new", 40) for n in range(3)), *team_of(Random(3)))
    totals = totals_of(lab)
    expected = traced_at_once(lab, lambda e: (e.user, e.time >= totals.counts_from[0]))
    for part in (*PARTS, "saving"):
        assert totals.ledger.credits(part).tolist() == pytest.approx(
            [credits_of(expected[unit.user, True], part) for unit in totals.units]
        )
    assert credits_of(added(*(expected[unit.user, False] for unit in totals.units)), "starting_context") > 0


def test_held_totals_follow_new_events_of_a_thread_that_began_days_ago(lab):
    lab.define()
    now = (clock.now() - instant()) / clock.HOUR
    lab.send(exposure("u", "new"), step(now - 100, 10_000, 0), call(hours=now - 0.2, credits=1))
    assert totals_of(lab).ledger.credits("cache_rebuilt").tolist() == [0]
    lab.send(step(now - 0.1, 10_100, 0))
    totals = totals_of(lab)
    assert totals.ledger.credits("cache_rebuilt").tolist() == pytest.approx([10_000 * 3.45e-4])
    assert totals.ledger.bill() == pytest.approx(totals.per_unit(CREDITS))


def test_a_daily_total_that_the_end_cuts_short_is_left_out_as_its_credits_are(lab):
    lab.define(end="2025-09-02 13:00")
    lab.send(exposure("u", "new"))
    lab.import_text("user,date,credits,input_tokens\nu,2025-09-01,3,90\nu,2025-09-02,5,90\n")
    totals = totals_of(lab)
    assert totals.ledger.bill().tolist() == totals.per_unit(CREDITS).tolist() == [3]
