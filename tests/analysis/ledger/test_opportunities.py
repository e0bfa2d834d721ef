import json
import re
import shlex
from random import Random

import pandas as pd
import pytest
from spending import session, spend
from support import call, shared
from transcripts import Claude

import abplatform
from abplatform.analysis.ledger.ceilings import CEILINGS
from abplatform.analysis.ledger.confirmation import confirmation
from abplatform.analysis.ledger.stored import stored_report
from abplatform.analysis.planning.effort import QUICK
from abplatform.analysis.planning.power import Planner, power
from abplatform.cli import context
from abplatform.render.spend.opportunities import opportunities_report


def offers(lab, **days):
    found = stored_report(lab.database, **days).opportunities
    return {each.change: each for each in found.ranked}, {each.change: each.reason for each in found.left_out}


@pytest.mark.parametrize(("client", "agent"), [("claude-code", "claude"), ("our harness; rm", None)])
def test_every_printed_command_writes_an_experiment_for_the_teams_client(lab, cli, client, agent):
    spend(lab, users=2, days=2, client=client)
    commands = [line.strip() for line in cli("waste", "--all").out.splitlines() if "abplatform new" in line]
    for command in commands:
        assert cli(*shlex.split(command)[1:]).code == 0
    assert cli("apply").code == 0
    values = [list(lab.run(change).plan.values.values())[1] for change in CEILINGS]
    assert [isinstance(value, dict) and "claude" in value for value in values] == [bool(agent)] * 6


def test_they_are_ranked_scaled_to_a_month_and_timed_as_the_planner_would(lab):
    spend(lab)
    report = stored_report(lab.database)
    ranked = report.opportunities.ranked
    assert [each.credits for each in ranked] == sorted((each.credits for each in ranked), reverse=True)
    assert ranked[0].credits_per_month == pytest.approx(ranked[0].share * report.credits / 14 * 365.25 / 12)
    assert "these 14 days" in report.opportunities.note
    [fetches] = [each for each in ranked if each.change == "batch-background"]
    assert fetches.credits >= report.parts["background_fetches"].credits
    for each in ranked[0], ranked[1], fetches:
        advice = power(lab.database, effect=each.planned_effect, with_horizons=False).recommendation
        assert each.can_confirm == advice.can_finish
        assert each.days_to_confirm == (advice.design.days if advice.can_finish else None)
        assert each.planned_effect == pytest.approx(each.share / 2, rel=0.05)
    assert ranked[0].can_confirm


@pytest.mark.parametrize("days", [(0, 1), (0, 150, 300)])
def test_a_few_days_of_use_are_not_scaled_to_a_month(lab, cli, days):
    lab.send(*(each for day in days for each in session("u", day)))
    best = stored_report(lab.database).opportunities.ranked[0]
    assert best.credits_per_month is None and f"up to ${best.credits / 100:.2f}\n" in cli("waste").out


def test_a_sample_of_a_large_team_is_scaled_to_its_size(lab):
    random = Random(0)
    lab.send(*(call(f"u{n}", 24 * day, credits=random.uniform(1, 9)) for n in range(200) for day in range(7)))
    whole, sampled = (
        confirmation(Planner(lab.database, effort=QUICK._replace(most_users=most)), 0.08)
        for most in (200, 50)
    )
    assert whole.days > 14 and sampled.days == pytest.approx(whole.days, rel=0.3)
    low, high = re.search(r"a sample of your users, a test needs (\d+) to (\d+) days", sampled.words).groups()
    assert int(low) < whole.days < int(high) and f"about {whole.days} days" in whole.words


def test_a_loss_and_a_change_that_no_variant_can_make_are_not_offered(lab):
    lab.send(*session("u", 0, pause=90), *session("u", 1, client="copilot-cli"))
    ranked, left_out = offers(lab, until="2025-09-01")
    assert "longer-cache" not in ranked and "a loss" in left_out["longer-cache"]
    ranked, left_out = offers(lab, since="2025-09-02")
    assert "cannot set it for copilot-cli" in left_out["longer-cache"]
    assert ranked["compress-output"].agent == "copilot"


def test_a_change_is_for_the_client_with_the_most_to_gain(lab):
    lab.send(*session("u", 0), *session("u", 1, client="codex", model="gpt-6-sol", size=5))
    ranked, _ = offers(lab)
    assert (ranked["longer-cache"].agent, ranked["cheaper-subagents"].to) == ("claude", "gpt-6-luna")
    assert "other clients" in ranked["cheaper-subagents"].assumption


def test_cost_alone_offers_nothing_and_unpriced_calls_leave_the_time_unknown(lab):
    lab.send(call(credits=5))
    assert (offers(lab)[0], len(offers(lab)[1])) == ({}, 6)
    lab.send(*session("u", 1), *session("u", 2, model="nobody-knows"))
    assert {each.can_confirm for each in offers(lab)[0].values()} == {None}


def test_one_persons_transcripts_are_planned_with_no_database(cli, tmp_path):
    class Talk(Claude):
        def call(self):
            usage = {"input_tokens": 20_000, "output_tokens": 20}
            self.row("assistant", message={"id": self.id(), "model": "claude-sonnet-4-5", "usage": usage})

    (talk := Talk()).prompt()
    talk.call()
    talk.save(tmp_path / "own")
    [found] = json.loads(cli("waste", tmp_path / "own", "--json").out)["opportunities"]["ranked"]
    assert (found["credits"], found["can_confirm"]) == (pytest.approx(3), False)
    assert "unlikely to confirm" in found["confirmation"]


def test_a_narrow_terminal_keeps_each_command_whole(lab, capsys, monkeypatch):
    lab.send(*session("u", 0))
    found = stored_report(lab.database).opportunities
    monkeypatch.setenv("COLUMNS", "40")
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    context.show(*opportunities_report(found, everything=True))
    shown = capsys.readouterr().out
    assert all(each.command in shown for each in found.ranked) and found.note not in shown


def test_a_longer_cache_for_a_real_team_is_what_a_plain_calculation_gives():
    rows = pd.read_csv(shared("data/claude_code_sessions/api_calls.csv"), parse_dates=["timestamp"])
    rows = rows[(rows.subagent == 0) & (rows.model == "claude-opus-4-5-20251101")].sort_values("timestamp")
    written, hourly, read = rows.cache_creation_tokens, rows.cache_creation_1h_tokens, rows.cache_read_tokens
    rows = rows.assign(input_tokens=rows.input_tokens + written + read)
    last = rows.groupby(["user", "session"]).shift()
    expired = (rows.timestamp - last.timestamp).dt.total_seconds().between(300, 3600)
    expired &= (rows.input_tokens >= last.input_tokens) & (hourly + last.cache_creation_1h_tokens == 0)
    kept = ((last.input_tokens - read).clip(0, written) * expired).fillna(0)
    kept += (written - hourly) * (last.timestamp.isna() & (read == 0))
    dollars = (kept * (6.25 - 0.5) - (written - hourly - kept) * (10 - 6.25)).sum() / 1e6
    calls = rows[
        ["user", "session", "timestamp", "model", "input_tokens", "cache_read_tokens", "output_tokens"]
    ]
    calls = calls.assign(cache_write_tokens=written, cache_write_1h_tokens=hourly, thread="main", variant="a")
    found = abplatform.from_frame(calls, variants=["a", "b"]).waste().opportunities()
    assert found.credits["longer-cache"] == pytest.approx(100 * dollars)
