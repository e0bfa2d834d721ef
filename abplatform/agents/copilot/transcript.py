"""Copilot CLI's transcripts. Sub-agents share their parent's file."""

from __future__ import annotations

import re
from dataclasses import dataclass

from abplatform import clock
from abplatform.agents.copilot.credits import NANO_AIU_PER_CREDIT
from abplatform.agents.copilot.launch import AGENT
from abplatform.agents.copilot.tools import FETCHING, KINDS
from abplatform.agents.labels import label, model_name
from abplatform.agents.transcripts.reader import Reader
from abplatform.agents.transcripts.rows import Row, count, count_or_zero, time_of
from abplatform.agents.usage.calls import Tokens
from abplatform.events import COMPACTION

# `session.shutdown` and `session.usage_checkpoint` repeat totals.
_EMPTY = (
    r"(?:model|hook|subagent|system|permission|skill|external_tool)\.\w+|tool\.(?:user_requested|execution_pr\w+)|"
    r"assistant\.(?:turn_start|reasoning|intent)|session\.(?:info|warning|error|shutdown|usage_checkpoint|"
    r"truncation|snapshot_rewind|compaction_start|task_complete|handoff|auto_mode_resolved|(?!context_)\w+_changed)"
)
_EMPTY_TYPE = re.compile(_EMPTY)
_EMPTY_LINE = re.compile(rb'\{"type":"(?:%b)"' % _EMPTY.encode())
_EXIT_CODE = re.compile(r"with exit code (-?\d+)>\s*$")


@dataclass
class CopilotReader(Reader):
    agent, kinds, fetching_tools = AGENT, KINDS, FETCHING
    patterns = ("session-state/*/events.jsonl", "session-state/*.jsonl")

    started_at: int = 0
    model: str | None = None
    has_usage_records: bool = False

    @staticmethod
    def recognises(row: Row) -> bool:
        kinds = ("session.start", "session.usage_record", "user.message")
        return row.get("type") in kinds and isinstance(row.get("data"), dict)

    def carries_nothing(self, line: bytes) -> bool:
        if self.has_usage_records and line.startswith(b'{"type":"assistant.message"'):
            return True
        return _EMPTY_LINE.match(line) is not None

    def read(self, row: Row) -> bool:
        if (handle := _HANDLERS.get(row["type"])) is None:
            return bool(_EMPTY_TYPE.fullmatch(row["type"]))
        data, time = row["data"], time_of(row)
        self.subagent = label(row.get("agentId") or data.get("parentToolCallId"))
        # A fork copies every row, with its time, after a start of its own.
        self.is_copying = self.is_copying and time < self.started_at
        handle(self, data, str(row.get("id") or time), time)
        return True

    def _start(self, data: Row, key: str, time: int) -> None:
        self.session, self.version = label(data["sessionId"]), label(data.get("copilotVersion"))
        self.started_at, self.is_copying = time_of(data, "startTime") if "startTime" in data else time, True
        self._resume(data, key, time)

    def _resume(self, data: Row, key: str, time: int) -> None:
        self.is_working = False
        self._settings(data, key, time)

    def _settings(self, data: Row, key: str, time: int) -> None:
        self.work_in((data.get("context") or data).get("cwd"))
        if not self.subagent:
            self.model = model_name(data.get("newModel") or data.get("selectedModel")) or self.model

    def _prompt(self, data: Row, key: str, time: int) -> None:
        steers = self.task is not None and data.get("interactionId") == self.task
        if self.subagent or steers:
            return
        if data.get("source") in (None, "user") and not data.get("isAutopilotContinuation"):
            self.begin_task(key, time, data.get("interactionId"))
        elif time - self.task_ended > clock.MINUTE:  # the client woke itself
            self.is_working = False

    def _usage_record(self, data: Row, key: str, time: int) -> None:
        self.has_usage_records = True
        self._call(data["usage"], data["usage"].get("apiCallId") or key, time)

    def _call(self, usage: Row, key: str, time: int, name: str | None = None) -> None:
        cache = map(usage.get, ("cacheReadTokens", "cacheWriteTokens"))
        nano_aiu = (usage.get("copilotUsage") or {}).get("totalNanoAiu")
        credits = None if nano_aiu is None else nano_aiu / NANO_AIU_PER_CREDIT
        count_or_zero(credits)  # a negative cost makes the row unknown
        self.model_call(
            key,
            time,
            usage.get("model") or self.model,
            Tokens(count(usage["inputTokens"]), count(usage["outputTokens"]), *map(count_or_zero, cache)),
            usage.get("reasoningEffort"),
            name=name,
            duration_ms=count_or_zero(usage.get("duration")) or None,
            credits=credits,
        )

    def _answer(self, data: Row, key: str, time: int) -> None:
        """Older versions do not keep a call's input, so it is a call whose cost is unknown."""
        if not self.has_usage_records:
            tokens = Tokens(output_tokens=count_or_zero(data.get("outputTokens")) or None)
            self.model_call(data.get("apiCallId") or key, time, data.get("model") or self.model, tokens)

    def _step_end(self, data: Row, key: str, time: int) -> None:
        if not self.subagent:
            self.worked_until(time)

    def _tool(self, data: Row, key: str, time: int) -> None:
        arguments = data["arguments"] if isinstance(data.get("arguments"), dict) else {}
        server, timed = data.get("mcpServerName"), arguments.get("mode") not in ("background", "async")
        self.begin_tool(
            data["toolCallId"],
            time,
            data["toolName"],
            arguments,
            mcp=bool(server),
            server=server,
            timed=timed,
        )

    def _result(self, data: Row, key: str, time: int) -> None:
        key, error = data["toolCallId"], data.get("error") or {}
        if error.get("code") in ("rejected", "denied"):
            self.reject_tool(key, time)
        text = (data.get("result") or {}).get("content")
        metrics = (data.get("toolTelemetry") or {}).get("metrics") or {}
        size = (
            len(text)
            if text is not None
            else metrics.get("resultForLlmLength", len(error.get("message", "")))
        )
        code = (data.get("shellExecution") or {}).get("exitCode")
        if code is None and key in self.running and KINDS.get(self.running[key].name) == "shell":
            code = int(found[1]) if (found := _EXIT_CODE.search((text or "")[-60:])) else None
        self.end_tool(key, time, bool(data["success"]) and not code, count(size))

    def _abort(self, data: Row, key: str, time: int) -> None:
        if not self.subagent:
            for running in list(self.running):
                self.end_tool(running, time, None, None)
        self.interrupt(key, time)

    def _compaction(self, data: Row, key: str, time: int) -> None:
        if data.get("success", True):
            self.signal(COMPACTION, key, time)
        if usage := data.get("compactionTokensUsed"):
            if "inputTokens" not in usage:
                older = {"inputTokens": "input", "outputTokens": "output", "cacheReadTokens": "cachedInput"}
                usage = {name: usage[was] for name, was in older.items()}
            self._call(usage, key, time, COMPACTION)


_HANDLERS = {
    "session.start": CopilotReader._start,
    "session.resume": CopilotReader._resume,
    "session.model_change": CopilotReader._settings,
    "session.context_changed": CopilotReader._settings,
    "session.usage_record": CopilotReader._usage_record,
    "session.compaction_complete": CopilotReader._compaction,
    "user.message": CopilotReader._prompt,
    "assistant.message": CopilotReader._answer,
    "assistant.turn_end": CopilotReader._step_end,
    "tool.execution_start": CopilotReader._tool,
    "tool.execution_complete": CopilotReader._result,
    "abort": CopilotReader._abort,
}
