"""The store's totals against a plain-Python oracle, whatever the order and repeats of arrival."""

from collections import defaultdict
from dataclasses import replace
from datetime import timedelta
from itertools import cycle
from types import SimpleNamespace

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from support import START, call, event, exposure, instant, on_both_databases

from abplatform import clock
from abplatform.store.db.database import Database
from abplatform.store.totals import held, refresh, windows
from abplatform.store.totals.loading import load_totals
from abplatform.store.totals.raw_events import read_events
from abplatform.store.totals.versions import all_users

DAY = 24 * 60
USERS = ["a", "b", "é'\"%_"]
SESSIONS = ["s1", "s2"]
midnights = st.sampled_from([-15 * DAY, -14 * DAY, -DAY, 0, DAY, 2 * DAY])


def around(minute):
    return st.integers(minute - 12, minute + 12)


def maybe(values):
    return st.none() | values


@st.composite
def deliveries(draw, exposed_sessions=None):
    """Several copies of each event, which may differ in time and counts, and some exposures."""
    sent = []
    for number in range(draw(st.integers(1, 14))):
        kind = draw(st.sampled_from(["model_call", "model_call", "task", "tool_call"]))
        same = {"id": f"e{number}", "type": kind, "user": draw(st.sampled_from(USERS))}
        same["session"] = draw(maybe(st.sampled_from(SESSIONS)))
        if kind == "model_call":
            same["model"] = "mine"
            counts = {
                "input_tokens": st.integers(0, 900),
                "output_tokens": maybe(st.integers(0, 90)),
                "credits": maybe(st.integers(0, 9)),
            }
        else:
            same |= {"ok": draw(maybe(st.booleans())), "name": "edit"}
            counts = {"duration_ms": maybe(st.integers(0, 9000))}
        minutes = around(draw(midnights))
        sent += [
            same | copy
            for copy in draw(
                st.lists(st.fixed_dictionaries(counts | {"minute": minutes}), min_size=1, max_size=3)
            )
        ]
    exposed = {
        "user": st.sampled_from(USERS),
        "session": st.sampled_from(SESSIONS) if exposed_sessions is None else exposed_sessions,
        "variant": st.sampled_from(["control", "new"]),
        "minute": midnights.flatmap(around).map(abs),
    }
    for copy in draw(st.lists(st.fixed_dictionaries(exposed), min_size=1, max_size=6)):
        sent.append(copy | {"id": "x", "type": "exposure", "experiment": "test"})
    return draw(st.permutations(sent + draw(st.lists(st.sampled_from(sent), max_size=5))))


def merged_events(sent):
    copies = defaultdict(list)
    for copy in sent:
        if copy["type"] != "exposure":
            copies[copy["user"], copy["id"]].append(copy)
    for group in copies.values():
        merged = group[0] | {"minute": min(copy["minute"] for copy in group)}
        for name in ("input_tokens", "output_tokens", "credits", "duration_ms"):
            merged[name] = max((copy[name] for copy in group if copy.get(name) is not None), default=None)
        if merged["type"] == "model_call" and merged["credits"] is None:
            merged["credits"] = merged["input_tokens"] * 0.01 + (merged["output_tokens"] or 0) * 0.1
        yield merged


