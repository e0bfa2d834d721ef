"""Codex CLI's transcripts, which it calls rollouts. They leave out the calls that write titles."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from abplatform import clock
from abplatform.agents.codex.launch import AGENT
from abplatform.agents.codex.tools import FETCHING, KINDS
from abplatform.agents.hooks import REPLACED_MARK
from abplatform.agents.labels import label, model_name
from abplatform.agents.tools import server_in
from abplatform.agents.transcripts.reader import Reader
from abplatform.agents.transcripts.recoveries import command_in
from abplatform.agents.transcripts.rows import Row, count, count_or_zero, text_of, time_of
from abplatform.agents.usage.calls import Tokens, vendor_tier
from abplatform.events import COMPACTION

_EMPTY = (
    "world_state|inter_agent_communication\\w*|message|reasoning|agent_reasoning\\w*|thread_(?!settings_applied)\\w+|item_started|"
    "\\w+_begin|\\w+_end|(entered|exited)_review_mode|context_compacted|compaction\\w*|ghost_snapshot|undo_\\w+|"
    "tool_search_\\w+|image_generation_call|view_image_tool_call|dynamic_tool_call_\\w+|sub_agent_activity|"
    "guardian_assessment|error|warning"
)
_EMPTY_TYPE = re.compile(_EMPTY)
_START = (
    r'\{"timestamp":"[^"]*",(?:"ordinal":\d+,)?"type":"(?:(?:response_item|event_msg)","payload":\{"type":")?'
)
# In current versions these repeat other rows, except inside a script, or where a command failed.
_REPEATED = r'token_count|item_completed",[^{]*"item":\{"type":"(?:CommandExecution|FileChange|Reasoning)'
_EMPTY_LINE = re.compile(f'{_START}(?:{_EMPTY})"'.encode())
_EMPTY_OR_REPEATED_LINE = re.compile(f'{_START}(?:{_REPEATED}|{_EMPTY})"'.encode())
_EXIT_CODE = re.compile(r'(?:^Exit code: |^Process exited with code |"exit_code": ?)(-?\d+)', re.MULTILINE)
_AT_ONCE = clock.SECOND // 10
_WRAPPER = "exec"  # in code mode, a script that calls the real tools


@dataclass
class CodexReader(Reader):
    agent, kinds, fetching_tools = AGENT, KINDS, FETCHING
    patterns = ("sessions/**/rollout-*.jsonl", "archived_sessions/**/rollout-*.jsonl")

    thread_id: str | None = None
    model: str | None = None
    effort: str | None = None
    service_tier: str | None = None
    turn: str | None = None
    turn_has_task: bool = False
    copied_at: int = 0  # the time of the last row that a fork copied
    inherits_total: bool = False
    has_usage_records: bool = False  # older versions have only `token_count`
    total: int = 0
    web_searches: int = 0  # since the last model call
    has_answered: bool = False  # with a message or a tool call, since the last model call
    asked_at: int = 0  # for a tool, first since the last model call
    result_at: int = 0  # the last since then
    silent_call: tuple[str, int, list[int | None]] | None = None  # the last call, if it may be a compaction
    failed: list[str] = field(default_factory=list)  # commands, whose output a hook may replace
    wrappers: dict[str, str | None] = field(default_factory=dict)  # each with the last tool that it called

    @staticmethod
    def recognises(row: Row) -> bool:
        kinds = ("session_meta", "turn_context", "response_item", "event_msg", "token_usage_record")
        return row.get("type") in kinds and isinstance(row.get("payload"), dict)

    def carries_nothing(self, line: bytes) -> bool:
        empty = _EMPTY_OR_REPEATED_LINE if self.has_usage_records and not self.wrappers else _EMPTY_LINE
        return not self.is_copying and empty.match(line) is not None and b'"status":"failed"' not in line

    def read(self, row: Row) -> bool:
        kind, payload, time = row["type"], row["payload"], time_of(row)
        if kind in ("response_item", "event_msg"):
            kind = payload["type"]
        if self.is_copying:  # copies have the time of the fork, so they end at the first pause
            self.is_copying, self.copied_at = time - self.copied_at < clock.SECOND, time
        if handle := _HANDLERS.get(kind):
            handle(self, payload, time)
        return bool(handle or _EMPTY_TYPE.fullmatch(kind))

    def _session(self, meta: Row, time: int) -> None:
        self.work_in(meta.get("cwd"))
        if self.thread_id:  # a fork's copy of its parent's
            return
        self.thread_id, self.version = label(meta["id"]), label(meta.get("cli_version"))
        source = meta.get("source")
        spawn = source.get("subagent") if isinstance(source, dict) else None
        parent = meta.get("parent_thread_id")
        if isinstance(spawn, dict):
            parent = parent or (spawn.get("thread_spawn") or {}).get("parent_thread_id")
        self.session = label(meta.get("session_id") or parent) or self.thread_id
        if spawn or parent:
            self.subagent = self.thread_id
            self.session = label(parent) or self.session if self.session == self.thread_id else self.session
        if meta.get("forked_from_id"):
            self.inherits_total, self.is_copying, self.copied_at = True, "history_base" not in meta, time

    def _context(self, context: Row, time: int) -> None:
        self.model, self.effort = model_name(context.get("model")), label(context.get("effort"))
        self.work_in(context.get("cwd"))

    def _settings(self, applied: Row, time: int) -> None:
        self.service_tier = vendor_tier(applied["thread_settings"].get("service_tier"))

    def _turn(self, turn: Row, time: int) -> None:
        self.turn, self.turn_has_task, self.is_working = label(turn.get("turn_id")), False, False
        if self.is_copying and self.turn and self.turn[14:15] == "7":  # a UUID that sorts by time
            self.is_copying = self.turn < (self.thread_id or "")
        if self.subagent:
            self.task = label(turn.get("root_turn_id"))

    def _prompt(self, prompt: Row, time: int) -> None:
        if not self.subagent and not (self.turn and self.turn_has_task):  # a second one steers the turn
            self.begin_task(self.turn or f"{self.thread_id}:{time}", time, self.turn)
            self.turn_has_task = True

    def _turn_end(self, turn: Row, time: int) -> None:
        if turn.get("reason") == "interrupted":
            self.interrupt(self.turn or f"{self.thread_id} {time}", time)
        self.end_task(time, count_or_zero(turn.get("duration_ms")) if self.turn_has_task else None)
        self.turn, self.turn_has_task = None, False

    def _answer(self, message: Row, time: int) -> None:
        self.has_answered = True

    def _item(self, completed: Row, time: int) -> None:
        item = completed["item"]
        if item["type"] == "UserMessage":
            self._prompt(item, time)
        elif item["type"] == "AgentMessage":
            self.has_answered = True
        elif item.get("id") in self.running:
            if item.get("status") == "failed":
                self.failed = [*filter(self.running.__contains__, self.failed), item["id"]]
        elif item["type"] in ("CommandExecution", "FileChange", "McpToolCall") and self.wrappers:
            name = {"CommandExecution": "exec_command", "FileChange": "apply_patch"}.get(item["type"], "")
            began, ok = (
                count_or_zero(completed.get("started_at_ms")) * 1000 or time,
                item.get("status") == "completed",
            )
            self.begin_tool(item["id"], began, name, item, mcp=not name, server=item.get("server"))
            self.end_tool(item["id"], time, ok, None)
            self.wrappers[next(reversed(self.wrappers))] = f"{item['id']} {began}"

    def _usage_record(self, record: Row, time: int) -> None:
        self.has_usage_records, self.model = True, model_name(record.get("model")) or self.model
        self._call(record.get("response_id") or f"{self.thread_id} {time}", time, record["usage"])

    def _token_count(self, event: Row, time: int) -> None:
        if self.has_usage_records or not (info := event.get("info")):
            return
        total, last = info["total_token_usage"], info.get("last_token_usage")
        before, self.total = self.total, count(total["input_tokens"]) + count(total["output_tokens"])
        is_inherited = self.inherits_total and not before and not self.has_answered
        # It is written again, unchanged, with each news of rate limits and after an interrupt.
        if self.total != before and not is_inherited and (last["input_tokens"] or last["output_tokens"]):
            # Some versions hold this row back until the call's tools have ended.
            ended = self.asked_at if self.asked_at and time - self.result_at < _AT_ONCE else time
            self._call(f"{self.thread_id} {time} {self.total}", ended, last)

    def _call(self, key: str, time: int, usage: Row) -> None:
        cache = map(usage.get, ("cached_input_tokens", "cache_write_input_tokens"))
        tokens = Tokens(
            count(usage["input_tokens"]), count(usage["output_tokens"]), *map(count_or_zero, cache)
        )
        billed = {"service_tier": self.service_tier, "web_searches": self.web_searches or None}
        self.model_call(key, time, self.model, tokens, self.effort, **billed)
        self.silent_call = None if self.has_answered else (key, time, list(tokens))
        self.has_answered, self.web_searches, self.asked_at, self.result_at = False, 0, 0, 0

    def _compacted(self, compaction: Row, time: int) -> None:
        self.signal(COMPACTION, f"{self.thread_id} {time}", time)
        if self.silent_call:
            key, called_at, tokens = self.silent_call
            self.model_call(key, called_at, self.model, Tokens(*tokens), self.effort, name=COMPACTION)
            self.silent_call = None

    def _tool(self, call: Row, time: int) -> None:
        self.has_answered, self.asked_at = True, self.asked_at or time
        name, key = call.get("name") or "local_shell", call["call_id"]
        if name == _WRAPPER:
            self.wrappers = {key: None}
            return
        arguments: Any = call.get("action")
        if "arguments" in call:
            with suppress(ValueError):  # the model wrote them, and the tool will refuse them
                arguments = json.loads(call["arguments"])
        arguments = arguments if isinstance(arguments, dict) else {}
        if KINDS.get(name) == "shell" and command_in(arguments).startswith("apply_patch"):
            name = "apply_patch"
        mcp = "__" in name or (call.get("namespace") or "").startswith("mcp__")
        server = server_in(call.get("namespace") or name)
        self.begin_tool(key, time, name, arguments, mcp=mcp, server=server, timed=name != "spawn_agent")
        if name == "write_stdin" and arguments.get("chars"):
            self.running[key] = self.running[key]._replace(background=False)

    def _web_search(self, call: Row, time: int) -> None:
        self.begin_tool("search", time, "web_search", call.get("action") or {"at": time}, timed=False)
        self.end_tool("search", time, call.get("status") != "failed", None)
        self.web_searches += (call.get("action") or {}).get("type", "search") == "search"

    def _output(self, result: Row, time: int) -> None:
        key, output, self.result_at = result["call_id"], result.get("output"), time if self.asked_at else 0
        text = text_of(output.get("content") if isinstance(output, dict) else output)
        if inner := self.wrappers.pop(key, None):
            self._size_wrapped(inner, len(text))
        if (begun := self.running.get(key)) is None:
            return
        head, kind = text[:300].partition("\nOutput:")[0], KINDS.get(begun.name)
        code = _EXIT_CODE.search(text[-200:] if text.startswith('{"output"') else head)
        ok: bool | None = None
        if REPLACED_MARK in text[-1000:]:
            ok = key not in self.failed
        elif code:
            ok = code[1] == "0"
        elif "rejected by user" in head:
            self.reject_tool(key, time)
        elif kind == "edit" and "aborted" not in head:
            ok = "Success" in head
        elif kind == "subagent":
            ok = head.startswith("{")
        self.end_tool(key, time, ok, len(text))

    def _size_wrapped(self, key: str, result_chars: int) -> None:
        for at in range(len(self.found) - 1, max(len(self.found) - 50, -1), -1):
            if self.found[at][:2] == ("tool_call", key):
                self.found[at] = self.found[at]._replace(result_chars=result_chars)


_HANDLERS = {
    "session_meta": CodexReader._session,
    "turn_context": CodexReader._context,
    "thread_settings_applied": CodexReader._settings,
    "user_message": CodexReader._prompt,
    "agent_message": CodexReader._answer,
    "item_completed": CodexReader._item,
    "token_usage_record": CodexReader._usage_record,
    "token_count": CodexReader._token_count,
    "compacted": CodexReader._compacted,
    "web_search_call": CodexReader._web_search,
    **dict.fromkeys(("task_started", "turn_started"), CodexReader._turn),
    **dict.fromkeys(("task_complete", "turn_complete", "turn_aborted"), CodexReader._turn_end),
    **dict.fromkeys(("function_call", "custom_tool_call", "local_shell_call"), CodexReader._tool),
    **dict.fromkeys(("function_call_output", "custom_tool_call_output"), CodexReader._output),
}
