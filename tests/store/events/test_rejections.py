"""Each unknown name has a count of its own, in a table that bad input cannot grow."""

from support import call, exposure, on_both_databases

from abplatform import clock
from abplatform.store.events.ingest import ingest
from abplatform.store.events.rejections import NAMES_KEPT_APART, all_rejections


def counts(lab):
    with lab.database.read() as connection:
        return {
            cause.last_reason.split('"')[1]: cause.senders.total() for cause in all_rejections(connection)
        }


@on_both_databases
def test_each_unknown_name_has_its_own_count_over_batches_and_keys(lab):
    typos = [exposure("u", "new", experiment=key) for key in ("tset", "tste", "tset")]
    for sender, sent in [
        (1, [call(colour=1), call(size=1), *typos]),
        (2, [call(size=1)]),
        (1, [call(size=1), call(shape=1)]),
    ]:
        ingest(lab.database, sent, now=clock.now(), sender=sender)
    assert counts(lab) == {"colour": 1, "size": 3, "shape": 1, "tset": 2, "tste": 1}


def test_a_flood_of_names_shares_one_row_and_gives_way_after_a_day(lab):
    for n in range(3):
        flood = [call(**{f"field{n}x{m}": 1}) for m in range(20)]
        ingest(lab.database, flood, now=clock.now() - 2 * clock.DAY)
    assert sorted(counts(lab).values()) == [1] * NAMES_KEPT_APART + [60 - NAMES_KEPT_APART]
    ingest(lab.database, [call(colour=1), call(size=1), call(size=1)], now=clock.now())
    found = counts(lab)
    assert (found["colour"], found["size"], len(found)) == (1, 2, NAMES_KEPT_APART + 1)
