import csv
import json
import random
from collections import Counter
from datetime import datetime

import numpy as np
import pytest
from ledgers import sums_of
from support import shared

from abplatform import clock
from abplatform.config.prices import PRICES
from abplatform.events import Event
from abplatform.ledger.calls import read_calls
from abplatform.ledger.causes import PARTS, PRICED_CALLS, UNPRICED_CALLS, Cause, bill_of, credits_of
from abplatform.ledger.table import EventTable
from abplatform.ledger.tracing import trace
from abplatform.telemetry.pricing import PriceBook, Priced

# In credits for each token, `writer` costs 10 fresh, 1 to read, 12 or 20 to write, and 50 for output.
WRITER = {"input": 1e5, "cache_read": 1e4, "cache_write": 12e4, "cache_write_1h": 2e5, "output": 5e5}
BOOK = PriceBook(
    PRICES.validate_python(
        {
            "writer": WRITER | {"per_thousand": {"web_searches": 1e4}},
            "reader": {"input": 1e5, "cache_read": 1e4, "output": 5e5},
            "tiered": WRITER | {"long_context": {"above": 3000, **{k: 2 * v for k, v in WRITER.items()}}},
        }
    )
)
START = 1_780_000_000 * clock.SECOND


def event(kind, second, **fields):
    fields = {"session": "s", "thread": "s"} | fields
    return Event(fields.pop("user", "u"), "", START + round(second * clock.SECOND), kind, **fields)


def call(second, size, read=0, written=None, output=0, model="writer", **fields):
    written = size - read if written is None else written
    counts = {"input_tokens": size, "cache_read_tokens": read, "cache_write_tokens": written}
    return event("model_call", second, model=model, output_tokens=output, **counts | fields)


def tool(second, name="Read", tokens=None, thread="s", chars=None, **attributes):
    sizes = {"result_tokens": tokens, "result_chars": chars}
    return event("tool_call", second, name=name, thread=thread, attributes=json.dumps(attributes), **sizes)


def parts(*events):
    sums = sums_of(events, BOOK)
    return {
        "/".join(filter(None, cause)): round(each.credits, 6)
        for cause, each in sums.items()
        if cause.part in PARTS and each.credits
    }


def test_a_result_is_charged_in_every_later_call():
    assert parts(
        call(0, 1000, output=10),
        tool(1, "Bash", 200, command="test"),
        call(2, 1210, read=1000),
        event("task", 3),
        call(4, 1240, read=1210),
    ) == {
        "starting_context": 1000 * (12 + 1 + 1),
        "output/billed": 500,
        "output/carried": 10 * (12 + 1),
        "tool_results/shell:test": 200 * (12 + 1),
        "prompts": 30 * 12,
    }


@pytest.mark.parametrize(("pause", "detail"), [(299, "under_5m"), (300, "5m_to_1h"), (3601, "over_1h")])
def test_rebuilt_cache_is_the_price_above_reading(pause, detail):
    found = parts(call(0, 1000), call(pause, 1000, read=400, cache_write_1h_tokens=600))
    assert found == {"starting_context": 13_000, f"cache_rebuilt/{detail}": 600 * 19}


def test_without_cache_writes_a_lost_cache_shows_as_fresh_input():
    calls = [call(n, 5000, read, 0, model="reader") for n, read in enumerate((0, 4900, 0))]
    assert parts(*calls) == {"starting_context": 50_000 + 5900 + 5000, "cache_rebuilt/under_5m": 45_000}


def test_a_thread_that_never_used_the_cache_rebuilds_none():
    assert parts(call(0, 5000, written=0), call(1, 5000, written=0)) == {"starting_context": 100_000}


def test_thinking_that_is_not_carried_takes_nothing_from_the_results():
    found = parts(call(0, 1000, output=3000), tool(1, tokens=500), call(2, 1520, read=1000))
    assert (found["tool_results/Read"], found["output/carried"]) == (500 * 12, 20 * 12)


def test_growth_far_beyond_the_reported_sizes_is_not_spread():
    found = parts(call(0, 1000), tool(1, chars=400), call(2, 3000, read=1000))
    assert (found["tool_results/Read"], found["unattributed/unexplained"]) == (260 * 12, 1740 * 12)


@pytest.mark.parametrize(("names", "detail"), [(["Read", "Read"], "Read"), (["Read", "Grep"], "several")])
def test_results_without_sizes_take_what_the_output_leaves(names, detail):
    found = parts(call(0, 1000, output=10), *(tool(1, name) for name in names), call(2, 1510, read=1000))
    assert found[f"tool_results/{detail}"] == 500 * 12


