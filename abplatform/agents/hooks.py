"""What an agent tells a hook, and what a hook can answer, in terms that hold for every agent."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from abplatform.agents.systems import SystemPath

REPLACED_MARK = "[Shortened by abplatform."  # begins the last line of an output that a hook replaced
TIMEOUT_SECONDS = 15  # after which an agent gives up on our hook
Json = dict[str, Any]


class HookCall(NamedTuple):
    moment: str  # start, resume, compact, prompt, before_tool, after_tool or stop
    session: str  # the agent's id for the conversation, which is its parent's for a sub-agent
    is_subagent: bool
    raw: Json
    tool: str | None = None  # its kind
    tool_name: str = ""
    arguments: Json = {}  # noqa: RUF012 (never changed)
    output: str | None = None  # of a tool, if it is text that the agent lets us replace
    subagent: str | None = ""  # its id; empty in the main thread, and None if the agent does not say

    @property
    def command(self) -> str | None:
        command = self.arguments.get("command")
        return command if self.tool == "shell" and isinstance(command, str) else None


class Reply(NamedTuple):
    command: str | None = None
    output: str | None = None
    context: str = ""
    deny: str = ""  # why the tool must not run. No reply can allow one


class ManagedFile(NamedTuple):
    path: SystemPath
    text: Callable[[str, str, Json], str]  # given the server's URL, a key and the table of hooks
    holds_hooks: bool = True


class Dialect(NamedTuple):
    read: Callable[[Json], HookCall | None]  # None for an event that is of no use to us
    answer: Callable[[HookCall, Reply, Callable[[str], Path]], Json]  # the last saves a text privately
    table: Callable[[str], Json]  # the settings that run a shell command at each moment
    managed_files: tuple[ManagedFile, ...]
    can_rewrite: bool = True  # a command, without also allowing it
    max_output_lines: int | None = None  # of a replaced output
    uses_powershell: bool = True  # for hooks, on Windows
    readable_folder: Callable[[HookCall], Path | None] = lambda _: None  # which it reads without asking


# Claude Code's protocol, which Codex and Gemini CLI follow in most things.
MOMENTS = {
    "SessionStart": "start",
    "UserPromptSubmit": "prompt",
    "PreToolUse": "before_tool",
    "PostToolUse": "after_tool",
    "Stop": "stop",
}
_STARTS = {"resume": "resume", "fork": "resume", "compact": "compact"}


def start_of(source: object) -> str:
    return _STARTS.get(str(source), "start")


def read_call(raw: Json, moments: Mapping[str, str], kinds: Mapping[str, str]) -> HookCall | None:
    moment, session = moments.get(raw.get("hook_event_name", "")), raw.get("session_id")
    if moment is None or not (session and isinstance(session, str)):
        return None
    name, arguments = str(raw.get("tool_name", "")), raw.get("tool_input")
    return HookCall(
        start_of(raw.get("source")) if moment == "start" else moment,
        session,
        bool(raw.get("agent_id")),
        raw,
        kinds.get(name),
        name,
        arguments if isinstance(arguments, dict) else {},
        subagent=str(raw.get("agent_id") or ""),
    )


def specific_output(call: HookCall, reply: Reply, **fields: object) -> Json:
    fields = {name: value for name, value in {**fields, "additionalContext": reply.context}.items() if value}
    return {"hookSpecificOutput": {"hookEventName": call.raw["hook_event_name"], **fields}} if fields else {}


def denial(reply: Reply) -> Json:
    return {"permissionDecision": "deny", "permissionDecisionReason": reply.deny} if reply.deny else {}


def hooks_table(moments: Mapping[str, str], command: str, timeout: int = TIMEOUT_SECONDS) -> Json:
    hook = {"type": "command", "command": command, "timeout": timeout}
    return {"hooks": {event: [{"hooks": [hook]}] for event in moments}}


def json_text(document: Json) -> str:
    return json.dumps(document, indent=2)
