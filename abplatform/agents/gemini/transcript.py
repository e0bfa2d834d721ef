"""Gemini CLI's transcripts. They leave out the calls that route, summarise and compact."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from pathlib import Path
from zlib import crc32

from abplatform.agents.gemini.launch import AGENT
from abplatform.agents.gemini.tools import FETCHING, KINDS
from abplatform.agents.hooks import REPLACED_MARK
from abplatform.agents.labels import label
from abplatform.agents.transcripts.reader import Reader
from abplatform.agents.transcripts.rows import Row, count, count_or_zero, text_of, time_of
from abplatform.agents.usage.calls import Tokens
from abplatform.events import COMPACTION

MAX_REMEMBERED = 64
_AFTER_A_SUMMARY = "Got it. Thanks for the additional context!"
# The client's own messages, and commands that the user gave to the shell.
_NOT_A_PROMPT = re.compile(
    r"\s*(<session_context>|<hook_context>[^\0]*</hook_context>\s*$|System: |Please continue\.$|"
    r"I ran the following shell command)"
)
_EXIT_CODE = re.compile(r"^Exit Code: (-?\d+)$", re.MULTILINE)
_EMPTY_LINE = re.compile(
    rb'\{"\$(set":\{"lastUpdated":"[^"]*"\}\}|patch"|rewindTo")|'
    rb'\{"id":"[^"]*","timestamp":"[^"]*","type":"user","content":\[\{"functionResponse"'
)


@dataclass
class GeminiReader(Reader):
    agent, kinds, fetching_tools = AGENT, KINDS, FETCHING
    patterns = (".gemini/tmp/*/chats/**/*.jsonl", ".gemini/tmp/*/chats/session-*.json")

    # It becomes a task if the model gets it: a compaction adds old prompts again, under new ids.
    prompt: tuple[str, int] | None = None
    last_text: int = 0  # the digest of the user's last message
    last_summary: int = 0
    finished: list[str] = field(default_factory=list)  # a message is written again as each of its tools ends

    @staticmethod
    def recognises(row: Row) -> bool:
        return "sessionId" in row and "projectHash" in row

    def carries_nothing(self, line: bytes) -> bool:
        if line.startswith(self._billed):  # the same message again, perhaps with tools that have yet to run
            return b'"status":"scheduled"' in line and b'"result":' not in line
        return _EMPTY_LINE.match(line) is not None

    def open(self, path: Path) -> None:
        self._billed = b"\0"  # how the rows of the last call begin
        self._parent = label(path.parent.name) if path.parent.parent.name == "chats" else None
        for project in list(path.parents)[1:3]:
            if (marker := project / ".project_root").is_file():
                self.work_in(marker.read_text(encoding="utf-8", errors="replace").strip())

    def read(self, row: Row) -> bool:
        kind = row.get("type")
        if kind == "gemini":
            self._answer(row, time_of(row))
        elif kind == "user":
            if text := text_of(row["content"]):
                self.last_text = crc32(text.encode(errors="replace"))
                if not self.subagent and not _NOT_A_PROMPT.match(text):
                    self.prompt = (str(row["id"]), time_of(row))
        elif kind == "info" and row.get("content") == "Request cancelled.":
            self._confirm_prompt()
            self.interrupt(str(row["id"]), time_of(row))
        elif kind == "error" and text_of(row.get("content")).startswith("[API Error"):
            self._confirm_prompt()
        elif self.recognises(row):
            self.session = label(row["sessionId"])
            if row.get("kind") == "subagent":
                self.session, self.subagent = self._parent or self.session, self.session
        else:
            return kind in ("info", "warning", "error") or any(
                name in row for name in ("$set", "$patch", "$rewindTo")
            )
        return True

    def _answer(self, row: Row, time: int) -> None:
        if not (row.get("tokens") or row.get("model") or row.get("toolCalls")):  # history, added again
            if text_of(row.get("content")) == _AFTER_A_SUMMARY and self.last_text != self.last_summary:
                self.signal(COMPACTION, str(row["id"]), time)
                self.last_summary = self.last_text
            self.prompt = None
            return
        if self.prompt and time >= self.prompt[1]:
            self._confirm_prompt()
        start = f'{{"id":"{row["id"]}"'.encode(errors="replace")
        if (used := row.get("tokens")) and start != self._billed:
            tokens = Tokens(
                count(used["input"]) + count_or_zero(used.get("tool")),
                count(used["output"]) + count_or_zero(used.get("thoughts")),
                count_or_zero(used.get("cached")),
            )
            self.model_call(str(row["id"]), time, row.get("model"), tokens)
            self._billed = start
        for call in row.get("toolCalls") or ():
            key = f"{row['id']} {call['id']}"
            if call["status"] in ("success", "error", "cancelled") and key not in self.finished:
                self.finished = [*self.finished[1 - MAX_REMEMBERED :], key]
                self._tool(key, call, time)

    def _tool(self, key: str, call: Row, began: int) -> None:
        name, time = call["name"], time_of(call) if "timestamp" in call else began
        shown = call.get("displayName") or ""  # TOOL (SERVER MCP Server)
        server = shown.rpartition(" (")[2].removesuffix(" MCP Server)") if "MCP Server)" in shown else None
        mcp = name.startswith("mcp_") or server is not None
        arguments = call.get("args") or {}
        self.begin_tool(
            key, began, name, arguments, mcp=mcp, server=server, timed=not arguments.get("is_background")
        )
        text = "".join(map(_result_text, call.get("result") or ()))
        ok: bool | None = call["status"] == "success" or REPLACED_MARK in text
        if call["status"] == "cancelled":
            ok = None
            if re.search(r"User (denied|did not allow)", text):
                self.reject_tool(key, time)
        elif KINDS.get(name) == "shell" and (codes := _EXIT_CODE.findall(text[-2000:])):
            ok = codes[-1] == "0"
        self.end_tool(key, time, ok, len(text))

    def _confirm_prompt(self) -> None:
        if self.prompt:
            self.begin_task(*self.prompt, task=None)
            self.prompt = None


def _result_text(part: Row) -> str:
    response = (part.get("functionResponse") or {}).get("response") or {}
    return str(response.get("output") or response.get("error") or part.get("text") or "")
