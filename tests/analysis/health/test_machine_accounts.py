"""Health points out accounts that look like machines, and leaves heavy people alone."""

import json
import re
from random import Random

import pytest
from support import both, call, exposure, instant, shared

from abplatform.analysis.analyse import take_snapshot
from abplatform.analysis.health.machines import machine_accounts


def check(lab):
    return machine_accounts(take_snapshot(lab.database, lab.run(), None, now=instant(24 * 14)))


def named(lab):
    found = re.search(r"users: (\[.*\])", check(lab).message)
    return sorted(json.loads(found[1])) if found else []


def people(cost):
    def usage_of(user, n):
        random = Random(user)
        size = cost * random.lognormvariate(0, 1)
        return [call(user, 24 * day + 10, credits=size) for day in random.sample([0, 1, 2, 3, 4, 7, 8], 2)]

    return usage_of


def machines(lab, name, days, credits):
    names = [name.format(n) for n in range(6)]
    for n, user in enumerate(names):
        calls = (call(user, 24 * day + 3, credits=credits) for day in range(days))
        lab.send(exposure(user, "new" if n < 4 else "control"), *calls)
    return names


def test_six_ci_accounts_among_1844_users_are_named_and_block_nothing(lab):
    lab.define()
    both(lab, 919, people(1), people(0.9))
    assert check(lab).ok
    names = machines(lab, "u-{}", 10, 30)
    assert (named(lab), check(lab).consequence) == (names, None)


@pytest.mark.parametrize(
    ("name", "days", "credits", "is_named"),
    [
        ("ci-runner-{}", 2, 10, True),
        ("lucia{}@ci.example", 2, 10, False),
        ("u-{}", 2, 300, True),
        ("u-{}", 8, 1, False),
    ],
)
def test_the_signs_of_a_machine(lab, name, days, credits, is_named):
    lab.define()
    both(lab, 100, people(1), people(1))
    names = machines(lab, name, days, credits)
    assert named(lab) == names * is_named


def test_the_heavy_users_of_a_real_team_are_not_named(lab):
    lab.define(start="2025-06-01")
    lab.import_file(shared("data/copilot_requests/data_example.csv"))
    users = {event.user for event in lab.events()}
    lab.send(*(exposure(user, ("control", "new")[n % 2], -24 * 92) for n, user in enumerate(sorted(users))))
    assert (len(users), named(lab)) == (218, [])
