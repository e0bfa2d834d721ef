"""The events that clients send."""

from __future__ import annotations

import json
from datetime import date
from enum import IntEnum
from typing import Any, Literal, NamedTuple, get_args

from abplatform import clock
from abplatform.errors import InputError

EventType = Literal["model_call", "tool_call", "task", "signal", "exposure", "saving"]
SavingScope = Literal["every_call", "from_here", "one_call"]
ToolKind = Literal["read", "edit", "shell", "search", "subagent"]
Reporter = Literal["transcript", "gateway"]  # of usage that the agent may also report itself
AGENT_ITSELF = "agent"  # stands for no reporter, in a row that several have reported
GATEWAY, TRANSCRIPT = "gateway", "transcript"
GATEWAY_NOTE = "gateway_note"  # a signal that tells a gateway's other machines of a conversation's variants
REPORTERS = (AGENT_ITSELF, GATEWAY, TRANSCRIPT)  # the one that is believed most first
NO_USER = ""
EVENT_TYPES: tuple[str, ...] = get_args(EventType)
TOOL_KINDS: tuple[str, ...] = get_args(ToolKind)
SAVING = "saving"  # tokens that a variant removes. It is neither usage nor activity
# The columns that hold its fields.
SAVING_FIELDS = {
    "experiment": "name",
    "tokens": "value",
    "scope": "kind",
    "applied": "ok",
}
VARIANT_ATTRIBUTE = "variant"  # of a stored saving
# A signal of this name says whether a task succeeded, where the task itself could not.
OUTCOME_SIGNAL = "task_success"
ACTED_PREFIX = "acted."
PROFILES_ATTRIBUTE = "profiles"  # of an exposure: NAME@HASH for each profile that any arm names
INTERRUPT, COMPACTION, SUBAGENT_RETURNED = "interrupt", "compaction", "subagent_returned"  # signals too
RECOVERIES = ("output_reopened", "command_rerun", "exploration_repeated", "search_narrowed")
CREDITS_PER_DOLLAR = 100
RETRIES_COME_WITHIN = clock.HOUR
MAX_VERSIONS = 16  # of a signal: the first, and the latest
TOKEN_FIELDS = (
    "input_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "cache_write_1h_tokens",
    "output_tokens",
)
RESULT_FIELDS = ("result_chars", "result_tokens")
BILLING_FIELDS = ("service_tier", "web_searches", "other_usage")  # what else decides a call's price
MAX_OTHER_USAGE = 16
MAX_CLOCK_LEAD = clock.DAY
EARLIEST_TIME = clock.to_instant(date(2000, 1, 1))
MAX_TOKENS = 10**12  # or of any other amount in a call's usage
# Vendors' words for a call at the usual price.
_STANDARD_TIERS = frozenset(
    ("", "standard", "default", "auto", "normal", "global", "not_available", "on_demand", "unspecified")
)


def tier_of(*words: str | None) -> str | None:
    """A `service_tier` in its one spelling, from words such as "batch" and "fast+us"."""
    parts = {part.strip() for word in words if word for part in word.lower().split("+")}
    return "+".join(sorted(parts - _STANDARD_TIERS)) or None


def acted_signal(experiment: str) -> str:
    """The name of the signal that is sent each time that a variant really changes something."""
    return ACTED_PREFIX + experiment


class Grain(IntEnum):
    """How much an event's time says."""

    TIMED = 0
    UNTIMED = 1  # an imported row with no time, placed at its experiment's start
    DAILY = 2  # an imported total for a whole day


