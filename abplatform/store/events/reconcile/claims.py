"""What is known of agents' sessions, and so whose each event is and in which session it counts."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import product
from typing import Any, NamedTuple

from sqlalchemy import Connection, Select, delete, select

from abplatform import clock
from abplatform.agents.codex import launch as codex
from abplatform.events import NO_USER, Event, SessionClaim
from abplatform.store.db.dialects import all_rows, is_among, rows_parameter, rows_source, write_rows
from abplatform.store.db.schema.columns import Label
from abplatform.store.db.schema.events import events, session_claims, unclaimed_events
from abplatform.store.db.schema.totals import changed_days, rollups
from abplatform.store.events.copies import Copy

MAX_DEPTH = 8
MAX_CLAIMS_OF_ONE_SESSION = 500
HOOKS_MAY_LAG = clock.MINUTE
OFFSET_HOLDS_FOR = clock.DAY  # a clock that was wrong at a launch may have been put right since
_ASKED = {"name": Label}


class Claim(NamedTuple):
    """A `SessionClaim` as it is stored, with the key that sent it."""

    session: str
    user: str
    kind: str
    since: int
    parent: str | None
    clock_offset: int | None
    surface: str | None
    until: int | None
    sender: int | None
    received_at: int | None

    @classmethod
    def of(cls, claim: SessionClaim, sender: int | None, received_at: int | None) -> "Claim":
        return cls(**claim._asdict(), sender=sender, received_at=received_at)


class _Owner(NamedTuple):
    session: str  # the agent's own, of the main conversation
    user: str
    surface: str | None
    is_launched: bool


class Claims:
    """Those of the sessions that have been loaded, and of the sessions that these work for."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._known: dict[str, list[Claim]] = {}
        self._owners: dict[tuple[str, str, int | None], _Owner] = {}

    def load(self, sessions: Iterable[str | None]) -> None:
        wanted = {each for each in sessions if each}
        while wanted := wanted - self._known.keys():
            self._known |= {each: [] for each in wanted}
            for claim in (found := self._read("session", wanted)):
                self.assume(claim)
            wanted = {claim.parent for claim in found if claim.kind == "subagent" and claim.parent}

    def load_for(self, copies: Iterable[Copy[Event]], sessions: Iterable[str] = ()) -> None:
        self.load(
            [*sessions, *(name for event, _ in copies for name in (event.session, _own_session(event)))]
        )

    def with_subagents(self, sessions: set[str]) -> list[Claim]:
        """All claims of these sessions and of their sub-agents."""
        self.load(family := set(sessions))
        while (
            sessions := {c.session for c in self._read("parent", sessions) if c.kind == "subagent"} - family
        ):
            self.load(sessions)
            family |= sessions
        return [claim for session in family for claim in self._known[session]]

    def add(self, claims: Sequence[Claim]) -> list[Claim]:
        """Store those that say something new, and return them."""
        self.load(name for c in claims for name in (c.session, c.parent if c.kind == "subagent" else None))
        new = []
        for claim in sorted(claims, key=lambda claim: (claim.received_at or 0, claim.since)):
            if self.is_new(claim):
                self.assume(claim)
                new.append(claim)
        write_rows(self._connection, session_claims, sorted(new, key=lambda claim: claim[:4]))
        links = [link for claim in new if claim.kind in ("cue", "start") for link in self._links_from(claim)]
        return new + self.add(links) if links else new

    def can_move_rows(self, claim: Claim) -> bool:
        """Telemetry's own claim to a session that nobody else has spoken of comes with its first events."""
        return claim.kind != "device" and (claim.kind != "launch" or len(self._known[claim.session]) > 1)

    def assume(self, claim: Claim) -> None:
        self._known.setdefault(claim.session, []).append(claim)
        self._owners.clear()

    def is_new(self, claim: Claim) -> bool:
        if len(self._known.get(claim.session, ())) >= MAX_CLAIMS_OF_ONE_SESSION:
            return False
        theirs = self._of(claim.session, claim.kind, claim.user)
        if not theirs or any(each.since == claim.since for each in theirs):
            return not theirs
        if claim.kind in ("cue", "start"):
            return True
        if claim.kind == "device":
            return claim.since < min(each.since for each in theirs) - clock.HOUR
        if claim.kind == "owner":
            return bool(claim.surface) and not any(each.surface for each in theirs)
        if claim.kind == "subagent":
            return False
        launch = self._launch(claim.session, claim.user, claim.since)
        if launch is None or launch.parent != claim.parent:
            return True
        offset = self._offset(launch, claim.since)
        return claim.clock_offset is not None and abs(claim.clock_offset - offset) > clock.SECOND

    def place(self, copy: Copy[Event]) -> Event:
        """The event under its user, which may still be `NO_USER`, and in the session where it counts."""
        event, sender = copy.item, copy.origin.sender
        if (own := _own_session(event)) and (root := self._root(own, event.user, sender)) != own:
            event = event._replace(thread=f"{root}/{own}")
            if event.type == "task":  # which no person set
                event = event._replace(type="signal", name="subagent_prompt", value=1.0)
        if not event.session or not self._known.get(event.session):
            return event
        if (key := (event.session, event.user, sender)) not in self._owners:
            self._owners[key] = self._owner(*key)
        session, user, surface, is_launched = self._owners[key]
        time = event.time
        if is_launched and (launch := self._launch(session, user, time)):
            # What has no thread comes from a hook, which corrects its own times.
            time += self._offset(launch, time) if event.thread else 0
            session, surface = launch.parent or session, launch.surface or surface
        return event._replace(user=user, session=session, time=time, surface=event.surface or surface)

    def _owner(self, sent_in: str, user: str, sender: int | None) -> _Owner:
        session = self._root(sent_in, user, sender)
        if (user == NO_USER or self._of(sent_in, "device", user)) and (owners := self._of(session, "owner")):
            user = min(owners, key=lambda claim: (claim.received_at or 0, claim.user)).user
        surface = next((claim.surface for claim in self._of(session, "owner", user) if claim.surface), None)
        return _Owner(session, user, surface, bool(self._of(session, "launch", user)))

    def _root(self, session: str, user: str, sender: int | None) -> str:
        for _ in range(MAX_DEPTH):
            # A sub-agent's link holds for the events of the key that sent it, so no key can move another's.
            links = self._of(session, "subagent", user)
            if not (links and links[0].parent and links[0].sender in (None, sender)):
                break
            session = links[0].parent
        return session

    def _links_from(self, claim: Claim) -> Iterator[Claim]:
        """A session that began in another's cue works for that one."""
        cues, starts = (
            [claim] if claim.kind == kind else self._of(claim.session, kind, claim.user)
            for kind in ("cue", "start")
        )
        for start, cue in product(starts, reversed(cues)):
            is_cued = cue.since <= start.since <= (cue.until or 0) and cue.sender == start.sender
            if is_cued and start.parent and start.parent != cue.parent:
                yield start._replace(session=start.parent, kind="subagent", parent=cue.parent)

    def _launch(self, session: str, user: str, time: int) -> Claim | None:
        """The last one that had the conversation by then."""
        launches = sorted(self._of(session, "launch", user), key=lambda claim: claim.since)
        begun = [each for each in launches if each.since <= time]
        return begun[-1] if begun else next((c for c in launches if c.since <= time + HOOKS_MAY_LAG), None)

    def _offset(self, launch: Claim, time: int) -> int:
        told = [
            (each.since, each.clock_offset)
            for each in self._of(launch.session, "launch", launch.user)
            if each.parent == launch.parent
            and each.clock_offset is not None
            and -HOOKS_MAY_LAG <= time - each.since < OFFSET_HOLDS_FOR
        ]
        return max(told)[1] if told else 0

    def _of(self, session: str, kind: str, user: str | None = None) -> list[Claim]:
        return [c for c in self._known.get(session, ()) if c.kind == kind and user in (None, c.user)]

    def _read(self, column: str, values: set[str]) -> list[Claim]:
        asked = rows_parameter(self._connection, _ASKED, [(each,) for each in values])
        found = all_rows(self._connection, _by(self._connection.dialect.name, column), asked)
        return sorted(map(Claim._make, found), key=lambda claim: claim[:4])


