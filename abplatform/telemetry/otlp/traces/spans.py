"""A span of an instrumentation library, as it is kept until the rest of its trace has arrived."""

from typing import Any, NamedTuple

from abplatform.agents.otlp.libraries import Role
from abplatform.agents.otlp.usage import Cache
from abplatform.events import NO_USER, Event


class Named(NamedTuple):
    rank: int  # of the attribute that gave it: the lowest is the best
    name: str


class Context(NamedTuple):
    """What a span passes on to those beneath it."""

    user: Named | None = None
    session: Named | None = None
    surface: Named | None = None

    @property
    def user_name(self) -> str:
        return self.user.name if self.user else NO_USER


class Assignment(NamedTuple):
    experiment: str
    run: float | None
    variant: str
    day: str | None


class Span(NamedTuple):
    """Its events have no user, session or surface yet."""

    trace: str
    id: str
    parent: str  # empty for a root
    start: int
    end: int
    context: Context
    role: Role | None = None
    scope: int = 0  # a hash of the library's name
    response: str | None = None  # a hash of the response's id
    is_conventional: bool = False  # so its call's id is the one to keep
    cache: Cache | None = None
    assignments: tuple[Assignment, ...] = ()
    step: Event | None = None  # a tool call, or what may be a task
    call: Event | None = None  # a model call, or what may be the total of some

    @property
    def user(self) -> str:
        return self.context.user_name

    @property
    def time(self) -> int:
        return self.end

    def as_user(self, user: str) -> "Span":
        return self._replace(context=self.context._replace(user=Named(0, user)))


class SentSpan(NamedTuple):
    """With its events as fields that are still to be checked."""

    span: Span
    step: dict[str, Any] | None
    call: dict[str, Any] | None
