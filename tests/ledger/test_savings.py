"""Saved tokens are priced as a prefix cache would have billed them."""

import csv
import random
from collections import Counter

import numpy as np
import pytest
from support import instant, shared

from abplatform import clock
from abplatform.analysis.explain.direct import share_of_cost
from abplatform.config.prices import PRICES
from abplatform.event_checks import parse_event
from abplatform.ledger.calls import read_calls
from abplatform.ledger.savings import RECOVERY, detail_of, saving_costs
from abplatform.ledger.table import EventTable
from abplatform.telemetry.pricing import PriceBook

BOOK = PriceBook(PRICES.validate_json("{}"))
CLAUDE, GPT = "claude-sonnet-4-5", "gpt-5"


def sent(kind, seconds, **fields):
    time = clock.to_datetime(instant(24 * 90) + round(seconds * clock.SECOND))
    return {"id": "-", "type": kind, "time": time, "user": "u", "session": "s", "thread": "s"} | fields


def saved(seconds, tokens, scope="from_here", applied=False, **fields):
    return sent("saving", seconds, experiment="test", tokens=tokens, scope=scope, applied=applied) | fields


def step(seconds, size, read=0, **fields):
    counts = {"input_tokens": size, "cache_read_tokens": read, "cache_write_tokens": size - read}
    return sent("model_call", seconds, model=CLAUDE, output_tokens=0, **counts) | fields


def priced(events, group=None):
    table = EventTable.of([parse_event(each, now=clock.now()) for each in events])
    calls = read_calls(table, BOOK)
    group = np.zeros(len(table), int) if group is None else np.array(group)
    return saving_costs(table, calls, group), calls


def totals(events, field="credits"):
    return Counter({c.detail or c.part: getattr(a, field) for c, a in priced(events)[0].sums().items()})


def bill(events):
    return priced(events)[1].credits.sum()


def replay(seed, model, applies_until):
    """A conversation against a cache that holds lists of blocks. Tokens are left out in its first calls."""
    draw, events, cache, now = random.Random(seed), [], [], 0
    is_cached, history = draw.random() < 0.9, []

    def ask(blocks, **fields):
        nonlocal cache
        size = sum(tokens for _, tokens in blocks)
        same = next(
            (n for n, pair in enumerate(zip(cache, blocks, strict=False)) if pair[0] != pair[1]), len(cache)
        )
        read = sum(tokens for _, tokens in blocks[:same]) * is_cached
        written = (size - read) * is_cached * (model == CLAUDE)
        cache = blocks
        events.append(step(now, size, read, model=model, cache_write_tokens=written, **fields))

    for number in range(40):
        now, applied = now + 10, number < applies_until
        prefix = [("system", 9000 + 1300 * (applies_until == 0))]
        if number == 0:
            events.append(saved(now - 1, 1300, "every_call", applies_until > 0))
        if len(history) > 8 and draw.random() < 0.1:
            ask(prefix + history, name="compaction")
            now, history = now + 5, [(f"summary {number}", 1500)]
        else:
            removable = draw.choice([0, 400, 3000]) * (number > 0)
            history.append((number, draw.randint(1100, 4000) + removable * (not applied)))
            events.append(saved(now - 1, removable, applied=applied))
        pause = draw.random()
        cache = [] if pause < 0.1 else cache[:1] if pause < 0.2 else cache[:4] if pause < 0.25 else cache
        ask(prefix + history)
    return events


@pytest.mark.parametrize("model", [CLAUDE, GPT])
@pytest.mark.parametrize("seed", range(12))
def test_every_arm_prices_a_saving_at_the_difference_between_two_replays(seed, model):
    control, variant, stopped = (replay(seed, model, until) for until in (0, 40, 15))
    applied, unapplied = (detail_of("test", state, None) for state in ("applied", "unapplied"))
    difference = bill(control) - bill(variant)
    assert difference > 0.05 * bill(control)
    assert totals(control) == pytest.approx({unapplied: difference})
    assert totals(variant) == pytest.approx({applied: difference})
    assert totals(stopped)[applied] == pytest.approx(bill(control) - bill(stopped))
    assert totals(stopped)[unapplied] == pytest.approx(bill(stopped) - bill(variant))
    assert totals(random.Random(seed).sample(stopped, len(stopped))) == pytest.approx(totals(stopped))


