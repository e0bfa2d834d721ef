import json
import shutil
import subprocess
import sys
import threading
from collections import Counter
from types import SimpleNamespace

import httpx
import prompts
import pytest
import scripted_model
from agent import solve
from billing import Biller
from compression import compress_selectively, kind_of, regroup, ungroup, without_noise
from hypothesis import given
from hypothesis import strategies as st
from model import Model
from openai.types.chat import ChatCompletion
from support import ROOT
from threads import Thread
from tools import Tools

from abplatform.client.sdk.session import Session
from abplatform.store.runs import benches

HARNESS = ROOT / "examples/harness"
NOISE = [f"Collecting package-{n}" for n in range(60)] + [
    f"test_a.py::test_{n} PASSED [ 5%]" for n in range(60)
]
SOURCE_LIKE = [
    "cat log",
    "git diff",
    "git show HEAD",
    "./unknown",
    "pytest | cat",
    "make && cat log",
    "pytest; cat log",
    "echo pytest",
    "make $(cat x)",
    "make\ncat x",
    "makeover",
    "pip show x",
    "'",
]


@given(st.sampled_from(SOURCE_LIKE), st.lists(st.text() | st.just("\n".join(NOISE))))
def test_source_like_output_is_unchanged(command, lines):
    assert compress_selectively(command, "\n".join(lines)) == "\n".join(lines)


@given(
    st.lists(
        st.builds(
            "{}{}".format,
            st.sampled_from(["a.py:1:", "a.py:", "b:c:2:", ":", "", "--"]),
            st.text(" :a\r\n\t"),
        )
    )
)
def test_search_results_can_be_rebuilt_exactly(lines):
    output = "\n".join(lines)
    assert regroup(output) == output or ungroup(regroup(output)) == output


@given(
    st.lists(st.sampled_from(NOISE)),
    st.sampled_from(["test_a.py::test_x FAILED [ 9%]", "Downloading x failed", "something new"]),
    st.lists(st.sampled_from(NOISE)),
)
def test_failures_and_all_of_a_report_survive(before, line, quoted):
    report = ["=== FAILURES ===", *quoted, "1 failed"]
    assert without_noise("\n".join([*before, line, *before, *report])).splitlines()[-len(report) - 1 :] == [
        line,
        *report,
    ]


@given(st.text())
def test_any_command_has_a_kind(command):
    assert kind_of(command) in ("source", "search", "noise")


def test_real_output_of_grep_and_pytest(tmp_path):
    def run(command, folder):
        output = subprocess.run(command, shell=True, cwd=folder, text=True, capture_output=True).stdout
        shorter = compress_selectively(command, output)
        assert len(shorter) < 0.8 * len(output)
        return output, shorter

    output, shorter = run("grep -rn --include '*.py' 'def ' abplatform", ROOT)
    assert ungroup(shorter) == output
    (tmp_path / "test_it.py").write_text(
        "import pytest\n@pytest.mark.parametrize('n', range(99))\ndef test_it(n): assert n != 50"
    )
    output, shorter = run(f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest -v", tmp_path)
    assert "test_it[50] FAILED" in shorter
    assert output[output.index("= FAILURES =") :].strip() in shorter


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


def test_under_bench_two_background_jobs_take_one_model_call_in_place_of_four(lab, cli, model):
    shutil.copy(ROOT / "experiments/batch-background-results.yaml", lab.folder)
    # Two calls start the jobs. A bound that no run meets makes the report show each arm's count.
    (lab.root / "tasks.yaml").write_text(
        f"tasks: {{jobs: {{prompt: Run two jobs in the background., folder: {HARNESS}/project, check: test -s size.txt, expect: {{model_calls: {{at_most: 0}}}}}}}}"
    )
    done = cli(
        "bench",
        "batch-background-results",
        "--tasks",
        "tasks.yaml",
        "--repeats",
        1,
        "--jobs",
        2,
        "--json",
        "--",
        sys.executable,
        HARNESS,
    )
    with lab.database.read() as connection:
        trials = benches.load(connection, 1).trials
    assert {trial.variant: (trial.checks[0].value - 2, trial.success) for trial in trials} == {
        "control": (4, 1),
        "batched": (1, 1),
    }
    assert json.loads(done.out)["variants"]["batched"]["metrics"]["cost_per_task"]["effect"] < 0
