import random

import pytest
from fastapi.testclient import TestClient
from reporters import LAUNCHED, claude_logs, claude_transcript, export, ratio, told
from senders import Sender
from support import exposure

from abplatform.render.spend.usage_table import usage_report
from abplatform.server.app import create_app
from abplatform.server.services import Services
from abplatform.store.queries.usage import Usage
from abplatform.store.totals.refresh import refresh

CLAUDE = {"service.name": "claude-code"}


@pytest.mark.parametrize("is_rolled_up", [False, True])
def test_rates_count_only_the_tasks_that_could_have_reported_them(lab, is_rolled_up):
    lab.define(metrics="[interrupts_per_task, recoveries_per_task, edit_failure_rate, credits_per_task]")
    sender = Sender(lab, "laptops")
    lab.send(exposure("ana", "new"), exposure("bo", "new"), exposure("cy", "control"))
    for user in ("ana", "bo", "cy"):
        export(sender, CLAUDE | LAUNCHED | {"abplatform.user": user}, [*claude_logs(), *claude_logs(600)])
    # Only one user syncs, and has not since her second task. Another's hook reports one kind of recovery.
    lab.send(*claude_transcript(), told("signal", 3, user="bo", name="output_reopened", reporter=None))
    if is_rolled_up:
        refresh(lab.database)
    names = ("interrupts_per_task", "recoveries_per_task", "edit_failure_rate")
    assert [ratio(lab, name) for name in names] == [(1, 1), (0, 1), (1, 2)]
    assert ratio(lab, "credits_per_task")[1] == 4
    assert ratio(lab, "interrupts_per_task", "control") == "control has no events that measure it"
    assert ("incomplete_cost" in lab.health(), lab.usage()["incomplete_credits"]) == (False, 0)


def team(lab, *, saving, compactions, client="claude-code", interrupted=(0, 0), users=60):
    """Known from transcripts alone. Each user has ten calls, and some users have a compaction or an interrupt."""
    lab.define(end="2025-09-20", min_days=0)
    rng = random.Random(1)
    for arm, variant in enumerate(("control", "new")):

        def usage(user, n, arm=arm):
            own, cost = {"user": user, "client": client}, (1 - saving * arm) * rng.uniform(0.98, 1.02)
            events = [
                told("task", 0, **own),
                *(told("model_call", 1 + k, credits=cost, **own) for k in range(10)),
            ]
            events += [told("signal", 20, name="compaction", **own)] * (n < compactions[arm])
            return events + [told("signal", 21, name="interrupt", **own)] * (n < interrupted[arm])

        lab.enrol(variant, users, usage)
    return lab.results().variants["new"]


@pytest.mark.parametrize(
    ("saving", "compactions", "client", "verdict", "words"),
    [
        (0.3, (3, 3), "claude-code", "ship", "cost is incomplete"),
        (0.3, (2, 30), "claude-code", "inconclusive", "the arms differ in compactions"),
        (0.03, (1, 3), "gemini-cli", "inconclusive", "does not hold if each compaction"),
        (0.03, (2, 30), "codex", "ship", "cost is incomplete"),  # its compactions are in its cost
    ],
)
def test_cost_from_transcripts_ships_only_if_missing_compactions_cannot_explain_it(
    lab, saving, compactions, client, verdict, words
):
    result = team(lab, saving=saving, compactions=compactions, client=client)
    assert (result.verdict, words in result.summary) == (verdict, True), result.summary
    assert "quality not measured" not in result.summary
    assert lab.health()["incomplete_cost"].message.startswith("Cost is incomplete. 100% of it")
    assert "true cost is higher" in usage_report([Usage(**lab.usage())], None, simulated=False)


def test_interrupts_in_transcripts_are_watched_with_nothing_set_up(lab):
    result = team(lab, saving=0.3, compactions=(0, 0), client="copilot-cli", interrupted=(5, 40))
    assert (result.verdict, "interrupts per task" in result.summary) == ("do_not_ship", True)
    assert "incomplete_cost" not in lab.health()


def test_the_pages_say_where_cost_is_incomplete(lab):
    lab.send(*claude_transcript())
    http = TestClient(create_app(Services(lab.database)), headers=lab.bearer("viewer"))
    for path in ("/usage", "/session?user=ana&id=own"):
        assert "ost is incomplete" in http.get(path).text


def test_transcripts_do_not_say_that_no_model_call_failed(lab):
    lab.define(metrics="[model_error_rate]")
    lab.send(exposure("ana", "new"), *claude_transcript())
    assert ratio(lab, "model_error_rate") == "transcripts do not record it"
