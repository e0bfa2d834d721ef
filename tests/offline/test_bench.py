import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from fastapi.testclient import TestClient
from support import COMMAND, on_both_databases, wait_for

from abplatform.server.app import create_app
from abplatform.server.services import Services

AGENT = """
import json, os, pathlib, signal, subprocess, sys, time
import abplatform
task, variant = os.environ["ABPLATFORM_TASK"], os.environ["ABPLATFORM_VARIANT"]
session = abplatform.Client(startup_seconds=30).session("somebody")
assert session.flag("test") == json.loads(os.environ["ABPLATFORM_VALUE"]) == variant
assert sys.stdin.read() == os.environ["ABPLATFORM_PROMPT"] and not os.path.exists("made")
with open(sys.argv[1], "a") as log:
    print(task, variant, file=log)
session.model_call(credits=10 if variant == "control" else 8)
pathlib.Path("made").touch()
if variant == "new" and task == "killed":
    os.kill(os.getpid(), signal.SIGKILL)
if variant == "new" and task == "slow" and not os.getenv("HURRY"):
    pathlib.Path(sys.argv[1] + ".child").write_text(str(subprocess.Popen(["sleep", "100"]).pid))
    time.sleep(100)
if variant == "new" and task == "chatty":
    session.model_call(credits=0)
"""


@pytest.fixture
def arguments(lab):
    lab.define(start=None, targeting="{surface: never}")
    (lab.root / "agent.py").write_text(AGENT)

    def write(tasks, *options):
        (lab.root / "tasks.yaml").write_text(f"tasks: {tasks}")
        own = ["--", sys.executable, "agent.py", str(lab.root / "order")]
        return ["bench", "test", "--tasks", "tasks.yaml", "--repeats", "1", "--json", *options, *own]

    return write


def order(lab):
    return (lab.root / "order").read_text().splitlines()


def child_is_gone(lab):
    status = Path(f"/proc/{(lab.root / 'order.child').read_text()}/status")
    return not status.exists() or "zombie" in status.read_text()


def test_crashes_fail_and_still_cost_and_nothing_mixes_with_online_data(lab, cli, arguments):
    (lab.root / "start").mkdir()
    (lab.root / "start/given").touch()
    tasks = "{fine: {prompt: 'a $(b)', folder: start, check: test -f made -a -f given}, wrong: {check: 'false'}, killed: {}, slow: {timeout: 3s}}"
    done = cli(*arguments(tasks, "--jobs", "2"))
    new = json.loads(done.out)["variants"]["new"]
    assert [(m["control_value"], m["value"]) for m in new["metrics"].values()][:2] == [(10, 8), (0.75, 0.25)]
    assert new["crashes"] == ["killed: exit status -9", "slow: timed out after 3 s"]
    assert (lab.events(), [path.name for path in (lab.root / "start").iterdir()]) == ([], ["given"])
    assert child_is_gone(lab)
    page = TestClient(create_app(Services(lab.database))).get(
        "/experiments/test", headers=lab.bearer("viewer")
    )
    assert "Offline, on benchmark tasks" in page.text
    assert "8 runs for $0.720" in page.text
    lab.define(start=None, variants="{control: , new: {value: edited}}")
    assert lab.results().offline is None


@on_both_databases
def test_a_spent_budget_ends_it_and_a_larger_one_resumes(lab, cli, arguments):
    done = cli(*arguments("{a: {}, b: {}}", "--budget", "15"))
    assert (done.code, "budget of 15 credits is spent" in done.err) == (3, True)
    assert sorted(order(lab)) == ["a control", "a new"]
    done = cli(*arguments("{a: {}, b: {}}", "--budget", "100"))
    assert (done.code, json.loads(done.out)["bench"]["runs"]) == (0, 4)
    assert order(lab).count(order(lab)[0]) == 1


def test_an_interruption_ends_the_agents_and_keeps_what_is_done(lab, cli, arguments, monkeypatch):
    words = arguments("{first: {}, slow: {}}")
    with subprocess.Popen(
        [COMMAND, *words], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as bench:
        wait_for(lambda: (lab.root / "order.child").exists(), 60)
        bench.send_signal(signal.SIGTERM)
        assert (bench.wait(30), "Interrupted" in bench.stderr.read()) == (3, True)
    assert child_is_gone(lab)
    monkeypatch.setenv("HURRY", "yes")
    found = json.loads(cli(*words).out)
    assert (order(lab).count("first new"), found["variants"]["new"]["crashes"]) == (1, [])
    assert found["bench"]["credits"] == 2 * 18 + 8


def test_a_failed_behaviour_check_fails_ci_and_silence_passes_none(cli, arguments):
    done = cli(
        *arguments(
            "{chatty: {expect: {model_calls: {at_most: 1}, signals.never_sent: {at_most: 0}}}}", "--jobs", "2"
        )
    )
    checks = json.loads(done.out)["variants"]["new"]["failed_checks"]
    assert done.code == 1
    assert [(c["expected"], c["value"], c["is_regression"]) for c in checks] == [
        ("model_calls at most 1", 2, True),
        ("signals.never_sent at most 0", None, False),
    ]


def test_usage_can_come_by_plain_opentelemetry(lab, cli, arguments):
    words = arguments("{a: {}}", "--jobs", "2")
    (lab.root / "agent.py").write_text("""
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider, export
provider = TracerProvider()
provider.add_span_processor(export.SimpleSpanProcessor(OTLPSpanExporter()))
usage = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o", "gen_ai.usage.input_tokens": 4000}
provider.get_tracer("agent").start_span("chat", attributes=usage).end()
""")
    assert json.loads(cli(*words).out)["variants"]["new"]["metrics"]["cost_per_task"][
        "value"
    ] == pytest.approx(1)


def test_a_command_that_never_works_does_not_pass(lab, cli, arguments):
    words = arguments("{a: {}}", "--jobs", "2")
    (lab.root / "agent.py").write_text("raise SystemExit('no key')")
    done = cli(*words)
    assert (done.code, json.loads(done.out)["variants"]["new"]["crashes"]) == (
        1,
        ['a: exit status 1, "no key"'],
    )


@pytest.mark.parametrize(
    ("tasks", "message"),
    [
        ("{a: {folder: nowhere}}", 'tasks.yaml:1: folder: "nowhere" is not a folder'),
        (
            "{a: {expect: {model_cals: {at_most: 1}}}}",
            'tasks.yaml:1: unknown metric "model_cals". Did you mean "model_calls"?',
        ),
        ("{a: {expect: {credits: {}}}}", "needs at_least or at_most"),
        ("{a: {chek: x}}", 'Did you mean "check"?'),
    ],
)
def test_mistakes_in_the_tasks_file_are_named_before_anything_runs(lab, cli, arguments, tasks, message):
    assert message in cli(*arguments(tasks)).err
    assert not (lab.root / "order").exists()
