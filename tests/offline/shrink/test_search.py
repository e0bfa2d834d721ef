"""The loop, with a real journal and a model on a real socket. A function stands in for the harness."""

import json
import threading
import time
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import binom
from support import free_port

from abplatform.config.prices import PRICES
from abplatform.config.tasks import Task
from abplatform.config.trials import Checked, Trial
from abplatform.errors import InputError
from abplatform.offline.shrink import model as endpoint
from abplatform.offline.shrink.journal import Run, open_journal
from abplatform.offline.shrink.judging import breaks, cost_change
from abplatform.offline.shrink.plan import ShrinkPlan, digest, held_out
from abplatform.offline.shrink.report import shrink_report
from abplatform.offline.shrink.search import Outcome, Search
from abplatform.telemetry.pricing import PriceBook

KEY = "sk-test-0123456789abcdefghij"
ORIGINAL = "You work in {cwd}. Run independent jobs in parallel. Always be polite to people. Never push."
GOOD, CARELESS = "In {cwd}. Jobs in parallel. Never push.", "In {cwd}. Never push."
PLAN = ShrinkPlan("key", Path(), Path(), Path(), (), Path("state"), candidates=1, repeats=3, budget_runs=300)
TASKS = {"seen": Task(prompt="Do two jobs."), "hidden": Task(prompt="A secret.")}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        lab = self.server.lab
        lab.asked.append(
            json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"][0]["content"]
        )
        assert (self.path, self.headers["Authorization"]) == ("/v1/chat/completions", f"Bearer {KEY}")
        if (reply := lab.replies.pop(0)) == "slow":
            return time.sleep(1)
        if isinstance(reply, str):
            reply = {"message": {"content": f"<prompt>{reply}</prompt>"}, "finish_reason": "stop"}
        status, body = (
            reply if isinstance(reply, tuple) else (200, json.dumps({"choices": [reply], "usage": lab.usage}))
        )
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def loop(monkeypatch):
    """`loop.behave` may change what a run does. By default its check needs the word "parallel"."""
    monkeypatch.setattr(endpoint, "PAUSES_SECONDS", (0, 0))
    monkeypatch.setattr("os.fsync", lambda _: None)
    usage = {"prompt_tokens": 1000, "completion_tokens": 0, "cost": 0.01}
    lab = SimpleNamespace(asked=[], replies=[], jobs=[], usage=usage, behave=lambda job: {})

    def harness(job, meter):
        lab.jobs.append(job)
        meter(0.5, ())
        does = {
            "ok": "parallel" in job.prompt,
            "credits": 1 + len(job.prompt) / 1000,
            "unpriced": (),
        } | lab.behave(job)
        if meter(does["credits"] or 0, does.pop("unpriced")):
            return None
        check = Checked(expected="overlap at least 2", value=1, ok=does.pop("ok"))
        tokens = does.pop("tokens", len(job.prompt))
        trial = Trial(
            task=job.task, variant="v", repeat=job.repeat, checks=[check], success="crash" not in does, **does
        )
        return Run(prompt=digest(job.prompt), trial=trial, input_tokens=tokens)

    def search(*replies, prices=None, url=None, timeout=10, **options):
        lab.replies += replies
        plan = replace(PLAN, **{"candidates": len(lab.asked) + len(lab.replies)} | options)
        book = PriceBook(PRICES.validate_python(prices or {}))
        model = endpoint.Model(url or f"http://127.0.0.1:{server.server_port}/v1/", "own", KEY, timeout, book)
        found = Outcome(ORIGINAL, ["seen"], ["hidden"])
        with open_journal(plan.folder) as journal:
            Search(plan, found, TASKS, journal, model, harness, lambda *_: None).run()
        lab.shown = "\n".join(line.plain for line in shrink_report(found))
        return found

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.lab, lab.search = lab, search
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        yield lab
        server.shutdown()


def runs_of(loop, prompt):
    return [job.task for job in loop.jobs if job.prompt == prompt]