@cache
def _by(dialect: str, column: str) -> Select[Any]:
    asked = rows_source(dialect, _ASKED)
    return select(session_claims).join_from(asked, session_claims, session_claims.c[column] == asked.c.name)


def _own_session(event: Event) -> str | None:
    """Codex's telemetry names a sub-agent's own session as its thread, under the launcher too."""
    return event.thread if event.client == codex.AGENT.client and not event.reporter else None


def delete_unused_claims(connection: Connection, before: int) -> None:
    """The old ones of conversations that have no usage left."""
    query = select(session_claims).where(session_claims.c.since < before)
    if not (old := list(map(Claim._make, all_rows(connection, query)))):
        return
    names = list({name for claim in old for name in (claim.session, claim.parent) if name})
    used: set[str | None] = set()
    for table in (rollups, unclaimed_events):
        used.update(
            connection.scalars(
                select(table.c.session).where(is_among(connection, table.c.session, names)).distinct()
            )
        )
    # Days that are still queued have no rollups.
    queued = list(connection.scalars(select(changed_days.c.user).distinct()))
    used.update(
        connection.scalars(
            select(events.c.session).where(is_among(connection, events.c.user, queued)).distinct()
        )
    )
    for _ in range(MAX_DEPTH):
        used.update([claim.session for claim in old if claim.parent and claim.parent in used])
    unused = is_among(connection, session_claims.c.session, list({claim.session for claim in old} - used))
    connection.execute(delete(session_claims).where(unused, session_claims.c.since < before))
