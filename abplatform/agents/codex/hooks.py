"""Codex CLI's hooks and managed settings."""

from __future__ import annotations

import json
from functools import partial

from abplatform.agents import hooks
from abplatform.agents.codex.launch import MANAGED
from abplatform.agents.codex.tools import KINDS
from abplatform.agents.hooks import MOMENTS, Dialect, HookCall, Json, ManagedFile, Reply


def _read(raw: Json) -> HookCall | None:
    call, response = hooks.read_call(raw, MOMENTS, KINDS | {"Bash": "shell"}), raw.get("tool_response")
    # In code mode a script gets the result, and a hook can only make that script fail.
    is_scripted = str(raw.get("tool_use_id")).startswith("exec-")
    if call and call.tool == "shell" and isinstance(response, str) and not is_scripted:
        return call._replace(output=response)
    return call


def _answer(call: HookCall, reply: Reply, _: object) -> Json:
    # After a tool, this ends nothing but its result. Unlike "block", it is no error.
    replaced = {"continue": False, "stopReason": "Shortened.", "reason": reply.output} if reply.output else {}
    return replaced | hooks.specific_output(call, reply, **hooks.denial(reply))


def _telemetry(url: str, key: str, _: Json) -> str:
    return (
        "[otel]\nlog_user_prompt = false\ntool_result = { max_bytes = 0 }\n\n"
        f'[otel.exporter.otlp-http]\nendpoint = {json.dumps(url + "/v1/logs")}\nprotocol = "json"\n'
        f"headers = {{ Authorization = {json.dumps('Bearer ' + key)} }}"
    )


def _requirements(_url: str, _key: str, table: Json) -> str:
    return "\n\n".join(
        f"[[hooks.{event}]]\n[[hooks.{event}.hooks]]\n"
        + "\n".join(f"{name} = {json.dumps(value)}" for name, value in groups[0]["hooks"][0].items())
        for event, groups in table["hooks"].items()
    )


DIALECT = Dialect(
    _read,
    _answer,
    partial(hooks.hooks_table, MOMENTS),
    (
        ManagedFile(MANAGED / "config.toml", _telemetry, holds_hooks=False),
        ManagedFile(MANAGED / "requirements.toml", _requirements),
    ),
    can_rewrite=False,  # it takes a new command only together with the decision "allow"
)
