"""Copilot CLI's hooks and managed settings."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path

from abplatform.agents import hooks
from abplatform.agents.copilot.tools import KINDS
from abplatform.agents.hooks import Dialect, HookCall, Json, ManagedFile, Reply
from abplatform.agents.systems import SystemPath

_EVENTS = ("sessionStart", "userPromptSubmitted", "preToolUse", "postToolUse", "preCompact", "agentStop")
# Its input does not name the event, so the first of these fields tells.
_MOMENTS = {
    "toolResult": "after_tool",
    "toolName": "before_tool",
    "stopReason": "stop",
    "trigger": "compact",
    "prompt": "prompt",
    "source": "start",
}
_STATUS_LINE = re.compile(r"\n?<[^<\n]*exit code -?\d+>\s*")


def _read(raw: Json) -> HookCall | None:
    moment = next((moment for field, moment in _MOMENTS.items() if field in raw), None)
    session = raw.get("parentAgentId") or raw.get("sessionId")
    if moment is None or not (session and isinstance(session, str)):
        return None
    name, arguments = str(raw.get("toolName", "")), raw.get("toolArgs")
    if isinstance(arguments, str) and arguments.startswith("{"):  # as earlier releases give them
        arguments = json.loads(arguments)
    return HookCall(
        hooks.start_of(raw["source"]) if moment == "start" else moment,
        session,
        "parentAgentId" in raw,
        raw,
        KINDS.get(name),
        name,
        arguments if isinstance(arguments, dict) else {},
        _result(raw)[0] if moment == "after_tool" and KINDS.get(name) == "shell" else None,
        str(raw.get("sessionId")) if "parentAgentId" in raw else "",
    )


def _result(raw: Json) -> tuple[str, str]:
    """A command's output, and the line after it that gives the exit code."""
    text = raw["toolResult"]["textResultForLlm"]
    last = max(text.rfind("\n<"), 0)
    return (text[:last], text[last:]) if _STATUS_LINE.fullmatch(text, last) else (text, "")


def _answer(call: HookCall, reply: Reply, _: object) -> Json:
    answer = hooks.denial(reply)
    if reply.command:
        answer["modifiedArgs"] = call.arguments | {"command": reply.command}
    if reply.output:
        text = reply.output + _result(call.raw)[1]
        answer["modifiedResult"] = call.raw["toolResult"] | {"textResultForLlm": text}
    return answer | ({"additionalContext": reply.context} if reply.context else {})


def _session_folder(call: HookCall) -> Path | None:
    folder = Path(os.getenv("COPILOT_HOME") or "~/.copilot", "session-state", call.session).expanduser()
    return folder / "files" if folder.name == call.session and folder.is_dir() else None


def _table(command: str) -> Json:
    hook = {"type": "command", "command": command, "timeoutSec": hooks.TIMEOUT_SECONDS}
    return {"version": 1, "hooks": {event: [hook] for event in _EVENTS}}


def _telemetry(url: str, key: str, _: Json) -> str:
    towards = {"endpoint": url, "protocol": "http/json", "headers": {"Authorization": f"Bearer {key}"}}
    return hooks.json_text(
        {"telemetry": {"enabled": True, **towards, "captureContent": False, "lockCaptureContent": True}}
    )


_MANAGED = SystemPath(
    "/etc/github-copilot", "/Library/Application Support/GitHubCopilot", r"C:\Program Files\GitHubCopilot"
)
_POLICIES = (
    SystemPath("/etc/github-copilot", "/etc/github-copilot", r"C:\ProgramData\GitHub\Copilot") / "policy.d"
)
DIALECT = Dialect(
    _read,
    _answer,
    _table,
    (
        ManagedFile(_MANAGED / "managed-settings.json", _telemetry, holds_hooks=False),
        ManagedFile(_POLICIES / "abplatform.json", lambda _url, _key, table: hooks.json_text(table)),
    ),
    readable_folder=_session_folder,
)
