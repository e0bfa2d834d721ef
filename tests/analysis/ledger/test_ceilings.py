"""Each ceiling is checked against the same work played again with the change made, and billed afresh."""

import json
from dataclasses import replace
from random import Random

import pytest
from ledgers import sums_of
from support import instant

from abplatform import clock
from abplatform.analysis.ledger.ceilings import CEILINGS, Usage
from abplatform.config.prices import PRICES
from abplatform.event_checks import parse_event
from abplatform.events import Event
from abplatform.ledger.causes import bill_of
from abplatform.ledger.what_ifs import KEPT_TOKENS, SUMMARY_TOKENS
from abplatform.simulation import conversation
from abplatform.simulation.agent import PRICES_PER_MILLION
from abplatform.simulation.team import Team
from abplatform.telemetry.pricing import PriceBook

BOOK, LARGE, SMALL = PriceBook({}), "claude-opus-4-5", "claude-haiku-5-5"


def played(seed, *, steps=60, pauses=(10,) * 8 + (900, 5000), thread="s", model=LARGE, **change):
    """One thread, on a cache that holds the last request for five minutes, or is warm and holds it an hour."""
    random, events, now = Random(seed), [], instant()
    start = context = change.get("start", 20_000)
    cached, lasts = (start, 3600) if change.get("hour") else (0, 300)

    def add(kind, **fields):
        events.append(Event("u", f"{thread}{len(events)}", now, kind, "s", thread=thread, **fields))

    def call(read, written, output):
        tokens = {"input_tokens": read + written, "cache_read_tokens": read, "cache_write_tokens": written}
        for_an_hour = written * change.get("hour", 0)
        add("model_call", model=model, output_tokens=output, cache_write_1h_tokens=for_an_hour, **tokens)

    for _ in range(steps):
        call(cached, context - cached, 100)
        cached, command, size = context, random.choice(["test", "read"]), random.randrange(500, 6000)
        size *= not (change.get("quiet") and command == "test")
        now += clock.SECOND
        add("tool_call", name="Bash", result_tokens=size, attributes=json.dumps({"command": command}))
        now += (pause := random.choice(pauses)) * clock.SECOND
        cached *= pause < lasts
        if context > change.get("compact_at", 10**9):
            call(cached, context - cached, SUMMARY_TOKENS)
            cached, context = min(cached, start), start + KEPT_TOKENS
        context += 100 + size
    return events


def bill(events):
    return sum(BOOK.price(event).priced_credits for event in events if event.type == "model_call")


def ceiling(change, events, agent="claude", model=LARGE):
    return CEILINGS[change](Usage(agent, {model: sums_of(events, BOOK)}, BOOK, clock.now()))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("longer-cache", {"hour": 1}),
        ("compress-output", {"quiet": True}),
        ("smaller-context", {"start": 10_000}),
        ("earlier-compaction", {"compact_at": 100_000}),
    ],
)
def test_a_ceiling_is_what_the_change_saves_when_the_work_is_played_again(name, change, seed):
    before, after = played(seed), played(seed, **change)
    while after[-1].type == "model_call":  # a compaction that no call followed
        after.pop()
    assert bill(before) - bill(after) == pytest.approx(ceiling(name, before).credits, rel=1e-9)
    assert abs(bill(before) - bill(after)) > 0.001 * bill(before)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("compress-output", {"quiet": True}),
        ("smaller-context", {"start": 10_000}),
        ("earlier-compaction", {"compact_at": 100_000}),
    ],
)
def test_a_ceiling_counts_the_lower_rates_of_calls_that_are_no_longer_long(name, change):
    before, after = (played(0, steps=90, model="gpt-5.4", **each) for each in ({}, change))
    assert max(event.input_tokens or 0 for event in before) > 272_000
    saved = bill(before) - bill(after)
    assert saved * (1 - 1e-9) <= ceiling(name, before, model="gpt-5.4").credits < 1.2 * saved


def test_no_ceiling_is_below_what_the_simulated_agent_saves(monkeypatch):
    book, sessions = (
        PriceBook(PRICES.validate_python(PRICES_PER_MILLION)),
        Team(60, seed=2).sessions(0, instant()),
    )
    sessions += [replace(each, id=f"{each.id}-long", size=150) for each in sessions[:3]]

    def sums(variants):
        sent = (each for session in sessions for each in conversation.conversation_events(session, variants))
        return sums_of([parse_event(each, now=clock.now()) for each in sent], book)

    before = sums({})
    after = {
        "batch-background": sums({conversation.BATCH: "batched"}),
        "compress-output": sums({conversation.COMPRESS: "selective"}),
    }
    monkeypatch.setattr(conversation, "COMPACTS_AT", 100_000)
    after["earlier-compaction"] = sums({})
    usage = Usage(None, {"": before}, book, clock.now())
    times = {name: CEILINGS[name](usage).credits / (bill_of(before) - bill_of(after[name])) for name in after}
    assert min(times.values()) >= 1 and times["batch-background"] < 1.5, times


def test_a_longer_cache_is_a_loss_where_pauses_are_rare():
    events = played(0, pauses=(10,) * 9 + (5000,) * 3) + played(0, steps=2, pauses=(900,), thread="t")
    found = ceiling("longer-cache", events)
    assert found.credits < 0 and "a loss" in found.assumption


def test_a_cache_that_already_lasts_an_hour_has_nothing_to_gain():
    assert ceiling("longer-cache", played(0, hour=1)).credits == 0


def test_a_compaction_just_before_the_end_is_a_loss():
    events = played(0, pauses=(10,))
    events = events[: next(n for n, each in enumerate(events) if (each.input_tokens or 0) > 100_000) + 3]
    assert ceiling("earlier-compaction", events).credits < 0


def test_only_sub_agents_are_priced_on_the_makers_small_model():
    main, large, small = (
        played(0, steps=3),
        *(played(1, steps=9, thread="t", model=m) for m in (LARGE, SMALL)),
    )
    found = ceiling("cheaper-subagents", main + large)
    assert (found.to, found.credits) == (SMALL, pytest.approx(bill(large) - bill(small)))
    assert ceiling("cheaper-subagents", main + small, model=SMALL).credits == 0
