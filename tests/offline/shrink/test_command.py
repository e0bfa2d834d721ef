import json
import shutil
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
import scripted_model
import scripted_writer
from support import ROOT

EXAMPLE = ROOT / "examples/shrink"
KEY = "sk-test-0123456789abcdefghij"


@contextmanager
def serving(handler):
    with scripted_model.Server(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


@pytest.fixture
def shrink(cli, monkeypatch):
    shutil.copy(EXAMPLE / "prompt.txt", "prompt.txt")
    monkeypatch.setenv("OPENAI_MODEL", "scripted")
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with serving(scripted_writer.Handler) as url:
        yield lambda *more: cli(
            "shrink", "short-subagent-prompt", "--prompt", "prompt.txt", "--url", url, "--repeats", 1, *more
        )


def test_the_example_rejects_sub_agents_in_turn_and_ends_on_half_the_prompt(lab, shrink, monkeypatch):
    words = ["--tasks", EXAMPLE / "tasks.yaml", "--candidates", 2, "--json"]
    harness = ["--", sys.executable, ROOT / "examples/harness"]
    with serving(scripted_model.Handler) as url:
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        # The budget ends after the confirmation. Coverage has quicker tests.
        done = shrink(*words, "--budget-runs", 8, "--budget-usd", 1, *harness)
    found = json.loads(done.out)
    assert "subagent_overlap at least 1.2 failed" in found["candidates"][0]["rejected_because"]
    assert found["winner"].strip() == scripted_writer.CAREFUL
    assert 0.45 < len(found["winner"]) / len(found["original"]) < 0.55
    assert found["input_tokens_per_task"]["after"] < found["input_tokens_per_task"]["before"]
    assert (done.code, {each["state"] for each in found["instructions"]}) == (3, {"untested"})
    assert Path("prompt.txt").read_text() == (EXAMPLE / "prompt.txt").read_text() == found["original"]
    assert lab.apply().errors == []
    draft = lab.run("short-subagent-prompt")
    assert (draft.state(0), draft.values) == (
        "draft",
        {"control": found["original"], "short": found["winner"]},
    )
    assert draft.plan.watched_guardrails == ["subagent_overlap"]

    assert "exists already" in shrink(*words, "--fresh", *harness).err
    Path("prompt.txt").write_text("Another prompt.")
    assert "a change to the prompt and the command" in shrink(*words, *harness, "more").err


def test_a_prompt_can_be_a_file_in_each_runs_folder_and_no_key_is_kept(shrink):
    Path("project").mkdir()
    Path("project/AGENTS.md").symlink_to(Path("prompt.txt").absolute())
    Path("tasks.yaml").write_text("tasks: {a: {folder: project}, b: {}}")
    command = [
        "--",
        "sh",
        "-c",
        'echo "A long line, so that it is cut inside the key: $OPENAI_API_KEY"; grep -q together AGENTS.md',
    ]
    words = [
        "--tasks",
        "tasks.yaml",
        "--hold-out",
        "b",
        "--as-file",
        "AGENTS.md",
        "--candidates",
        1,
        *command,
    ]
    done = shrink(*words)
    assert (done.code, "No candidate passed" in done.out, "exit status 1" in done.out) == (1, True, True)
    assert KEY[:8] not in done.out + done.err + Path("short-subagent-prompt.shrink/journal.jsonl").read_text()
    assert Path("prompt.txt").read_text() == (EXAMPLE / "prompt.txt").read_text()
    assert not list(Path().glob("experiments/*"))
    Path("project/new").touch()
    assert "a change to the tasks' folders" in shrink(*words).err


def test_a_prompt_that_no_draft_could_hold_is_refused_before_anything_is_spent(shrink):
    Path("prompt.txt").write_text("a b\n" * 7000)
    done = shrink("--tasks", EXAMPLE / "tasks.yaml", "--", "true")
    assert (done.code, "prompt.txt: is too long" in done.err, list(Path().glob("*.shrink"))) == (1, True, [])
