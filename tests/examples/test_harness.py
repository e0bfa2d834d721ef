import json
import re
import shutil
import subprocess
import sys
import threading
from collections import Counter
from datetime import datetime, timedelta
from types import SimpleNamespace

import httpx
import prompts
import pytest
import scripted_model
import yaml
from agent import solve
from billing import Biller
from model import Model
from openai.types.chat import ChatCompletion
from support import ROOT, at, exposure
from threads import Thread
from tools import Tools

from abplatform.client.sdk.session import Session
from abplatform.ledger.causes import bill_of, credits_of
from abplatform.store.queries.ledger import period_ledger
from abplatform.store.runs import benches

HARNESS = ROOT / "examples/harness"
TASKS = yaml.safe_load((HARNESS / "tasks.yaml").read_text())["tasks"]


@pytest.fixture
def model(monkeypatch):
    with scripted_model.Server(("127.0.0.1", 0), scripted_model.Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("OPENAI_MODEL", "scripted")
        yield Model.from_environment()
        server.shutdown()


def recording(flags):
    events = []
    session = Session(
        lambda key, user, default, **_: flags.get(key, default),
        events.append,
        {"user": "u", "session": None},
        {},
        lambda user, session: None,
    )
    return session, events


def signals(events):
    return Counter(event["name"] for event in events if event["type"] == "signal" and event["value"])


@pytest.fixture
def work(model, tmp_path_factory):
    def run(prompt, flags):
        folder, (session, events) = tmp_path_factory.mktemp("work"), recording(flags)
        shutil.copytree(HARNESS / "project", folder, dirs_exist_ok=True)
        solve(prompt, folder, model, session)
        costs = [event["credits"] for event in events if event["type"] == "model_call"]
        return SimpleNamespace(folder=folder, costs=costs, signals=signals(events), events=events)

    return run


def test_over_eager_compression_makes_the_agent_go_back_and_costs_more(work):
    control, selective, eager = (
        work("The tests fail.", {"compress-output": mode}) for mode in ("off", "selective", "everything")
    )
    assert control.signals == selective.signals == {"compression_would_fire": 1}
    assert (eager.signals["command_rerun"], eager.signals["output_reopened"]) == (1, 1)
    assert eager.costs[2] < control.costs[2] < sum(control.costs) < sum(eager.costs)
    assert subprocess.run(["sh", "test.sh"], cwd=eager.folder).returncode == 0


def test_a_view_without_line_numbers_costs_less_from_then_on(work):
    numbered, plain = (
        work("List the functions.", {"view-line-numbers": {"line_numbers": on}}) for on in (True, False)
    )
    assert [old > new for old, new in zip(numbered.costs, plain.costs, strict=True)] == [False, True, True]


def test_the_short_prompts_are_half_as_long():
    assert all(
        len(prompts.SUBAGENT[name]) <= len(prompts.SUBAGENT["full"]) / 2 for name in ("half", "half-careless")
    )


@pytest.mark.parametrize(
    ("description", "calls"),
    [("full", 7), ("half-careless", 8), ("Run them in parallel.", 7), ("Delegate.", 8)],
)
def test_sub_agents_start_in_turn_unless_their_description_says_otherwise(work, description, calls):
    assert len(work("Use a sub-agent.", {"short-subagent-prompt": description}).costs) == calls


def test_the_tools_stay_in_their_folder_and_signal_repeats(tmp_path):
    session, events = recording({})
    tools = Tools(tmp_path / "work", tmp_path / "saved", Thread(session, session.id))
    tools.edit("a.txt", "", "one two two")
    for path, old in (("../b.txt", ""), ("a.txt", "two"), ("a.txt", "")):
        with pytest.raises(ValueError, match=r"outside|must occur once"):
            tools.edit(path, old, "x")
    assert tools.view("a.txt") == tools.view("./a.txt") == "     1\tone two two"
    assert "a.txt:1:one" in tools.search("one")
    tools.search("one t")
    tools.edit("a.txt", "one", "1")
    tools.view("a.txt")
    assert signals(events) == {"exploration_repeated": 1, "search_narrowed": 1}


def test_the_scripted_model_answers_as_openai_does(model):
    request = {
        "messages": [{"role": "system", "content": ""}, {"role": "user", "content": "Review it."}],
        "tools": [],
    }
    answer = ChatCompletion.model_validate(
        httpx.post(f"{model.base_url}/chat/completions", content=json.dumps(request), trust_env=False).json()
    )
    assert answer.choices[0].message.tool_calls[0].function.name == "shell"
    assert answer.usage.prompt_tokens > answer.usage.prompt_tokens_details.cached_tokens == 0


def test_the_scripted_model_reads_the_longest_prefix_that_its_session_has_sent():
    biller = Biller()

    def read(session, text):
        usage = biller.usage(session, {"messages": [{"role": "user", "content": text}]}, {"content": ""})
        return usage["prompt_tokens_details"]["cached_tokens"]

    assert read("a", "x" * 400) == read("b", "x" * 400) == 0
    frame = read("a", "y")
    assert [read("a", text) - frame for text in ("x" * 200 + "y", "x" * 800, "x" * 801)] == [50, 100, 200]


def define(lab, key, more=""):
    shutil.copy(HARNESS / "prices.yaml", lab.folder)
    shutil.copy(ROOT / "experiments/metrics.yaml", lab.folder)
    lab.write(f"{key}.yaml", (ROOT / f"experiments/{key}.yaml").read_text() + more)
    assert lab.apply().errors == []


@pytest.fixture
def bench(lab, cli, model):
    def run(key, name, *options):
        define(lab, key)
        task = TASKS[name] | {"folder": str(HARNESS / TASKS[name]["folder"])}
        (lab.root / "tasks.yaml").write_text(json.dumps({"tasks": {name: task}}))
        words = ("--tasks", "tasks.yaml", "--repeats", 1, "--jobs", 3, *options)
        return cli("bench", key, *words, "--", sys.executable, HARNESS).out

    return run


def trials(lab):
    with lab.database.read() as connection:
        return benches.load(connection, 1).trials


@pytest.mark.parametrize(
    ("key", "variant", "task", "calls_avoided"),
    [
        ("view-line-numbers", "no-numbers", "list-functions", 0),
        ("short-subagent-prompt", "short", "two-reviews", 0),
        ("batch-background-results", "batched", "two-jobs", 3),
        ("compress-output", "selective", "count-functions", 0),
    ],
)
def test_a_direct_saving_is_within_a_tenth_of_what_bench_measures(
    lab, bench, key, variant, task, calls_avoided
):
    found = json.loads(bench(key, task, "--json"))["variants"][variant]
    measured = -found["metrics"]["cost_per_task"]["effect"]
    assert measured > 0.01
    assert found["direct"]["share"] == pytest.approx(measured, rel=0.1)
    assert "being lost" not in found["summary"]
    runs = {trial.variant: trial for trial in trials(lab)}
    control, treated = runs["control"], runs[variant]
    assert (control.success, treated.success) == (1, 1)
    assert control.traced.model_calls - treated.traced.model_calls == calls_avoided
    for run in (control, treated):  # the forecast alone is as close, and so is the variant's own count
        saved = sum(each.credits for each in run.traced.savings if each.variant in (None, variant))
        assert saved == pytest.approx(control.credits - treated.credits, rel=0.1)


def test_bench_shows_an_over_eager_saving_beside_a_dearer_whole_and_says_why(lab, bench):
    text = " ".join(bench("compress-output", "fix-the-bug", "--html", "report.html").split())
    assert "of cost directly. Recoveries give back" in (lab.root / "report.html").read_text()
    assert re.search(r"the direct saving of [\d.]+% is being lost: recoveries give back", text)
    assert re.search(r"It removes [\d.]+% of cost directly\. Recoveries give back .* whole is \+", text)


def send_as(lab, user, events):
    """Recorded events, as the SDK would have sent them."""
    start, sent = datetime.fromisoformat(at(1)), []
    for number, each in enumerate(map(dict, events)):
        time = start + timedelta(seconds=each.pop("recorded_at") - events[0]["recorded_at"])
        sent.append(each | {"id": f"e{number}", "user": user, "time": time.isoformat()})
    lab.send(*sent)


@pytest.mark.parametrize("flags", [{}, {"compress-output": "everything", "batch-background-results": True}])
def test_nearly_all_of_each_session_is_traced_to_its_cause(lab, work, flags):
    define(lab, "compress-output")
    for name, task in TASKS.items():
        done = work(task["prompt"], flags)
        send_as(lab, name, [event | {"surface": name} for event in done.events])
    ledger = period_ledger(lab.database)
    for sums in ledger.split("surface").values():
        assert credits_of(sums, "unattributed") < 0.05 * bill_of(sums)
    assert credits_of(ledger.total, "subagents") > 0
    assert (credits_of(ledger.total, "repeats") > 0) == bool(flags)
    assert (credits_of(ledger.total, "background_fetches") > 0) != bool(flags)


def test_a_draft_gets_a_forecast_of_what_the_variant_then_saves(lab, work):
    define(lab, "view-line-numbers")
    control, plain = (
        work("List the functions.", {"view-line-numbers": {"line_numbers": on}}) for on in (True, False)
    )
    send_as(lab, "u", control.events)
    direct = lab.results("view-line-numbers").variants["no-numbers"].direct
    assert direct.is_forecast
    assert direct.share == pytest.approx(1 - sum(plain.costs) / sum(control.costs), rel=0.1)


def test_online_the_verdict_says_that_recoveries_lose_an_over_eager_saving(lab, work):
    define(lab, "compress-output", "start: 2025-09-01\n")
    for variant, mode in (("control", "off"), ("over-eager", "everything")):
        runs = [
            work(prompt, {"compress-output": mode})
            for prompt in ("The tests fail.", "Count the functions.", "List the functions.")
        ]
        for number in range(21):
            user, events = f"{variant}-{number}", runs[number % 3].events
            lab.send(exposure(user, variant, experiment="compress-output", session=events[0]["session"]))
            send_as(lab, user, events)
    eager = lab.results("compress-output").variants["over-eager"]
    assert 0 < eager.direct.share < eager.direct.recoveries
    assert eager.direct.whole > 0
    assert "is being lost: recoveries give back" in eager.summary