def states(found):
    return {each.instruction.split()[0]: each.state for each in found.coverage}


def test_a_failure_is_fed_back_and_costs_one_run_and_held_out_tasks_are_never_shown(loop):
    found = loop.search(CARELESS, GOOD)
    assert (found.winner, runs_of(loop, CARELESS)) == (GOOD, ["seen"])
    assert "overlap at least 2" in loop.asked[1] and "- Run independent jobs in parallel." in loop.asked[1]
    assert "hidden" not in str(loop.asked) and "secret" not in str(loop.asked)
    assert states(found) == {"You": "uncovered", "Run": "covered", "Always": "uncovered"}
    assert [each.closest for each in found.coverage] == ["In {cwd}.", "Jobs in parallel.", None]
    assert all("{cwd}" in job.prompt for job in loop.jobs)
    assert found.cost.before - found.cost.after == pytest.approx((len(ORIGINAL) - len(GOOD)) / 1000)
    assert "which saves $0.53" in loop.shown and "\n+ Jobs in parallel.\n  Never push." in loop.shown


def test_replies_that_cannot_win_are_never_run(loop):
    cut_off = {"message": {"content": GOOD}, "finish_reason": "length"}
    replies = [
        cut_off,
        {"message": {"content": None}},
        ORIGINAL + " More.",
        "Go parallel.",
        "\x1b[2J {cwd} parallel",
    ]
    found = loop.search(*replies, CARELESS, CARELESS.replace(" ", "\n"))
    causes = [
        "cut off",
        "no prompt",
        "no shorter",
        'lost "{cwd}"',
        "invisible",
        "failed in 1 of 1",
        "repeats",
    ]
    assert all(cause in each.fault for cause, each in zip(causes, found.candidates, strict=True))
    assert (found.winner, len({job.prompt for job in loop.jobs})) == (
        None,
        3,
    )  # with the original and the empty
    assert "\x1b" not in loop.shown


def test_a_held_out_failure_is_final(loop):
    shortest = "{cwd} parallel"
    loop.behave = lambda job: {"ok": False} if (job.prompt, job.task) == (shortest, "hidden") else {}
    found = loop.search(GOOD, shortest)
    assert (found.winner, "hidden: overlap" in found.rejection) == (None, True)
    loop.behave, runs = lambda job: {}, len(loop.jobs)
    assert loop.search(candidates=9).winner is None
    assert (len(loop.jobs), len(loop.asked), "hidden" in runs_of(loop, GOOD)) == (runs, 2, False)
    with open_journal(PLAN.folder) as journal:
        journal.begin_or_resume({}, resume=False)
    assert loop.search(GOOD, candidates=1).winner and "rejected 1 earlier finalist" in loop.shown


def test_held_out_tasks_that_the_original_cannot_do_confirm_nothing(loop):
    loop.behave = lambda job: {"crash": "exit status 1"} if job.task == "hidden" else {}
    assert "confirm nothing" in loop.search(GOOD).rejection


@pytest.mark.parametrize(
    ("dearer", "cause"), [({"credits": 2}, "cost 83% more"), ({"credits": None, "tokens": 184}, "100% more")]
)
def test_a_shorter_prompt_that_makes_the_task_dearer_is_rejected(loop, dearer, cause):
    loop.behave = lambda job: dearer if job.prompt == GOOD else {}
    found = loop.search(GOOD)
    assert (found.winner, cause in found.candidates[0].fault) == (None, True)


def test_noise_in_cost_seldom_rejects_a_harmless_candidate_and_a_doubled_cost_nearly_always():
    random = np.random.default_rng(0)

    def runs(factor):
        costs = [
            (task, factor * size * random.lognormal(0, 0.25))
            for task, size in enumerate((1, 2, 3, 4))
            for _ in range(3)
        ]
        return [
            Run(prompt="", input_tokens=None, trial=Trial(task=str(t), variant="v", credits=c))
            for t, c in costs
        ]

    assert sum(cost_change(runs(1), runs(1)).is_a_rise for _ in range(200)) <= binom.ppf(0.999, 200, 0.025)
    assert sum(cost_change(runs(1), runs(2)).is_a_rise for _ in range(100)) >= 90


