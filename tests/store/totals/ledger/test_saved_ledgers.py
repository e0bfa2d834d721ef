import gzip

import pytest
from ledger_sessions import assert_as_if_traced_at_once
from support import ROOT, Lab

from abplatform.ledger.causes import Cause, bill_of
from abplatform.store.opening import open_database
from abplatform.store.queries.ledger import period_ledger


def opened(name, folder):
    (folder / "saved.db").write_bytes(gzip.decompress((ROOT / f"tests/formats/{name}.db.gz").read_bytes()))
    return open_database(f"sqlite:///{folder}/saved.db")


@pytest.mark.parametrize("name", ["0001", "0010"])
def test_an_upgraded_database_has_a_ledger_of_its_old_events(name, tmp_path):
    with opened(name, tmp_path) as database:
        assert bill_of(assert_as_if_traced_at_once(Lab(database, tmp_path)).total) > 0


def test_the_saved_database_of_the_ledger_opens_whole(tmp_path):
    """Format 0010's file, with a simulated thread over midnight and a day that is not yet traced.

    It must never be written again.
    """
    with opened("0011", tmp_path) as database:
        ledger, bill = period_ledger(database), Lab(database, tmp_path).usage()["credits"]
    tools = ledger.split("team")["tools"]
    assert bill_of(ledger.total) == pytest.approx(bill)
    assert tools[Cause("starting_context")].amount == 10_000 + 5000
    assert tools[Cause("tool_results", "lüsen")] == pytest.approx((0.75, 2000))
    assert tools[Cause("cache_rebuilt", "5m_to_1h")] == pytest.approx((3.45, 10_000))
    assert tools[Cause("output", "billed")].credits == pytest.approx(3 * 0.15)
    assert tools[Cause("saving", "test unapplied ")] == pytest.approx((0.75, 2000))
