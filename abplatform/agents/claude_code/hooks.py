"""Claude Code's hooks and managed settings."""

from __future__ import annotations

import re
from functools import partial
from pathlib import Path

from abplatform.agents import hooks
from abplatform.agents.claude_code.launch import AGENT, MANAGED
from abplatform.agents.claude_code.tools import KINDS
from abplatform.agents.hooks import MOMENTS, Dialect, HookCall, Json, ManagedFile, Reply

_FAILED = re.compile(r"Error: (Exit code \d+\n)(.*)", re.DOTALL)


def _read(raw: Json) -> HookCall | None:
    call, response = hooks.read_call(raw, MOMENTS, KINDS), raw.get("tool_response")
    if call is None or call.tool != "shell":
        return call
    if isinstance(response, str) and (failed := _FAILED.match(response)):
        return call._replace(output=failed[2])
    if isinstance(response, dict) and isinstance(response.get("stdout"), str):
        is_whole = not (response.get("isImage") or response.get("persistedOutputPath"))
        return call._replace(output=response["stdout"] if is_whole else None)
    return call


def _answer(call: HookCall, reply: Reply, _: object) -> Json:
    return hooks.specific_output(
        call,
        reply,
        updatedInput=reply.command and call.arguments | {"command": reply.command},
        updatedToolOutput=reply.output and _response(call.raw["tool_response"], reply.output),
        **hooks.denial(reply),
    )


def _response(given: Json | str, output: str) -> Json:
    """A failed command's is a text, but its replacement must have the usual shape. It stays a failure."""
    if isinstance(given, dict):
        return given | {"stdout": output}
    return {"stdout": _FAILED.sub(r"\1", given) + output, "stderr": "", "interrupted": False}


def _results_folder(call: HookCall) -> Path | None:
    transcript = Path(call.raw.get("transcript_path") or "")
    return transcript.with_suffix("") / "tool-results" if transcript.is_file() else None


def _managed(url: str, key: str, table: Json) -> str:
    towards = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": url,
        "OTEL_EXPORTER_OTLP_HEADERS": f"Authorization=Bearer {key}",
    }
    return hooks.json_text({"env": {**AGENT.telemetry.switches, **towards}, **table})


DIALECT = Dialect(
    _read,
    _answer,
    partial(hooks.hooks_table, MOMENTS),
    (ManagedFile(MANAGED / "managed-settings.json", _managed),),
    uses_powershell=False,
    readable_folder=_results_folder,
)