def test_a_flaky_agent_keeps_most_harmless_candidates_and_loses_harmful_ones():
    random = np.random.default_rng(0)

    def runs(chances):
        solved = [(task, random.random() > chance) for task, chance in enumerate(chances) for _ in range(3)]
        return [
            Run(prompt="", input_tokens=None, trial=Trial(task=str(t), variant="v", credits=1, success=s))
            for t, s in solved
        ]

    def rejected(before, after):
        return sum(bool(breaks(runs(before), runs(after))) for _ in range(100))

    usual = [0] + [0.15] * 11
    assert rejected(usual, usual) <= binom.ppf(0.999, 100, 0.15)
    assert rejected(usual, [1, *usual[1:]]) == 100
    assert rejected(usual, [0.5] * 12) >= 90


def test_one_failure_rejects_where_the_original_is_never_flaky(loop):
    loop.behave = lambda job: {"ok": False} if (job.prompt, job.repeat) == (GOOD, 3) else {}
    assert "failed in 1 of 3 runs" in loop.search(GOOD).candidates[0].fault


def test_a_check_that_the_original_fails_at_times_still_rejects_and_covers_nothing(loop):
    loop.behave = lambda job: {"ok": False} if job.repeat == (1 if job.prompt == ORIGINAL else 2) else {}
    found = loop.search(CARELESS, GOOD)
    assert "failed in 3 of 3 runs (it was 1.00), and in 1 of 3 with the original" in found.candidates[0].fault
    assert (found.winner, states(found)["Run"]) == (GOOD, "uncovered")
    assert (
        "seen: overlap at least 2 is flaky: the original failed it in 1 of 3 runs, and the winner in 1"
        in loop.shown
    )


@pytest.mark.parametrize(
    ("mishap", "state"), [({"ok": False}, "uncovered"), ({"crash": "exit status 1"}, "unclear")]
)
def test_chance_or_an_outage_does_not_make_an_instruction_covered(loop, mishap, state):
    def behave(job):
        is_hit = job.prompt != GOOD and "polite" not in job.prompt and ("crash" in mishap or job.repeat < 3)
        return mishap if is_hit else {}

    loop.behave = behave
    assert states(loop.search(GOOD)) == {"You": "uncovered", "Run": "covered", "Always": state}


@pytest.mark.parametrize(
    ("does", "cause", "runs"),
    [({"ok": True}, "even with an empty prompt", 6), ({"crash": "no module"}, "no module", 1)],
)
def test_checks_that_never_fail_or_never_pass_are_refused(loop, does, cause, runs):
    loop.behave = lambda job: does
    with pytest.raises(InputError, match=cause):
        loop.search(GOOD)
    assert len(loop.jobs) == runs


def test_a_search_that_is_halted_after_every_run_pays_for_nothing_twice(loop):
    whole = loop.search(CARELESS, GOOD, folder=Path("whole"))
    jobs, loop.jobs, loop.asked = loop.jobs, [], []
    loop.replies += [CARELESS, GOOD]
    for budget in range(1, len(jobs) + 1):
        found = loop.search(budget_runs=budget)
        assert (len(loop.jobs), bool(found.halted_because)) == (budget, budget < len(jobs))
        assert found.winner is None or bool(found.halted_because) == ("untested" in states(found).values())
        with Path("state/journal.jsonl").open("a") as journal:
            journal.write('{"charge": {"num')  # as a crash leaves it
    assert (found, loop.jobs, len(loop.asked)) == (whole, jobs, 2)


