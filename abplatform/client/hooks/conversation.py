"""Whose a conversation is, and the variants that it has: from the launcher, or else assigned here."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from abplatform import clock
from abplatform.client.hooks.state import State, digest, read, write
from abplatform.client.laptop import Laptop, user_id
from abplatform.flags.flag import Flag

if TYPE_CHECKING:
    from abplatform.client.reports import Obstacle


class Assignment(NamedTuple):
    variant: str
    run: int
    enrolled: bool

    def is_compared(self, flag: Flag, now: int) -> bool:
        return self.enrolled and flag.is_comparing(now) and flag.still_gives(self.variant, self.run, now)

    def variant_under(self, flag: Flag, now: int) -> str:
        return self.variant if flag.still_gives(self.variant, self.run, now) else flag.control


class Conversation:
    def __init__(self, state: State, laptop: Laptop, own_id: str, client: str | None) -> None:
        """`own_id` is the agent's id for it. With no `client`, it is that of the hook that came first."""
        self.state, self.laptop, self.user = state, laptop, user_id()
        self.launch = os.getenv("ABPLATFORM_SESSION")
        self.session = self.launch or own_id
        self._file = state.conversations / f"{digest(self.session)}.json"
        self._saved = read(self._file)
        self.client = client or os.getenv("ABPLATFORM_LAUNCHED") or self._saved.get("client")
        launched = os.getenv("ABPLATFORM_VARIANTS") or ("{}" if os.getenv("ABPLATFORM_LAUNCHED") else None)
        self.is_launched = launched is not None
        rows = json.loads(launched) if launched else self._saved.get("variants", {})
        self.assignments = {
            key: Assignment(row["variant"], row["run"], row["enrolled"]) for key, row in rows.items()
        }
        self.has_profiles = any(row.get("profiles", True) for row in rows.values())
        self.is_assigned = self.is_launched or "variants" in self._saved
        self.seeds: list[str] | None = self._saved.get("seeds")  # of the runs that it is in
        self.briefed: list[str] = self._saved.get("briefed", [])  # the profiles whose start it has had

    def save(self) -> None:
        saved = self._saved | {"client": self.client, "seeds": self.seeds, "briefed": self.briefed}
        if self.is_assigned and not self.is_launched:
            saved["variants"] = {key: each._asdict() for key, each in self.assignments.items()}
        if saved != self._saved:
            write(self._file, saved)
            self._saved = saved

    def context(self) -> dict[str, str]:
        """What targeting sees."""
        is_in_editor = "vscode" in os.getenv("CLAUDE_CODE_ENTRYPOINT", "")
        surface = os.getenv("ABPLATFORM_SURFACE") or ("editor" if is_in_editor else "cli")
        known = {"user": self.user, "client": self.client, "session": self.session}
        return {"surface": surface, **self.laptop.attributes, **{n: v for n, v in known.items() if v}}

    def signal(self, name: str, server_time: int) -> None:
        """On the clock of the conversation's usage, which only a launcher has corrected to the server's."""
        time = clock.to_datetime(server_time if self.is_launched else clock.now()).isoformat()
        event = {"type": "signal", "name": name, "value": 1, "client": self.client, "time": time}
        self.state.record(event | {"user": self.user, "session": self.session})

    def expose(self, exposure: dict[str, Any], scope: str, offset: int, earlier_by: int = 0) -> None:
        # The earlier of two clocks: on neither may the conversation's usage come before its exposure.
        time = clock.to_datetime(clock.now() + min(offset, 0) - earlier_by).isoformat()
        unit = [scope, self.session, *map(exposure.get, ("user", "variant", "day"))]
        self.state.record(exposure | {"time": time}, once=unit)

    def report(self, found: Mapping[str, Obstacle | None], agent: str) -> None:
        name = digest([agent, sorted(found)])
        write(self.state.reports / f"{name}.json", {"user": self.user, "agent": agent, "found": found})
