import io
import json
import shutil
import sys
import time

import pytest
from support import ROOT, arm_of

from abplatform.client import laptop as settings
from abplatform.client.commands import run_command
from abplatform.client.hooks import answering, local_flags
from abplatform.client.hooks.state import State, read, write
from abplatform.flags.publishing import flags_json, flags_of

NOISE = "".join(f"Compiling crate-{n} v1.0\n" for n in range(80)) + "KEPT"


def native(agent, moment, session="s1", command="make", output=NOISE, home="/nowhere", **more):
    """A hook's input, shaped as the real agents give it."""
    step = ["start", "prompt", "before_tool", "after_tool", "stop"].index(moment)
    if agent == "copilot":
        tool = {"toolName": "bash", "toolArgs": {"command": command, "description": "run"}}
        text = f"{output}\n<shellId: 0 completed with exit code 2>"
        result = {"toolResult": {"resultType": "success", "textResultForLlm": text}}
        fields = [{"source": "new"}, {"prompt": "hi"}, tool, tool | result, {"stopReason": "end_turn"}][step]
        return {"sessionId": session, "timestamp": 1} | fields | more
    events, name = ["SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop"], "Bash"
    response = {"stdout": output, "stderr": "", "interrupted": False} if agent == "claude" else output
    if agent == "gemini":
        events, name = (
            ["SessionStart", "BeforeAgent", "BeforeTool", "AfterTool", "AfterAgent"],
            "run_shell_command",
        )
        text = f"Output: {output}\nExit Code: 2\nProcess Group PGID: 7"
        response = {"llmContent": f"<untrusted_context>\n{text}\n</untrusted_context>"}
        more |= {"timestamp": "now", "transcript_path": f"{home}/.gemini/tmp/project/chats/session.jsonl"}
    tool = {"tool_name": name, "tool_input": {"command": command, "description": "run"}}
    fields = [{"source": "startup"}, {"prompt": "hi"}, tool, tool | {"tool_response": response}, {}][step]
    return {"session_id": session, "hook_event_name": events[step]} | fields | more


class Machine:
    """Runs the commands in this process, and does the relay's work by hand."""

    native, noise = staticmethod(native), NOISE

    def __init__(self, lab, monkeypatch, capsys):
        self.lab, self._monkeypatch, self._capsys, self.detached = lab, monkeypatch, capsys, []
        self.profiles = settings.config_folder() / "profiles"
        shutil.copytree(ROOT / "examples/profiles", self.profiles)
        self.set(url="http://127.0.0.1:9", key="key")
        self.be("new")
        for module in (local_flags, answering):
            monkeypatch.setattr(module, "detach", lambda *arguments: self.detached.append(arguments))
        monkeypatch.setattr(settings, "machine_folder", lambda: lab.root / "etc")
        self.state = State(settings.this_laptop().connection)

    def set(self, **values):
        for name, value in values.items():
            self._monkeypatch.setenv(f"ABPLATFORM_{name.upper()}", value)

    def be(self, arm):
        self.user = self.unit_in(arm)
        self.set(user=self.user)

    def unit_in(self, arm, prefix="u"):
        return next(f"{prefix}{n}" for n in range(99) if arm_of(f"{prefix}{n}") == arm)

    def add_profile(self, name, document, **files):
        (self.profiles / name).mkdir()
        for file, text in (files | {"profile.json": json.dumps(document)}).items():
            (self.profiles / name / file).write_text(text)

    def define(self, profile="compress-output", **keys):
        self.lab.define(**{"variants": f"{{control: , new: {{value: {{profile: {profile}}}}}}}"} | keys)
        self.refresh()

    def refresh(self, age=0, offset=0):
        local, runs = local_flags.LocalFlags(self.state), [self.lab.run()]
        write(local.flags_file, json.loads(flags_json(flags_of(runs), runs)))
        status = local_flags.Status("relay", 0, time.time(), time.time() - age, offset, has_tried=True)
        write(local.status_file, status._asdict())

    def command(self, name, *arguments, stdin=b""):
        self._monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        run_command(name, arguments)
        return self._capsys.readouterr()

    def hook(self, moment, agent="claude", arguments=(), **fields):
        given = json.dumps(native(agent, moment, home=self.lab.root, **fields)).encode()
        return json.loads(self.command("hook", agent, *arguments, stdin=given).out or "{}")

    def flag(self, *arguments):
        return self.command("flag", "test", *arguments).out.strip()

    def sent(self, kind):
        """The server must take all that waits in the outbox."""
        events = [e for _, batch in self.state.outbox().oldest_first() for e in json.loads(batch)["events"]]
        self.lab.send(*events)
        return [event for event in events if event["type"] == kind]

    def signals(self):
        return sorted(event["name"] for event in self.sent("signal"))

    def obstacles(self):
        return [
            found for path in self.state.reports.glob("*") for found in read(path)["found"].values() if found
        ]


@pytest.fixture
def machine(lab, monkeypatch, capsys):
    return Machine(lab, monkeypatch, capsys)
