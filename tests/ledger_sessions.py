"""Random sessions of an agent that run over midnights, and the ledger that they should be stored as."""

import json
from collections import defaultdict

import pytest
from support import call, event, saving

from abplatform.columns import coded
from abplatform.events import Event
from abplatform.ledger.calls import read_calls
from abplatform.ledger.causes import Labels, added, bill_of
from abplatform.ledger.savings import saving_costs
from abplatform.ledger.table import EventTable
from abplatform.ledger.tracing import trace
from abplatform.store.db.schema.events import events
from abplatform.store.events.writes import price_book
from abplatform.store.queries.ledger import period_ledger

MODEL = "claude-sonnet-4-6"


def step(hours, context, read, user="u", session="s", **fields):
    """A call that writes all that it does not read."""
    tokens = {"cache_read_tokens": read, "cache_write_tokens": context - read, "output_tokens": 100}
    return call(
        user, hours, **{"session": session, "model": MODEL, "input_tokens": context} | tokens | fields
    )


def session_of(random, user, name):
    hours, context, found = random.uniform(0, 72), 0, []
    labels = {"session": random.choice([name] * 7 + [None]), "client": random.choice(["harness", "bot"])}
    labels |= random.choice([{}, {"thread": "main"}, {"attributes": {"team": random.choice("ab")}}])
    is_bare = random.random() < 0.25
    for _ in range(random.randint(1, 9)):
        hours += random.choice([0.01, 0.01, 0.01, 0.3, 9, 30])
        own = labels | {"surface": random.choice(["cli"] * 5 + ["ci"])}
        read = random.choice([context] * 3 + [0])
        context = random.choice([context + random.randint(500, 9000)] * 6 + [3000])
        odd = random.choice([{}] * 8 + [{"credits": 3}, {"model": "unknown"}, {"thread": "main/helper"}])
        if is_bare and random.random() < 0.9:
            bill = random.choice([{"credits": 2}, {"credits": 0.5}, {"credits": 0}, {}, {"ok": False}])
            found.append(call(user, hours, **own | bill))
        else:
            found.append(step(hours, context, min(read, context), user, **own | odd))
        tool = {"name": random.choice(["Read", "Bash", "é x"]), "result_chars": random.randint(0, 4000)}
        found.append(event("tool_call", user, hours + random.choice([0.001, 5]), **own, **tool))
        if own["session"] and random.random() < 0.2:
            found.append(saving(user, hours + random.choice([0.002, -20 * (hours > 20)]), **own))
    return found


def team_of(random, users=3, sessions=4):
    return [e for u in range(users) for s in range(sessions) for e in session_of(random, f"u{u}", f"s{s}")]


def stored_events(lab):
    with lab.database.read() as connection:
        rows = connection.execute(events.select()).all()
        return [Event._make(row[: len(Event._fields)]) for row in rows], price_book(connection)


def traced_at_once(lab, key):
    """The pure ledger of all stored events, summed by a function of the event that is billed."""
    stored, book = stored_events(lab)
    table, (group, keys) = EventTable.of(stored), coded(list(map(key, stored)))
    calls, found = read_calls(table, book), defaultdict(dict)
    for costs in (trace(table, calls, group), saving_costs(table, calls, group)):
        for number, sums in costs.by_group().items():
            found[keys[number]] = added(found[keys[number]], sums)
    return found


def flat(by_key):
    return {
        (key, cause, field): value
        for key, sums in by_key.items()
        for cause, amounts in sums.items()
        for field, value in amounts._asdict().items()
        if abs(value) > 1e-9
    }


def assert_as_if_traced_at_once(lab, database=None):
    def labels(e):
        team = json.loads(e.attributes or "{}").get("team", "")
        return Labels(e.client or "", e.surface or "", team, e.model or "")

    found = period_ledger(database or lab.database)
    assert flat(found.by_labels) == pytest.approx(flat(traced_at_once(lab, labels)))
    assert bill_of(found.total) == pytest.approx(lab.usage()["credits"] or 0, abs=1e-5)
    return found
