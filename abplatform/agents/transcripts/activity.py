"""What a transcript says that an agent did: counts and classes, never content."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from hashlib import blake2b
from typing import Any, NamedTuple

from abplatform import clock
from abplatform.agents.usage.calls import Tokens
from abplatform.events import tier_of

_ATTRIBUTES = ("effort", "command", "repeat", "background", "mcp")


class Activity(NamedTuple):
    """An event that has no user yet."""

    type: str
    key: str  # the same in every copy of its row, whichever file holds that
    time: int  # by the laptop's clock: when a task began, and when anything else ended
    client: str
    client_version: str | None
    session: str | None
    thread: str | None
    task: str | None
    name: str | None = None
    kind: str | None = None
    ok: bool | None = None
    duration_ms: float | None = None
    result_chars: int | None = None
    command: str | None = None  # its class
    repeat: bool = False  # the task had already done the very same, and has changed nothing since
    background: bool = False  # it only waited for, or fetched, the result of something in the background
    mcp: bool = False
    model: str | None = None
    effort: str | None = None
    tokens: Tokens = Tokens()
    credits: float | None = None
    value: int | None = None
    service_tier: str | None = None
    web_searches: int | None = None
    other_usage: Mapping[str, float] | None = None
    private_name: str | None = None  # of its MCP server, or of a tool that is not built in. It is not sent

    def merged_with(self, copy: Activity) -> Activity:
        """A row can be written several times, as its counts grow."""
        tokens = Tokens(*map(_larger, self.tokens, copy.tokens))
        return self._replace(
            time=min(self.time, copy.time),
            name=self.name or copy.name,
            duration_ms=_larger(self.duration_ms, copy.duration_ms),
            result_chars=_larger(self.result_chars, copy.result_chars),
            tokens=tokens,
            service_tier=tier_of(self.service_tier, copy.service_tier),
            web_searches=_larger(self.web_searches, copy.web_searches),
            other_usage=copy.other_usage or self.other_usage,
        )

    def as_event(self, user: str, named_servers: Collection[str] = ()) -> dict[str, Any]:
        """Only the MCP servers that the team has listed are named."""
        fields = self._asdict()
        if fields.pop("private_name") in named_servers and self.mcp:
            fields["mcp"] = self.private_name
        identity = f"{self.client} {self.type} {fields.pop('key')}".encode(errors="replace")
        attributes = {name: value for name in _ATTRIBUTES if (value := fields.pop(name))}
        fields.update(
            fields.pop("tokens")._asdict(),
            id=blake2b(identity, digest_size=12).hexdigest(),
            user=user,
            time=clock.to_datetime(self.time).isoformat(),
            reporter="transcript",
            attributes=attributes or None,
        )
        return {name: value for name, value in fields.items() if value is not None}


def _larger(one: Any, other: Any) -> Any:
    return other if one is None or (other is not None and other > one) else one