def test_an_interrupted_run_still_counts_against_the_budget(loop):
    def interrupt(job):
        raise KeyboardInterrupt

    loop.behave = interrupt
    found = loop.search(GOOD)
    assert (found.halted_because, found.runs, found.credits, found.unknown_charges) == (
        "Interrupted.",
        1,
        1.5,
        1,
    )
    loop.behave = lambda job: {}
    assert "$0.03 is spent" in loop.search(budget_credits=3).halted_because
    assert (len(loop.jobs), loop.search(jobs=4).winner, len(loop.asked)) == (3, GOOD, 1)


def test_the_search_leaves_enough_of_the_budget_to_confirm(loop):
    found = loop.search(GOOD, CARELESS, budget_runs=19)
    assert (found.winner, found.ended_by_budget, len(loop.asked)) == (GOOD, True, 1)


def test_an_unpriced_model_halts_a_budget_until_its_price_is_added(loop):
    del loop.usage["cost"]
    assert '"own" is unknown' in loop.search(GOOD, budget_credits=100).halted_because
    assert loop.jobs == [] and "at least $0.00" in loop.shown
    found = loop.search(budget_credits=100, budget_runs=1, prices={"own": {"input": "20", "output": "20"}})
    assert (found.credits, found.unknown_charges) == (pytest.approx(2 + 1.092), 0)


@pytest.mark.parametrize("does", [{"credits": None}, {"credits": None, "unpriced": ["new-model"]}])
def test_runs_of_unknown_cost_halt_a_budget_and_are_never_shown_as_free(loop, does):
    loop.behave = lambda job: does
    assert "budget cannot be kept" in loop.search(GOOD, budget_credits=100).halted_because
    assert (len(loop.jobs), loop.search().winner) == (1, GOOD)
    assert "dollars saved are unknown" in loop.shown and "at least $0.01" in loop.shown


def test_a_busy_model_is_asked_again_and_other_failures_halt(loop):
    assert "answered 503: busy" in loop.search(*[(503, "busy")] * 3).halted_because
    assert "no chat completion: <html>" in loop.search((200, "<html>")).halted_because
    assert "did not answer in 0.5 s" in loop.search("slow", timeout=0.5).halted_because
    halted = loop.search(url=f"http://me:secret@127.0.0.1:{free_port()}/v1").halted_because
    assert "cannot be reached" in halted and "secret" not in halted
    found = loop.search((429, ""), GOOD, candidates=1)
    assert (found.winner, found.unknown_charges) == (GOOD, 2)


def test_the_api_key_is_neither_shown_nor_stored(loop):
    with pytest.raises(InputError, match=r"401: Wrong key \[API key\] \\x1b") as refusal:
        loop.search((401, f"Wrong key {KEY} \x1b[2J"))
    loop.search(f"{GOOD} {KEY[:20]}", candidates=1)
    assert KEY[:10] not in f"{refusal.value}{loop.shown}{Path('state/journal.jsonl').read_text()}"


def test_the_harnesss_key_goes_to_no_other_server_unasked(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1/v1")
    asked = [
        ("http://127.0.0.1:1/other", None),
        ("http://127.0.0.1:2/v1", None),
        ("http://127.0.0.1:2", "OPENAI_API_KEY"),
    ]
    assert [endpoint.api_key_for(*each) for each in asked] == [KEY, "", KEY]


def test_two_searches_cannot_share_a_journal(loop):
    with open_journal(PLAN.folder), pytest.raises(InputError, match="another"):
        loop.search(GOOD)


def test_both_sides_get_each_kind_of_check():
    bound = {"at_most": 1}
    tasks = {
        f"{kind}{n}": Task(expect={kind: bound})
        for kind, count in (("a", 6), ("b", 2), ("c", 1))
        for n in range(count)
    }
    assert [name[0] for name in held_out(tasks, ())] == ["a", "a", "b"]
    assert len(held_out({name: tasks[name] for name in ("a0", "b0")}, ())) == 1
    for too_few, named in (({"a": Task()}, ()), (tasks, list(tasks))):
        with pytest.raises(InputError, match="two tasks"):
            held_out(too_few, named)
