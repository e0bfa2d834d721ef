"""Claude Code's transcripts. They leave out the calls that write titles and compactions."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from abplatform.agents.claude_code.launch import AGENT
from abplatform.agents.claude_code.tools import FETCHING, KINDS
from abplatform.agents.labels import label
from abplatform.agents.tools import server_in
from abplatform.agents.transcripts.reader import Reader
from abplatform.agents.transcripts.rows import Row, count, count_or_zero, text_of, time_of
from abplatform.agents.usage.calls import calls_in
from abplatform.events import COMPACTION

# `cost-state` has totals that forks inherit, and `api-request-blob` repeats messages.
_EMPTY = (
    "attachment|progress|summary|mode|permission-mode|atis-latch|tools-used|last-prompt|call-started|cost-state|"
    "api-request|api-request-blob|api-request-shape|api-request-route|queue-operation|file-history-snapshot|"
    "file-history-delta|attribution-snapshot|content-replacement|custom-title|ai-title|tag|agent-name|"
    "agent-color|agent-setting|pr-link|frame-link|worktree-state|relocated|bridge-session|started|result"
)
_EMPTY_TYPES = frozenset(_EMPTY.split("|"))
_EMPTY_LINE = re.compile(
    rb'\{(?:"type":"(?:%b)"|"parentUuid":[^,]*,"isSidechain":\w+,(?:"agentId":"\w*",)?"attachment":)'
    % _EMPTY.encode()
)
# Older versions do not say who wrote a message.
_NOT_TYPED = re.compile(r"\s*<(local-command-|bash-|task-notification|system-reminder|teammate-message)")
_NOT_HUMAN = ("task-notification", "peer", "coordinator")


@dataclass
class ClaudeReader(Reader):
    agent, kinds, fetching_tools = AGENT, KINDS, FETCHING
    patterns = ("projects/*/*.jsonl", "projects/*/*/subagents/**/agent-*.jsonl")

    # The key, time and id of a prompt. It becomes a task if the model gets it, as /clear never does.
    prompt: tuple[str, int, str | None] | None = None
    last_call: str | None = None  # each block of a message has its own row, with the usage so far
    has_messages: bool = False

    @staticmethod
    def recognises(row: Row) -> bool:
        is_message = row.get("type") in ("user", "assistant") and isinstance(row.get("message"), dict)
        is_note = "leafUuid" in row or "isSnapshotUpdate" in row  # some files hold nothing else
        return is_note or ("sessionId" in row and (is_message or "parentUuid" in row))

    def carries_nothing(self, line: bytes) -> bool:
        return _EMPTY_LINE.match(line) is not None

    def open(self, path: Path) -> None:
        self._place: tuple[Any, ...] = ()

    def read(self, row: Row) -> bool:
        kind = row["type"]
        if kind not in ("assistant", "user", "system"):
            return kind in _EMPTY_TYPES
        get = row.get
        place = (get("sessionId"), get("isSidechain"), get("agentId"), get("version"), get("cwd"))
        if place != self._place:
            self._place, self.session, self.version = place, label(place[0]) or self.session, label(place[3])
            self.subagent = (label(place[2]) or "subagent") if place[1] else None
            self.work_in(place[4])
        if kind == "assistant":
            self._answer(row, time_of(row))
        elif kind == "user":
            self._message(row, time_of(row))
        elif get("subtype") == "turn_duration":
            self.end_task(time_of(row), count_or_zero(get("durationMs")))
        elif get("subtype") == "local_command":
            self.prompt = None
        elif get("subtype") == "compact_boundary":
            # A fork starts with a copy of the last compaction.
            self.is_copying = self.is_copying or not self.has_messages or "forkedFrom" in row
            self.signal(COMPACTION, _key(row), time_of(row))
        return True

    def _answer(self, row: Row, time: int) -> None:
        message, session = row["message"], row.get("sessionId")
        self.is_copying = "forkedFrom" in row or row.get("requestSessionId", session) != session
        if message.get("model") == "<synthetic>":  # the client's own words
            if row.get("isApiErrorMessage"):
                self._confirm_prompt()
                self.worked_until(time)
            return
        usage = message["usage"]
        self._confirm_prompt()
        if (seen := f"{message['id']} {count(usage['output_tokens'])} {len(usage)}") != self.last_call:
            count(usage["input_tokens"])  # a row without it is of a format that we do not know
            for number, call in enumerate(calls_in(usage)):
                self.model_call(
                    f"{message['id']}:{number}" if number else str(message["id"]),
                    time,
                    call.model or message.get("model"),
                    call.tokens,
                    row.get("effort"),
                    name=call.name,
                    service_tier=call.service_tier,
                    web_searches=call.web_searches,
                    other_usage=call.other_usage,
                )
            self.last_call = seen
        self.worked_until(time)
        for block in _blocks(message):
            if block.get("type") == "tool_use":
                name, arguments = block["name"], block.get("input") or {}
                timed = not arguments.get("run_in_background")
                server = server_in(name) if name.startswith("mcp__") else None
                self.begin_tool(
                    block["id"], time, name, arguments, mcp=server is not None, server=server, timed=timed
                )

    def _message(self, row: Row, time: int) -> None:
        self.has_messages = True
        if self.subagent and self.task_key is None:
            self.task = label(row.get("promptId")) or self.task
        results = [block for block in _blocks(row["message"]) if block.get("type") == "tool_result"]
        for block in results:
            self._result(row, block, time)
        text = text_of(row["message"]["content"])
        if text.startswith("[Request interrupted by user"):
            self._confirm_prompt()
            self.interrupt(_key(row), time)
        elif text.startswith("<local-command-stdout>"):
            self.prompt = None
        elif not (results or self.subagent) and _is_prompt(row, text):
            self.prompt = (_key(row), time, label(row.get("turnPromptId") or row.get("promptId")))
            # A fork gives its own first prompt's id to every copied row.
            is_copy = row.get("turnPromptId", row.get("promptId")) != row.get("promptId")
            self.is_copying = "forkedFrom" in row or (self.is_copying and is_copy)

    def _result(self, row: Row, block: Row, time: int) -> None:
        key, text, failed = block["tool_use_id"], text_of(block.get("content")), block.get("is_error")
        stopped = failed and text.startswith(("The user doesn't want to", "[Request interrupted by user"))
        if stopped and text.startswith("The user") and row.get("toolCallEnded") != "stopped_during_run":
            self.reject_tool(key, time)
        if text.startswith("Async agent launched") and key in self.running:
            self.running[key] = self.running[key]._replace(is_timed=False)
        goes_on = text.startswith("Command running in background")
        self.end_tool(key, time, None if stopped or goes_on else not failed, len(text))

    def _confirm_prompt(self) -> None:
        self.has_messages = True
        if self.prompt and not self.subagent:
            self.begin_task(*self.prompt)
            self.prompt = None


def _is_prompt(row: Row, text: str) -> bool:
    if row.get("isMeta") or row.get("isCompactSummary"):
        return False
    origin = (row.get("origin") or {}).get("kind")
    return origin == "human" or not (
        origin in _NOT_HUMAN or row.get("promptSource") == "system" or _NOT_TYPED.match(text)
    )


def _blocks(message: Row) -> list[Row]:
    content = message.get("content")
    return content if isinstance(content, list) else []


def _key(row: Row) -> str:
    return str(row.get("uuid") or row["timestamp"])
