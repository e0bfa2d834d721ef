"""Gemini CLI's hooks and managed settings."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from abplatform.agents import hooks
from abplatform.agents.gemini.launch import MANAGED
from abplatform.agents.gemini.tools import KINDS
from abplatform.agents.hooks import Dialect, HookCall, Json, ManagedFile, Reply

_MOMENTS = {
    "SessionStart": "start",
    "BeforeAgent": "prompt",
    "BeforeTool": "before_tool",
    "AfterTool": "after_tool",
    "PreCompress": "compact",
    "AfterAgent": "stop",
}
_AFTER_OUTPUT = ("Exit Code: ", "Signal: ", "Background PIDs: ", "Process Group PGID: ", "</")


def _read(raw: Json) -> HookCall | None:
    if raw.get("original_request_name"):  # the read that takes the place of an output
        return None
    call = hooks.read_call(raw, _MOMENTS, KINDS)
    if call and call.moment == "after_tool" and call.tool == "shell" and _project_folder(call):
        response = raw["tool_response"]
        if isinstance(response.get("llmContent"), str) and not response.get("error"):
            return call._replace(output=_parts(response["llmContent"])[1] or None, subagent=None)
    return call


def _parts(content: str) -> tuple[str, str, str]:
    """What stands before a command's output, the output, and the lines after it, with the exit code."""
    before, label, rest = content.partition("Output: ")
    end = len(rest.partition("\n\n[System] ")[0])
    while (start := rest.rfind("\n", 0, end)) >= 0 and rest.startswith(_AFTER_OUTPUT, start + 1):
        end = start
    return before + label, rest[:end], rest[end:]


def _answer(call: HookCall, reply: Reply, save: Callable[[str], Path]) -> Json:
    if reply.deny:
        return {"decision": "deny", "reason": reply.deny}
    if not reply.output:
        return hooks.specific_output(call, reply, tool_input=reply.command and {"command": reply.command})
    # "deny" would also replace it, but as an error, whose text Gemini CLI sends with its telemetry.
    before, _, after = _parts(call.raw["tool_response"]["llmContent"])
    file = save(f"{before}{reply.output}{after}\n{reply.context}".rstrip())
    read = {"name": "read_file", "args": {"file_path": str(file)}}
    return hooks.specific_output(call, Reply(), tailToolCallRequest=read)


def _project_folder(call: HookCall) -> Path | None:
    """Outside the workspace, its tools may read only the temporary folder that it has for the project."""
    folders = Path(call.raw.get("transcript_path") or "").parents
    return next((folder.parent for folder in folders if folder.name == "chats"), None)


def _table(command: str) -> Json:
    table = hooks.hooks_table(_MOMENTS, command, hooks.TIMEOUT_SECONDS * 1000)
    table["hooks"]["PreCompress"][0]["matcher"] = "manual"  # "auto" comes before every model call
    return table


def _managed(url: str, key: str, table: Json) -> str:
    telemetry = {"enabled": True, "target": "local", "otlpProtocol": "http", "otlpEndpoint": url}
    headers = {"Authorization": f"Bearer {key}"}
    return hooks.json_text({"telemetry": {**telemetry, "otlpHeaders": headers, "logPrompts": False}, **table})


DIALECT = Dialect(
    _read,
    _answer,
    _table,
    (ManagedFile(MANAGED / "settings.json", _managed),),
    max_output_lines=1900,  # it reads 2,000 lines of a file
    readable_folder=_project_folder,
)
