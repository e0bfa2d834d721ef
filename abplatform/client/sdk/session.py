"""What a harness records about one conversation."""

from __future__ import annotations

import functools
import logging
import os
import time
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from abplatform.agents.usage.responses import Reading
from abplatform.client.sdk.beginnings import Beginning
from abplatform.client.sdk.model_calls import ModelCalls, events_of
from abplatform.client.server_clock import steady
from abplatform.text import EXPOSURE_CONTEXT, scalar_text

if TYPE_CHECKING:
    from typing import ParamSpec

    from abplatform.events import SavingScope

    Parameters = ParamSpec("Parameters")

Part = TypeVar("Part")
logger = logging.getLogger("abplatform")
_INHERITED = ("task", "thread", "user", "session", *EXPOSURE_CONTEXT)
# The open blocks, innermost last: each one's session, and the fields that events inside it get.
_blocks: ContextVar[tuple[tuple[Session, dict[str, Any]], ...]] = ContextVar("abplatform", default=())


def never_raises(record: Callable[Parameters, None]) -> Callable[Parameters, None]:
    @functools.wraps(record)
    def guarded(*arguments: Parameters.args, **options: Parameters.kwargs) -> None:
        try:
            record(*arguments, **options)
        except Exception:
            logger.exception("An event could not be recorded.")

    return guarded


@dataclass
class Outcome:
    """Set `ok` once you know. It stays unknown otherwise, unless the block raises."""

    ok: bool | None = None
    id: str | int | None = None  # of the task, for signals that are sent later


class Session:
    """Made by `Client.session`. Every method takes any other field of an event as a keyword."""

    def __init__(
        self,
        evaluate: Callable[..., Any],
        record: Callable[[dict[str, Any]], None],
        context: Mapping[str, Any],
        attributes: Mapping[str, Any],
        beginning_of: Callable[[str | None, str | None], Beginning],
    ) -> None:
        self._evaluate, self._record, self._attributes = evaluate, record, attributes
        self.user, self.id = context["user"], context["session"] or os.urandom(12).hex()
        self._context = {**context, "session": self.id}
        self._beginning = beginning_of(scalar_text(self.user), scalar_text(self.id))
        if attributes.get("day"):
            self._beginning.day = str(attributes["day"])
        # Until it is used, the session may have been made only to send an outcome of earlier work.
        self._is_used = False
        self._model_calls = ModelCalls()
        self._given = {name: attributes[name] for name in EXPOSURE_CONTEXT if name in attributes}
        self._given |= {"user": self.user, "session": context["session"] or None}

    @property
    def day(self) -> str:
        """The date on which the conversation began. Save it with `id`, to resume in another process."""
        return self._beginning.day

    def flag(self, key: str, default: Any = None) -> Any:
        """The flag's value here. Ask where you use it: the first time is the exposure."""
        self._is_used = True
        return self._evaluate(
            key, self.user, default, session=self.id, attributes=self._attributes, day=self._beginning
        )

    @never_raises
    def model_call(self, usage: object = None, **fields: Any) -> None:
        """Takes a response, its usage object with `model=`, its stream's events, or plain counts."""
        for event in [fields] if usage is None else self._model_calls.events(usage, fields):
            self._add("model_call", event)

    def stream(self, events: Iterable[Part], **fields: Any) -> Iterator[Part]:
        """Pass on a model's stream, and record its call when it ends, fails or is dropped."""
        with self._streaming(fields) as reading:
            for event in events:
                reading.add(event)
                yield event

    async def async_stream(self, events: AsyncIterable[Part], **fields: Any) -> AsyncIterator[Part]:
        with self._streaming(fields) as reading:
            async for event in events:
                reading.add(event)
                yield event

    @contextmanager
    def _streaming(self, fields: dict[str, Any]) -> Iterator[Reading]:
        reading, blocks = Reading(), copy_context()  # a dropped stream may end after its task's block

        @never_raises
        def record(**timing: Any) -> None:
            for event in events_of(reading.calls(), timing | fields):
                blocks.run(self._add, "model_call", event)

        with _timed(Outcome(), record):
            yield reading

    @never_raises
    def tool_call(self, name: str, **fields: Any) -> None:
        self._add("tool_call", {"name": name, **fields})

    @never_raises
    def signal(self, name: str, value: float = 1, **fields: Any) -> None:
        self._add("signal", {"name": name, "value": value, **fields})

    @never_raises
    def saving(
        self, experiment: str, tokens: int, *, scope: SavingScope, applied: bool | None = None, **fields: Any
    ) -> None:
        """Tokens that a variant removes from the next call, or would. Give `applied` if it can fall back."""
        saving = {"experiment": experiment, "tokens": tokens, "scope": scope, "applied": applied}
        self._add("saving", saving | fields)

    @never_raises
    def task_done(self, **fields: Any) -> None:
        self._add("task", fields)

    @contextmanager
    def tool(self, name: str, **fields: Any) -> Iterator[Outcome]:
        """Time a tool call. It succeeded unless the block raises or sets `ok`."""
        timed = _timed(Outcome(ok=True), lambda **timing: self.tool_call(name, **fields | timing))
        with self._block(fields), timed as outcome:
            yield outcome

    @contextmanager
    def task(self, **fields: Any) -> Iterator[Outcome]:
        """Time one request from a person. Events inside it, in this thread or asyncio task, carry its id."""
        ids = (fields.get("task"), fields.get("id"), os.urandom(8).hex())
        fields["task"] = next(each for each in ids if each not in (None, ""))
        timed = _timed(Outcome(id=fields["task"]), lambda **timing: self.task_done(**fields | timing))
        with self._block(fields), timed as outcome:
            yield outcome

    @contextmanager
    def _block(self, fields: Mapping[str, Any]) -> Iterator[None]:
        outer, self._is_used = _blocks.get(), True
        inherited = {name: fields[name] for name in _INHERITED if fields.get(name) is not None}
        _blocks.set((*outer, (self, inherited)))
        try:
            yield
        finally:
            _blocks.set(outer)

    def _add(self, kind: str, fields: dict[str, Any]) -> None:
        self._is_used = self._is_used or kind not in ("signal", "saving")
        is_late = (
            kind == "signal"
            and not self._is_used
            and (fields.get("task"), fields.get("time")) != (None, None)
        )
        event = dict(self._given if is_late else self._context)
        for owner, inherited in _blocks.get():
            if owner is self or (owner.id, owner.user) == (self.id, self.user):
                event |= inherited
        event |= fields
        event["type"], event["recorded_at"] = kind, steady()
        if fields.get("attributes"):
            event["attributes"] = dict(fields["attributes"])  # the harness may go on to change its own
        self._record(event)


@contextmanager
def _timed(outcome: Outcome, record: Callable[..., None]) -> Iterator[Outcome]:
    started = time.monotonic()
    try:
        yield outcome
    except Exception:
        outcome.ok = False
        raise
    finally:
        record(ok=outcome.ok, duration_ms=(time.monotonic() - started) * 1000)
