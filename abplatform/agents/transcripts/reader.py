"""What every agent's reader does with the prompts, calls and tools that it finds in one transcript."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from abplatform import clock
from abplatform.agents.agent import Agent
from abplatform.agents.labels import label, model_name
from abplatform.agents.transcripts.activity import Activity
from abplatform.agents.transcripts.folders import enclosing_marks
from abplatform.agents.transcripts.recoveries import NO_INTENT, Intent, Recoveries
from abplatform.agents.transcripts.rows import Row
from abplatform.agents.usage.calls import Tokens
from abplatform.events import COMPACTION

MAX_RUNNING_TOOLS = 100
MAX_DURATION = 30 * clock.DAY


class Running(NamedTuple):
    """A tool call whose result has not been read yet."""

    time: int
    subagent: str | None
    name: str
    background: bool
    mcp: bool
    is_timed: bool
    private_name: str | None
    intent: Intent


@dataclass
class Reader:
    """Its fields are all that it needs to go on with a file that has grown, and they hold no content."""

    agent: ClassVar[Agent]
    patterns: ClassVar[tuple[str, ...]]  # globs under the agent's home
    kinds: ClassVar[Mapping[str, str]]
    fetching_tools: ClassVar[frozenset[str]]  # those that only get a result from the background

    session: str | None = None  # of the main conversation, in a sub-agent's transcript too
    subagent: str | None = None
    version: str | None = None
    folders: list[str] = field(default_factory=list)
    is_copying: bool = False  # while a fork repeats the rows of the conversation that it came from
    task: str | None = None
    task_key: str | None = None
    task_began: int = 0
    task_ended: int = 0
    is_working: bool = False  # on the task, so that the time until its next call counts
    running: dict[str, Running] = field(default_factory=dict)
    recoveries: Recoveries = field(default_factory=Recoveries)

    def __post_init__(self) -> None:
        self.found: list[Activity] = []
        self._reported_end = self.task_ended

    @staticmethod
    def recognises(row: Row) -> bool:
        """Whether one of a file's first rows shows that the file is this agent's."""
        raise NotImplementedError

    def read(self, row: Row) -> bool:
        """False if the row is of an unknown type."""
        raise NotImplementedError

    def carries_nothing(self, line: bytes) -> bool:
        """Whether the start of a line shows that it need not be parsed."""
        return False

    def open(self, path: Path) -> None:
        """Take what a file's place says about it."""

    def saved(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def restored(cls, saved: Mapping[str, Any]) -> Reader:
        running = {
            key: Running._make((*each[:-1], Intent(*each[-1]))) for key, each in saved["running"].items()
        }
        return cls(**{**saved, "running": running, "recoveries": Recoveries(**saved["recoveries"])})

    def work_in(self, folder: object) -> None:
        if isinstance(folder, str) and folder:
            self.folders += sorted(enclosing_marks(folder).difference(self.folders))

    def begin_task(self, key: str, time: int, task: object) -> None:
        self.report_task()
        self.task, self.task_key = label(task) or label(key), None if self.is_copying else key
        self.task_began = self.task_ended = self._reported_end = time
        self.is_working, self.recoveries = True, Recoveries()  # the user may have changed files
        self._add("task", key, time, None)

    def worked_until(self, time: int) -> None:
        if self.is_working and time > self.task_ended:
            self.task_ended = time

    def end_task(self, time: int, duration_ms: float | None = None) -> None:
        """An agent's own timing also covers turns that went on in the background."""
        self.worked_until(time)
        self.is_working = False
        if duration_ms:
            self.task_ended = max(
                self.task_ended, min(self.task_began + round(duration_ms * 1000), time + clock.SECOND)
            )

    def report_task(self) -> None:
        """Its time so far. A later reading can report more, and copies merge to the longest."""
        if self.task_key and self.task_ended > self._reported_end:
            lasted = _milliseconds(self.task_ended - self.task_began)
            self.found.append(
                Activity("task", self.task_key, self.task_began, *self._whose(None), duration_ms=lasted)
            )
            self._reported_end = self.task_ended

    def model_call(
        self, key: str, time: int, model: object, tokens: Tokens, effort: object = None, **more: Any
    ) -> None:
        if more.get("name") != COMPACTION:
            self.worked_until(time)
        if not self.is_copying:
            whose, model, effort = self._whose(self.subagent), model_name(model), label(effort)
            self.found.append(
                Activity(
                    "model_call",
                    key,
                    time,
                    *whose,
                    ok=True,
                    model=model,
                    effort=effort,
                    tokens=tokens,
                    **more,
                )
            )

    def begin_tool(
        self,
        key: str,
        time: int,
        name: str,
        arguments: Mapping[str, Any],
        *,
        mcp: bool = False,
        server: object = None,
        timed: bool = True,
    ) -> None:
        fetches = not mcp and name in self.fetching_tools
        is_built_in = name in self.kinds and not mcp
        private_name = None if is_built_in else label(server if mcp else name)
        name = name if is_built_in else "other"
        intent = (
            NO_INTENT
            if fetches
            else self.recoveries.intent(self.kinds.get(name), arguments, self.subagent or "")
        )
        self.running[key] = Running(time, self.subagent, name, fetches, mcp, timed, private_name, intent)
        if len(self.running) > MAX_RUNNING_TOOLS:
            del self.running[next(iter(self.running))]

    def end_tool(self, key: str, time: int, ok: bool | None, result_chars: int | None) -> None:
        """`ok` is None if it was interrupted, or goes on in the background."""
        if (begun := self.running.pop(key, None)) is None:
            return
        self.worked_until(time)
        key, intent, kind = f"{key} {begun.time}", begun.intent, self.kinds.get(begun.name)
        repeat, recovery = self.recoveries.is_repeat(intent, ok), intent.recovery
        self._add(
            "tool_call",
            key,
            time,
            begun.subagent,
            name=begun.name,
            kind=kind,
            ok=ok,
            duration_ms=_milliseconds(time - begun.time) if begun.is_timed else None,
            result_chars=result_chars,
            command=intent.command,
            repeat=repeat,
            background=begun.background,
            mcp=begun.mcp,
            private_name=begun.private_name,
        )
        if repeat and not recovery:
            explores = intent.command in (None, "read", "search")
            recovery = "exploration_repeated" if explores else "command_rerun"
        if recovery:
            self.signal(recovery, key, time)

    def reject_tool(self, key: str, time: int) -> None:
        """The user did not let it run."""
        if (begun := self.running.pop(key, None)) and self.kinds.get(begun.name) == "edit":
            self.signal("edit_rejected", f"{key} {begun.time}", time)

    def interrupt(self, key: str, time: int) -> None:
        if self.subagent is None:  # one key press stops every thread
            self.signal("interrupt", key, time)
            self.end_task(time)

    def signal(self, name: str, key: str, time: int) -> None:
        self._add("signal", f"{name} {key}", time, self.subagent, name=name, value=1)

    def _add(self, event_type: str, key: str, time: int, subagent: str | None, **fields: Any) -> None:
        if not self.is_copying:
            self.found.append(Activity(event_type, key, time, *self._whose(subagent), **fields))

    def _whose(self, subagent: str | None) -> tuple[str, str | None, str | None, str | None, str | None]:
        thread = f"{self.session}/{subagent}" if subagent else self.session
        return self.agent.client, self.version, self.session, thread, self.task


def _milliseconds(span: int) -> float | None:
    return span / 1000 if 0 <= span <= MAX_DURATION else None