def test_a_rewind_drops_the_newest_tokens_and_a_compaction_all_but_the_start():
    early = [call(0, 1000), tool(1, "Read", 3000), call(2, 4000, 1000), tool(3, "Grep", 9000)]
    early.append(call(4, 13_000, 4000))
    rewound, compacted = parts(*early, call(5, 4000, 4000)), parts(*early, call(5, 1500, 600))
    assert (rewound["tool_results/Read"], rewound["tool_results/Grep"]) == (3000 * 14, 9000 * 12)
    assert not any(name.startswith("compaction") for name in rewound)
    assert (compacted["compaction/summary"], compacted["compaction/rewritten"]) == (500 * 12, 400 * 11)
    assert (compacted["starting_context"], compacted["tool_results/Read"]) == (15_000, 3000 * 13)


def test_a_signal_marks_a_compaction_that_removes_little():
    events = [call(0, 1000), event("task", 1), call(2, 3000, 1000), call(4, 2500, 1000)]
    assert "compaction/summary" not in parts(*events)
    assert parts(*events, event("signal", 3, name="compaction"))["compaction/summary"] == 1500 * 12


@pytest.mark.parametrize(
    ("mark", "name"), [("background", "background_fetches"), ("repeat", "repeats/calls")]
)
def test_a_call_that_asks_for_nothing_useful_is_charged_to_that(mark, name):
    events = [call(0, 1000), call(1, 1000, 1000, output=2), tool(2, tokens=5, **{mark: "true"})]
    events.append(call(3, 1007, 1000))
    assert parts(*events)[name] == 1000 + 100
    assert name not in parts(*events, tool(2, tokens=0))


def test_calls_beside_a_thread_do_not_disturb_it():
    thread = [call(0, 1000), call(9, 1000, 1000)]
    beside = [
        call(1, 50, name="utility"),
        call(2, 900, 900, name="compaction"),
        event("model_call", 3, model="writer", ok=False),
        event("model_call", 4, credits=7),
        call(5, 100, output=1, grain=2),
        call(6, 10, session=None),
        call(7, 10, model="unheard-of", credits=3, thread="s/a"),
    ]
    assert parts(*thread, *beside) == parts(*thread) | {
        "utility": 600,
        "compaction/calls": 900,
        "unattributed/no_tokens": 7,
        "unattributed/totals": 1200,
        "output/billed": 50,
        "unattributed/no_session": 120,
        "subagents/unattributed": 3,
    }


def test_an_unpriced_call_is_counted_and_still_holds_its_context():
    events = [call(0, 1000, model="unheard-of"), call(1, 1000, 1000), event("model_call", 2, ok=False)]
    sums = sums_of(events, BOOK)
    assert (sums[PRICED_CALLS].amount, sums[UNPRICED_CALLS].amount) == (1, 1)
    assert parts(*events) == {"starting_context": 1000}


def with_stored_prices(events):
    """What the ledger makes of them once the price book has lost their models."""
    table, prices = EventTable.of(events), np.array([BOOK.price(each) for each in events], float)
    table.numbers |= dict(zip(Priced._fields, prices.T, strict=True))
    sums = trace(table, read_calls(table, PriceBook({})), np.zeros(len(table), np.int64)).sums()
    return {cause: each.credits for cause, each in sums.items() if cause.part in PARTS and each.credits}


def test_a_model_that_the_catalogue_drops_keeps_its_parts():
    events = [call(0, 1000, output=10), tool(1, tokens=200), call(2, 1210, 1000, 200, web_searches=2)]
    events += [call(900, 1500, output=3, credits=9000), call(901, 1600, 1500, cache_write_1h_tokens=40)]
    events += [call(n, 5000 + n, 4096 * (n == 1), 0, 5, "reader", session="t") for n in range(3)]
    listed = {
        c: each.credits for c, each in sums_of(events, BOOK).items() if c.part in PARTS and each.credits
    }
    assert with_stored_prices(events) == pytest.approx(listed)
    assert {Cause("cache_rebuilt", "5m_to_1h"), Cause("tool_results", "fees")} < listed.keys()


def test_a_dropped_model_whose_cache_was_never_read_shows_no_rebuilt_cache():
    found = with_stored_prices([call(0, 1000), call(900, 1000)])
    assert found == pytest.approx({Cause("starting_context"): 2 * 12_000})