class Event(NamedTuple):
    """Something that a user's agent did. None means that the client did not say."""

    user: str
    id: str
    time: int
    type: str
    session: str | None = None
    task: str | None = None
    surface: str | None = None
    client: str | None = None
    client_version: str | None = None
    provider: str | None = None
    model: str | None = None
    name: str | None = None
    kind: str | None = None
    ok: bool | None = None
    duration_ms: float | None = None
    value: float | None = None
    input_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    cache_write_1h_tokens: int | None = None
    output_tokens: int | None = None
    credits: float | None = None
    attributes: str | None = None  # a JSON object of texts
    grain: int = Grain.TIMED.value
    versions: str | None = None  # of a signal that was sent with several times: JSON pairs of time and value
    thread: str | None = None  # one context window: the main conversation, or a sub-agent
    result_chars: int | None = None
    result_tokens: int | None = None
    reporter: str | None = None  # of a stored row, all of them with "+" between
    service_tier: str | None = None  # None is also the standard tier
    web_searches: int | None = None
    other_usage: str | None = None  # a JSON object of amounts

    def merged_with(self, copy: Event) -> Event:
        """Join two copies of one event. The result does not depend on which came first."""
        fields: list[Any] = [
            theirs if mine is None else mine if theirs is None else pick(mine, theirs)
            for pick, mine, theirs in zip(_PICKS, self, copy)
        ]
        merged = Event._make(fields)
        if self.type != "signal" or copy.type != "signal":
            return merged
        # A later time makes a correction. The signal keeps its first time, and so its place in a run.
        first, *later = dict(sorted([*self._versions, *copy._versions])).items()
        versions = [first, *later[1 - MAX_VERSIONS :]]
        return merged._replace(value=versions[-1][1], versions=json.dumps(versions) if later else None)

    @property
    def _versions(self) -> list[list[Any]]:
        return json.loads(self.versions) if self.versions else [[self.time, self.value]]

    def reuses_id_of(self, stored: Event) -> bool:
        """Whether this is another event and no copy. A signal may be sent again at any later time."""
        is_correction = self.type == stored.type == "signal" and self.name == stored.name
        return abs(self.time - stored.time) >= RETRIES_COME_WITHIN and not is_correction


def _larger_amounts(one: str, other: str) -> str:
    amounts = sorted([*json.loads(one).items(), *json.loads(other).items()])
    return json.dumps(dict(list(dict(amounts).items())[:MAX_OTHER_USAGE]), ensure_ascii=False)


_PICK_OF: dict[str, Any] = dict.fromkeys(("time", "type", "ok", "grain"), min)
_PICK_OF.update(service_tier=tier_of, other_usage=_larger_amounts)
_PICKS = [_PICK_OF.get(field, max) for field in Event._fields]


class Exposure(NamedTuple):
    """A unit really got its variant."""

    experiment: str
    run: int | None
    user: str
    session: str | None
    variant: str
    time: int
    attributes: str | None = None
    stamped_by_server: bool | None = None  # so not on the clock of the user's events

    def merged_with(self, copy: Exposure) -> Exposure:
        return copy if copy.time < self.time else self


class HashedIds(NamedTuple):
    """The spellings of a unit's ids that its client may have hashed; none where that is not known."""

    users: tuple[str | None, ...]
    sessions: tuple[str | None, ...]


class Assigned(NamedTuple):
    """An exposure from telemetry, whose ids need not be those that were hashed."""

    fields: dict[str, Any]
    hashed: HashedIds


class SessionClaim(NamedTuple):
    """Something that is known of a session, under the id that the agent itself gave it.

    By its kind, the user is its `owner`, or only a `device` id that stands in for one; or it counts in the
    `parent` session, of which it is a `subagent`, or whose `launch` it is part of from that time on.

    Codex may not say whom a sub-agent works for. Then a `cue` says that the session `parent` could have
    started one between two times, and a `start` that the session `parent` began. Both are filed under a
    `session` that stands for one process in one minute.
    """

    session: str
    user: str
    kind: Literal["owner", "device", "subagent", "launch", "cue", "start"]
    since: int  # by the clock of the user's machine
    parent: str | None = None
    clock_offset: int | None = None  # what to add to that clock to get the server's
    surface: str | None = None
    until: int | None = None


class NoUserError(InputError):
    """Telemetry that does not say whose it is."""

    def __init__(self, client: str) -> None:
        super().__init__(
            f"Telemetry from {client} names no user, so it cannot be counted. Start the agent with "
            "`abplatform run`, install `abplatform hook`, or set the resource attribute abplatform.user. "
            "E-mail addresses are never read."
        )


class Unnamed(NamedTuple):
    """A stock agent's event that names no user. It waits until its session is claimed."""

    fields: dict[str, Any]