def oracle(events):
    def cost(chosen):
        return sum(e["credits"] or 0 for e in chosen)

    tasks = [e for e in events if e["type"] == "task"]
    timed = [e["duration_ms"] / 1000 for e in tasks if e["duration_ms"] is not None]
    edits = [e["ok"] for e in events if e["type"] == "tool_call"]
    longest = defaultdict(int)  # none lasts a minute, so only those that end together overlap
    for e in tasks:
        longest[e["session"], e["minute"]] = max(longest[e["session"], e["minute"]], e["duration_ms"] or 0)
    in_sessions = [e for e in events if e["session"]]
    return {
        "credits_per_user_day": (cost(events), len({e["minute"] // DAY for e in events})),
        "credits_per_active_hour": (cost(events), len({e["minute"] // 5 for e in events}) / 12),
        "credits_per_session": (cost(in_sessions), len({e["session"] for e in in_sessions})),
        "model_calls_per_task": (sum(e["type"] == "model_call" for e in events), len(tasks)),
        "seconds_per_task": (sum(timed), len(timed)),
        "task_success_rate": (sum(e["ok"] is True for e in tasks), sum(e["ok"] is not None for e in tasks)),
        "edit_failure_rate": (edits.count(False), len(edits) - edits.count(None)),
        "edits": (sum(longest.values()) / 1000, len({e["minute"] // 5 for e in events}) / 12),
    }


def delivered(lab, reader, defined, sent, batch_size, cutoff_minute, rolls_up):
    with lab.database.read() as connection:
        earlier = all_users(connection)
    for user in earlier:
        lab.erase(user)
    cutoff = cutoff_minute and instant(cutoff_minute / 60)
    run = replace(defined, ends_at=cutoff)
    for start, is_rolled_up in zip(range(0, len(sent), batch_size), cycle(rolls_up)):
        batch = [dict(copy) for copy in sent[start : start + batch_size]]
        lab.send(
            *(copy | {"time": (START + timedelta(minutes=copy.pop("minute"))).isoformat()} for copy in batch)
        )
        # Later batches thus meet held totals, rollups and days that are still queued.
        totals = load_totals(lab.database if is_rolled_up else reader, run, cutoff)
    return totals


@on_both_databases
@pytest.mark.parametrize("unit", ["user", "session"])
def test_shuffled_repeated_and_late_events_give_the_oracles_totals(lab, url, unit, monkeypatch):
    lab.write("prices.yaml", "mine: {input: 100, output: 1000}")
    lab.write(
        "metrics.yaml",
        "edits: {numerator: {wall: seconds, where: {name: edit, type: task}}, denominator: active_hours, better: lower}",
    )
    defined = lab.define(unit=unit, primary="credits_per_task", metrics="[edits]")
    reader = Database(url, read_only=True)
    # Held totals keep a user's days before yesterday, so the data must lie on both sides of that.
    monkeypatch.setattr(held, "clock", SimpleNamespace(**vars(clock) | {"now": lambda: instant(60)}))

    @settings(max_examples=25, phases=[Phase.generate])
    @given(
        deliveries(),
        st.integers(1, 12),
        st.sampled_from([None, DAY + 3, 2 * DAY]),
        st.lists(st.booleans(), min_size=1),
    )
    def check(sent, batch_size, cutoff_minute, rolls_up):
        totals = delivered(lab, reader, defined, sent, batch_size, cutoff_minute, rolls_up)
        events, end = list(merged_events(sent)), cutoff_minute or 99 * DAY
        first = {}
        for minute, variant, user, session in sorted(
            (e["minute"], e["variant"], e["user"], e["session"]) for e in sent if e["type"] == "exposure"
        ):
            if minute < end:
                first.setdefault((user, session if unit == "session" else None), (minute, variant))
        units = [(user, session or None) for user, session in totals.units]
        assert units == sorted(first)
        assert list(totals.variant) == [int(first[key][1] == "new") for key in units]
        assert (
            len(set(zip(totals.user, (user for user, _ in units), strict=True)))
            == len(set(totals.user))
            == len({user for user, _ in units})
        )
        for row, (user, session) in enumerate(units):
            own = [e for e in events if e["user"] == user]
            reach = DAY if session else 0  # a session owns its events, even those stamped before its exposure
            since = first[user, session][0] - reach
            exposures = {key[1]: minute for key, (minute, _) in first.items() if key[0] == user}
            owned = [e["minute"] for e in own if e["minute"] >= exposures.get(e["session"], 99 * DAY) - reach]
            user_since = min([*exposures.values(), *owned])
            after = oracle([e for e in own if since <= e["minute"] < end and session in (None, e["session"])])
            before = oracle([e for e in own if user_since - 14 * DAY <= e["minute"] < user_since])
            for metric, ratio in totals.ratios.items():
                if metric in after and not ratio.unreported:
                    assert [totals.per_unit(m)[row] for m in ratio[:2]] == pytest.approx(after[metric]), (
                        metric
                    )
                    assert [totals.history(m)[row] for m in ratio[:2]] == pytest.approx(before[metric])
        assert (lab.usage()["credits"] or 0) == pytest.approx(sum(e["credits"] or 0 for e in events))

    with reader:
        check()


@on_both_databases
def test_a_day_owns_its_conversations_whatever_the_order_of_arrival(lab, url, monkeypatch):
    lab.write("prices.yaml", "mine: {input: 100, output: 1000}")
    defined = lab.define(unit="day", assignment="external")
    reader = Database(url, read_only=True)
    monkeypatch.setattr(held, "clock", SimpleNamespace(**vars(clock) | {"now": lambda: instant(60)}))

    @settings(max_examples=30, phases=[Phase.generate])
    @given(
        deliveries(exposed_sessions=maybe(st.sampled_from(SESSIONS))),
        st.integers(1, 12),
        st.sampled_from([None, DAY + 3, 2 * DAY]),
        st.lists(st.booleans(), min_size=1),
    )
    def check(sent, batch_size, cutoff_minute, rolls_up):
        totals = delivered(lab, reader, defined, sent, batch_size, cutoff_minute, rolls_up)
        end = cutoff_minute or 99 * DAY
        events = [e for e in merged_events(sent) if e["minute"] < end]
        claims, arms, began = {}, {}, {}
        for minute, variant, user, session in sorted(
            (e["minute"], e["variant"], e["user"], e["session"] or "")
            for e in sent
            if e["type"] == "exposure"
        ):
            if minute < end:
                day = claims.setdefault((user, session), minute // DAY) if session else minute // DAY
                arms.setdefault((user, day), variant)
        for e in sorted(events, key=lambda e: e["minute"]):
            if e["minute"] >= -14 * DAY:
                began.setdefault((e["user"], e["session"]), e["minute"] // DAY)

        def day_of(e):
            own, key = e["minute"] // DAY, (e["user"], e["session"])
            return own if not e["session"] else claims[key] if own >= claims.get(key, 99) - 1 else began[key]

        units = [(user, int(day[-2:]) - 1) for user, day in totals.units]
        assert units == sorted(arms)
        assert list(totals.variant) == [int(arms[unit] == "new") for unit in units]
        owned = {
            (user, day): [e for e in events if e["user"] == user and e["minute"] >= 0 and day_of(e) == day]
            for user, day in units
        }
        for row, (user, day) in enumerate(units):
            after = oracle(owned[user, day])
            after["credits_per_user_day"] = (after["credits_per_user_day"][0], int(bool(owned[user, day])))
            del after["credits_per_active_hour"]  # two days can share a slot, which then counts once
            theirs = [(d, own) for (u, d), own in owned.items() if u == user]
            since = min(min([d, *(e["minute"] // DAY for e in own)]) for d, own in theirs) * DAY
            before = oracle(
                [e for e in events if e["user"] == user and since - 14 * DAY <= e["minute"] < since]
            )
            for metric, ratio in totals.ratios.items():
                if metric in after and not ratio.unreported:
                    assert [totals.per_unit(m)[row] for m in ratio[:2]] == pytest.approx(after[metric]), (
                        metric
                    )
                    assert [totals.history(m)[row] for m in ratio[:2]] == pytest.approx(before[metric]), (
                        metric
                    )
            calls = [e for e in owned[user, day] if e["type"] == "model_call" and e["minute"] // DAY > day]
            assert totals.continued_conversations[row] == len({e["session"] for e in calls})

    with reader:
        check()


@on_both_databases
def test_only_the_days_that_changed_are_computed_again(lab, monkeypatch):
    lab.define()
    lab.enrol("new", 5, lambda user, n: [call(user, hours, credits=1) for hours in (-30, 1, 25, 49)])
    lab.results()
    read = []
    for module in (refresh, windows):
        monkeypatch.setattr(
            module, "read_events", lambda c, days, *more: read.extend(days) or read_events(c, days, *more)
        )
    lab.results()
    lab.send(call("new-0-2", 26, credits=15))
    assert lab.value("credits_per_user_day") == 2
    lab.define("later")
    lab.send(*(exposure(f"new-0-{n}", "new", 24, experiment="later") for n in range(5)))
    assert lab.results("later").variants["new"].metrics["credits_per_user_day"].value == 2.5
    assert read == [("new-0-2", instant(24), instant(48))]


@on_both_databases
def test_every_builtin_metric_on_a_small_day(lab):
    lab.define()
    tokens = {"input_tokens": 1000, "cache_read_tokens": 750, "session": "s"}
    lab.send(
        exposure("u", "new"),
        exposure("idle", "new"),
        call(credits=10, **tokens),
        call(credits=20, **tokens),
        call(ok=False, session="s"),
        event("task", ok=True, duration_ms=30_000),
        event("task", ok=False, duration_ms=60_000),
        event("task"),
        event("tool_call", name="Edit", ok=False),
        event("tool_call", name="apply_patch", kind="edit", ok=True),
        event("tool_call", name="edit"),
        event("tool_call", name="shell", ok=True),
        event("tool_call", time="2025-09-01T01:01:00Z", name="sub-agent", duration_ms=60_000, session="s"),
        event("tool_call", time="2025-09-01T01:01:30Z", name="subagent", duration_ms=60_000, session="s"),
        event("tool_call", time="2025-09-01T01:00:20Z", name="subagent", duration_ms=15_000, session="s"),
        event("signal", name="command_rerun"),
        event("signal", name="output_reopened", value=2),
        event("signal", name="satisfaction", value=4),
        event("signal", name="satisfaction", value=5),
    )
    assert {
        name: metric.value for name, metric in lab.results().variants["new"].metrics.items()
    } == pytest.approx(
        {
            "credits_per_user_day": 30,
            "credits_per_active_hour": 360,
            "credits_per_session": 30,
            "credits_per_task": 10,
            "credits_per_successful_task": 30,
            "prompt_tokens_per_session": 2000,
            "model_calls_per_task": 2 / 3,
            "cache_hit_rate": 0.75,
            "seconds_per_task": 45,
            "task_success_rate": 0.5,
            "edit_failure_rate": 0.5,
            "tool_failure_rate": 1 / 3,
            "model_error_rate": 1 / 3,
            "recoveries_per_task": 1,
            "satisfaction": 4.5,
            "subagent_overlap": 135 / 90,
            "active_days_per_user": 0.5,
            "tasks_per_user_day": 3,
        }
    )


@on_both_databases
def test_a_teams_own_metric_filters_on_attributes_and_follows_its_edits(lab):
    def define(where):
        lab.write(
            "metrics.yaml",
            f"mine: {{numerator: {{sum: credits, where: {where}}}, denominator: users, better: lower}}",
        )
        lab.define(primary="mine")
        return lab.value("mine")

    lab.define()
    odd = "it's 100%; --"
    lab.send(
        exposure("u", "new"),
        call(credits=1, attributes={"language": "go", "retry": True}),
        call(credits=2, attributes={"language": odd, "a.b": 7}),
        call(credits=4),
    )
    assert define("{language: go}") == 1
    assert define(f'{{attributes.language: [go, "{odd}"]}}') == 3
    assert define("{attributes: {retry: True}}") == 1
    assert define("{a.b: 7}") == 2


def test_a_metric_uses_only_the_clients_that_report_it(lab):
    lab.define(metrics="[cache_hit_rate]")
    lab.send(
        exposure("u", "new"),
        call(client="full", credits=6),
        event("task", client="full"),
        call(client="bill", credits=100),
    )
    metrics = lab.results().variants["new"].metrics
    assert (metrics["credits_per_task"].value, metrics["credits_per_user_day"].value) == (6, 106)
    assert metrics["cache_hit_rate"].value is None
    assert "no client has reported cache_read_tokens" in metrics["cache_hit_rate"].reason


def test_a_signal_with_no_client_speaks_for_every_client(lab):
    lab.define()
    lab.send(exposure("u", "new"), event("task", client="agent"), event("signal", name="command_rerun"))
    assert lab.value("recoveries_per_task") == 1
