"""A key that every laptop holds cannot quietly decide an experiment."""

import shlex
from itertools import count, islice

import numpy as np
import pytest
from scipy.stats import binom
from support import call, exposure, instant, on_both_databases

from abplatform import clock
from abplatform.flags.hashing import bucket
from abplatform.flags.publishing import flags_of
from abplatform.notebook.reader import Reader
from abplatform.stats.agreement import departs_from_chance
from abplatform.store.access import create_key, digest, key_number
from abplatform.store.events.ingest import ingest


def sender(lab, name):
    """A function that sends events with a new key, and gives those that were rejected."""
    number = key_number(digest(create_key(lab.database, name, "client", now=clock.now())))
    return lambda events: ingest(lab.database, list(events), now=clock.now(), sender=number)


def hashed_to(lab, arm, users, prefix):
    flag, names = flags_of([lab.run()])["test"], (f"{prefix}{n}" for n in count())
    return islice((name for name in names if flag.evaluate(name, {}, instant(1)).variant == arm), users)


def at_work(users, arm, price, hours):
    for n, user in enumerate(users):
        yield exposure(user, arm, hours + n / 1000)
        yield call(user, hours + 1, credits=price * (10 + n % 3), session="s")


def honest(lab, users, price=0.5):
    for arm, cost in (("control", 1), ("new", price)):
        yield from at_work(hashed_to(lab, arm, users // 2, "u"), arm, cost, hours=1)


def invented(lab, arm, users, price, hours=3):
    other = "new" if arm == "control" else "control"
    return at_work(hashed_to(lab, other, users, "x"), arm, price, hours)


def is_stopped(lab):
    lab.check()
    return bool(lab.run().stops)


@on_both_databases
@pytest.mark.parametrize("users", [40, 400])
def test_invented_users_stop_nothing_and_health_says_how_to_take_them_out(lab, cli, users):
    lab.define(limits="{session_credits: 100}", min_days=0)
    sender(lab, "team")(honest(lab, users))
    sender(lab, "a laptop")(invented(lab, "new", 60, price=50))
    assert not is_stopped(lab)
    check, new = lab.health()["hash_mismatch"], lab.results().variants["new"]
    assert (check.ok, new.verdict, new.units) == (False, "continue", users / 2)
    assert 'the key "a laptop" (60 of its 60)' in check.message
    assert cli(*shlex.split(check.message.split("`")[1].replace("TIME", "2025-09-01"))[1:]).code == 0
    assert lab.health()["hash_mismatch"].ok
    assert lab.results().variants["new"].verdict == "ship"


def test_invented_users_are_in_no_notebook_frame_of_units(lab):
    lab.define()
    sender(lab, "team")(honest(lab, 40))
    sender(lab, "a laptop")(invented(lab, "new", 60, price=50))
    assert Reader(lab.database).units("test")["variant"].value_counts().to_dict() == {
        "control": 20,
        "new": 20,
    }


@pytest.mark.parametrize("hours", [0, 3], ids=["backdated", "later"])
@pytest.mark.parametrize("in_control", [0, 30])
def test_nor_do_they_when_they_bring_the_teams_own_key_to_chance(lab, hours, in_control):
    lab.define()
    send = sender(lab, "team")
    send(honest(lab, 40))
    send([*invented(lab, "new", 60 - in_control, 50, hours), *invented(lab, "control", in_control, 1, hours)])
    assert not is_stopped(lab)
    assert '"team" (60 of its 100)' in lab.health()["hash_mismatch"].message


def test_too_few_to_block_it_cannot_make_a_variant_ship(lab):
    lab.define()
    send = sender(lab, "team")
    send(honest(lab, 400, price=1))
    before = lab.results().variants["new"]
    send(invented(lab, "control", 4, price=5))
    after, check = lab.results().variants["new"], lab.health()["hash_mismatch"]
    assert (check.ok, check.consequence, after.metrics) == (False, None, before.metrics)


def test_invented_users_hide_no_harm(lab):
    lab.define()
    sender(lab, "team")([*honest(lab, 80, price=3), *invented(lab, "new", 200, price=0.01)])
    assert is_stopped(lab)


@pytest.mark.parametrize("how", ["declared", "no key", "at chance"])
def test_arms_that_are_assigned_elsewhere_count_in_full(lab, how):
    lab.define(assignment="external" if how == "declared" else None)
    events = [*invented(lab, "new", 60, price=3), *invented(lab, "control", 60, price=1)]
    if how == "at chance":
        events = [
            *at_work((f"a{n}" for n in range(60)), "new", 3, 1),
            *at_work((f"b{n}" for n in range(60)), "control", 1, 1),
        ]
    (lab.rejections if how == "no key" else sender(lab, "gateway"))(events)
    assert (lab.health()["hash_mismatch"].ok, lab.units()) == (True, {"control": 60, "new": 60})
    assert is_stopped(lab)


@on_both_databases
def test_exposures_to_an_unknown_variant_name_their_key(lab):
    lab.define()
    assert len(sender(lab, "laptop")(exposure(f"x{n}", "neww") for n in range(7))) == 7
    assert "`abplatform keys withdraw laptop --since" in lab.health()["unknown_variants"].message


@pytest.mark.parametrize("share", [0.5, 0.9])
def test_unrelated_assignment_is_hardly_ever_taken_for_the_hash(share):
    def alarms(seed):
        arm, key = np.arange(200) < 200 * share, np.arange(200) // 40
        hashed = np.array([bucket(f"test-{seed}:1:", f"user-{n}") for n in range(200)]) < share * 10_000
        return departs_from_chance(arm == hashed, np.where(arm, share, 1 - share), [key, 2 * key + arm])

    assert sum(map(alarms, range(1000))) <= binom.ppf(0.99, 1000, 0.001)