def with_subagents(main, *children):
    """The cache expires while two sub-agents work side by side, and a title is written first."""
    sizes = [20_000, 21_000, 23_000, 24_000, 25_000]
    own = [call(n, sizes[n], sizes[n - 1] * (n > 0), thread=main) for n in range(3)]
    own += [call(400, sizes[3], thread=main), call(401, sizes[4], sizes[3], thread=main)]
    theirs = [
        call(10 + 2 * step + n, size + 3000 * step, (size + 3000 * (step - 1)) * (step > 0), thread=name)
        for n, (name, size) in enumerate(zip(children, (9000, 5000), strict=True))
        for step in range(2)
    ]
    return own, theirs


@pytest.mark.parametrize(
    "names", [("s", "s/a", "s/b"), ("main", "a", "b"), ("x", "y", "z"), (None, "a", "b")]
)
def test_subagents_are_charged_whole_and_apart(names):
    own, theirs = with_subagents(*names)
    found = parts(*own, *theirs)
    assert found.pop("subagents/starting_context") == 14_000 * 13
    assert found.pop("subagents/unattributed") == 6000 * 12
    assert found == parts(*own)


def test_without_threads_the_main_conversation_is_found_and_the_rest_is_unattributed():
    own, theirs = with_subagents(None, None, None)
    found = parts(call(-1, 300, model="tiered", thread=None), *own, *theirs)
    assert found.pop("unattributed/no_thread") == 14_000 * 13 + 6000 * 12 + 300 * 12
    assert found == parts(*own)


def test_a_thread_with_very_many_tools_joins_the_late_ones():
    events = [call(0, 100)]
    for n in range(1, 61):
        events += [tool(n - 0.5, f"tool{n}", 10), call(n, 100 + 10 * n, 90 + 10 * n)]
    found = parts(*events)
    assert len(found) == 42
    assert found["tool_results/other"] == sum(10 * (12 + later) for later in range(20))


def test_no_events_give_no_sums():
    assert sums_of([], BOOK) == sums_of([tool(0)], BOOK) == {}