@pytest.mark.parametrize("read", [0, 9000])
def test_an_avoided_call_is_worth_what_one_more_call_costs(read):
    extra = step(5, 9500, read, output_tokens=70)
    with_it, without = [step(0, 9000), extra, step(9, 9900, 9500)], [step(0, 9000), step(9, 9900, read)]
    for calls in (with_it, without):
        (found,) = totals([*calls, saved(1, 9500, "one_call", output_tokens=70)]).values()
        assert found == pytest.approx(bill(with_it) - bill(without))


def test_a_later_prefix_saving_replaces_the_earlier_and_stays_in_its_thread():
    events = [step(n, 9000 + n, 9000) for n in range(1, 6)] + [step(2, 5000, thread="s/a")]
    events += [saved(n - 0.5, 100, "every_call", True) for n in (1, 2)] + [saved(3.5, 40, "every_call")]
    assert totals(events, "amount") == {"test applied ": 300, "test unapplied ": 80}


def test_a_hooks_saving_in_an_unknown_thread_goes_with_the_nearest_tool_call():
    events = [step(n * 10, 9000 + n, 9000) for n in range(5)] + [sent("tool_call", 1, name="read")]
    events += [step(n, 5000 + n, thread="s/a") for n in (2, 8)] + [sent("tool_call", 4, thread="s/a")]
    assert sum(totals([*events, saved(3.9, 100, thread="s/unknown")], "amount").values()) == 100
    assert sum(totals([*events, saved(1.1, 100, thread="s/unknown")], "amount").values()) == 400


def test_tokens_in_calls_with_no_known_rates_are_counted_apart():
    events = [saved(0, 100, variant="new"), step(1, 9000, model="ours", credits=3)]
    assert totals(events, "amount") == {"test unpriced new": 100}


def test_a_recovery_costs_its_call_and_the_carrying_of_its_result():
    usual = [step(0, 9000), step(10, 9200, 9000), step(20, 9300, 9200)]
    asking = step(5, 9200, 9000, output_tokens=60)
    longer = [usual[0], asking, step(10, 12_200, 9200), step(20, 12_300, 12_200)]
    signals = [sent("signal", 6, name="output_reopened"), sent("signal", 11, name="command_rerun", value=0)]
    assert totals(longer + signals) == pytest.approx({RECOVERY.part: bill(longer) - bill(usual)})


def test_1300_fewer_tokens_a_call_are_about_one_percent_of_real_sessions():
    events, sessions = [], {}
    with shared("data/claude_code_sessions/api_calls.csv").open() as file:
        for row in (row for row in csv.DictReader(file) if row["subagent"] == "0"):
            of = {"user": row["user"], "session": row["session"], "thread": "main"}
            if (key := (row["user"], row["session"])) not in sessions:
                sessions[key] = len(sessions)
                events.append(saved(0, 1300, "every_call", **of))
            read, written = int(row["cache_read_tokens"]), int(row["cache_creation_tokens"])
            of |= {"time": row["timestamp"], "model": row["model"], "cache_write_tokens": written}
            of["cache_write_1h_tokens"] = int(row["cache_creation_1h_tokens"])
            of["output_tokens"] = int(row["output_tokens"])
            events.append(step(0, int(row["input_tokens"]) + read + written, read, **of))
    session = np.array([sessions[each["user"], each["session"]] for each in events])
    costs, calls = priced(events, session)
    cost = np.bincount(session[calls.row], np.nan_to_num(calls.credits))
    share = share_of_cost(np.bincount(costs.group, costs.credits, len(cost)), cost)
    assert cost.sum() == pytest.approx(147_364, abs=1)
    assert (round(100 * share.value, 2), round(100 * share.margin, 2)) == (1.06, 0.04)
