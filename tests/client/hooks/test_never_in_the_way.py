import json
import shutil
import socket
import subprocess
import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import COMMAND, wait_for

from abplatform.agents.systems import SYSTEMS
from abplatform.client.hooks.local_flags import LocalFlags
from abplatform.client.hooks.managed import managed_files
from abplatform.client.hooks.state import State
from abplatform.client.laptop import this_laptop

AGENTS = ["claude", "codex", "copilot", "gemini"]
ODD = st.sampled_from(
    [None, 1, "", "\ud800", [], [1], {}, {"stdout": 1}, {"command": []}, {"llmContent": []}]
)


def run(*arguments, given=None):
    done = subprocess.run(
        [COMMAND, *arguments], input=json.dumps(given), capture_output=True, text=True, timeout=20
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()


@pytest.fixture
def connect(machine):
    """For a real relay, which ends when its files are gone."""
    states = []

    def to(url, key):
        machine.set(url=url, key=key)
        states.append(State(this_laptop().connection))
        return LocalFlags(states[-1])

    yield to
    for state in states:
        shutil.rmtree(state.folder, ignore_errors=True)


def test_any_input_gets_silence_or_json(machine):
    machine.define()
    for junk in (b"", b"\xff\xfe", b"[]", b"null", b"{", b"[" * 100_000, b'{"sessionId": 1}'):
        for arguments in ([], ["claude"], ["vim"], ["--relay"]):
            assert machine.command("hook", *arguments, stdin=junk) == ("", "")

    @settings(max_examples=40)
    @given(st.sampled_from(AGENTS), st.data())
    def check(agent, data):
        raw = machine.native(agent, "after_tool", home=machine.lab.root)
        raw[data.draw(st.sampled_from(sorted(raw)))] = data.draw(ODD)
        out, err = machine.command("hook", agent, stdin=json.dumps(raw).encode())
        assert err == "" and isinstance(json.loads(out or "{}"), dict)

    check()


def test_a_home_that_cannot_be_written_changes_nothing_and_starts_nothing(machine, monkeypatch):
    machine.define()
    monkeypatch.setenv("XDG_STATE_HOME", "/dev/null/state")
    assert (machine.hook("prompt"), machine.hook("after_tool"), machine.detached) == ({}, {}, [])


def test_a_server_that_never_answers_holds_nothing_up(machine, connect):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        local = connect(f"http://127.0.0.1:{silent.getsockname()[1]}", "key")
        assert run("hook", given=machine.native("claude", "prompt")) == ""
        assert not local.read_status().has_tried  # the relay still waits, and the hook did not


def test_the_relay_delivers_and_brings_a_stop(machine, connect, lab, server, monkeypatch):
    machine.define()
    lab.define("other", variants="{control: , new: {value: {profile: absent}}}")
    key = lab.key("client")
    wait_for(lambda: "other" in server.http.get("/v1/flags", headers={"Authorization": f"Bearer {key}"}).text)
    local, tool_call = connect(server.url, key), machine.native("claude", "after_tool")
    run("hook", "claude", given=machine.native("claude", "start"))
    token = wait_for(lambda: local.read_status().has_tried and local.read_status().token)
    assert "Shortened" in run("hook", "claude", given=tool_call)
    wait_for(lambda: any(event.name == "acted.test" for event in lab.events()))
    wait_for((local.status_file.parent / "reported.json").exists)
    assert lab.units() == {"control": 0, "new": 1}
    with monkeypatch.context() as sandbox:
        sandbox.setenv("XDG_STATE_HOME", "/dev/null/state")
        assert run("flag", "test") == "new"
    lab.stop()
    wait_for(lambda: local.last_known()["test"].is_stopped)
    assert (run("hook", "claude", given=tool_call), run("flag", "test")) == ("", "control")
    assert local.read_status().token == token


@pytest.mark.parametrize("system", SYSTEMS)
def test_managed_files_parse_hold_the_key_and_leave_sync_off(system):
    files = managed_files({"url": "https://ab.example.com/", "key": 'k"ey', "sync": ""}, system)
    parsed = [(tomllib if path.endswith("toml") else json).loads(text) for path, text in files.items()]
    assert parsed[0] == {"url": "https://ab.example.com", "key": 'k"ey'}
    assert repr(parsed).count('Bearer k"ey') == 4
    assert all(f"hook {agent} ; exit 0" in repr(parsed) for agent in AGENTS)


def test_a_deleted_client_blocks_no_tool():
    text = managed_files({"url": "u", "key": "k"}, "linux")["/etc/claude-code/managed-settings.json"]
    command = json.loads(text)["hooks"]["PreToolUse"][0]["hooks"][0]["command"]
    absent = command.replace("/etc/abplatform", str(Path.cwd()))
    done = subprocess.run(absent, shell=True, capture_output=True)
    assert (done.returncode, done.stdout) == (0, b"")