def scripted_thread(rng, session):
    """Events, and each call's true cost by cause, from a list that holds every token of the context."""
    events, truth, context = [], [], ["starting_context/"] * rng.randint(20, 60)
    start, kept, fell, time, output = len(context), 0, False, 0, 0
    for _ in range(rng.randint(1, 25)):
        pause = rng.choice((10, 10, 900, 9000))
        time += pause
        if events:
            kept, choice = len(context), rng.random()
            fell = choice < 0.3 and kept > start + 12
            if fell and choice < 0.08:
                events.append(event("signal", time - 1, name="compaction", session=session, thread=None))
                context, kept = context[:start] + ["compaction/summary"] * 5, start
            elif fell:
                del context[(kept := rng.randint(max(start, kept // 2 + 1), kept - 1)) :]
            else:
                context += ["output/carried"] * output
                for n in range(rng.randint(0, 3)):
                    name, size = rng.choice("ABCD"), rng.randint(0, 30)
                    events.append(tool(time - 5 + n, name, size, thread=None)._replace(session=session))
                    context += [f"tool_results/{name}"] * size
        read = rng.choice((kept, rng.randint(0, len(context))))
        written, output = rng.randint(0, len(context) - read), rng.randint(0, 9)
        events.append(call(time, len(context), read, written, output, session=session, thread=session))
        rebuilt = {10: "under_5m", 900: "5m_to_1h", 9000: "over_1h"}[pause]
        costs = Counter({"output/billed": 50 * output})
        for place, cause in enumerate(context):
            is_written = read <= place < read + written
            is_again = is_written and place < kept
            costs[cause] += 1 if place < read or is_again else 12 if is_written else 10
            costs["compaction/rewritten" if fell else f"cache_rebuilt/{rebuilt}"] += 11 * is_again
        truth.append((events[-1], +costs))
    return events, truth


def test_each_call_is_charged_as_a_count_of_every_single_token_says():
    rng = random.Random(1)
    threads = [scripted_thread(rng, f"s{n}") for n in range(150)]
    events = [each for theirs, _ in threads for each in theirs]
    rng.shuffle(events)
    table = EventTable.of(events)
    found = trace(table, read_calls(table, BOOK), np.arange(len(events))).by_group()
    place = {each: n for n, each in enumerate(events)}
    for _, truth in threads:
        for each, expected in truth:
            sums = found[place[each]]
            costs = {"/".join(c): a.credits for c, a in sums.items() if c.part in PARTS and a.credits}
            assert costs == pytest.approx(dict(expected))


def messy_event(rng):
    def maybe(*values):
        return rng.choice((None, *values))

    def count(most):
        return maybe(0, rng.randint(0, most), rng.randint(0, most), rng.randint(0, most))

    common = {
        "user": rng.choice("uv"),
        "session": maybe("s", "s", "t"),
        "thread": maybe(None, "s", "s/a", "b"),
        "task": maybe("1", "2"),
        "duration_ms": maybe(1, 1e6),
    }
    second, kind = 200 * rng.randint(0, 30), rng.choice(("tool_call", "task", "signal", *["model_call"] * 4))
    if kind != "model_call":
        marks = json.dumps({rng.choice(("repeat", "background", "mcp", "command")): "true"})
        sizes = {"result_chars": count(9000), "result_tokens": maybe(None, 70), "attributes": marks}
        return event(kind, second, name=maybe("Read", "compaction"), **common | sizes)
    size, written = count(6000), count(2000)
    return event(
        kind,
        second,
        model=maybe("writer", "writer", "reader", "tiered", "unheard-of", "claude-sonnet-4-5"),
        name=maybe(*[None] * 8, "utility", "compaction"),
        ok=maybe(True, False),
        grain=int(rng.random() < 0.05),
        input_tokens=size,
        cache_read_tokens=count(size or 9),
        cache_write_tokens=written,
        cache_write_1h_tokens=count(written or 0),
        output_tokens=count(900),
        web_searches=maybe(None, None, 2),
        credits=maybe(None, None, None, 0, 3.5),
        **common,
    )


@pytest.mark.parametrize("seed", range(40))
def test_on_any_events_parts_add_up_and_are_never_negative(seed):
    rng = random.Random(seed)
    events = [messy_event(rng) for _ in range(rng.choice((1, 3, 30, 400)))]
    table = EventTable.of(events)
    costs = trace(table, read_calls(table, BOOK), np.arange(len(events)))
    assert costs.credits.min(initial=0) >= 0
    assert costs.amount.min(initial=0) >= 0
    by_call = costs.by_group()
    for n, each in enumerate(events):
        billed = BOOK.price(each).priced_credits if each.credits is None else each.credits
        assert bill_of(by_call.get(n, {})) == pytest.approx(billed or 0)


@pytest.mark.parametrize("seed", range(10))
def test_a_session_is_traced_alike_in_any_order_and_company(seed):
    rng = random.Random(seed)
    events = [messy_event(rng) for _ in range(300)]
    apart = Counter()
    for user in "uv":
        theirs = [each for each in events if each.user == user]
        apart.update(parts(*rng.sample(theirs, len(theirs))))
    assert parts(*events) == pytest.approx(dict(apart))


@pytest.fixture(scope="module")
def real_calls():
    with (shared("data/claude_code_sessions") / "api_calls.csv").open() as file:
        rows = list(csv.DictReader(file))
    return [
        Event(
            "team",  # three sessions were handed from one person to another
            "",
            clock.to_instant(datetime.fromisoformat(row["timestamp"])),
            "model_call",
            row["session"],
            thread="main" if row["subagent"] == "0" else "subagent",
            model=row["model"],
            input_tokens=sum(int(row[f"{n}_tokens"]) for n in ("input", "cache_creation", "cache_read")),
            cache_read_tokens=int(row["cache_read_tokens"]),
            cache_write_tokens=int(row["cache_creation_tokens"]),
            cache_write_1h_tokens=int(row["cache_creation_1h_tokens"]),
            output_tokens=int(row["output_tokens"]),
        )
        for row in rows
    ]


def test_a_real_teams_rebuilt_cache_is_17_percent_of_its_bill(real_calls):
    sums = sums_of([each for each in real_calls if each.thread == "main"], PriceBook({}))
    bill = bill_of(sums)
    assert round(bill) == 147_364
    assert round(100 * credits_of(sums, "cache_rebuilt") / bill, 1) == 17.0
    by_pause = (sums[Cause("cache_rebuilt", each)].credits for each in ("5m_to_1h", "over_1h", "under_5m"))
    assert [round(100 * each / bill, 1) for each in by_pause] == [9.4, 2.7, 4.8]


def test_a_real_teams_main_conversations_are_found_without_threads(real_calls):
    table = EventTable.of([each._replace(thread=None) for each in real_calls])
    calls = read_calls(table, PriceBook({}))
    is_main, is_taken = np.array([each.thread == "main" for each in real_calls])[calls.row], calls.aside == 0
    credits = np.nan_to_num(calls.credits)
    assert credits[is_main & is_taken].sum() > 0.99 * credits[is_main].sum()
    assert credits[~is_main & is_taken].sum() < 0.08 * credits[~is_main].sum()
