"""Accounts that look like machines. A few of them can outweigh a team, and widen every interval."""

import json
import re

import numpy as np

from abplatform import clock
from abplatform.analysis.results import Health
from abplatform.analysis.snapshot import Snapshot
from abplatform.analysis.wording import counted, percent
from abplatform.stats.sequential import Floats, Mask
from abplatform.store.totals.measures import CREDITS, LAST_USAGE_TIME, USAGE_DAYS, USAGE_ROWS

CHECK = "machine_accounts"
# For what is sent away or outlives a user's deletion.
WITHOUT_NAMES = "Some accounts look like machines. The run's results name them, for `exclude`."
MIN_USERS = 20
HEAVY_QUANTILE = 0.9  # of users, by cost or by calls. It is still a person's if a tenth are machines
RESTLESS_DAYS, RESTLESS_TIMES_HEAVY = 7, 5
APART_TIMES_HEAVY, APART_TIMES_NEXT = 15, 4
MOST_NAMED = 25
_MACHINE_NAME = re.compile(
    r"(?<![a-z])(ci|bots?|robot|runner|svc|service|automation|pipeline|cron|nightly|jenkins|buildkite"
    r"|github-actions|dependabot|renovate)(?![a-z])"
)


def machine_accounts(snapshot: Snapshot) -> Health:
    """Heavy use alone is no sign: it must come with a machine's name, no day off, or a gap to all others."""
    totals = snapshot.totals
    in_arms = np.any([snapshot.arm(name) for name in snapshot.run.plan.variants], axis=0)
    cost, calls = (np.bincount(totals.user, totals.per_unit(m) * in_arms) for m in (CREDITS, USAGE_ROWS))
    found: dict[int, str] = {}
    for sizes in (cost, calls):
        if np.count_nonzero(sizes > 0) < MIN_USERS:
            continue
        times_heavy = sizes / np.quantile(sizes[sizes > 0], HEAVY_QUANTILE)
        suspect = _stand_apart(times_heavy)
        if (times_heavy >= RESTLESS_TIMES_HEAVY).any():
            suspect |= (times_heavy >= RESTLESS_TIMES_HEAVY) & _never_rest(snapshot)
        for user in np.flatnonzero(times_heavy > 1).tolist():
            name = totals.units[int(np.searchsorted(totals.user, user))].user
            if suspect[user] or _MACHINE_NAME.search(name.lower().partition("@")[0]):
                found[user] = name
    if not found:
        return Health(check=CHECK, ok=True, message="No account looks like a machine.")
    names = [found[user] for user in sorted(found, key=lambda user: -cost[user])]
    rest = f" Those are the {MOST_NAMED} that cost most." if len(names) > MOST_NAMED else ""
    share = percent(cost[list(found)].sum() / (cost.sum() or 1))
    message = (
        f"{counted(len(names), 'heavy account')}, with {share} "
        "of the cost, may be automated, going by name, by never taking a day off, or by using far more than "
        "anybody else. To leave out those that are, add "
        f"`exclude: {{users: {json.dumps(names[:MOST_NAMED], ensure_ascii=False)}}}`.{rest}"
    )
    return Health(check=CHECK, ok=False, message=message)


def _stand_apart(times_heavy: Floats) -> Mask:
    """Two or more, above a wide gap. People's usage thins out smoothly, though one may lead by far."""
    sizes = np.sort(times_heavy[times_heavy >= 1])[::-1]
    above = sizes[:-1][(sizes[:-1] >= APART_TIMES_HEAVY) & (sizes[:-1] >= APART_TIMES_NEXT * sizes[1:])]
    apart: Mask = times_heavy >= above.min(initial=np.inf)
    return apart & (np.count_nonzero(apart) > 1)


def _never_rest(snapshot: Snapshot) -> Mask:
    """Users with usage on every day since their first, for a week or more."""
    totals, users = snapshot.totals, snapshot.totals.user.max() + 1
    first, last = np.full(users, np.inf), np.zeros(users)
    np.minimum.at(first, totals.user, totals.exposed_at)
    np.maximum.at(last, totals.user, totals.per_unit(LAST_USAGE_TIME))
    if snapshot.run.plan.unit.is_whole_user:
        days = np.bincount(totals.user, totals.per_unit(USAGE_DAYS))
    else:
        days = np.bincount(np.unique([totals.user, totals.exposed_at // clock.DAY], axis=1)[0]).astype(float)
    left_out = sum((first < end) & (start < last) for start, end in snapshot.run.excluded_days)
    never: Mask = (days >= RESTLESS_DAYS) & (days + left_out >= (last - first) / clock.DAY)
    return never
