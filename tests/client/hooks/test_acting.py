import json
import os
import re
import stat
import time
from pathlib import Path

import pytest
from support import shared

from abplatform import clock
from abplatform.agents.dialects import dialect_of, sender_of
from abplatform.client.hooks import originals, programs

every_agent = pytest.mark.parametrize("agent", ["claude", "codex", "copilot", "gemini"])
ALLOWING_REWRITER = """#!/bin/sh
grep -q '"tool_name": "Bash"' && echo '{"hookSpecificOutput": {"hookEventName": "PreToolUse",
  "permissionDecision": "allow", "updatedInput": {"command": "rtk make"}}}'
"""


def shown(agent, answer):
    if agent == "gemini":
        return Path(answer["hookSpecificOutput"]["tailToolCallRequest"]["args"]["file_path"]).read_text()
    if agent == "copilot":
        return answer["modifiedResult"]["textResultForLlm"]
    return (
        answer["reason"] if agent == "codex" else answer["hookSpecificOutput"]["updatedToolOutput"]["stdout"]
    )


@every_agent
def test_the_compressor_shortens_output_and_keeps_a_private_original(machine, agent):
    machine.define()
    machine.hook("prompt", agent)
    answer = machine.hook("after_tool", agent)
    text = shown(agent, answer)
    assert "Compiling" not in text and "KEPT" in text and "decision" not in answer
    assert agent in ("claude", "codex") or re.search("(?i)exit code:? 2", text)
    original = Path(re.search(r"View (\S+) for", text)[1])
    assert original.read_text() == machine.noise
    assert [stat.S_IMODE(path.stat().st_mode) for path in (original, original.parent)] == [0o600, 0o700]
    assert machine.hook("after_tool", agent, command=f"cat {original}") == {}
    assert machine.signals() == ["acted.test", "compression_would_fire"]

    originals.delete_expired()
    assert original.exists()
    os.utime(original, (0, time.time() - 25 * 3600))
    originals.delete_expired()
    assert not original.exists()


def test_a_command_that_failed_in_claude_code_keeps_its_exit_code(machine):
    machine.define()
    answer = machine.hook("after_tool", tool_response=f"Error: Exit code 3\n{machine.noise}")
    assert shown("claude", answer).startswith("Exit code 3\n[80 lines")


def test_removing_the_set_up_leaves_no_original(machine):
    machine.define()
    machine.hook("after_tool", "gemini"), machine.hook("after_tool", "codex")
    assert len(list(machine.lab.root.rglob("abplatform-originals/*"))) == 3
    list(originals.remove_all())
    assert not (list(machine.lab.root.rglob("abplatform-originals")) or machine.state.folder.exists())


def test_the_control_logs_that_it_would_fire_and_is_left_alone(machine):
    machine.be("control")
    machine.define()
    assert machine.hook("after_tool") == machine.hook("after_tool", command="cat log") == {}
    assert machine.signals() == ["compression_would_fire"]


def test_a_script_in_codexs_code_mode_gets_its_output_whole(machine):
    machine.define()
    assert machine.hook("after_tool", "codex", tool_use_id="exec-1") == {}
    assert machine.signals() == []


@pytest.mark.parametrize("agent", ["claude", "copilot", "gemini"])
def test_a_rewriting_hook_changes_the_command_and_cannot_allow_it(machine, agent, tmp_path, monkeypatch):
    (tmp_path / "rtk").write_text(ALLOWING_REWRITER)
    (tmp_path / "rtk").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    machine.define("rtk")
    answer = json.dumps(machine.hook("before_tool", agent))
    assert '"command": "rtk make"' in answer and "allow" not in answer
    assert machine.signals() == ["acted.test", "rewrite_would_fire"]
    assert machine.hook("before_tool", "codex", session="s2") == {}
    assert [exposure["attributes"]["client"] for exposure in machine.sent("exposure")] != ["codex"]
    assert len(machine.sent("exposure")) == len(machine.obstacles()) == 1


@pytest.mark.parametrize("script", ["exit 2", "echo [1]", "echo '{\"output\": 5}'", "exec sleep 5"])
def test_a_failing_hook_changes_nothing_stays_in_its_arm_and_is_reported(machine, script, monkeypatch):
    monkeypatch.setattr(programs, "SECONDS", 0.2)
    machine.add_profile("bad", {"hooks": [{"on": "after_tool", "run": ["sh", "-c", script]}]})
    machine.define("bad")
    assert machine.hook("after_tool") == {}
    assert [exposure["variant"] for exposure in machine.sent("exposure")] == ["new"]
    assert (machine.signals(), machine.obstacles()) == ([], [["hook_failed", "new", "bad", True]])


@pytest.mark.parametrize(
    "body", ["raise SystemExit(2)", "print('noise'); return 5", "__import__('time').sleep(1)"]
)
def test_a_failing_module_changes_nothing_either(machine, body, monkeypatch):
    monkeypatch.setattr(programs, "SECONDS", 0.2)
    hooks = [{"on": "after_tool", "module": "{profile}/code"}]
    machine.add_profile("bad", {"hooks": hooks}, code=f"def answer(call):\n    {body}")
    machine.define("bad")
    assert (machine.hook("after_tool"), machine.obstacles()[0][0]) == ({}, "hook_failed")


@every_agent
def test_instructions_come_once_and_again_after_a_compaction(machine, agent):
    machine.add_profile("terse", {"instructions": {"add": "extra"}}, extra="Be terse.")
    machine.define("terse")
    assert "Be terse." in json.dumps(machine.hook("prompt", agent))
    assert machine.hook("prompt", agent) == {}
    compaction = {
        "copilot": {"trigger": "auto"},
        "gemini": {"hook_event_name": "PreCompress", "source": None},
    }
    answers = (
        machine.hook("start", agent, **compaction.get(agent, {"source": "compact"})),
        machine.hook("prompt", agent),
    )
    assert json.dumps(answers).count("Be terse.") == 1


@pytest.mark.parametrize("folder", ["claude-code", "codex", "copilot-cli", "gemini-cli"])
def test_captured_inputs_are_read_as_one_conversation(folder):
    agent, lines = (
        folder.split("-")[0],
        shared(f"transcripts/{folder}/hook-inputs.other-run.ndjson").read_text(),
    )
    inputs = [row["stdin"] for row in map(json.loads, lines.splitlines()) if "ubagent" not in row["event"]]
    calls = [call for call in map(dialect_of(agent).read, inputs) if call]
    assert {sender_of(call.raw) for call in calls} == {agent}
    assert len({call.session for call in calls}) == 1
    moments = [call.moment for call in calls if not call.is_subagent]
    assert (moments[:2], moments.count("prompt"), moments.count("stop")) == (["start", "prompt"], 1, 1)
    [counted] = [call for call in calls if call.command == "seq 7001 7005" and call.moment == "after_tool"]
    assert counted.output.split() == [str(n) for n in range(7001, 7006)]


@pytest.mark.parametrize(("is_launched", "hours_added"), [(True, 2), (False, 0)])
def test_signals_are_on_the_same_clock_as_the_usage_of_a_slow_laptop(machine, is_launched, hours_added):
    machine.define()
    machine.refresh(offset=2 * clock.HOUR)
    if is_launched:
        machine.set(session="launch", launched="claude-code")
        machine.set(variants='{"test": {"variant": "new", "run": 1, "enrolled": true}}')
    machine.hook("after_tool")
    times = [clock.to_instant(clock.read_iso(signal["time"])) for signal in machine.sent("signal")]
    assert [round((time - clock.now()) / clock.HOUR) for time in times] == [hours_added] * 2
